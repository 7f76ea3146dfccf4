"""Today's code reads what each released format wrote. `make.py` writes a folder for a format."""

import json
import tarfile
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from spanjury_collector.errors import UserError
from spanjury_collector.store import open_store
from spanjury_collector.store.backup import restore
from spanjury_collector.store.migrations import latest_version
from spanjury_evaluator.domain.run import FORMAT_VERSION
from spanjury_evaluator.services.drafts import Drafts
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.ledger import sampled_result
from spanjury_evaluator.services.production.overview import overview
from spanjury_evaluator.services.production.window import Window
from spanjury_evaluator.services.runs.exchange import parse_run
from spanjury_evaluator.storage.archive import Archive
from spanjury_evaluator.traces.rebuild import read_traces
from tests.services.production.traffic import ids, sample, send, turn

KEPT = sorted(folder for folder in Path(__file__).parent.iterdir() if folder.name.isdigit())
each_format = pytest.mark.parametrize("kept", KEPT, ids=lambda folder: folder.name)


def unpack(kept, home):
    with tarfile.open(kept / "home.tar.xz") as tar:
        tar.extractall(home.parent, filter="data")


def check_run(run):
    assert (run.name, run.status) == ("first", "done")
    assert (run.summary.passed, run.summary.failed) == (1, 1)
    sent, broken = run.cases
    assert (sent.id, sent.status, sent.trace.turns[0].output) == ("sent", "pass", "已发货")
    assert sent.trace.tool_calls[0].arguments == {"order": 9007199254740993}
    assert (broken.status, broken.cause.module) == ("fail", "tool")
    assert "仓库超时" in broken.cause.evidence


def check_store(store):
    archive = Archive(store)
    check_run(run := archive.full(archive.find("first")))
    assert [baseline.run_id for baseline in archive.baselines.all().values()] == [run.id]
    good, bad = map(read_traces(store, ["good", "bad"]).get, ["good", "bad"])
    assert (good.turns[0].input, bad.feedback[0].comment) == ("你好", "没用")
    assert sampled_result(store, "good").status == "pass"
    assert sampled_result(store, "bad").cause.module == "tool"
    at, hour = datetime.fromtimestamp(good.turns[0].start_ns / 1e9, UTC), timedelta(hours=1)
    day = overview(store, Window(at - hour, at + hour)).total
    assert (day.sessions, day.errors, day.quality.rate, day.satisfaction.rate) == (2, 1, 0.5, 0)
    (draft,) = Drafts(store).all()
    assert (draft.session_id, draft.case.expected_contains) == ("bad", ("parcel",))
    assert Index(store).run_sql("SELECT count() FROM tool_calls").rows == [[4]]
    faults = Index(store).run_sql("SELECT SessionId, Module FROM findings WHERE IsCause").rows
    assert faults == [["bad", "tool"]]
    assert store.table("SELECT count() FROM spans WHERE Role = 'tool' AND Module = 'tool'")[1] == [
        (4,)
    ]


def test_the_present_formats_are_kept():
    assert int(KEPT[-1].name) == latest_version()
    assert json.loads((KEPT[-1] / "run.json").read_bytes())["format_version"] == FORMAT_VERSION


@each_format
def test_an_exported_run(kept):
    check_run(parse_run((kept / "run.json").read_bytes(), "run.json"))


@each_format
def test_a_home_opens_and_goes_on(kept, home):
    unpack(kept, home)
    with open_store() as store:
        check_store(store)
        send(store, turn("new"))
        assert ids(sample(store)) == ["new"]


@each_format
def test_a_backup(kept, store):
    restore(store, kept / "backup.zip")
    check_store(store)


def test_a_newer_home_is_refused_untouched(home, cli):
    def data():
        files = (home / "store" / "clickhouse").rglob("*")
        return {file: file.read_bytes() for file in files if file.is_file()}

    unpack(KEPT[-1], home)
    with open_store() as store:
        store.command("CREATE OR REPLACE VIEW spans AS SELECT 'as a newer release has it'")
        store.insert("schema_versions", [{"Version": latest_version() + 1, "Checksum": 1}])
    before = data()
    (line,) = cli("delete", "--session", "good", status=2).stderr.splitlines()
    assert line.endswith("upgrade Spanjury")
    assert data() == before != {}


def test_a_newer_run_or_backup_is_refused(store, tmp_path):
    with pytest.raises(UserError, match="upgrade"):
        parse_run(json.dumps({"format_version": FORMAT_VERSION + 1}).encode(), "run.json")
    with zipfile.ZipFile(tmp_path / "newer.zip", "w") as archive:
        archive.writestr("spanjury-backup.json", json.dumps({"version": latest_version() + 1}))
    with pytest.raises(UserError, match="upgrade"):
        restore(store, tmp_path / "newer.zip")


@each_format
@pytest.mark.parametrize("source", ["home", "backup", "export"])
def test_a_run_is_scored_again(kept, source, home, cli):
    if source == "home":
        unpack(kept, home)
    elif source == "backup":
        cli("restore", kept / "backup.zip")
    else:
        cli("runs", "import", kept / "run.json")
    sent, broken = json.loads(cli("runs", "rescore", "first", "--json").stdout)["cases"]
    assert (sent["status"], broken["status"], broken["cause"]["module"]) == ("pass", "fail", "tool")


def test_a_secret_that_format_1_stored_is_masked_on_the_way_out(cli, tmp_path):
    old = (KEPT[0] / "run.json").read_text("utf-8").replace("已发货", "password=hunter22")
    (tmp_path / "old.json").write_text(old, "utf-8")
    cli("runs", "import", tmp_path / "old.json")
    for command in (["export", "first"], ["show", "first", "--json"]):
        printed = cli("runs", *command).stdout
        assert "password=[masked]" in printed
        assert "hunter22" not in printed
