"""Faults planted in an agent that uses no Spanjury code."""

from pathlib import Path

import pytest

from spanjury_collector.store import open_store
from spanjury_evaluator import evaluate

FOLDER = Path(__file__).parents[2] / "examples" / "plain_otel_agent"
RENEWALS = {"renew", "renew-zh", "renew-it"}
SEARCHES = {"fines", "hours-zh"}


@pytest.fixture(scope="module")
def run_with(tmp_path_factory):
    home = tmp_path_factory.mktemp("desk")

    def run(faults):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(home)
            patch.setenv("SPANJURY_HOME", str(home))
            patch.setenv("DESK_FAULTS", faults)
            done = evaluate(f"{FOLDER}/agent.py:answer", FOLDER / "cases.yaml")
        return done.model_dump(mode="json")

    with open_store(home):
        yield run


def failing(rates):
    return {name for name, rate in rates.items() if rate["failed"]}


@pytest.mark.parametrize(("faults", "lowered"), [("", set()), ("flaky", {"tool_success"})])
def test_a_healthy_or_recovered_run_has_no_cause(run_with, faults, lowered):
    run = run_with(faults)
    assert [(c["status"], c["cause"], c["lucky"]) for c in run["cases"]] == [
        ("pass", None, None)
    ] * 8
    assert failing(run["summary"]["metrics"]) == lowered


@pytest.mark.parametrize(
    ("fault", "module", "failures"),
    [
        ("perception", "perception", RENEWALS),
        ("planning", "planning", RENEWALS | SEARCHES),
        ("memory", "memory", {"renew-it", "my-branch-zh", "my-name"}),
        ("retrieval", "retrieval", SEARCHES),
        ("tool", "tool", RENEWALS | {"stock", "my-branch-zh"}),
        ("generation", "generation", RENEWALS | SEARCHES | {"my-branch-zh", "my-name"}),
        ("crash", "retrieval", SEARCHES),
    ],
)
def test_a_fault_is_blamed_on_its_module_alone(run_with, fault, module, failures):
    run = run_with(fault)
    causes = {case["id"]: case["cause"] for case in run["cases"] if case["status"] != "pass"}
    assert {id_: cause["module"] for id_, cause in causes.items()} == dict.fromkeys(
        failures, module
    )
    assert all(cause["span_id"] and cause["evidence"] for cause in causes.values())
    assert failing(run["summary"]["modules"]) <= {module}
