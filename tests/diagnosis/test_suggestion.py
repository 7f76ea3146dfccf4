"""The judge's suggestion: what is asked, and what code does with a reply. The model is scripted."""

import asyncio
import json

import pytest

from spanjury_evaluator.diagnosis.suggestion import PIECE_CHARACTERS, suggest, with_suggestion
from spanjury_evaluator.domain.settings.judge import JudgeSettings
from spanjury_evaluator.domain.verdict import Cause, Score
from spanjury_evaluator.metrics.judges.judge import open_judge
from spanjury_evaluator.services.calibration.failing_steps import labelled_run
from tests.scripted_model import Reply, scripted_model

BOOKING = {
    "failing_step": 1,
    "messages": [
        {"role": "user", "content": "请订周五的二号场。"},
        {
            "role": "assistant",
            "name": "Clerk",
            "tool_calls": [
                {"id": "1", "function": {"name": "book", "arguments": '{"day": "周一"}'}}
            ],
        },
        {"role": "tool", "tool_call_id": "1", "content": "booked"},
        {"role": "assistant", "content": "订好了。"},
    ],
}


def pointing(step, quotation, origin="model"):
    said = {"reasoning": "The wrong day.", "step": step, "quotation": quotation, "origin": origin}
    return lambda request: Reply(json.dumps(said))


@pytest.fixture
def asking(home, monkeypatch):
    """What `job(judge)` gives with this script, and the requests that it took."""

    async def with_judge(job):
        async with open_judge(JudgeSettings(cache=False), model="scripted") as judge:
            return await job(judge)

    def ask(script, job):
        with scripted_model(script) as model:
            monkeypatch.setenv("SPANJURY_JUDGE_BASE_URL", model.url)
            return asyncio.run(with_judge(job)), model.requests

    return ask


def test_a_quoted_step_becomes_a_suggested_cause(asking):
    row = labelled_run(BOOKING, 1)
    script = pointing(2, '"day": "周一"')
    cause, [_] = asking(script, lambda judge: suggest(judge, row.case, row.trace, []))
    assert (row.step_of(cause), cause.agent) == (1, "Clerk")
    assert (cause.origin, cause.certainty) == ("model", "suggested")


@pytest.mark.parametrize("script", [pointing(2, "周二"), pointing(3, "周一"), pointing(9, "周一")])
def test_a_quotation_that_is_not_in_its_step_is_thrown_out(asking, script):
    row = labelled_run(BOOKING, 1)
    cause, requests = asking(script, lambda judge: suggest(judge, row.case, row.trace, []))
    assert (cause, len(requests)) == (None, 2)


@pytest.mark.parametrize(
    ("origin", "certainty", "calls", "order"),
    [
        ("tool", "observed", 0, ["observed"]),
        ("tool", "inferred", 1, ["inferred", "suggested"]),
        ("unknown", "inferred", 1, ["suggested"]),
    ],
)
def test_a_suggestion_never_outranks_what_the_rules_found(asking, origin, certainty, calls, order):
    row = labelled_run(BOOKING, 1)
    found = Cause(module="tool", origin=origin, certainty=certainty, evidence="It failed.")
    score = Score(status="fail", cause=found)
    score, requests = asking(
        pointing(2, "周一"), lambda judge: with_suggestion(judge, row.case, row.trace, score)
    )
    assert [cause.certainty for cause in (score.cause, *score.other_causes)] == order
    assert len(requests) == calls


def test_a_long_session_is_read_in_two_pieces_and_no_more(asking):
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": f"word{n} " * 500} for n in range(60)]
    row = labelled_run({"messages": messages, "failing_step": 55}, 1)

    def script(request):
        return pointing(56 if "word55" in request.text else None, "word55 word55")(request)

    cause, requests = asking(script, lambda judge: suggest(judge, row.case, row.trace, []))
    assert row.step_of(cause) == 55
    assert [len(each.text) < PIECE_CHARACTERS * 1.25 for each in requests] == [True, True]


def test_calibrate_scores_suggestions_and_hides_the_label(cli, tmp_path):
    rows = [
        BOOKING | {"id": "right", "reason": "SECRET"},
        BOOKING | {"id": "off", "failing_step": 3},
    ]
    (tmp_path / "steps.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with scripted_model(pointing(2, "周一")) as model:
        judge = {"SPANJURY_JUDGE_MODEL": "scripted", "SPANJURY_JUDGE_BASE_URL": model.url}
        [found] = json.loads(cli("calibrate", "steps.jsonl", "--json", env=judge).stdout)[
            "calibrations"
        ]
        assert "off: labelled 3, suggested 1." in cli("calibrate", "steps.jsonl", env=judge).stdout
    assert (found["judge"]["named"], found["judge"]["right"]) == (2, 1)
    assert not any("SECRET" in request.text for request in model.requests)
    (tmp_path / "steps.jsonl").write_text(json.dumps(BOOKING | {"failing_step": 4}))
    assert "line 1: failing_step" in cli("calibrate", "steps.jsonl", status=2).stderr
