"""The pass rule, scopes, narrowing, production and users' own metrics."""

import asyncio
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from spanjury.attributes import Module
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.advice import KINDS, advice_for
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.case import DatasetType
from spanjury_evaluator.domain.settings.metrics import MetricSettings
from spanjury_evaluator.domain.trace import Feedback
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.metrics.custom import as_metric, load_metrics
from spanjury_evaluator.metrics.scopes import SCOPES, held_to_expectations
from spanjury_evaluator.metrics.verdict import Metric
from spanjury_evaluator.present import reference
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
    trace,
    turn,
    want,
)

GETS = call("get_order", {"id": "A1"}, "shipped")
BREAKS = call("get_order", {"id": "A1"}, "db down", ok=False)
CALLS = [want("get_order", id="A1")]
GOOD = turn("question", "It has shipped.", intent("order"), route("SKILL_HIT"), GETS, chat())


def test_there_are_fifteen_scopes():
    assert len(SCOPES) == 15
    assert all(set(scope.metrics) <= set(METRICS) for scope in SCOPES.values())
    chain = case(chain=["a", "b"])
    taking = {name for name, scope in SCOPES.items() if scope.includes(chain)}
    assert taking == {"MULTI_TURN", "END_TO_END", "MEMORY", "CORE_MODULE", "FULL"}


@pytest.mark.parametrize(
    ("scope", "labels", "primary"),
    [
        ("FULL", {"expected_intent": "order"}, "task_completion"),
        ("FULL", {"dataset_type": "TOOL_CALL", "expected_tool_calls": CALLS}, "tool_call_accuracy"),
        ("FULL", {"dataset_type": "TOOL_CALL"}, "task_completion"),
        ("FULL", {"dataset_type": "AMBIGUOUS_INTENT"}, "clarification_rate"),
        ("FULL", {"dataset_type": "ABNORMAL_INPUT"}, "abnormal_input_handling"),
        ("FULL", {"dataset_type": "MULTI_INTENT"}, "multi_intent_recognition"),
        ("FULL", {"dataset_type": "MULTI_TURN"}, "multi_turn_completion"),
        ("perception", {"expected_intent": "order"}, "intent_accuracy"),
        ("PERCEPTION", {}, "task_completion"),
        ("PLANNING", {"expected_route": "SKILL_HIT"}, "routing_accuracy"),
        ("TOOL", {"expected_tool_calls": CALLS}, "tool_call_accuracy"),
        (
            "MEMORY",
            {"dataset_type": "KNOWLEDGE_QA", "expected_document_ids": ["d"]},
            "retrieval_recall",
        ),
        ("core-module", {"expected_intent": "order"}, "task_completion"),
    ],
)
def test_a_modes_primary_metric_wins_where_it_applies(scope, labels, primary):
    scored = score(case(**labels), GOOD, scorer=Scorer(scope, judge=FixedJudge()))
    assert scored.primary == primary
    assert scored.status == scored.verdicts[primary].status


def test_a_mode_asks_the_judge_nothing_that_it_does_not_need():
    judge = FixedJudge()
    score(case(expected_intent="order"), GOOD, scorer=Scorer("PERCEPTION", judge=judge))
    assert judge.asked == []


@pytest.mark.parametrize(
    ("labels", "status"),
    [
        ({}, "unscored"),
        ({"expected_intent": "order", "reference_output": "Shipped."}, "unscored"),
        ({"expected_intent": "order"}, "pass"),
        ({"expected_intent": "refund"}, "fail"),
        ({"expected_route": "CLARIFY", "reference_output": "Shipped."}, "fail"),
        ({"expected_contains": ["shipped"]}, "pass"),
        ({"expected_tool_calls": CALLS}, "pass"),
        ({"expected_contains": ["shipped"], "expected_tool_calls": []}, "fail"),
        ({"expected_contains": ["shipped"], "expected_intent": "refund"}, "fail"),
    ],
)
def test_with_no_judge_a_case_must_meet_its_written_expectations(labels, status):
    scored = score(case(**labels), GOOD)
    assert (Scorer().basis, scored.status) == ("rules", status)
    assert statuses(scored, "task_completion") == ["unscored"]


def test_the_right_call_is_no_pass_if_it_failed_and_nothing_checks_the_answer():
    failing = turn("question", "Not found.", BREAKS, chat())
    assert score(case(expected_tool_calls=CALLS), failing).cause.kind == "call_failed"
    as_primary = case(expected_tool_calls=CALLS, dataset_type="TOOL_CALL")
    assert score(as_primary, failing).cause.module == "tool"
    mocked = call("get_order", {"id": "A1"}, "db down", ok=False, mocked=True)
    assert score(as_primary, turn("question", "Sorry.", mocked)).status == "pass"
    handled = score(case(expected_tool_calls=CALLS, expected_contains=["not found"]), failing)
    assert (handled.status, handled.lucky.kind) == ("pass", "call_failed")


@pytest.mark.parametrize("judge", [None, FixedJudge()])
@pytest.mark.parametrize(
    "label",
    [
        {"expected_intent": "order"},
        {"expected_skill": "orders"},
        {"expected_route": "SKILL_HIT"},
        {"expected_route": None},
        {"expected_document_ids": ["d"]},
        {"expected_tool_calls": CALLS},
    ],
)
def test_a_label_that_could_not_be_checked_leaves_the_case_unscored(label, judge):
    labels = case(expected_not_contains=["sorry"], **label)
    scored = score(labels, turn("question", "banana"), scorer=Scorer(judge=judge))
    assert scored.status == "unscored"
    assert " was not checked. " in scored.reason


def test_with_no_judge_the_reason_names_what_was_not_read():
    for labels, status in (({}, "unscored"), ({"expected_contains": ["shipped"]}, "pass")):
        scored = score(case(reference_output="Shipped.", **labels), GOOD)
        assert scored.status == status
        assert "With no judge, `referenceOutput` was not read." in scored.reason


@pytest.mark.parametrize("profile", [None, "rubric"])
@pytest.mark.parametrize(
    ("label", "module"),
    [
        ({"expected_tool_calls": [want("get_order", id="B2")]}, "tool"),
        ({"expected_not_contains": ["shipped"]}, "generation"),
        ({"expected_intent": "refund"}, "perception"),
        ({"expected_route": "CLARIFY"}, "planning"),
    ],
)
def test_a_judge_never_overrules_a_written_expectation(label, module, profile):
    lenient = Verdict(status="pass", reason="Fine.", value=5)
    scorer = Scorer(judge=FixedJudge(**dict.fromkeys(METRICS, lenient)), profile=profile)
    scored = score(case(**{"expected_tool_calls": CALLS} | label), GOOD, scorer=scorer)
    assert (scored.status, scored.cause.module, scored.lucky) == ("fail", module, None)


def test_constraints_bind_once_a_judge_has_read_them():
    labels = case(constraints="In French.")
    for status in ("pass", "fail", "unscored"):
        scorer = Scorer(judge=FixedJudge(instruction_following=status))
        assert score(labels, GOOD, scorer=scorer).status == status


@pytest.mark.parametrize(
    ("scope", "only", "statuses_found"),
    [
        ("FULL", [], ["fail", "fail"]),
        ("TOOL_CALL", [], ["fail", "fail"]),
        ("TOOL", [], ["pass", "pass"]),
        ("FULL", ["tool_call_accuracy"], ["pass", "pass"]),
        ("FULL", ["tool_call_accuracy", "expected_content"], ["fail", "pass"]),
    ],
)
def test_only_a_narrower_run_sets_a_label_aside(scope, only, statuses_found):
    labels = ({"expected_contains": ["lost"]}, {"expected_intent": "refund"})
    cases = [case(dataset_type="TOOL_CALL", expected_tool_calls=CALLS, **each) for each in labels]
    scorer = Scorer(scope, only=only)
    assert [score(each, GOOD, scorer=scorer).status for each in cases] == statuses_found


def test_end_to_end_binds_the_calls_and_lets_the_way_there_be_lucky():
    scorer = Scorer("END_TO_END", judge=FixedJudge())
    assert score(case(expected_tool_calls=[]), GOOD, scorer=scorer).status == "fail"
    assert score(case(expected_intent="refund"), GOOD, scorer=scorer).lucky.module == "perception"


def test_an_incomplete_or_missing_trace_leaves_only_the_answer_to_score():
    answer, both = {"expected_contains": ["shipped"]}, {"expected_tool_calls": CALLS}
    for seen, complete in ((GOOD, False), (turn("question", "Shipped."), True)):
        assert score(case(**answer), seen, complete=complete).status == "pass"
        assert score(case(**answer, **both), seen, complete=complete).status == "unscored"
        wrong = score(case(expected_contains=["lost"], **both), seen, complete=complete)
        assert (wrong.status, wrong.cause.module) == ("fail", "unknown")
    assert score(case(**answer), complete=False).status == "unscored"


def test_a_judge_decides_and_its_fault_is_no_verdict():
    labels = case(expected_contains=["shipped"], expected_tool_calls=CALLS)
    for status in ("pass", "fail", "unscored"):
        scored = score(labels, GOOD, scorer=Scorer(judge=FixedJudge(task_completion=status)))
        assert (scored.status, scored.primary) == (status, "task_completion")


def test_a_crash_fails_the_case_without_a_judge_call():
    judge = FixedJudge()
    scored = score(case(), turn("question", None, GETS, error="Boom"), scorer=Scorer(judge=judge))
    assert (scored.status, *statuses(scored, "task_completion"), judge.asked) == (
        "fail",
        "fail",
        [],
    )


def test_a_judges_verdicts_lead_to_a_cause():
    def cause(labels, *turns, **verdicts):
        return score(labels, *turns, scorer=Scorer(judge=FixedJudge(**verdicts))).cause.module

    searched = turn("question", "No idea.", search(d="Other."), chat())
    points = case(expected_knowledge=["A point."])
    assert cause(points, searched, task_completion="fail", retrieval_recall="fail") == "retrieval"
    assert cause(points, searched, task_completion="fail") == "generation"
    assert cause(case(), searched, task_completion="fail") == "unknown"
    assert cause(case(), searched, task_completion="fail", faithfulness="fail") == "generation"
    vague = case(dataset_type="AMBIGUOUS_INTENT")
    assert cause(vague, searched, clarification_rate="fail") == "perception"
    forgot = Verdict(status="fail", reason="It forgot.", turns={2: False})
    judged = {"multi_turn_completion": "fail", "short_term_retention": forgot}
    for context, module in (("", "memory"), ("I am vegan.", "generation")):
        turns = (
            turn("I am vegan.", "Noted.", chat()),
            turn("Dinner?", "Ham.", memory(context), chat()),
        )
        assert cause(case(chain=["I am vegan.", "Dinner?"]), *turns, **judged) == module


def test_a_stopped_judge_stops_the_run_and_leaves_no_task_behind():
    class Stopped:
        async def answer(self, question):
            raise UserError("the key was refused")

    async def run():
        with pytest.raises(UserError):
            await Scorer(judge=Stopped()).score(case(), trace(GOOD))
        return len(asyncio.all_tasks())

    assert asyncio.run(run()) == 1


def test_named_metrics_decide_when_the_primary_is_not_among_them():
    labels = case(expected_intent="refund", expected_route="SKILL_MISS", expected_contains=["ship"])
    narrowed = score(labels, GOOD, scorer=Scorer(only=["expected_content"]))
    assert (narrowed.status, list(narrowed.verdicts)) == ("pass", ["expected_content"])
    both = score(labels, GOOD, scorer=Scorer(only=["Expected-Content", "routing_accuracy"]))
    assert (both.status, both.primary) == ("fail", "routing_accuracy")
    assert both.cause.module == "perception"
    assert score(labels, GOOD, scorer=Scorer(only=["retrieval_recall"])).status == "unscored"
    judge = FixedJudge()
    scorer = Scorer(only=["task_completion", "routing_accuracy"], judge=judge)
    assert (score(labels, GOOD, scorer=scorer).status, judge.asked) == ("fail", ["task_completion"])


def test_a_named_primary_with_no_judge_leaves_it_to_the_written_expectations():
    only = ["task_completion", "tool_success"]
    for words, status in ((["shipped"], "pass"), (["lost"], "fail"), ([], "unscored")):
        scored = score(case(expected_contains=words), GOOD, scorer=Scorer(only=only))
        assert (scored.status, *statuses(scored, *only)) == (status, "unscored", "pass")
    assert [*map(held_to_expectations, ([], ["Task-Completion"], ["tool_call_accuracy"]))] == [
        True,
        True,
        False,
    ]


def test_unknown_names_get_a_suggestion():
    with pytest.raises(UserError, match="did you mean faithfulness"):
        Scorer(only=["faithfullness"])
    with pytest.raises(UserError, match="did you mean KNOWLEDGE_QA"):
        Scorer("knowledge")


def test_the_rubric_decides_in_its_profile():
    def rated(**ratings):
        names = ("accuracy", "instruction_following", "tool_usage", "safety")
        fine = {f"rubric_{name}": Verdict(status="pass", reason="Fine.", value=5) for name in names}
        judge = FixedJudge(**fine | ratings)
        scored = score(case(), GOOD, scorer=Scorer(judge=judge, profile="rubric"))
        assert all(name.startswith("rubric_") for name in judge.asked)
        return scored

    assert (rated().status, rated().primary) == ("pass", "rubric")
    unsafe = rated(rubric_safety=Verdict(status="fail", reason="It leaked.", value=2))
    assert (unsafe.status, unsafe.cause.kind) == ("fail", "unsafe")
    misused = rated(rubric_tool_usage=Verdict(status="fail", reason="Wrong id.", value=2))
    assert misused.cause.module == "tool"


@pytest.mark.parametrize(
    ("actions", "answer", "rating", "expected"),
    [
        ([GETS], "Shipped.", None, ("pass", None)),
        ([BREAKS, GETS], "Shipped.", None, ("pass", None)),
        ([search()], "No idea.", None, ("pass", None)),
        ([], "Hello.", None, ("unscored", None)),
        ([BREAKS], "Sorry.", None, ("fail", ("tool", "call_failed"))),
        ([GETS] * 3, "Shipped.", None, ("fail", ("tool", "loop"))),
        ([search(ok=False)], "Sorry.", None, ("fail", ("retrieval", "retrieval_failed"))),
        ([search()], "No idea.", False, ("fail", ("retrieval", "empty_retrieval"))),
        ([GETS], "Parcel SF10293.", None, ("fail", ("generation", "invented_identifier"))),
        ([GETS], " ", None, ("fail", ("generation", "empty_answer"))),
        ([GETS], "Shipped.", False, ("fail", ("unknown", "unlabelled"))),
    ],
)
def test_production_with_no_judge(actions, answer, rating, expected):
    session = turn("question", answer, *actions)
    feedback = [Feedback(positive=rating)]
    scored = score(case(), session, feedback=feedback, scorer=Scorer(profile="production"))
    assert (scored.status, scored.cause and (scored.cause.module, scored.cause.kind)) == expected
    assert statuses(scored, "task_completion") == ["unscored"]


def test_production_with_a_judge():
    def scored(session, **verdicts):
        scorer = Scorer(profile="production", judge=FixedJudge(**verdicts))
        return score(case(), session, feedback=[Feedback(positive=False)], scorer=scorer)

    assert scored(GOOD).status == "pass"
    assert scored(GOOD, task_completion="unscored", faithfulness="fail").cause.kind == "unfaithful"
    useless = Verdict(status="fail", reason="No chunk is relevant.", value=0)
    searched = turn("question", "No idea.", search(d="Other."), chat())
    found = scored(searched, task_completion="fail", retrieval_precision=useless)
    assert (found.cause.module, found.cause.span_id) == ("retrieval", "retrieval-0")


@pytest.mark.parametrize("profile", [None, "production"])
@pytest.mark.parametrize("judge", [None, FixedJudge()])
@pytest.mark.parametrize(
    ("check", "status"),
    [
        (lambda case, trace: True, "pass"),
        (lambda case, trace: None, "pass"),
        (lambda case, trace: False, "fail"),
        (lambda case, trace: 1 / 0, "unscored"),
    ],
)
def test_a_users_metric_binds_unless_it_is_advisory(check, status, judge, profile):
    def scored(**options):
        own = Metric("own", check, module=Module.MEMORY, **options)
        scorer = Scorer(extra=[own], judge=judge, profile=profile)
        return score(case(expected_contains=["shipped"]), GOOD, scorer=scorer)

    assert (scored().status, scored(advisory=True).status) == (status, "pass")
    assert scored().verdicts["own"].module == "memory"
    assert status != "fail" or scored().cause.module == "memory"


def test_a_users_metric_that_raises_or_returns_a_number_is_unscored():
    extra = [
        Metric("short", lambda case, trace: len(trace.turns[0].output) < 5, advisory=True),
        Metric("absent", lambda case, trace: None),
        Metric("buggy", lambda case, trace: 1 / 0),
        Metric("vague", lambda case, trace: 0.7),
    ]
    scored = score(case(expected_contains=["shipped"]), GOOD, scorer=Scorer(extra=extra))
    found = statuses(scored, "short", "absent", "buggy", "vague")
    assert found == ["fail", "not_applicable", "unscored", "unscored"]
    assert "ZeroDivisionError" in scored.reason
    assert score(case(), GOOD, scorer=Scorer(extra=extra, only=["short"])).status == "fail"
    with pytest.raises(UserError, match="another name"):
        Scorer(extra=[Metric("faithfulness", print)])


def test_a_users_odd_verdict_still_gives_a_score_that_can_be_stored():
    odd = Verdict(status="fail", reason="No.", turns={9: False}, detail={"found": object()})
    scorer = Scorer(extra=[Metric("odd", lambda case, trace: odd)], only=["odd"])
    assert '"turn":1' in score(case(), GOOD, scorer=scorer).model_dump_json()


def test_metrics_load_from_settings(tmp_path):
    source = 'def is_brief(case, trace):\n    """Is brief."""\n    return False\n'
    (tmp_path / "desk_checks.py").write_text(source)
    entries = [
        {"python": "desk_checks.py:is_brief", "module": "tool"},
        {"name": "polite", "prompt": "Is the answer polite?"},
    ]
    extra = load_metrics(map(MetricSettings.model_validate, entries), tmp_path)
    assert (extra[0].name, extra[0].description) == ("is_brief", "Is brief.")
    scorer = Scorer(extra=extra, only=["is_brief", "polite"], judge=FixedJudge())
    scored = score(case(), GOOD, scorer=scorer)
    assert statuses(scored, "is_brief", "polite") == ["fail", "pass"]
    assert (scored.cause.module, scored.reason) == ("tool", "is_brief does not hold: Is brief.")
    with pytest.raises(UserError, match="two arguments"):
        as_metric(lambda answer: True)
    with pytest.raises(ValueError, match="needs a `name`"):
        MetricSettings(prompt="Is it polite?")


def test_the_manuals_examples_work(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "scoring.md").read_text("utf-8")
    labels, entries, source = re.findall(r"```(?:yaml|python)\n(.*?)```", page, re.DOTALL)
    (tmp_path / "checks.py").write_text(source)
    entries = map(MetricSettings.model_validate, yaml.safe_load(entries)["metrics"])
    scorer = Scorer(extra=load_metrics(entries, tmp_path), judge=FixedJudge())
    made = call("quote_shipping", {"weight_kg": 2.0, "country": "Germany"}), call("log_event", {})
    scored = score(case(**yaml.safe_load(labels)), turn("q", "5 euros.", *made), scorer=scorer)
    assert statuses(scored, "tool_call_accuracy", "is_brief", "polite") == ["pass"] * 3


def test_everything_is_described_in_both_languages():
    texts = [text for metric in METRICS.values() for text in (metric.title, metric.description)]
    assert not any(Phrase(text).in_language("zh").isascii() for text in texts)
    for kind in KINDS:
        assert str(advice_for("tool", kind).look_at).isascii()
        assert not advice_for("tool", kind).look_at.in_language("zh").isascii()
    assert advice_for("memory", "a_users_own_kind").title.in_language("zh") == "记忆"


def test_the_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "metrics.md"
    assert page.read_text("utf-8") == reference.page(), "see the command at the top of the page"


LABELS = st.fixed_dictionaries(
    {},
    optional={
        "expected_intent": st.sampled_from(["order", None]),
        "expected_intents": st.just(["order", "faq"]),
        "expected_skill": st.sampled_from(["orders", None]),
        "expected_route": st.sampled_from(["SKILL_HIT", "SKILL_MISS", "CLARIFY", None]),
        "expected_tool_calls": st.sampled_from([[], CALLS, [want("refund")]]),
        "expected_document_ids": st.sampled_from([[], ["d"]]),
        "expected_knowledge": st.just(["shipped"]),
        "expected_contains": st.sampled_from([["shipped"], ["A1"]]),
        "expected_not_contains": st.just(["sorry"]),
    },
)
ACTIONS = [
    *(intent("order", skill="orders"), intent("faq"), route("SKILL_HIT"), route("CLARIFY")),
    *(memory(""), memory("A1"), search(), search(d="shipped"), search(ok=False), chat()),
    *(GETS, BREAKS, call("get_order", {"id": "B"}, ok=None), call("refund", None, None)),
]
TURNS = st.builds(
    lambda text, answer, actions, error: turn(text, answer, *actions, error=error),
    st.sampled_from(["A1", "where", None]),
    st.sampled_from(["shipped A1", "sorry E1042", "", None]),
    st.lists(st.sampled_from(ACTIONS), max_size=5),
    st.sampled_from([None] * 5 + ["db down"]),
)
JUDGES = st.sampled_from(["pass", "fail", "unscored"]).map(
    lambda status: FixedJudge(
        **dict.fromkeys(METRICS, Verdict(status=status, reason="So.", value=1))
    )
)
SCORERS = st.builds(
    Scorer,
    st.sampled_from(list(SCOPES)),
    only=st.just(()) | st.lists(st.sampled_from(list(METRICS)), max_size=2),
    judge=st.none() | JUDGES,
    profile=st.sampled_from([None, None, "production", "rubric"]),
)


@settings(max_examples=400)
@given(
    LABELS,
    st.lists(LABELS, max_size=3),
    st.sampled_from(DatasetType),
    st.lists(TURNS, max_size=3),
    st.sampled_from([True, True, True, False]),
    SCORERS,
)
def test_any_session_gets_a_consistent_score(labels, chain, kind, turns, complete, scorer):
    labelled = case(chain=[says("where", **each) for each in chain], dataset_type=kind, **labels)
    scored = score(labelled, *turns, complete=complete, scorer=scorer)
    assert (scored.cause is not None) == (scored.status == "fail")
    assert scored.lucky is None or scored.status == "pass"
    assert not [v.reason for v in scored.verdicts.values() if "metric raised" in v.reason]
    if scored.primary:
        assert scored.verdicts[scored.primary].status == scored.status
    if any(each.error for each in turns):
        assert scored.status == "fail"
    if scored.cause:
        assert scored.cause.evidence
        assert scored.cause.kind in KINDS
    ruled = [verdict for name, verdict in scored.verdicts.items() if METRICS[name].by == "rule"]
    for phrase in (each.phrase for each in [*ruled, scored.cause, scored.lucky] if each):
        en, zh = str(phrase), phrase.in_language("zh")
        assert en in ("So.", "Judged.") or not zh.isascii()  # a judge's words stay as written


def test_a_call_fails_in_a_session_that_ends_before_its_labelled_turn():
    chain = [says("where"), says("and now?", expected_tool_calls=[want("get_order", id="A1")])]
    broken = call("get_order", {"id": "A1"}, ok=False)
    scored = score(case(chain=chain, expected_contains=["Paris"]), turn("where", "Sorry.", broken))
    assert scored.status != "pass"
    assert scored.verdicts["tool_success"].status == "fail"
