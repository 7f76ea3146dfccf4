"""Did the agent understand the request?"""

from spanjury.attributes import Route
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case, DatasetType
from spanjury_evaluator.domain.text import fold, show, show_each
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.labels import Part
from spanjury_evaluator.metrics.rules.base import (
    NO_LABEL,
    failed,
    not_applicable,
    passed,
    rule,
    unscored,
)
from spanjury_evaluator.metrics.rules.routing import answered_by, names_an_agent

NO_PERCEPTION = unscored(
    "No perception span records `spanjury.intents` or `spanjury.skill`."
    " `traces.intent` in spanjury.yaml can say where else the intent is."
)
NO_SKILL = unscored("The perception span records no `spanjury.skill`.")
NO_INTENTS = unscored("The perception span records no `spanjury.intents`.")
_NAMES = {"intent": Phrase("intent"), "skill": Phrase("skill")}
_NO_SKILL_CHOSEN = not_applicable("The agent chose no skill.")


def _same(left: str | None, right: str | None) -> bool:
    return fold(left or "") == fold(right or "")


def _compare(what: str, expected: str | None, predicted: str | None, span_id: str) -> Verdict:
    detail = {"expected": expected, "predicted": predicted}
    saw, want = (show(name) if name else Phrase("none") for name in (predicted, expected))
    if _same(expected, predicted):
        reason = Phrase("The {what} was {saw}, as expected.", what=_NAMES[what], saw=saw)
        return passed(reason, span_id=span_id, detail=detail)
    reason = Phrase("The {what} was {saw}; expected {want}.", what=_NAMES[what], saw=saw, want=want)
    return failed(f"wrong_{what}", reason, span_id, detail=detail)


def _skill(part: Part, trace: EvalTrace) -> Verdict:
    seen, plan, labels = part.turn.perception, part.turn.plan, part.labels
    skill = labels.expected_skill
    if skill and not (seen and seen.skill) and names_an_agent(skill, part.turn, trace):
        return answered_by(skill, part, trace)
    if seen is None:
        return NO_PERCEPTION
    # An agent that names the right intent and carries on just does not record its skills.
    declined = plan and plan.span_id and plan.route is not Route.SKILL_HIT
    if labels.expected_skill and seen.skill is None and not declined:
        names = (labels.expected_skill, labels.expected_intent)
        if any(_same(name, intent) for name in names for intent in seen.intents):
            return NO_SKILL
    return _compare("skill", labels.expected_skill, seen.skill, seen.span_id)


def _intent(part: Part, trace: EvalTrace) -> Verdict:
    seen, labels = part.turn.perception, part.labels
    if seen is None:
        return NO_PERCEPTION
    if not seen.intents and labels.labels("expected_skill"):
        return NO_INTENTS
    predicted = seen.intents[0] if seen.intents else seen.skill
    if labels.expected_intents:  # several are expected, so theirs is no ranking
        predicted = next((i for i in seen.intents if _same(i, labels.expected_intent)), predicted)
    return _compare("intent", labels.expected_intent, predicted, seen.span_id)


@rule("expected_intent", "expected_skill")
def intent_accuracy(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    checks = {"expected_intent": _intent, "expected_skill": _skill}
    verdicts = [check(part, trace) for field, check in checks.items() if part.labels.labels(field)]
    return min(verdicts, key=lambda verdict: ("fail", "unscored", "pass").index(verdict.status))


@rule("expected_skill")
def intent_precision(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    seen = part.turn.perception
    return _NO_SKILL_CHOSEN if seen and seen.skill is None else _skill(part, trace)


@rule("expected_skill")
def intent_recall(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    return _skill(part, trace) if part.labels.expected_skill else NO_LABEL


@rule("expected_intents")
def intent_set(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    seen, expected = part.turn.perception, part.labels.expected_intents or ()
    if seen is None or (expected and not seen.intents):
        return NO_PERCEPTION if seen is None else NO_INTENTS
    want, got = set(map(fold, expected)), set(map(fold, seen.intents))
    value = len(want & got) / len(want | got) if want | got else 1.0
    saw = show_each(seen.intents)
    if want == got:
        return passed(Phrase("The intents were {saw}, as expected.", saw=saw), value=value)
    reason = Phrase("The intents were {saw}; expected {want}.", saw=saw, want=show_each(expected))
    return failed(
        "missed_intent" if got < want else "wrong_intent", reason, seen.span_id, value=value
    )


def expects_fallback(part: Part, case: Case) -> bool:
    labels = part.labels
    if labels.labels("expected_route"):
        return labels.expected_route == Route.SKILL_MISS
    return labels.expected_skill is None and case.type is DatasetType.KNOWLEDGE_QA


@rule("expected_route", "expected_skill")
def fallback_accuracy(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    if not expects_fallback(part, case):
        return NO_LABEL
    seen, plan = part.turn.perception, part.turn.plan
    if seen and seen.skill:
        reason = Phrase(
            "The question fits no skill, yet it went to {skill}.", skill=show(seen.skill)
        )
        return failed("no_fallback", reason, seen.span_id)
    if plan is None or plan.route is None:
        return unscored("No span shows which route the agent took.")
    if plan.route is Route.SKILL_MISS:
        return passed("The question fell back to the knowledge base.")
    reason = Phrase("The question fits no skill, yet it took the route {route}.", route=plan.route)
    return failed("no_fallback", reason, plan.span_id)
