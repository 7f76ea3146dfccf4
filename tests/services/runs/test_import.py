"""An import adds to what is stored, and takes only whole runs."""

import json
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanjury_collector.errors import UserError
from spanjury_collector.store.erasure import erase
from spanjury_evaluator.domain.run import Worker, now
from spanjury_evaluator.services.runs.exchange import export_run, import_runs, parse_run
from spanjury_evaluator.storage.archive import Archive
from tests.analysis.builders import result, run

START = now()


def state(finished, status, second, id="r1"):
    """A run of four cases as it stood so many seconds after its start."""
    cases = [result(n, "pass" if n < finished else "pending", session_id=f"s{n}") for n in range(4)]
    times = {"created_at": START, "updated_at": START + timedelta(seconds=second)}
    return run(cases, id=id, status=status, finished=finished, **times)


def saved(name, exported):
    Path(name).write_text(exported.model_dump_json())
    return name


def test_only_a_later_state_replaces_a_stored_run(store):
    archive = Archive(store)
    steps = [
        (state(1, "interrupted", 5), True),
        (state(1, "interrupted", 5), False),
        (state(2, "interrupted", 5), True),
        (state(3, "cancelled", 4), False),
        (state(1, "cancelled", 9), False),
        (state(4, "done", 6), True),
        (state(4, "cancelled", 9), False),
        (state(2, "interrupted", 5), False),
    ]
    for exported, taken in steps:
        assert import_runs(archive, [exported]) == [exported] * taken
    assert archive.full(archive.find("r1")) == state(4, "done", 6)


def test_of_several_files_the_latest_wins_and_a_bad_one_stops_all(cli, store):
    done, early = saved("done.json", state(4, "done", 6)), saved("a.json", state(1, "running", 1))
    Path("empty.json").write_text('{"format_version": 1}')
    refusal = cli("runs", "import", done, "empty.json", status=2).stderr
    assert "empty.json is not an exported run: id" in refusal
    assert Archive(store).runs().total == 0
    assert cli("runs", "import", done, early).stderr.startswith("Skipped a.json")
    assert Archive(store).find("r1").finished == 4


def test_a_run_that_was_exported_under_way_is_not_running(store):
    under_way = state(1, "running", 0).model_copy(update={"worker": Worker.here()})
    import_runs(Archive(store), [parse_run(under_way.model_dump_json().encode(), "run.json")])
    assert Archive(store).find("r1").status == "interrupted"


def test_a_run_that_lost_a_session_to_deletion_still_travels_and_stays_without_it(store):
    archive = Archive(store)
    import_runs(archive, [state(4, "done", 6)])
    erase(store, ["s2"])
    assert import_runs(archive, [state(4, "done", 6)]) == []
    assert len(parse_run(export_run(archive, "r1").encode(), "run.json").cases) == 3


@given(st.lists(st.integers(0, 3), max_size=6))
def test_a_file_with_cases_missing_or_doubled_is_refused(picked):
    whole = state(4, "done", 6).model_dump(mode="json")
    data = json.dumps(whole | {"cases": [whole["cases"][n] for n in picked]}).encode()
    if sorted(picked) == [0, 1, 2, 3]:
        assert len(parse_run(data, "run.json").cases) == 4
    else:
        with pytest.raises(UserError, match=r"run\.json is not a whole run"):
            parse_run(data, "run.json")
