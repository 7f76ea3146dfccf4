"""A failed session's row in the index, from which issues are counted."""

import hashlib
import re
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from spanjury_evaluator.analysis.folding import blamed
from spanjury_evaluator.analysis.issues import Pattern, names_in, spend_of
from spanjury_evaluator.domain.run import Measures
from spanjury_evaluator.domain.trace import EvalTrace, ModelStep
from spanjury_evaluator.domain.values import as_text
from spanjury_evaluator.domain.verdict import Cause

Row = dict[str, Any]

# A prompt that tells the model the time has not changed when the time does.
_TIMES = re.compile(r"\d\d(?:\d\d[-/年]\d\d?[-/月]\d\d?|:\d\d(?::\d\d(?:\.\d+)?)?)")


def failure_row(cause: Cause, start_ns: int, session: Mapping[str, Any], measures: Measures) -> Row:
    """`session` is its row, and `start_ns` the time of the turn at fault."""
    pattern, wasted, user = Pattern.of(cause), spend_of([measures]), session["UserId"]
    return {
        "Position": 1,
        "StartNs": start_ns,
        "AtMs": max(min(start_ns // 10**6, session["ReceivedMs"]), 0),  # a clock may run ahead
        "Issue": pattern.id,
        "Module": blamed(cause),
        "Origin": cause.origin,
        "Certainty": cause.certainty,
        "Agent": cause.agent,
        "Kind": cause.kind,
        "Tool": pattern.tool,
        "Names": as_text(names_in(cause)),
        "ServiceName": session["ServiceName"],
        "ServiceVersion": session["ServiceVersion"] or "",
        "Prompt": session["Prompts"].get(cause.agent or "", 0),
        "UserHash": user and int.from_bytes(hashlib.sha256(user.encode()).digest()[:8]),
        "ModelCalls": wasted.model_calls,
        "UnpricedCalls": wasted.unpriced_calls,
        "InputTokens": wasted.input_tokens,
        "OutputTokens": wasted.output_tokens,
        "Usd": wasted.usd,
        "Fault": cause.model_dump_json(exclude={"chain"}),
    }


def prompt_checksums(trace: EvalTrace) -> dict[str, int]:
    """Of each agent's first system prompt. Model calls of no named agent stand under ""."""
    found: dict[str, int] = {}
    for turn in trace.turns:
        for step in turn.steps:
            if not isinstance(step, ModelStep) or (agent := step.agent or "") in found:
                continue
            if (prompt := step.input) and prompt.table and prompt.system_list:
                messages = prompt.table.messages.get(prompt.system_list)
                found[agent] = _checksum("\n".join(each.content or "" for each in messages))
    return found


@lru_cache(maxsize=32)
def _checksum(prompt: str) -> int:
    return zlib.crc32(_TIMES.sub("", prompt).encode(errors="replace"))
