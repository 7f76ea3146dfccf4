"""A quick, seeded part of `python -m benchmarks.diagnosis`. It leaves out what is held out."""

import sys

from benchmarks.diagnosis import sets
from benchmarks.diagnosis.planting import PLANTERS
from benchmarks.diagnosis.runs import is_held_out, rows
from benchmarks.diagnosis.speed import conversation


def seen(name):
    return [row for row in rows(name) if not is_held_out(row)]


def share(trials, name):
    outcomes = [trial.is_right for trial in trials if trial.set == name]
    return sum(outcomes) / len(outcomes)


def test_planted_faults(shared):
    trials = list(sets.planted([row for row in seen("tau_bench") if row["success"]][::4], "seen"))
    assert len({trial.sort for trial in trials}) >= len(PLANTERS) - 1  # few users say an id
    assert share(trials, "Planted, with labels") >= 0.95
    assert share(trials, "Planted, no labels") >= 0.95


def test_real_runs_and_peoples_labels(shared):
    trials = [*sets.real_runs(seen("tau_bench")), *sets.labelled_steps(seen("failure_attribution"))]
    assert share(trials, "Successful runs: no alarm") > 0.95
    assert share(trials, "Failed runs: model or user") >= 0.8
    assert share(trials, "AgentRx: the step") >= 0.8
    assert share(trials, "Who&When: not wrong as observed") > 0.8


def test_framework_agents():
    trials = list(sets.frameworks())
    assert share(trials, "Framework agents, with labels") >= 0.95
    assert share(trials, "Healthy framework agents: no alarm") == 1


def test_the_work_grows_in_proportion_to_the_turns():
    def calls(turns):
        run, count = conversation(turns, fails=True), 0

        def tally(*_):
            nonlocal count
            count += 1

        run.score()
        sys.setprofile(tally)
        try:
            assert run.score().cause.kind == "wrong_argument"
        finally:
            sys.setprofile(None)
        return count

    assert calls(100) < 11 * calls(10)
