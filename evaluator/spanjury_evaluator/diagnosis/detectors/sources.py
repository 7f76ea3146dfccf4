"""Ids that a model put in a call although nothing had told it of them."""

import re
from collections.abc import Iterator

from spanjury.attributes import Module
from spanjury.masking import MASK, may_hide
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.detectors.calls import failed_for_good
from spanjury_evaluator.diagnosis.flow import Flow, whole_prompt
from spanjury_evaluator.diagnosis.origins.forgetting import history_cut
from spanjury_evaluator.diagnosis.values import named_ids
from spanjury_evaluator.domain.finding import Clue, Finding
from spanjury_evaluator.domain.steps import ModelStep, ToolStep
from spanjury_evaluator.domain.text import clip, leaves, mentions, show
from spanjury_evaluator.domain.values import as_text
from spanjury_evaluator.metrics.rules.identifiers import Evidence

_RECENT = 30  # Most ids come from one of the last texts, which are searched as they are.
_MOST_DOUBTED = 10  # Each reads a whole prompt.
_NUMBER = re.compile(r"\d{4,}")


def invented_arguments(flow: Flow) -> Iterator[Finding]:
    doubted = 0
    for number, step, argument, value in _unsaid_ids(flow):
        call = flow.asker(number, step)
        if call is None or not _asked_for(call, value):
            continue  # the agent's code may have filled it in
        if (doubted := doubted + 1) > _MOST_DOUBTED:
            return
        if not _lacks(call, value):
            continue
        if step.ok is False and all(step is not each for _, each in failed_for_good(flow)):
            continue
        words = Phrase(
            "{tool} got {argument}={value}, which is in no message, chunk or tool result.",
            tool=clip(step.tool, 60),
            argument=clip(argument, 60),
            value=show(value),
        )
        clue, facts = (
            Clue(flow.choice(number, step)[0], words),
            {"tool": step.tool, "argument": argument},
        )
        found = Finding(
            "invented_argument", Module.TOOL, "model", (clue,), facts, subject=step.span_id
        )
        yield history_cut(flow, found, call, value) or found


def _unsaid_ids(flow: Flow) -> Iterator[tuple[int, ToolStep, str, str]]:
    """Each id that no message or result before its first call has, with that call."""
    seen, evidence, read = set(leaves(flow.case.arguments)), Evidence(), 0
    for number, steps in flow.tools.items():
        for step in steps:
            for argument, value in named_ids(step.input):
                is_new = value not in seen
                seen.add(value)
                if not is_new or MASK in value or _names_a_new_thing(step.tool, argument):
                    continue
                count, bare = flow.count_before(number, step), value.lstrip("#")
                recent = (
                    said.text for said in reversed(flow.said[max(count - _RECENT, 0) : count])
                )
                if any(bare in text and mentions(text.lower(), bare) for text in recent):
                    continue
                evidence.add(said.text for said in flow.said[read:count])
                read = max(read, count)
                if any(evidence.lacking([bare])):
                    yield number, step, argument, value


def _names_a_new_thing(tool: str, argument: str) -> bool:
    """The caller of `create_ticket` may choose the `ticket_id`, but not the `user_id`."""
    verb, _, thing = tool.partition("_")
    return verb in ("create", "new") and argument in ("id", f"{thing}_id")


def _asked_for(call: ModelStep, value: str) -> bool:
    if call.output is None:
        return True
    return value in (call.output.content or "") or any(
        value in leaves(request.arguments) for request in call.output.tool_calls
    )


def _lacks(call: ModelStep, value: str) -> bool:
    """Whether the whole prompt is on record, and has neither the id nor its number."""
    if not (messages := whole_prompt(call)) or not call.input:
        return False
    texts = [*(message.content or "" for message in messages), as_text(call.input.tools) or ""]
    if may_hide("\n".join(texts)):
        return False
    prompt = Evidence()
    prompt.add(texts)
    # A user says "1042", and the model knows to write "ORD-1042".
    numbers = _NUMBER.findall(value)
    said = Evidence()
    said.add(message.content for message in messages if message.role == "user")
    is_completed = len(numbers) == 1 and not any(said.lacking(numbers))
    return any(prompt.lacking([value.lstrip("#")])) and not is_completed
