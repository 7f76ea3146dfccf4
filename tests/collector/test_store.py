"""The embedded store process, the schema, and the same store reached by URL."""

import shutil
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import pytest

from spanjury_collector.errors import QueryError, StoreUnavailable, UserError
from spanjury_collector.store import migrations, open_store
from spanjury_collector.store.embedded import Embedded
from tests.collector.helpers import count, post, span, store_process, traces

OPEN = "from spanjury_collector.store import open_store; store = open_store(); "


def test_insert_and_query(db, session):
    moment = datetime(2026, 1, 1, 8, 0, 0, 123456, timezone(timedelta(hours=8)))
    db.insert(
        "eval_runs",
        [{"RunId": session, "Version": 2**63 + 1, "CreatedAt": moment, "Body": "a\n'\\\0中\ud83d"}],
    )
    sql = "SELECT Version, CreatedAt, Name, Body FROM eval_runs WHERE RunId = {id:String}"
    (row,) = db.query(sql, {"id": session})
    assert row == {"Version": 2**63 + 1, "CreatedAt": moment, "Name": "", "Body": "a\n'\\\0中?"}
    assert row["CreatedAt"].tzinfo == UTC
    with pytest.raises(QueryError, match="Misspelt"):
        db.insert("eval_runs", [{"Misspelt": 1}])


def test_settings_last_for_one_statement(db):
    with pytest.raises(QueryError, match="Cannot execute query in readonly mode"):
        db.command("CREATE VIEW v AS SELECT 1", settings={"readonly": 1})
    assert db.table("SELECT getSetting('readonly')")[1] == [(0,)]


def test_the_home_is_private_and_can_be_copied_once_closed(tmp_path):
    home = tmp_path / ("我的 项目?a=1&'#%" + "long" * 40) / ".spanjury"
    with open_store(home) as store:
        store.ingest("traces", traces(span()))
        process = store_process()
        port, _ = store.connection.target.address()
        assert post(f"http://127.0.0.1:{port}", "SELECT 1", "/").status == 401
    process.wait(5)
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert (home / ".gitignore").read_text() == "*\n"
    shutil.copytree(home, tmp_path / "copy", symlinks=True)
    shutil.rmtree(home)
    with open_store(tmp_path / "copy") as store:
        assert count(store) == 1


def test_a_home_that_holds_other_things_keeps_them_and_is_made_private(tmp_path):
    (tmp_path / "work.py").touch()
    tmp_path.chmod(0o755)
    open_store(tmp_path).close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["store", "work.py"]
    assert [stat.S_IMODE(p.stat().st_mode) for p in (tmp_path, tmp_path / "store")] == [
        0o700,
        0o700,
    ]


def test_an_error_that_quotes_binary_data_is_still_that_error(db):
    with pytest.raises(QueryError, match="Cannot parse"):
        db.query("SELECT toInt32(materialize(unhex('ff')))")


def test_many_commands_start_at_once(home):
    write = (
        OPEN + "import os; store.insert('eval_records', [{'Key': str(os.getpid())}]); store.close()"
    )
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(lambda _: subprocess.run([sys.executable, "-c", write], check=True), range(10))
        )
    with open_store() as store:
        assert count(store, "eval_records FINAL") == 10


def test_the_store_process_lives_as_long_as_any_client(home):
    command = [sys.executable, "-uc", OPEN + "print(); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        process = store_process(first.pid)
        with open_store() as second:
            assert count(second) == 0
        assert process.is_running()
        first.kill()
    with open_store() as third:  # waits out the old process, or keeps it
        assert count(third) == 0
    assert not process.is_running() or process.status() == "zombie"


def test_a_client_whose_store_died_starts_another(store):
    store.ingest("traces", traces(span()))
    store_process().kill()
    store.ingest("traces", traces(span()))
    assert count(store) == 2


def test_a_far_time_zone_changes_nothing(home, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Shanghai")
    with open_store() as store:
        store.ingest("traces", traces(span()))
        assert (
            count(store, "spans WHERE Timestamp BETWEEN now() - INTERVAL 5 MINUTE AND now() + 1")
            == 1
        )
        (row,) = store.query("SELECT Timestamp FROM spans")
    assert abs(datetime.now(UTC) - row["Timestamp"]) < timedelta(minutes=5)


def test_migration_forward_and_refusal_backward(store, tmp_path, monkeypatch):
    store.ingest("traces", traces(span()))
    schema = shutil.copytree(migrations.SCHEMA, tmp_path / "schema")
    newer = schema / str(migrations.latest_version() + 1)
    newer.mkdir()
    (newer / "a.sql").write_text(
        "ALTER TABLE otel_traces ADD COLUMN IF NOT EXISTS New UInt8 DEFAULT 7;"
    )
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "SCHEMA", schema)
        open_store().close()
    with pytest.raises(UserError, match="upgrade Spanjury"):
        open_store()
    assert store.table("SELECT New FROM spans")[1] == [(7,)]


def test_a_home_that_cannot_be_made_is_one_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"cannot use .* as the home folder"):
        open_store(tmp_path / "file")


def test_a_server_that_is_down_is_named_without_its_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(StoreUnavailable, match=rf"^cannot reach ClickHouse at {place}/db$"):
            open_store(url=f"http://me:secret@{place}/db")


def test_the_cluster_schema_is_valid_sql_with_a_pair_for_each_table(db):
    rendered = list(migrations.statements(1, "otel", "main"))
    parsed = [
        " ".join(db.table("SELECT formatQuery({sql:String})", {"sql": sql})[1][0][0].split())
        for sql in rendered
    ]
    for table in migrations.tables(db):
        (local,) = [sql for sql in parsed if f"EXISTS {table}_local ON CLUSTER main" in sql]
        assert f"ReplicatedReplacingMergeTree('/clickhouse/tables/{{shard}}/otel/{table}'" in local
        assert "fsync_after_insert = 1" in local
        assert sum(f"Distributed('main', 'otel', '{table}_local'" in sql for sql in parsed) == 1
    assert any(sql.endswith("'otel_traces_local', cityHash64(TraceId))") for sql in parsed)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT repeat('x', 10000) FROM numbers(200)",
        "SELECT materialize(repeat('x', 10000)) FROM numbers(200)",
        "SELECT repeat(char(1), 200000)",  # six times as long in JSON
    ],
)
def test_a_result_is_bounded_by_the_bytes_that_it_comes_to(db, sql):
    with pytest.raises(QueryError) as refusal:
        db.connection.read_at_most(10**6, sql, {"readonly": 1}, "JSONCompact")
    assert refusal.value.code == 396
    assert len(db.connection.read_at_most(10**7, sql, {"readonly": 1}, "JSONCompact")) > 10**6


def test_a_background_process_leaves_restarting_the_store_to_its_parent(home, monkeypatch):
    with open_store() as store:
        process = store_process()
        monkeypatch.setattr(Embedded, "may_start", False)
        process.kill()
        process.wait(30)
        with pytest.raises(StoreUnavailable, match="not running"):
            count(store)
        monkeypatch.setattr(Embedded, "may_start", True)
        assert count(store) == 0
