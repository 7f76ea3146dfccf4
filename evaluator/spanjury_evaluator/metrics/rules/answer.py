"""What the answer says, and what users made of it."""

from spanjury.masking import MASK
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.patterns import matches
from spanjury_evaluator.domain.text import clip, contains, fold, show_each
from spanjury_evaluator.domain.trace import EvalTrace, Turn
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.labels import Part, before_retries, parts_on
from spanjury_evaluator.metrics.rules.base import (
    failed,
    not_applicable,
    passed,
    rule,
    share,
    unscored,
)
from spanjury_evaluator.metrics.rules.structure import structure_fault

# What an answer must be, and then also what it must not.
_WANTED = (
    "expected_contains",
    "expected_any_of",
    "expected_matches",
    "expected_json",
    "expected_schema",
)
ANSWER_LABELS = (*_WANTED, "expected_not_contains")

NO_ANSWER = unscored("The trace does not record the answer.")
MASKED = unscored("A part of the answer is masked, so its labels cannot be checked.", kind="masked")
EMPTY_ANSWER = failed("empty_answer", "The answer was empty.")
_TOO_SLOW = unscored(
    "A regular expression or schema took too long on this answer. Simplify it.", kind="too_slow"
)
_NO_RATING = not_applicable("The user gave no rating.")


def answering_span(turn: Turn) -> str | None:
    """The span that wrote the answer."""
    writers = [call.span_id for call in turn.calls if call.module == "generation"]
    writers = writers or [step.span_id for step in turn.steps if step.module == "generation"]
    return writers[-1] if writers else None


def is_masked(verdict: Verdict | None) -> bool:
    return verdict is not None and verdict.kind == MASKED.kind


def is_blank(turn: Turn) -> bool:
    return turn.output is not None and not turn.output.strip()


def missing_texts(part: Part) -> list[str]:
    answers = [fold(turn.output or "") for turn in part.turns.values()]
    wanted = part.labels.expected_contains
    return [text for text in wanted if not any(contains(answer, text) for answer in answers)]


@rule(*ANSWER_LABELS)
def expected_content(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    silent = [turn.output is None and turn.error is None for turn in part.turns.values()]
    if all(silent) or (any(silent) and not trace.complete):
        return NO_ANSWER
    if part.turn.error and part.turn.output is None:
        return failed("no_answer", "There was no answer.")
    attempts = [part, *before_retries(part, trace)] if part.labels.expected_not_contains else []
    for number, turn in (each for attempt in attempts for each in attempt.turns.items()):
        answer = fold(turn.output or "")
        if said := [text for text in part.labels.expected_not_contains if contains(answer, text)]:
            reason = Phrase("The answer has {texts}, which it must not.", texts=show_each(said))
            more = {"turns": {number: False}, "detail": {"forbidden": said}}
            return failed("forbidden_content", reason, answering_span(turn), **more)
    try:
        fault = _what_it_lacks(part)
    except (TimeoutError, RecursionError):
        return _TOO_SLOW
    has_mask = any(MASK in (turn.output or "") for turn in part.turns.values())
    if has_mask and (fault or part.labels.expected_not_contains or part.labels.expected_matches):
        return MASKED
    return fault or passed("The answer has what it should, and nothing that it must not.")


def _what_it_lacks(part: Part) -> Verdict | None:
    """Words may come in any of the part's answers. A structure is that of the last."""
    labels, span_id = part.labels, answering_span(part.turn)
    if missing := missing_texts(part):
        reason = Phrase("The answer lacks {texts}.", texts=show_each(missing))
        return failed("missing_content", reason, span_id, detail={"missing": missing})
    answers = [turn.output for turn in part.turns.values() if turn.output is not None]
    options = list(labels.expected_any_of)
    if options and not any(contains(said, text) for said in map(fold, answers) for text in options):
        reason = Phrase("The answer has none of {texts}.", texts=show_each(options))
        return failed("missing_any_of", reason, span_id, detail={"missing": options})
    for pattern in labels.expected_matches:
        if not any(matches(pattern, answer) for answer in answers):
            reason = Phrase("The answer does not match /{pattern}/.", pattern=clip(pattern))
            return failed("no_match", reason, span_id, detail={"pattern": pattern})
    return structure_fault(labels, part.turn.output or "", span_id)


def answer_holds(case: Case, trace: EvalTrace, number: int) -> bool:
    """Whether the case says what a turn must answer, and the answer is that."""
    covering = parts_on(case, trace, number, *_WANTED)
    checks = [expected_content.check(part, case, trace).status for part in covering]
    return set(checks) == {"pass"}


def user_satisfaction(case: Case, trace: EvalTrace) -> Verdict:
    ratings = [rating for rating in trace.feedback if rating.positive is not None]
    if not ratings:
        return _NO_RATING
    value = share(bool(rating.positive) for rating in ratings)
    if bad := next((rating for rating in ratings if not rating.positive), None):
        if not bad.comment:
            return failed("negative", "The user rated it badly.", value=value)
        reason = Phrase("The user rated it badly: {comment}", comment=clip(bad.comment))
        return failed("negative", reason, value=value)
    return passed("The user rated it well.", value=value)
