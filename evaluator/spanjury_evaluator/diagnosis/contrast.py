"""Contrast: laying a failed play of a case beside one that passed, step by step.

A model words its replies anew on every play. So a change of wording counts only if nothing else
differs by the end of the turn that failed. A changed request counts once it changes a reply.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, zip_longest
from typing import Any

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.changes import Steady, change
from spanjury_evaluator.domain.contrast import Contrast, Difference
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.steps import ModelStep, RetrievalStep, Step, ToolStep
from spanjury_evaluator.domain.text import clip, listing, show
from spanjury_evaluator.domain.trace import EvalTrace, Turn
from spanjury_evaluator.domain.values import as_text
from spanjury_evaluator.domain.verdict import Cause, Link, Origin

# Differences in what the agent was given, which say where a failure began.
_SOURCES: dict[Difference, tuple[Origin, Module]] = {
    "tool_result": ("tool", Module.TOOL),
    "chunks": ("retrieval", Module.RETRIEVAL),
    "memory": ("memory", Module.MEMORY),
    "history": ("memory", Module.MEMORY),
}


_OTHER_WORDS = Phrase("the user said something else")


@dataclass(frozen=True)
class _Found:
    kind: Difference
    how: Phrase
    had_effect: bool = True  # False where a model gave the same reply to another request
    step: int = 0
    turn: int = 0
    span_id: str = ""
    what: Phrase | None = None  # `how`, without the values


def with_contrast(result: CaseResult, passing: CaseResult, run_id: str) -> CaseResult:
    """The failed result with its first difference, which may settle a cause that was in doubt."""
    if not ((cause := result.cause) and result.trace and passing.trace):
        return result
    if (found := contrast(passing.trace, result.trace, cause.evidence, cause.turn)) is None:
        return result
    found = found.model_copy(update={"run_id": run_id, "position": passing.position})
    cause, *others = _settled([cause, *result.other_causes], found, result.trace)
    changes = {"contrast": found, "cause": cause, "other_causes": tuple(others)}
    return result.model_copy(update=changes)


def _settled(causes: list[Cause], found: Contrast, trace: EvalTrace) -> list[Cause]:
    """The likeliest first. What the spans showed stands: a result may change and do no harm."""
    first = causes[0]
    is_sure = first.origin != "unknown" and first.certainty in ("observed", "confirmed")
    if is_sure or found.kind not in _SOURCES or found.turn > (first.turn or found.turn):
        return causes
    origin, _ = _SOURCES[found.kind]
    for cause in causes:
        if cause.origin == origin and (cause is first or cause.span_id == found.span_id):
            return [cause, *(other for other in causes if other is not cause)]
    cause = _as_cause(found, trace, first)
    return [cause, *(other for other in causes if other.origin != "unknown")]


def differences_as_causes(passing: EvalTrace, failing: EvalTrace, first: Cause) -> Iterator[Cause]:
    """Each change in what the agent was given, in order, for a replay to try."""
    for found in _differences(passing, failing, Steady(first.evidence), every=True):
        if found.kind in _SOURCES or found.kind == "system_prompt":
            words = Phrase("Beside the passing play, {how}.", how=found.how)
            yield _as_cause(_worded(found, words), failing, first)


def _as_cause(found: Contrast, trace: EvalTrace, first: Cause) -> Cause:
    """`first` is the cause that the spans had suggested, and becomes its symptom."""
    step = next((s for s in trace.turns[found.turn - 1].steps if s.span_id == found.span_id), None)
    own = first.module if first.module != "unknown" else Module.GENERATION
    origin, module = _SOURCES.get(found.kind, ("model", own))
    return Cause.of(
        found.phrase,
        module=module,
        origin=origin,
        certainty="inferred",
        kind=f"changed_{found.kind}",
        span_id=found.span_id,
        turn=found.turn,
        agent=step.agent if step else None,
        facts={"tool": step.tool} if isinstance(step, ToolStep) else {},
        chain=(Link.of(found.span_id, found.phrase), Link.of(first.span_id, first.phrase)),
    )


def contrast(
    passing: EvalTrace, failing: EvalTrace, evidence: str = "", failed_turn: int | None = None
) -> Contrast | None:
    """The first step of the failed play that differs. None if the spans show none."""
    if not (passing.complete and failing.complete):
        return None
    harmless: dict[Difference, _Found] = {}  # the first of each kind
    reworded = None
    for found in _differences(passing, failing, Steady(evidence)):
        if reworded and found.turn > max(reworded.turn, failed_turn or len(failing.turns)):
            break
        if not found.had_effect:
            harmless.setdefault(found.kind, found)
        elif found.kind != "wording":
            return _contrast(harmless.pop(found.kind, found), harmless)
        elif reworded is None or reworded.turn < found.turn:
            reworded = found
    if reworded:
        return _contrast(reworded, harmless)
    return _contrast(next(iter(harmless.values())), {}) if harmless else None


def _differences(
    passing: EvalTrace, failing: EvalTrace, steady: Steady, *, every: bool = False
) -> Iterator[_Found]:
    """Of each step's differences the most telling, or `every` one."""
    plays, number = _Plays(steady), 0
    for turn, (before, now) in enumerate(zip(passing.turns, failing.turns, strict=False), 1):
        for found in plays.changed("user_message", _OTHER_WORDS, before.input, now.input):
            yield replace(found, step=number + 1, turn=turn, span_id=now.span_id)
        for old, new in zip_longest(_acts(before, steady), _acts(now, steady)):
            number += 1
            for found in plays.differences(old, new)[: None if every else 1]:
                yield replace(found, step=number, turn=turn, span_id=(new or now).span_id)


def _contrast(found: _Found, harmless: dict[Difference, _Found]) -> Contrast:
    words = Phrase("It first differs at step {step}: {how}.", step=found.step, how=found.how)
    if earlier := next((each for each in harmless.values() if each.step < found.step), None):
        words = Phrase(
            "{first} Step {step} came out the same, although {how}.",
            first=words,
            step=earlier.step,
            how=earlier.what or earlier.how,
        )
    return _worded(found, words)


def _worded(found: _Found, words: Phrase) -> Contrast:
    return Contrast(
        kind=found.kind,
        step=found.step,
        turn=found.turn,
        span_id=found.span_id or None,
        evidence=str(words),
        evidence_zh=words.in_language("zh"),
    )


def _acts(turn: Turn, steady: Steady) -> list[Step]:
    """What the turn did, in the order of finishing: a step follows those that it is made of."""
    acts = [s for s in turn.steps if s.kind not in ("code", "agent") or s.decision or s.memory]

    def finish(step: Step) -> tuple[float, bool, int]:
        """A step with no span follows the one that shows it, such as the call that asked for it."""
        shown_by = step if step.has_span else next(iter(turn.ancestors(step)), step)
        return shown_by.start_ms + (shown_by.duration_ms or 0), not step.has_span, -step.depth

    acts.sort(key=finish)
    last_call = next((step for step in reversed(acts) if step.kind == "model"), None)
    # A model call that was retried leaves no mark on what follows.
    acts = [s for s in acts if s is last_call or (s.kind, s.outcome) != ("model", "error")]
    ordered: list[Step] = []
    for is_call, some in groupby(acts, lambda step: step.kind in ("tool", "retrieval")):
        # Calls that run side by side finish in any order.
        ordered += sorted(some, key=partial(_call_key, steady) if is_call else lambda _: ())
    return ordered


def _call_key(steady: Steady, step: Step) -> tuple[str, ...]:
    return step.kind, _name(step), as_text(steady.value(step.input)) or ""


def _name(step: Step) -> str:
    return step.tool if isinstance(step, ToolStep) else ""


@dataclass
class _Plays:
    """Compares the steps of two plays, in order."""

    steady: Steady
    # Pairs of replies that were worded differently. Later prompts repeat them.
    reworded: list[tuple[str, str]] = field(default_factory=list)
    alike: set[tuple[int, int]] = field(default_factory=set)  # messages, by identity

    def differences(self, old: Step | None, new: Step | None) -> list[_Found]:
        if not old or not new or (old.kind, _name(old)) != (new.kind, _name(new)):
            return [_instead(_act(new), _act(old))]
        found = self._differences(old, new)
        return sorted(found, key=lambda each: (not each.had_effect, each.kind == "wording"))

    def _differences(self, old: Step, new: Step) -> Iterator[_Found]:
        if isinstance(old, ModelStep) and isinstance(new, ModelStep):
            effects = list(self._replies(old, new))
            is_same = bool(old.output and new.output) and not effects
            yield from (replace(each, had_effect=not is_same) for each in self._requests(old, new))
            yield from effects
        elif isinstance(old, ToolStep) and isinstance(new, ToolStep):
            yield from self._arguments(new.tool, old.input, new.input)
            what = Phrase("{tool} returned something else", tool=clip(new.tool, 60))
            results = (
                step.output if step.output is not None else step.error for step in (old, new)
            )
            if old.ok and new.ok is False and new.error:
                facts = {"tool": clip(new.tool, 60), "error": clip(new.error)}
                how = Phrase("{tool} failed, where it had worked ({error})", **facts)
                yield _Found("tool_result", how)
            else:
                yield from self.changed("tool_result", what, *results)
        elif isinstance(old, RetrievalStep) and isinstance(new, RetrievalStep):
            yield from self.changed("decision", Phrase("the query changed"), old.input, new.input)
            yield from self._searches(_chunks(old), _chunks(new))
        elif old.kind == "handoff" and old.output != new.output:
            yield _instead(_act(new), _act(old))
        if old.memory and new.memory:
            contexts = self._without_rewording(old.memory.context, new.memory.context)
            yield from self.changed("memory", Phrase("memory gave something else"), *contexts)
        if old.decision and new.decision:
            decided = (each.model_dump(exclude_none=True) for each in (old.decision, new.decision))
            yield from self.changed("decision", Phrase("the decision changed"), *decided)

    def _searches(
        self, old: list[str | None] | None, new: list[str | None] | None
    ) -> Iterator[_Found]:
        if old is None or new is None:
            return
        before, now = ([self.steady.text(each) for each in side] for side in (old, new))
        gone = next((each for each in before if each not in now), None)
        added = next((each for each in now if each not in before), None)
        what = Phrase("the search found other chunks")
        if before and not now:
            yield _Found("chunks", Phrase("the search found nothing"))
        elif gone != added:
            yield _Found(
                "chunks", Phrase("{what} ({how})", what=what, how=change(gone or "", added or ""))
            )

    def _requests(self, old: ModelStep, new: ModelStep) -> Iterator[_Found]:
        if old.agent != new.agent and old.agent and new.agent:
            yield _instead(_act(new), _act(old))
        if not old.input or not new.input:
            return
        before, now = old.input.messages, new.input.messages
        if before and now:
            texts = map(
                self.steady.instructions, self._without_rewording(*map(_system, (before, now)))
            )
            yield from self.changed("system_prompt", Phrase("the system prompt changed"), *texts)
        if old.outcome == new.outcome:  # a failed call has only the name that was asked for
            yield from self.changed("model", Phrase("the model changed"), old.model, new.model)
        if old.input.tools and new.input.tools:
            offered = (
                {tool.name: tool.model_dump(exclude={"name"}) for tool in tools}
                for tools in (old.input.tools, new.input.tools)
            )
            yield from self.changed(
                "tool_definitions", Phrase("the tools on offer changed"), *offered
            )
        what = Phrase("the model's parameters changed")
        yield from self.changed("parameters", what, old.input.parameters, new.input.parameters)
        if before and now:
            yield from self._conversations(_conversation(before), _conversation(now))

    def _conversations(self, old: Sequence[Message], new: Sequence[Message]) -> Iterator[_Found]:
        if len(new) < len(old):
            kept = {each.content for each in new}
            lost = next((each.content for each in old if each.content not in kept), old[0].content)
            yield _Found("history", Phrase("the prompt lacks the message {text}", text=show(lost)))
            return
        fresh = [pair for pair in zip_longest(old, new) if _identity(*pair) not in self.alike]
        self.alike.update(_identity(*pair) for pair in fresh)
        # The model's own messages and the tools' results were compared at their steps.
        before, now = (
            "\n".join(each.content or "" for each in side if each and each.role == "user")
            for side in ([pair[0] for pair in fresh], [pair[1] for pair in fresh])
        )
        texts = self._without_rewording(before, now)
        yield from self.changed("prompt", Phrase("the prompt changed"), *texts)

    def _replies(self, old: ModelStep, new: ModelStep) -> Iterator[_Found]:
        if new.outcome == "error" != old.outcome:
            how = Phrase("the model call failed ({error})", error=clip(new.error or ""))
            yield _Found("provider_error", how)
        if not old.output or not new.output:
            return
        before, now = (self._asked_for(each) for each in (old.output, new.output))
        if [name for name, _ in before] != [name for name, _ in now]:
            yield _instead(_asking(now), _asking(before))
        for (tool, given), (_, gives) in zip(before, now, strict=False):
            yield from self._arguments(tool, given, gives)
        texts = old.output.content or "", new.output.content or ""
        if texts[0] != texts[1]:
            self.reworded.append(texts)
        if not now:
            what = Phrase("the model replied otherwise to the same prompt")
            yield from self.changed("wording", what, *texts)

    def _asked_for(self, reply: Message) -> list[tuple[str, Any]]:
        calls = [(call.name, self.steady.value(call.arguments)) for call in reply.tool_calls]
        return sorted(calls, key=lambda call: (call[0], as_text(call[1]) or ""))

    def _arguments(self, tool: str, old: Any, new: Any) -> Iterator[_Found]:
        what = Phrase("{tool} got other arguments", tool=clip(tool, 60))
        return self.changed("decision", what, old, new)

    def changed(self, kind: Difference, what: Phrase, old: Any, new: Any) -> Iterator[_Found]:
        """What was not recorded on one side is unknown, and so no difference."""
        if old is None or new is None or old == new:
            return
        if (old := self.steady.value(old)) != (new := self.steady.value(new)):
            yield _Found(kind, Phrase("{what} ({how})", what=what, how=change(old, new)), what=what)

    def _without_rewording(self, old: Any, new: Any) -> tuple[Any, Any]:
        if old and new and old != new:
            for before, now in self.reworded:
                if before in old and now in new:
                    old, new = old.replace(before, ""), new.replace(now, "")
        return old, new


def _identity(old: Message | None, new: Message | None) -> tuple[int, int]:
    return id(old), id(new)


def _system(messages: Sequence[Message]) -> str:
    return "\n".join(each.content or "" for each in messages if each.role == "system")


def _conversation(messages: Sequence[Message]) -> list[Message]:
    """Words that come with a request for a tool may be a message of their own, or none."""
    return [each for each in messages if each.role in ("user", "tool")]


def _chunks(search: RetrievalStep) -> list[str | None] | None:
    """Their order and scores vary, and ids may be made anew with each index."""
    if search.output is None:
        return None if search.ok is not False else []
    return sorted((each.text or each.source or each.id for each in search.output), key=str)


def _instead(new: Phrase, old: Phrase) -> _Found:
    return _Found("decision", Phrase("{new}, where in the passing play {old}", new=new, old=old))


def _asking(calls: Sequence[tuple[str, Any]]) -> Phrase:
    if not calls:
        return Phrase("the model answered")
    return Phrase("the model asked for {tools}", tools=listing(clip(name, 60) for name, _ in calls))


def _act(step: Step | None) -> Phrase:
    if step is None:
        return Phrase("the turn ended")
    if isinstance(step, ToolStep):
        return Phrase("{tool} was called", tool=clip(step.tool, 60))
    if step.kind == "handoff":
        return Phrase("it was handed to {agent}", agent=show(step.output))
    if step.kind == "model" and step.agent:
        return Phrase("{agent} called the model", agent=show(step.agent))
    return {
        "model": Phrase("the model was called"),
        "retrieval": Phrase("it searched"),
        "pause": Phrase("it paused"),
    }.get(step.kind) or Phrase("{step} ran", step=clip(step.name, 60))
