"""The `spanjury_gate` fixture. Pytest loads this in every session, so it imports nothing more."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from spanjury_evaluator.analysis.gate import GateResult
    from spanjury_evaluator.domain.run import FullRun


@pytest.fixture
def spanjury_gate() -> Callable[..., "GateResult"]:
    """Fail the test unless a run passes the gate: `spanjury_gate(run, baseline="main")`.

    Keywords replace those keys of the `gate:` section of spanjury.yaml. If `evaluate` made the run,
    its newly failing cases are played again to tell a regression from noise.
    """
    return _enforce


def _enforce(run: "FullRun", **changes: Any) -> "GateResult":
    __tracebackhide__ = True
    from spanjury_collector.store import open_store
    from spanjury_evaluator.present.gate import GateView
    from spanjury_evaluator.present.literal import one_line
    from spanjury_evaluator.services.comparing import (
        archive_for,
        baseline_of,
        gate_run,
        gate_settings,
    )
    from spanjury_evaluator.services.recheck import gate_with_recheck, live_agents
    from spanjury_evaluator.services.settings import load_settings
    from spanjury_evaluator.storage.archive import Archive

    settings = load_settings()
    rules = gate_settings(settings.gate, changes)
    folder = Path.cwd() if "baseline" in changes else settings.folder
    if agent := live_agents.get(run.id):
        with open_store() as store:
            _, result = gate_with_recheck(Archive(store), run, rules, folder, agent)
    else:
        with archive_for(baseline_of(rules, folder)) as archive:
            result = gate_run(archive, run, rules, folder)
    caveats = [str(caveat) for caveat in GateView(result).caveats]
    if not result.passed:
        lines = [f"{check.name}: {check.message}" for check in result.failures]
        lines += [*caveats, *result.culprits, f"See `spanjury runs show {run.id}`."]
        pytest.fail("\n".join(map(one_line, lines)), pytrace=False)
    for caveat in caveats:
        print(one_line(caveat))
    return result
