"""The `spanjury_gate` fixture. Pytest loads this in every session, so it imports nothing more."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from spanjury_evaluator.analysis.gate import GateResult
    from spanjury_evaluator.runs.model import FullRun


@pytest.fixture
def spanjury_gate() -> Callable[..., "GateResult"]:
    """Fail the test unless a run passes the gate: `spanjury_gate(run, baseline="main")`.

    Keywords replace those keys of the `gate:` section of spanjury.yaml.
    """
    return _enforce


def _enforce(run: "FullRun", **changes: Any) -> "GateResult":
    __tracebackhide__ = True
    from spanjury_evaluator.analysis.gate import baseline_of, gate_run, gate_settings
    from spanjury_evaluator.analysis.literal import one_line
    from spanjury_evaluator.analysis.outcomes import archive_for
    from spanjury_evaluator.settings import load_settings

    settings = load_settings()
    rules = gate_settings(settings.gate, changes)
    folder = Path.cwd() if "baseline" in changes else settings.folder
    with archive_for(baseline_of(rules, folder)) as archive:
        result = gate_run(archive, run, rules, folder)
    if not result.passed:
        lines = [f"{check.name}: {check.message}" for check in result.failures]
        lines += [*result.culprits, f"See `spanjury runs show {run.id}`."]
        pytest.fail("\n".join(map(one_line, lines)), pytrace=False)
    return result
