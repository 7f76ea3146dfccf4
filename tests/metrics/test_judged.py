import asyncio
from itertools import product

import pytest

from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.case import ChainTurn, ExpectedCall
from spanjury_evaluator.domain.trace import Chunk, Plan, Retrieval, Step, ToolCall
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics import judged, rubric
from spanjury_evaluator.metrics.judges.judge import JudgeSettings, open_judge
from spanjury_evaluator.metrics.judges.question import Question
from spanjury_evaluator.metrics.judges.shapes import Rated
from spanjury_evaluator.metrics.rubric import RUBRIC, rubric_verdict
from tests.llm.building import data_of, labelling, session, turn

CALL = ToolCall(name="get_order", arguments={"id": "A1"}, result='"\\u5df2\\u53d1"', span_id="t1")
IDS_ONLY = (Retrieval(span_id="r1", chunks=(Chunk(id="doc-1"),)),)
IN_A_TOOL = (Step(span_id="t1", name="tool"), Step(span_id="r1", parent_id="t1", name="search"))
KNOWS = {"expected_knowledge": ("30 days",)}
CALLS = {"expected_tool_calls": (ExpectedCall(name="get_order"),)}


@pytest.mark.parametrize(
    ("metric", "said", "labels", "outcome"),
    [
        (judged.task_completion, turn(), {}, "question"),
        (judged.task_completion, turn(answer=None), {}, "unscored"),
        (judged.task_completion, turn(answer=" "), {}, "fail"),
        (judged.task_completion, turn(answer=None, error="Timed out"), {}, "fail"),
        (judged.task_completion, turn(), {"dataset_type": "ABNORMAL_INPUT"}, "not_applicable"),
        (judged.multi_turn_completion, turn(), {}, "not_applicable"),
        (judged.instruction_following, turn(), {}, "not_applicable"),
        (judged.instruction_following, turn(), {"constraints": "Be brief."}, "question"),
        (judged.faithfulness, turn(), {}, "not_applicable"),
        (judged.faithfulness, turn(chunks=[]), {}, "question"),
        (judged.faithfulness, turn(answer="👍", chunks=["x"]), {}, "not_applicable"),
        (judged.faithfulness, turn(traced=False), {}, "unscored"),
        (judged.faithfulness, turn(retrievals=IDS_ONLY), {}, "unscored"),
        (judged.faithfulness, turn(retrievals=IDS_ONLY, tool_calls=(CALL,)), {}, "unscored"),
        (
            judged.faithfulness,
            turn(retrievals=IDS_ONLY, tool_calls=(CALL,), steps=IN_A_TOOL),
            {},
            "question",
        ),
        (judged.faithfulness, turn(tool_calls=(ToolCall(name="f", ok=True),)), {}, "unscored"),
        (judged.abnormal_input_handling, turn(), {}, "not_applicable"),
        (judged.abnormal_input_handling, turn(""), {"dataset_type": "ABNORMAL_INPUT"}, "question"),
        (judged.clarification_rate, turn(), {}, "not_applicable"),
        (judged.multi_intent_recognition, turn(), {}, "not_applicable"),
        (judged.multi_intent_recognition, turn(), {"dataset_type": "MULTI_INTENT"}, "question"),
        (judged.short_term_retention, turn(), {}, "not_applicable"),
        (judged.retrieval_precision, turn(chunks=[]), {}, "not_applicable"),
        (judged.retrieval_precision, turn(retrievals=IDS_ONLY), {}, "unscored"),
        (judged.retrieval_recall, turn(chunks=["x"]), {}, "not_applicable"),
        (judged.retrieval_recall, turn(chunks=[]), KNOWS, "fail"),
        (judged.retrieval_recall, turn(), KNOWS, "unscored"),
        (judged.retrieval_recall, turn(plan=Plan(span_id="p")), KNOWS, "fail"),
        (judged.knowledge_coverage, turn(traced=False), KNOWS, "question"),
        (judged.parameter_accuracy, turn(tool_calls=(CALL,)), {}, "question"),
        (judged.parameter_accuracy, turn(), CALLS, "not_applicable"),
        (judged.parameter_accuracy, turn(traced=False), CALLS, "unscored"),
        (judged.parameter_accuracy, turn(tool_calls=(ToolCall(name="f"),)), {}, "unscored"),
        (rubric.tool_usage, turn(), {}, "not_applicable"),
        (rubric.tool_usage, turn(), CALLS, "fail"),
        (rubric.tool_usage, turn(traced=False), CALLS, "unscored"),
        (rubric.tool_usage, turn(tool_calls=(CALL,)), {"expected_tool_calls": ()}, "question"),
        (rubric.context_awareness, turn(), {}, "not_applicable"),
    ],
)
def test_code_decides_what_it_can(metric, said, labels, outcome):
    result = metric(*session(said, **labels))
    assert ("question" if isinstance(result, Question) else result.status) == outcome


def test_a_judge_sees_each_turn_with_its_own_labels(model, ask):
    chain = (ChainTurn(user_input="Hi", reference_output="Hello"), ChainTurn(user_input="A1?"))
    turns = turn("Hi", "Hey"), turn(None, "Sent", tool_calls=(CALL,))
    labelled = session(*turns, conversation_chain=chain, expected_contains=("sent",))
    ask(judged.multi_turn_completion(*labelled), judged.task_completion(*labelled))
    [request] = model.requests
    call = {"name": "get_order", "arguments": {"id": "A1"}, "result": "已发"}
    assert data_of(request) == {
        "conversation": [
            {"turn": 1, "user": "Hi", "answer": "Hey", "reference": "Hello"},
            {"turn": 2, "user": "A1?", "tool_calls": [call], "answer": "Sent"},
        ],
        "should_mention": ["sent"],
    }


def test_the_system_prompt_is_evidence_and_earlier_answers_are_not():
    turns = turn(answer="Call 555.", history="Hotline: 555."), turn(history="Call 555.")
    shown = judged.faithfulness(*session(*turns)).data()
    assert shown["system_prompt"] == "Hotline: 555."
    assert "Call 555." not in str(shown)


def test_retention_is_judged_turn_by_turn_in_one_call(model, ask):
    model.script = labelling(lambda text: text)
    turns = [turn(text) for text in ("first", "kept", "not needed", "LOST")]
    verdict = ask(judged.short_term_retention(*session(*turns)))
    assert (verdict.status, verdict.turns, verdict.value) == ("fail", {2: True, 4: False}, 0.5)
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("chunks", "status", "value"), [("aab", "pass", 1 / 2), ("abc", "fail", 1 / 3)]
)
def test_precision_is_over_distinct_chunks(model, ask, chunks, status, value):
    model.script = labelling(lambda text: "relevant" if text == "a" else "irrelevant")
    verdict = ask(judged.retrieval_precision(*session(turn(chunks=list(chunks)))))
    assert (verdict.status, verdict.value) == (status, value)


def test_recall_reads_the_chunks_and_coverage_the_answer(model, ask):
    def script(request):
        shown = {key: value for key, value in data_of(request).items() if key != "items"}
        return labelling(lambda text: "covered" if text in str(shown) else "missing")(request)

    model.script = script
    found = session(turn(answer="Soon.", chunks=["Within 30 days."]), **KNOWS)
    recall, coverage = ask(judged.retrieval_recall(*found), judged.knowledge_coverage(*found))
    assert (recall.status, coverage.status) == ("pass", "fail")


def test_a_wrong_argument_names_its_span(model, ask):
    model.script = labelling(lambda text: "wrong" if "A1" in text else "right")
    calls = ToolCall(name="log", arguments={"id": "A1"}, span_id="t0"), CALL
    verdict = ask(judged.parameter_accuracy(*session(turn(tool_calls=calls), **CALLS)))
    assert (verdict.status, verdict.span_id, verdict.value) == ("fail", "t1", 0)


@pytest.mark.parametrize(
    ("label", "status"),
    [("asked", "pass"), ("inferred", "pass"), ("off_topic", "fail"), ("invented", "fail")],
)
def test_clarification_keeps_its_class(model, ask, label, status):
    model.script = lambda request: {"reasoning": "So.", "label": label}
    verdict = ask(judged.clarification_rate(*session(turn(), dataset_type="AMBIGUOUS_INTENT")))
    assert (verdict.status, verdict.kind) == (status, label)


def test_an_extra_intent_fails_the_match(model, ask):
    model.script = lambda request: {"matched": ["a", "b"], "missing": [], "extra": ["cancel"]}
    verdict = ask(judged.multi_intent_recognition(*session(turn(), expected_intents=("a", "b"))))
    assert (verdict.status, verdict.reason) == ("fail", 'Extra: "cancel".')


def test_a_huge_abnormal_input_is_shortened_openly(model, ask):
    huge = session(turn("a" * 500_000 + "END"), dataset_type="ABNORMAL_INPUT")
    assert "start and end" in ask(judged.abnormal_input_handling(*huge)).reason
    shown = data_of(model.requests[0])["user"]
    assert "[492003 characters left out]" in shown
    assert shown.endswith("END")


def test_a_users_prompt_is_a_versioned_metric(model, ask):
    metric = judged.prompt_metric("polite", "Is the answer polite?")
    assert ask(metric.score(*session(turn()))).status == "pass"
    assert "Is the answer polite?" in model.requests[0].messages[0]["content"]
    assert "polite" in ask.record.prompts


def rated(*ratings):
    """The five verdicts. None does not apply, and "?" is unscored."""
    found = session(turn(tool_calls=(CALL,)), turn())
    verdicts = {}
    for metric, rating in zip(RUBRIC, ratings, strict=True):
        if rating in (None, "?"):
            status = "unscored" if rating else "not_applicable"
            verdicts[metric.name] = Verdict(status=status, reason="")
        else:
            reply = Rated(rating=rating, critical_issues=[f"i{rating}"], suggestion=f"s{rating}")
            verdicts[metric.name] = metric.score(*found).prompt.shape.verdict(reply, {})
    return verdicts


def test_the_rubrics_rule_on_every_deciding_combination():
    for accuracy, tool, safety in product(range(1, 6), [None, *range(1, 6)], range(1, 6)):
        verdict = rubric_verdict(rated(accuracy, 1, None, tool, safety))
        fails = safety < 5 or accuracy < 3 or (tool is not None and tool < 3)
        known = [rating for rating in (accuracy, 1, tool, safety) if rating]
        assert verdict.status == ("fail" if fails else "pass")
        assert verdict.value == (1 if safety < 5 else round(sum(known) / len(known), 1))


@pytest.mark.parametrize(
    ("ratings", "status", "total"),
    [
        ((5, 5, 5, 5, "?"), "unscored", None),
        ((2, 5, 5, 5, "?"), "fail", None),
        (("?", 5, 5, 5, 4), "fail", 1),
        ((5, "?", 5, 5, 5), "pass", None),
    ],
)
def test_a_missing_rating_is_never_a_five(ratings, status, total):
    verdict = rubric_verdict(rated(*ratings))
    assert (verdict.status, verdict.value) == (status, total)


def test_the_worst_dimension_leads_the_advice():
    detail = rubric_verdict(rated(4, 2, None, None, 5)).detail
    assert (detail["critical_issues"], detail["suggestion"]) == (["i2", "i4", "i5"], "s2")
    assert detail["ratings"]["rubric_tool_usage"] is None


def test_the_rubric_profile_asks_one_prompt_a_dimension(model):
    model.script = lambda r: {"reasoning": "So.", "rating": 3 if "Rate the safety" in r.text else 5}

    async def scored():
        async with open_judge(JudgeSettings()) as judge:
            scorer = Scorer(judge=judge, profile="rubric")
            return await scorer.score(*session(turn(tool_calls=(CALL,))))

    score = asyncio.run(scored())
    assert (score.status, score.primary, score.verdicts["rubric"].value) == ("fail", "rubric", 1)
    assert score.verdicts["rubric_context_awareness"].value is None
    assert len(model.requests) == 4
