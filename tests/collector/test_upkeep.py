"""Import, delete, retention, backup, restore and move."""

import gzip
import json
import stat
import time
import zipfile
from pathlib import Path

import pytest

from spanjury_collector.errors import StoreUnavailable, UserError
from spanjury_collector.otlp import files
from spanjury_collector.store import backup, open_store
from spanjury_collector.store.erasure import erase, set_retention
from spanjury_collector.store.importing import import_files
from spanjury_collector.store.migrations import tables
from tests.collector.helpers import as_json, count, log, logs, new_id, span, spans_of, traces


def test_import_as_people_save_files(store, cli):
    def named(name):
        return json.dumps(as_json({"name": name}), ensure_ascii=False)

    Path("in").mkdir()
    Path("in/1.traces.pb").write_bytes(traces(span("s1", name="pb"), span(trace_id=b"bad")))
    Path("in/2.logs.pb.gz").write_bytes(gzip.compress(logs(log("hi"))))
    Path("in/notes.json").write_text('{"other": 1}')
    Path("lines.jsonl").write_text(f"{named('一')}\r\n\r\n{named('二')}\r\n", "utf-8-sig")
    Path("shell.txt").write_text(f"[{named('三')}]", "utf-16")
    for _ in range(2):
        done = cli("import", "in", "lines.jsonl", "shell.txt")
    assert done.stdout.startswith("Imported 4 spans and 1 log records.\nSessions: s1, ")
    assert "1 with a trace id" in done.stderr
    assert "notes.json: found nothing to import" in done.stderr
    assert {row["SpanName"] for row in store.query("SELECT SpanName FROM spans")} == {
        "pb",
        *"一二三",
    }
    assert (count(store), count(store, "logs")) == (4, 1)

    Path("cut.json").write_text(named("cut")[:-5])
    Path("dialogs.pb").write_bytes(traces(span()))
    error = cli("import", "cut.json", "missing.pb", "dialogs.pb", status=2).stderr
    assert "cut.json: not valid JSON" in error
    assert "missing.pb: No such file" in error
    assert count(store) == 5
    assert cli("import", "in/notes.json", status=2).stderr.count("\n") == 1


def test_a_large_file_is_cut_into_requests(db, session, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_PIECE_BYTES", 1000)
    path = tmp_path / "big.pb"
    path.write_bytes(traces(*(span(session) for _ in range(50)), resource={"service.name": "a"}))
    assert max(len(request) for _, request in files.read_requests(path)) < 1000
    assert import_files(db, [path]).stored["traces"] == 50
    assert [each.service for each in spans_of(db, session)] == ["a"] * 50


def test_every_capture_imports_whole(db, shared):
    done = import_files(db, sorted((shared / "captures").glob("*/[0-9]*")))
    assert (done.faults, done.warnings) == ([], [])
    assert min(done.stored["traces"], done.stored["logs"]) > 0
    for expected in (shared / "captures").glob("*/expected.json"):
        assert spans_of(db, json.loads(expected.read_text())["session_id"])


def fill(store, session, user="nobody"):
    trace_id, said = new_id(), {"text": f"said-in-{session}"}
    root = span(
        session, {"user.id": user, "tags": ["a"]}, trace_id=trace_id, events=[{"name": "e"}]
    )
    store.ingest("traces", traces(root, span(None, said, trace_id=trace_id), span(session)))
    store.ingest("logs", logs(log(said, trace_id=trace_id), log("👍", {"session.id": session})))
    row = {"SessionId": session, "Body": json.dumps(said)}
    store.insert("eval_results", [{"RunId": session, **row}])
    store.insert("eval_records", [{"Key": session, **row}])


def test_erase_takes_all_of_a_session_or_user_and_nothing_else(db, session):
    gone, by_user, kept = f"{session}'\\", f"{session}-2", f"{session}-3"
    fill(db, gone)
    fill(db, by_user, user=session)
    fill(db, kept)
    whole = {"eval_records": 1, "eval_results": 1, "otel_logs": 2, "otel_traces": 3}
    assert erase(db, sessions=[gone]) == whole
    assert erase(db, users=[session]) == whole
    assert erase(db, sessions=["", gone], users=[""]) == {}
    assert erase(db, sessions=[kept]) == whole


def test_erase_blanks_what_a_run_quotes(db, session):
    fill(db, session)
    body = '{"causes":[{"evidence":"said \\"hi\\" \\\\","evidence_zh":"说","count":2}]}'
    db.insert("eval_runs", [{"RunId": run, "Body": body} for run in (session, f"{session}-2")])
    erase(db, [session])
    sql = f"SELECT Body FROM eval_runs WHERE startsWith(RunId, '{session}') ORDER BY RunId"
    blank = '{"causes":[{"evidence":"","evidence_zh":"","count":2}]}'
    assert db.table(sql)[1] == [(blank,), (body,)]


def test_erase_by_a_key_of_ones_own(db, session):
    db.ingest("traces", traces(span(attributes={"chat'": session})))
    db.ingest("logs", logs(log("x", {"chat'": session})))
    assert erase(db, [session], keys=["chat'"]) == {"otel_traces": 1, "otel_logs": 1}


def test_delete_leaves_no_copy_on_disk(home, cli):
    def on_disk():
        data = home.rglob("*.bin")  # the log of deletions keeps the id
        return any(b"zq-secret" in path.read_bytes() for path in data)

    with open_store() as store:
        fill(store, "zq-secret")
        fill(store, "other")
        assert on_disk()
        assert cli("delete", "--session", "zq-secret").stdout.startswith("Deleted 7 rows")
        assert "nothing was deleted" in cli("delete", "--user", "ann", status=2).stderr
    assert not on_disk()


def test_nothing_expires_unless_retention_is_set(store):
    old = time.time_ns() - 400 * 86400 * 10**9
    store.ingest("traces", traces(span(start_time_unix_nano=old), span()))
    for seconds, left in ((0, 2), (86400, 1), (86400, 1)):
        set_retention(store, seconds)
        store.command("OPTIMIZE TABLE otel_traces FINAL")
        assert count(store) == left
    set_retention(store, 0)
    store.ingest("traces", traces(span(start_time_unix_nano=old)))
    store.command("OPTIMIZE TABLE otel_traces FINAL")
    assert count(store) == 2


def contents(store):
    kept = {name: [c for c in every if c != "ReceivedAt"] for name, every in tables(store).items()}
    return {
        table: sorted(
            store.raw(
                f"SELECT {', '.join(f'`{c}`' for c in columns)} FROM {table} FINAL"
            ).splitlines()
        )
        for table, columns in kept.items()
    }


def test_backup_restore_and_move_carry_every_table(store, cli, tmp_path):
    fill(store, "会话\n'1")
    store.insert("eval_runs", [{"RunId": "r", "Version": 2**63 + 1}])
    assert cli("backup", "b.zip").stdout.startswith("Wrote 8 rows")
    assert stat.S_IMODE(Path("b.zip").stat().st_mode) == 0o600
    assert "exists already" in cli("backup", "b.zip", status=2).stderr
    with open_store(tmp_path / "other") as other:
        for _ in range(2):
            cli("restore", "b.zip", env={"SPANJURY_HOME": str(tmp_path / "other")})
        assert contents(other) == contents(store)

        # The other home's store process stands where a server would.
        port, token = other.connection.target.address()
        url = f"http://default:{token}@127.0.0.1:{port}/moved"
        assert token not in cli("move", url).stdout
        with open_store(url=url) as server:
            assert contents(server) == contents(store)
        with pytest.raises(StoreUnavailable, match="refused the user name or password"):
            open_store(url=url.replace(token, "wrong"))


def test_a_bad_backup_is_refused(db, tmp_path):
    path = tmp_path / "b.zip"
    backup.back_up(db, path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(UserError, match="damaged"):
        backup.restore(db, path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("spanjury-backup.json", '{"version": 999, "rows": {}}')
    with pytest.raises(UserError, match="newer Spanjury"):
        backup.restore(db, path)
