"""What each framework's agent is asked, and what is true of each recording."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

HERE = Path(__file__).parent
FRAMEWORKS = sorted(file.parent.name for file in HERE.glob("*/scenarios.yaml"))


@dataclass(frozen=True)
class Scenario:
    framework: str
    id: str
    case: dict[str, Any]
    shows: dict[str, Any] | None = None  # of a healthy one: `agents`, `handoffs` and `tools`
    fault: str | None = None  # the agent and the model read it from the variable FAULT
    truth: dict[str, Any] | None = None  # of a fault: `module`, `origin` and `agent`
    wrap_session: bool = False  # the framework has no conversation id of its own
    refused: bool = False  # a mocked case that must fail, since a call has no mock
    note: str = ""

    @property
    def session(self) -> str:
        return f"{self.framework}-{self.id}"

    @property
    def recording(self) -> Path:
        return HERE / self.framework / "recordings" / f"{self.id}.pb.gz"

    @property
    def is_mocked(self) -> bool:
        return "mocks" in self.case

    @property
    def served(self) -> dict[str, int]:
        """The calls and tokens that the scripted model served for the recording."""
        return dict(json.loads(self.recording.with_name("served.json").read_text())[self.id])


def all_scenarios(framework: str) -> list[Scenario]:
    listed = yaml.safe_load((HERE / framework / "scenarios.yaml").read_text("utf-8"))
    return [Scenario(framework, **entry) for entry in listed]


def scenarios() -> list[Scenario]:
    """Those that have been recorded. A mocked one is only replayed."""
    return [each for name in FRAMEWORKS for each in all_scenarios(name) if each.recording.exists()]


def differences(scenario: Scenario, trace: Any, served: dict[str, int] | None = None) -> list[str]:
    """How an EvalTrace departs from what really happened."""
    found = {
        "turns": len(trace.turns),
        "agents": [turn.agent for turn in trace.turns],
        "handoffs": [[h.from_agent, h.to_agent] for turn in trace.turns for h in turn.handoffs],
        "tools": [call.name for call in trace.tool_calls],
        "mocked": [call.name for call in trace.tool_calls if call.mocked],
        "calls": sum(call.ok is not False for call in trace.calls),
        "input_tokens": trace.input_tokens or 0,
        "output_tokens": trace.output_tokens or 0,
    }
    right = (scenario.shows or {}) | (served or {})
    return [f"{key}: {found[key]}, not {it}" for key, it in right.items() if found[key] != it]
