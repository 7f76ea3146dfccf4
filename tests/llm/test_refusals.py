"""Quotas that pass and those that do not, and options that an endpoint refuses."""

from pathlib import Path

import pytest

from spanjury_evaluator.llm.refusals import classify, named_option, retry_after
from spanjury_evaluator.metrics.judges.judge import JudgeStopped
from tests.llm.building import PASS, many
from tests.scripted_model import Status, error

DAILY = Path(__file__).with_name("gemini_daily_quota.json").read_text()
USE_THE_OTHER = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (429, "Resource has been exhausted (e.g. check quota).", "rate"),
        (429, DAILY.replace("PerDay", "PerMinute"), "rate"),
        (429, DAILY, "daily"),
        (429, "Rate limit reached on tokens per day (TPD). Please try again in 9m38s", "daily"),
        (429, "Rate limit reached on tokens per minute (TPM). Please try again in 5s", "rate"),
        (429, "Rate limit exceeded: free-models-per-day", "daily"),
        (429, "Rate limit of 50 per 86400s exceeded for UserByModelByDay.", "daily"),
        (429, "Rate limit of 10 per 60s exceeded for UserByModelByMinute.", "rate"),
        (429, "You have exceeded today's quota for model Qwen/Qwen3", "daily"),
        (429, '{"error": {"code": "SetLimitExceeded"}}', "quota"),
        (400, "Budget has been exceeded! Current cost: 10.1, Max budget: 10.0", "quota"),
        (429, "该 API 已达今日调用次数限额", "daily"),
        (429, "Allocated quota exceeded, please increase your quota limit", "rate"),
        (429, "Free allocated quota exceeded (insufficient_quota)", "quota"),
        (429, '{"type": "exceeded_current_quota_error"}', "quota"),
        (403, "Sorry, your account balance is insufficient", "quota"),
    ],
)
def test_a_limit_is_passing_or_final(status, body, kind):
    assert classify(status, body) == kind


def test_a_daily_quota_stops_the_run_after_one_call(model, ask):
    model.script = lambda request: Status(429, DAILY.encode())
    with pytest.raises(JudgeStopped, match=r"quota for the day \(HTTP 429: You exceeded"):
        ask(*many(40))
    assert len(model.requests) == 1


def test_a_wait_is_also_read_from_the_body():
    assert retry_after({}, '{"retryDelay": "41s"}') == 41
    assert retry_after({"retry-after": "2"}, '{"retryDelay": "41s"}') == 2


@pytest.mark.parametrize("rate_limited_first", [False, True])
def test_max_tokens_is_renamed_once_and_remembered(model, ask, rate_limited_first):
    def script(request):
        if rate_limited_first and not request.number:
            return error(429, "Resource has been exhausted (e.g. check quota).", retry_after="0.2")
        return error(400, USE_THE_OTHER) if "max_tokens" in request.body else PASS

    model.script = script
    settings = {"options": {"max_tokens": 2000}, "concurrency": 64}
    assert {verdict.status for verdict in ask(*many(40), **settings)} == {"pass"}
    assert len(model.requests) == 41 + rate_limited_first
    ask(*many(41), **settings)
    assert len(model.requests) == 42 + rate_limited_first
    assert model.requests[-1].body["max_completion_tokens"] == 2000


@pytest.mark.parametrize(
    ("options", "said", "calls"),
    [
        ({"enable_thinking": False}, "Unrecognized request argument supplied: enable_thinking", 1),
        ({"seed": 1}, 'Invalid JSON payload received. Unknown name "seed"', 1),
        ({"max_tokens": 10**6}, "Invalid max_tokens value, the valid range is [1, 8192]", 1),
        ({"max_tokens": 9}, "max_tokens and max_completion_tokens are unsupported", 2),
        ({"max_tokens": 9, "max_completion_tokens": 9}, USE_THE_OTHER, 2),
    ],
)
def test_a_refused_option_stops_the_run_and_is_named(model, ask, options, said, calls):
    model.script = lambda request: error(400, said)
    with pytest.raises(JudgeStopped, match=r"refuses `\w+`; change `judge.options`"):
        ask(*many(40), options=options, concurrency=64)
    assert len(model.requests) == calls


def test_a_parameter_that_is_no_option_also_costs_one_request(model, ask):
    model.script = lambda request: error(400, "Unsupported value: 'messages[0].role'")
    with pytest.raises(JudgeStopped, match="refuses a parameter"):
        ask(*many(40))
    assert len(model.requests) == 1


def test_a_plain_word_is_no_option():
    assert named_option("The user message was filtered, so we stop.", ["user", "stop"]) is None
