"""Each fault of the example agent is blamed on its module, and moves no other module's rate."""

from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from spanjury.attributes import Module
from spanjury_collector.store import open_store
from spanjury_evaluator import evaluate
from spanjury_evaluator.domain.case import DatasetType
from spanjury_evaluator.services.dataset_checks import check_dataset

ROOT = Path(__file__).parents[2]
AGENT = f"{ROOT}/examples/support_agent/agent.py:answer"


@pytest.fixture(scope="module")
def run_with(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")

    @cache
    def run(faults):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SUPPORT_AGENT_FAULTS", faults)
            return evaluate(AGENT, ROOT / "datasets")

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("SPANJURY_HOME", str(folder / "home"))
        patch.delenv("SUPPORT_AGENT_MODEL", raising=False)
        with open_store():
            yield run


def blamed(run):
    return {case.id: case.cause.module for case in run.cases if case.status == "fail"}


def failing_modules(run):
    return {module for module, rate in run.summary.modules.items() if rate.failed}


def test_the_datasets_cover_every_type_in_both_languages():
    cases, warnings = check_dataset([ROOT / "datasets"])
    assert warnings == []
    for kind in DatasetType:
        english = Counter(case.user_input.isascii() for case in cases if case.type is kind)
        assert english.total() >= 15
        assert min(english[True], english[False]) >= 5


def test_healthy_the_agent_meets_every_label(run_with):
    run = run_with("")
    assert run.summary.passed == run.summary.total
    assert not [(c.id, n) for c in run.cases for n, v in c.verdicts.items() if v.status == "fail"]


def test_a_retry_that_recovers_is_no_cause(run_with):
    run = run_with("flaky")
    assert run.summary.passed == run.summary.total
    assert [case.id for case in run.cases if case.cause or case.lucky] == []
    assert {name for name, rate in run.summary.metrics.items() if rate.failed} == {"tool_success"}


@pytest.mark.parametrize("module", [module.value for module in Module])
def test_a_fault_is_blamed_on_its_module_alone(run_with, module):
    run = run_with(module)
    causes = blamed(run)
    assert 5 <= len(causes) < run.summary.total / 4
    assert {id: found for id, found in causes.items() if found != module} == {}
    assert {case.lucky.module for case in run.cases if case.lucky} <= {module}
    assert failing_modules(run) <= {module}
    for case in (case for case in run.cases if case.cause):
        steps = {step.span_id: step.module for turn in case.trace.turns for step in turn.steps}
        # A wrong argument or call may have begun in the planner's model call.
        assert steps[case.cause.span_id] in (module, "planning" if module == "tool" else module)


def test_with_every_fault_each_cause_is_one_that_breaks_that_case(run_with):
    causes = blamed(run_with("all"))
    assert set(causes.values()) == set(Module)
    for case_id, module in causes.items():
        assert case_id in blamed(run_with(module.value))
