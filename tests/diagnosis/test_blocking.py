"""One module's fault neither lowers nor raises another's rate."""

from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.trace import Step
from tests.metrics.builders import (
    FixedJudge,
    call,
    case,
    chat,
    intent,
    memory,
    route,
    says,
    score,
    search,
    statuses,
    turn,
    want,
)

CALLS = [want("get_order", id="A1")]
GETS, STRAYS = call("get_order", {"id": "A1"}), call("get_order", {"id": "B2"})
ORDER = case(expected_intent="order", expected_route="SKILL_HIT", expected_tool_calls=CALLS)
CHAIN = "intent_accuracy", "routing_accuracy", "tool_call_accuracy", "tool_success"


def test_downstream_is_blocked_whether_it_held_or_not():
    for made in (GETS, STRAYS):
        scored = score(ORDER, turn("q", "a", intent("faq"), route("SKILL_HIT"), made))
        assert statuses(scored, *CHAIN) == ["fail", "blocked", "blocked", "blocked"]
        assert statuses(scored, "retrieval_recall", "task_completion") == [
            "not_applicable",
            "unscored",
        ]


def test_upstream_passes_stand():
    scored = score(ORDER, turn("q", "a", intent("order"), route("SKILL_HIT"), STRAYS))
    assert statuses(scored, *CHAIN) == ["pass", "pass", "fail", "pass"]


def test_a_lucky_primary_passes_its_case_and_stays_out_of_its_own_rate():
    scored = score(ORDER, turn("q", "a", intent("faq"), GETS), scorer=Scorer("TOOL"))
    verdict = scored.verdicts["tool_call_accuracy"]
    assert (scored.status, verdict.status, verdict.upstream) == ("pass", "pass", "perception")


def test_a_fault_blocks_later_turns_and_no_earlier_one():
    calling, seeing = says("q", expected_tool_calls=CALLS), says("q", expected_intent="order")
    scored = score(
        case(chain=[calling, seeing]), turn("q", "a", GETS), turn("q", "a", intent("faq"))
    )
    assert statuses(scored, "tool_call_accuracy", "intent_accuracy") == ["pass", "fail"]
    scored = score(
        case(chain=[calling, seeing]), turn("q", "a", STRAYS), turn("q", "a", intent("order"))
    )
    assert statuses(scored, "tool_call_accuracy", "intent_accuracy") == ["fail", "blocked"]


def test_a_later_turn_is_not_held_against_a_module_when_the_cause_is_unknown():
    chain = [
        says("It is A1.", expected_contains=["noted"]),
        says("Where?", expected_tool_calls=CALLS),
    ]
    turns = turn("It is A1.", "Eh?", intent("chat")), turn("Where?", "Lost.", memory(""), STRAYS)
    scored = score(case(chain=chain), *turns)
    assert (scored.cause.module, *statuses(scored, "tool_call_accuracy")) == ("unknown", "blocked")


def test_a_crash_blocks_what_never_ran_but_not_the_primary():
    steps = [Step(span_id="p", name="classify", module="perception", error="Boom")]
    crashed = turn("q", None, error="Boom", steps=steps, traced=True)
    assert statuses(score(ORDER, crashed), "routing_accuracy") == ["blocked"]
    scored = score(ORDER, crashed, scorer=Scorer("PLANNING"))
    assert (scored.status, *statuses(scored, "routing_accuracy")) == ("fail", "unscored")


def test_a_crash_blocks_no_judged_metric_upstream_of_it():
    crashed = turn("q", None, search(d="Text."), chat("Overloaded"), error="Overloaded")
    scored = score(case(), crashed, scorer=Scorer(judge=FixedJudge()))
    assert statuses(scored, "retrieval_precision") == ["unscored"]
