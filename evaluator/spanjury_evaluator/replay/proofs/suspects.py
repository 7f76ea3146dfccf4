"""From a failure's causes to the corrections that would test them.

What the agent is given comes from its own play, a passing one or the user, and never from the
labels: a prompt that held the expected answer would make any cause look right.
"""

from dataclasses import dataclass, replace

from spanjury.attributes import Module
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.changes import Steady
from spanjury_evaluator.diagnosis.contrast import differences_as_causes
from spanjury_evaluator.diagnosis.flow import having, texts_of
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.steps import Chunk, ModelStep, RetrievalStep, Step, ToolStep
from spanjury_evaluator.domain.text import clip, fold, searchable
from spanjury_evaluator.domain.trace import Turn
from spanjury_evaluator.domain.verdict import Cause, Origin
from spanjury_evaluator.replay.proofs.correction import Correction, Override, is_same_prompt
from spanjury_evaluator.replay.proofs.failure import Failure
from spanjury_evaluator.replay.proofs.forcing import decided, forced
from spanjury_evaluator.traces.messages import read_messages

MOST_DIFFERENCES = 3  # from the passing play, beside the causes that the case has

_ORIGINS: dict[str, Origin] = {"tool": "tool", "retrieval": "retrieval", "model": "model"}


@dataclass(frozen=True)
class Suspect:
    cause: Cause
    correction: Correction  # with no words where no right value is known

    @property
    def is_testable(self) -> bool:
        return self.correction.words is not None


def suspects(failure: Failure) -> list[Suspect]:
    """The likeliest first. A forced decision hides earlier faults, so those come last."""
    result = failure.result
    assert result.cause
    found = [_suspect(failure, cause) for cause in (result.cause, *result.other_causes)]
    if failure.passing:
        changed = differences_as_causes(failure.passing, failure.trace, result.cause)
        added = [_suspect(failure, cause) for cause in changed]
        added.sort(key=lambda each: -each.correction.start)  # a later step takes fewer calls to try
        found += [each for each in added if each.is_testable][:MOST_DIFFERENCES]
    unique: list[Suspect] = []
    for each in found:
        change = replace(each.correction, words=None)
        is_new = all(change != replace(other.correction, words=None) for other in unique)
        if is_new or not each.is_testable:
            unique.append(each)
    return sorted(unique, key=lambda each: each.correction.is_forced)


def supplied(failure: Failure, value: str, span_id: str | None) -> Suspect:
    """The user's value for the cause's step, or for another one."""
    cause = _cause_at(failure, span_id)
    number, step = failure.place(cause)
    step = step and (_tool_around(failure.flow.turns[number], step) or step)
    start, words = failure.start(number, step), Phrase("the value that was given")
    found = None
    if isinstance(step, ToolStep):
        found = Correction(start, result=(step, value))
    elif isinstance(step, RetrievalStep):
        found = _documents(failure, number, step, (Chunk(text=value),))
    elif step and step.decision:
        field = "intents" if step.decision.intents is not None else "route"
        found = decided(failure, number, step, value, field)
    elif step and step.memory and not failure.later(number, start):
        found = Correction(start, override=Override(number, step.name, "context", value))
    elif cause.origin == "user":
        found = Correction(start, swaps=((failure.flow.turns[number].input or "", value),))
    elif cause.origin == "memory" or cause.kind == "dropped_context":
        found = Correction(start, texts=(value,))
    elif isinstance(step, ModelStep):
        found = Correction(start, system=(_system(step), value))
    if found is None:
        raise UserError("no value can be given to that step; choose another with --step")
    return Suspect(cause, replace(found, words=words, is_forced=False))


def _cause_at(failure: Failure, span_id: str | None) -> Cause:
    result = failure.result
    assert result.cause
    for cause in (result.cause, *result.other_causes):
        step = failure.place(cause)[1]
        if span_id in (None, step.span_id if step else cause.span_id):
            return cause
    for number in failure.flow.turns:
        if step := failure.flow.step(number, span_id):
            return Cause.of(
                Phrase("The fault may lie in {step}.", step=clip(step.name, 60)),
                module=step.module or Module.GENERATION,
                origin=_ORIGINS.get(step.kind, "memory" if step.memory else "code"),
                kind="chosen_step",
                span_id=span_id,
                turn=number,
                agent=step.agent,
                facts={"tool": step.tool} if isinstance(step, ToolStep) else {},
            )
    raise UserError("case {case} has no step {step}", case=result.id, step=span_id)


def _suspect(failure: Failure, cause: Cause) -> Suspect:
    number, step = failure.place(cause)
    found = None
    if cause.origin == "memory":
        found = _history(failure, cause, number, step)
    elif cause.kind == "dropped_context":
        found = _context(failure, cause, number, step)
    elif step and (cause.origin in ("tool", "retrieval") or cause.kind == "changed_system_prompt"):
        found = _as_it_passed(failure, number, step)
    elif cause.origin in ("model", "code", "unknown"):
        found = forced(failure, cause)
    return Suspect(cause, found or Correction(failure.start(number, step)))


def _history(failure: Failure, cause: Cause, number: int, step: Step | None) -> Correction | None:
    """From the turn's first call of the same agent, which most often lacked it too."""
    history = read_messages(list(failure.result.case.history))
    for turn in failure.trace.turns[: number - 1]:
        history += [Message(role="user", content=turn.input)]
        history += [Message(role="assistant", content=turn.output)]
    said = [Message(role=m.role, content=m.content) for m in history if _is_spoken(m)]
    words = Phrase("the dropped history put back")
    start = failure.before(number, None if isinstance(step, ModelStep) else step)
    calls = failure.later(number, start)
    if not calls:
        if not (step and step.memory and said):
            return None
        override = Override(number, step.name, "context", [each.as_dict() for each in said])
        return Correction(start, words, override=override)
    said.append(Message(role="user", content=failure.flow.turns[number].input or ""))
    texts = _looked_up(failure, cause, number, step) if "value" in cause.facts else ()
    if cause.kind == "changed_memory" and (twin := failure.twin(number, step)) and twin.memory:
        texts, words = (twin.memory.context or "",), Phrase("the memory of the passing play")
    wanted = [*(each.content or "" for each in said), *texts]
    for at, call in enumerate(calls):
        is_its_own = not isinstance(step, ModelStep) or _is_like(call, step)
        if is_its_own and _lacks(call, wanted):
            return Correction(start + at, words, history=tuple(said), texts=texts)
    return None


def _context(failure: Failure, cause: Cause, number: int, step: Step | None) -> Correction | None:
    texts = _looked_up(failure, cause, number, step)
    memory = failure.flow.turns[number].memory
    if cause.module is Module.MEMORY and memory and memory.context:
        texts = (memory.context,)
    words = Phrase("what was looked up put into the prompt")
    turn = failure.flow.turns[number]
    for search in failure.flow.searches[number]:
        tool = _tool_around(turn, search)
        if tool and set(texts) & set(_texts(search.output)) and texts[0] not in (tool.output or ""):
            whole = "\n\n".join(filter(None, [tool.output, *texts]))
            return Correction(failure.through(number, tool), words, result=(tool, whole))
    return Correction(failure.before(number, step), words, texts=texts) if texts else None


def _looked_up(failure: Failure, cause: Cause, number: int, step: Step | None) -> tuple[str, ...]:
    """The results that have the lost value, or else all the turn's chunks."""
    known = [said for said in failure.flow.before(number, step) if said.is_looked_up]
    if value := cause.facts.get("value"):
        return tuple(said.text for said in having(known, [str(value)]))
    return tuple(said.text for said in known if said.turn == number and said.by == "retrieval")


def _as_it_passed(failure: Failure, number: int, step: Step) -> Correction | None:
    step = _tool_around(failure.flow.turns[number], step) or step
    twin, steady = failure.twin(number, step), Steady()
    start = failure.start(number, step)
    if isinstance(step, ToolStep) and isinstance(twin, ToolStep):
        if twin.output is None or steady.value(twin.output) == steady.value(step.output):
            return None
        words = Phrase("the result that {tool} gave in the passing play", tool=clip(step.tool, 60))
        return Correction(start, words, result=(step, twin.output))
    if isinstance(step, RetrievalStep) and isinstance(twin, RetrievalStep):
        if not twin.output or _texts(twin.output) == _texts(step.output):
            return None
        found = _documents(failure, number, step, twin.output)
        return found and replace(found, words=Phrase("the documents of the passing play"))
    if isinstance(step, ModelStep) and isinstance(twin, ModelStep):
        if is_same_prompt(old := _system(step), new := _system(twin)):
            return None
        return Correction(start, Phrase("the system prompt of the passing play"), system=(old, new))
    return None


def _documents(
    failure: Failure, number: int, search: RetrievalStep, chunks: tuple[Chunk, ...]
) -> Correction | None:
    """In the prompts that follow, or as the search's own result where no model reads it."""
    start = failure.through(number, search)
    old, new = _texts(search.output), _texts(chunks)
    if not new:
        return None
    if not failure.later(number, start):
        value = [{"id": chunk.id, "text": chunk.text} for chunk in chunks if chunk.text]
        return Correction(start, override=Override(number, search.name, "documents", value))
    gone, added = [t for t in old if t not in new], [t for t in new if t not in old]
    swaps = tuple((text, "" if at else "\n\n".join(added)) for at, text in enumerate(gone))
    # Where the old chunks never reached the prompt, adding the new would mend that fault too.
    texts = () if gone else tuple(added)
    return Correction(start, swaps=swaps, texts=texts, chunks=(number, search.position, chunks))


def _tool_around(turn: Turn, step: Step) -> ToolStep | None:
    """A search in a tool is corrected in that tool's result, since the tool does not run."""
    around = turn.ancestors(step) if step.kind == "retrieval" else []
    return next((each for each in around[:2] if isinstance(each, ToolStep)), None)


def _is_spoken(message: Message) -> bool:
    return message.role in ("user", "assistant") and bool(message.content)


def _is_like(call: ModelStep, other: ModelStep) -> bool:
    return call.agent == other.agent and is_same_prompt(_system(call), _system(other))


def _lacks(call: ModelStep, texts: list[str]) -> bool:
    given = searchable(texts_of((call.input and call.input.messages) or ()))
    return any(fold(text) not in given for text in texts)


def _system(call: ModelStep) -> str:
    messages = (call.input and call.input.messages) or ()
    return "\n".join(each.content or "" for each in messages if each.role == "system")


def _texts(chunks: tuple[Chunk, ...] | None) -> list[str]:
    return [chunk.text for chunk in chunks or () if chunk.text]
