"""Asking a model one of a session's stored prompts again, as it was or edited, with no agent."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spanjury.masking import MASK, mask, mask_values
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import at
from spanjury_collector.store import Store
from spanjury_evaluator.datasets.formats.source import Unreadable, read_text
from spanjury_evaluator.diagnosis.flow import whole_prompt
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.domain.settings.judge import variable
from spanjury_evaluator.domain.steps import ModelStep
from spanjury_evaluator.domain.text import clip, listing, show
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.values import as_text, decoded, dig
from spanjury_evaluator.metrics.judges.judge import all_of
from spanjury_evaluator.replay.models.request import ModelRequest
from spanjury_evaluator.services.production.sessions import read_masked
from spanjury_evaluator.system.http_client import client_for
from spanjury_evaluator.traces.messages import read_messages

_PATH = "/chat/completions"
# Of the parameters that libraries trace, those that the Chat Completions API takes.
_PARAMETERS = (
    *("temperature", "top_p", "max_tokens", "max_completion_tokens", "seed", "stop"),
    *("frequency_penalty", "presence_penalty", "reasoning_effort"),
)


@dataclass(frozen=True)
class Question:
    session_id: str
    step: str | None = None  # a model call's span; by default the session's last
    system: str | None = None
    swaps: Sequence[tuple[str, str]] = ()
    model: str | None = None
    times: int = 1


class Asked(Record):
    span_id: str
    model: str
    has_masks: bool  # the model got these in place of what the prompt had
    recorded: Message | None
    replies: tuple[Message, ...]


def ask_again(store: Store, question: Question, settings: Settings) -> Asked:
    trace = read_masked(store, [question.session_id], settings.traces).get(question.session_id)
    if trace is None:
        raise UserError("no session {id!r} is stored", id=question.session_id)
    call = _call(trace, question.step)
    body = _request(call, question)
    replies = asyncio.run(_send(body, question.times, settings.judge.timeout))
    return Asked(
        span_id=call.span_id,
        model=body["model"],
        has_masks=MASK in str(body),
        recorded=call.output,
        replies=mask_values(tuple(replies)),
    )


def read_value(file: Path) -> str:
    """A prompt or a result that the user keeps in a file."""
    try:
        return read_text(file).strip()
    except Unreadable as error:
        raise UserError(at(file, error.phrase)) from None


def _call(trace: EvalTrace, span_id: str | None) -> ModelStep:
    turns = (sorted(turn.steps, key=lambda step: step.start_ms) for turn in trace.turns)
    calls = {step.span_id: step for steps in turns for step in steps if isinstance(step, ModelStep)}
    if not calls:
        raise UserError("the session has no model call")
    if span_id and span_id not in calls:
        raise UserError(
            "{step} is not one of the session's model calls: {calls}",
            step=clip(span_id, 60),
            calls=listing(calls, 20),
        )
    return calls[span_id or next(reversed(calls))]


def _request(call: ModelStep, question: Question) -> dict[str, Any]:
    if not (call.input and (messages := whole_prompt(call))):
        raise UserError(
            "the spans do not hold all that model call {step} was given", step=call.span_id
        )
    if not (model := question.model or call.model):
        raise UserError("the spans do not name the model: give --model")
    given = {name: value for name, value in call.input.parameters.items() if name in _PARAMETERS}
    request = ModelRequest(_PATH, {"model": model, "messages": [], **given})
    request.insert_messages(messages)
    if tools := call.input.tools:
        functions = (tool.model_dump(exclude_none=True) for tool in tools)
        request.body["tools"] = [{"type": "function", "function": each} for each in functions]
    if question.system is not None:
        request.set_system(question.system)
    for old, new in question.swaps:
        if not request.replace_text(old, new):
            raise UserError("the prompt does not have {text}", text=show(old))
    return request.body


def _endpoint() -> tuple[str, str | None]:
    """Each key goes only to the address that it is set for."""
    for prefix in ("OPENAI", "SPANJURY_JUDGE"):
        url, key = variable(f"{prefix}_BASE_URL"), variable(f"{prefix}_API_KEY")
        if url or key:
            return (url or "https://api.openai.com/v1").rstrip("/").removesuffix(_PATH) + _PATH, key
    raise UserError("set OPENAI_API_KEY, and OPENAI_BASE_URL if the model is served elsewhere")


async def _send(body: dict[str, Any], times: int, timeout: float) -> list[Message]:
    import httpx2

    url, key = _endpoint()

    async def ask() -> Message:
        response = await client.post(url, json=body)
        reply = decoded(response.text)
        choices = dig(reply, "choices") if response.is_success else None
        if not (isinstance(choices, list) and choices and dig(choices[0], "message")):
            said = as_text(dig(reply, "error", "message")) or response.text
            raise UserError(
                "the model's endpoint gave no reply (HTTP {status}): {said}",
                status=response.status_code,
                said=clip(mask(said.replace(key, MASK) if key else said), 300),
            )
        return next(iter(read_messages([choices[0]["message"]])), Message(role="assistant"))

    try:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        async with client_for(url, timeout=timeout, headers=headers) as client:
            return await all_of(ask() for _ in range(times))
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise UserError(
            "cannot reach {url}: {reason}", url=mask(url), reason=type(error).__name__
        ) from None
