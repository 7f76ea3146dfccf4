"""Real runs as cases and spans. The data is other people's, and is kept beside the repository."""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from spanjury_collector.formats.transcripts import MESSAGE_INDEX, transcript_spans
from spanjury_collector.records import Span, Telemetry
from spanjury_evaluator.datasets.parsing import parse_case
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Cause, Score
from spanjury_evaluator.services.index.checks import case_of
from spanjury_evaluator.traces.rebuild import rebuild

SHARED = Path(__file__).parents[3] / "shared"

# tau-bench rewards the final state of its database, so only these calls are labelled.
WRITES = ("book_", "cancel_", "exchange_", "modify_", "return_", "send_", "update_")

Row = dict[str, Any]
Message = dict[str, Any]

_LABELLED, _UNLABELLED = Scorer(), Scorer(profile="production")


@cache
def rows(name: str) -> list[Row]:
    lines = (SHARED / "labelled" / name / "dev.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


def is_held_out(row: Row) -> bool:
    """A third of the customers. Their runs were first scored after the rules were written."""
    return zlib.crc32(row["group"].encode()) % 3 == 0


@dataclass(frozen=True)
class Run:
    case: Case
    trace: EvalTrace
    messages: dict[str, int]  # the message that each span came from

    def score(self, *, labelled: bool = True) -> Score:
        return score(self.trace, self.case if labelled else None)

    def message_of(self, cause: Cause) -> int | None:
        return self.messages.get(cause.span_id or "")


def score(trace: EvalTrace, case: Case | None) -> Score:
    """With no case, as a production session is scored."""
    scorer = _LABELLED if case else _UNLABELLED
    return scorer.score_by_rules(case or case_of(trace), trace)


def as_run(row: Row, edit: Callable[[Span], Span] | None = None) -> Run:
    """A tau-bench row, read as `spanjury import` reads it. `edit` changes each span first."""
    transcript = {"session_id": row["id"], "messages": row["messages"], "tools": row.get("tools")}
    spans = transcript_spans(transcript)
    spans = list(map(edit, spans)) if edit else spans
    trace = rebuild(row["id"], Telemetry(spans))
    messages = {span.span_id: message_index(span) for span in spans}
    return Run(_case(row, trace), trace, messages)


def message_index(span: Span) -> int:
    return int(span.attributes[MESSAGE_INDEX])


def _case(row: Row, trace: EvalTrace) -> Case:
    labels = {"userInput": trace.turns[0].input or "?", "expectedContains": row["expected_outputs"]}
    if not row.get("source", "").startswith("whowhen"):
        names = {call.name for call in trace.tool_calls}
        names |= {action["name"] for action in row["expected_actions"]}
        labels["expectedToolCalls"] = row["expected_actions"]
        labels["ignoreTools"] = sorted(name for name in names if not name.startswith(WRITES))
    return parse_case(labels)


def attributed(row: Row) -> Run:
    """A row of `failure_attribution`. In Who&When, each step but a person's is an agent's reply."""
    if row["source"] == "agentrx":
        return as_run(row | {"messages": row["steps"]})
    messages = [
        {"role": "user", "content": step["content"]}
        if step["agent"] == "human"
        else {"role": "assistant", "name": step["agent"], "content": step["content"]}
        for step in row["steps"]
    ]
    return as_run(row | {"messages": messages})
