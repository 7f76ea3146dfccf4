"""The quick reader of runs must see what the full one does."""

from pathlib import Path

import msgspec
import pytest

from spanjury_evaluator.analysis import outcomes
from spanjury_evaluator.analysis.folding import CASE_PRECEDENCE
from spanjury_evaluator.domain.run import CaseResult, CaseStatus, Measures, Run
from spanjury_evaluator.domain.verdict import Cause, Verdict
from spanjury_evaluator.services import comparing
from spanjury_evaluator.services.runs.exchange import export_run, import_runs, load_run
from spanjury_evaluator.storage.archive import Archive
from tests.analysis.builders import HOSTILE, result, run

TWINS = {
    outcomes.Outcome: CaseResult,
    outcomes.Mark: Verdict,
    outcomes.Blame: Cause,
    outcomes.Amounts: Measures,
}


def assert_agrees(quick, full):
    if isinstance(quick, msgspec.Raw):
        assert type(full).model_validate_json(bytes(quick)) == full
    elif isinstance(quick, msgspec.Struct):
        for name in quick.__struct_fields__:
            assert_agrees(getattr(quick, name), getattr(full, name))
    elif isinstance(quick, dict):
        assert quick.keys() == full.keys()
        for name in quick:
            assert_agrees(quick[name], full[name])
    else:
        assert quick == full


@pytest.mark.parametrize(("quick", "full"), TWINS.items())
def test_each_quick_field_has_the_name_and_default_of_a_full_one(quick, full):
    for field in msgspec.structs.fields(quick):
        twin = full.model_fields[field.name]
        assert (twin.serialization_alias or field.name) == field.name
        assert field.required == twin.is_required()
        if field.default is not msgspec.NODEFAULT and not isinstance(field.default, msgspec.Struct):
            assert field.default == twin.default


def test_every_status_has_a_rank():
    assert set(CASE_PRECEDENCE) == set(CaseStatus.__args__)


def test_stored_exported_and_in_memory_runs_read_alike(store, monkeypatch):
    measures = Measures(cost=({"usd": 0.5}, {}), latency=({"end_to_end": 7},), unpriced_calls=1)
    verdicts = {"a": {"status": "fail", "value": 2, "upstream": "tool"}, "b": "unscored"}
    cause = Cause(module="memory", evidence=HOSTILE)
    chain = {"conversation_chain": [{"user_input": "订单\t\\n\u2028"}], "expected_skill": None}
    results = [
        result(0, "fail", verdicts=verdicts, measures=measures, cause=cause, case=chain),
        result(0, repeat=1, case=chain),
        result(1, "unscored", id=HOSTILE),
        result(2, "pending"),
    ]
    archive, original = Archive(store), run(results)
    archive.save_results(original.id, [result(2)])  # an older version of a row
    import_runs(archive, [original])
    Path("run.json").write_text(export_run(archive, original.id), "utf-8")
    full = load_run(archive, original.id)
    assert len(full.cases) == len(results)

    monkeypatch.setattr(comparing, "parse_run", None)  # falling back on it would prove nothing
    loaded = [comparing.load_outcomes(archive, each) for each in (original.id, "run.json")]
    for quick in (*loaded, outcomes.outcomes_of(full)):
        assert all(getattr(quick.run, name) == getattr(full, name) for name in Run.model_fields)
        for outcome, case in zip(quick.results, full.cases, strict=True):
            assert_agrees(outcome, case)
