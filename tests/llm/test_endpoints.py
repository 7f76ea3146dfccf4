import asyncio
import gzip
import json
import subprocess
import sys
import threading
import time
from email.utils import formatdate

import pytest

from spanjury_collector.errors import UserError
from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.llm import cache, endpoint
from spanjury_evaluator.llm.refusals import classify, retry_after
from spanjury_evaluator.llm.throttle import Throttle
from spanjury_evaluator.metrics.judges.judge import JudgeSettings, JudgeStopped, open_judge
from spanjury_evaluator.services.settings import load_settings
from tests.llm.building import PASS, completion, data_of, many
from tests.scripted_model import Reply, Status, error, scripted_model


def statuses(verdicts):
    return [verdict.status for verdict in verdicts]


def test_with_no_model_there_is_no_judge(model, home, monkeypatch):
    monkeypatch.setenv("SPANJURY_JUDGE_MODEL", " ")
    monkeypatch.setenv("OPENAI_API_KEY", "key")

    async def opened():
        async with open_judge(JudgeSettings()) as judge:
            return judge

    assert asyncio.run(opened()) is None
    assert not home.exists()


def test_an_address_keeps_its_query_out_of_messages(model, ask, monkeypatch):
    monkeypatch.setenv("SPANJURY_JUDGE_BASE_URL", model.url + "/?key=hidden")
    with pytest.raises(JudgeStopped) as stopped:
        ask(completion())
    assert model.requests[0].path == "/v1/chat/completions?key=hidden"
    assert "hidden" not in str(stopped.value)


def test_the_clients_own_variables_are_the_default(model, ask, monkeypatch):
    monkeypatch.delenv("SPANJURY_JUDGE_BASE_URL")
    monkeypatch.delenv("SPANJURY_JUDGE_API_KEY")
    monkeypatch.setenv("OPENAI_BASE_URL", model.url + "/chat/completions")
    monkeypatch.setenv("OPENAI_API_KEY", "the-key\n")
    assert ask(completion(), options={"enable_thinking": False}).status == "pass"
    [request] = model.requests
    assert (request.path, request.headers["authorization"]) == (
        "/v1/chat/completions",
        "Bearer the-key",
    )
    assert request.body["enable_thinking"] is False


@pytest.mark.parametrize(
    ("name", "value"), [("BASE_URL", "127.0.0.1:9/v1"), ("API_KEY", "“key”"), ("API_KEY", "a\nb")]
)
def test_a_mistyped_variable_is_refused(ask, monkeypatch, name, value):
    monkeypatch.setenv(f"SPANJURY_JUDGE_{name}", value)
    with pytest.raises(UserError, match=r"base URL|SPANJURY_JUDGE_API_KEY"):
        ask(completion())


def test_refused_settings_are_stepped_down_once_remembered_and_recorded(model, ask):
    def script(request):
        if request.body["response_format"]["type"] == "json_schema":
            return error(400, "This response_format type is unavailable now")
        if "temperature" in request.body:
            return error(400, "Unsupported value: 'temperature' does not support 0")
        return PASS

    model.script = script
    used = {"temperature": None, "response_format": "json_object"}
    assert statuses(ask(*many(10))) == ["pass"] * 10
    assert (len(model.requests), ask.record.settings) == (12, used)
    ask(*many(11))
    assert (len(model.requests), ask.record.settings, ask.record.cache_hits) == (13, used, 10)


def test_an_endpoint_with_no_json_mode_gets_plain_text(model, ask):
    refusal = error(400, "unknown field response_format")
    model.script = lambda request: refusal if "response_format" in request.body else PASS
    assert ask(completion()).status == "pass"
    assert ask.record.settings["response_format"] == "text"


def test_a_rate_limit_is_waited_out(model, ask):
    times = []

    def script(request):
        times.append(time.monotonic())
        return PASS if request.number else error(429, "Slow down", retry_after="0.3")

    model.script = script
    assert statuses(ask(*many(4))) == ["pass"] * 4
    assert times[1] - times[0] >= 0.3


def test_calls_run_together_up_to_the_limit(model, ask):
    together, running, seen = threading.Barrier(3, timeout=30), set(), []

    def script(request):
        running.add(request.number)
        seen.append(len(running))
        if request.number:
            together.wait()
        running.remove(request.number)
        return PASS

    model.script = script
    assert statuses(ask(*many(10), concurrency=3)) == ["pass"] * 10
    assert max(seen) == 3


def test_the_limit_halves_once_for_a_burst_and_grows_back():
    throttle = Throttle(8)
    for _ in range(5):
        throttle.back_off(60)
    assert throttle.limit == 4
    for _ in range(200):
        throttle.succeeded()
    assert throttle.limit == 8


def test_server_errors_are_retried_and_shrink_nothing(model, ask, monkeypatch):
    monkeypatch.delattr(Throttle, "back_off")
    model.script = lambda request: PASS if request.number > 1 else error(503, "Busy")
    assert ask(completion()).status == "pass"


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        (error(429, "You exceeded your current quota", "insufficient_quota"), "quota"),
        (error(402, "Insufficient Balance"), "quota"),
        (error(429, "Slow down", retry_after="3600"), "rate limited"),
        (error(401, "Incorrect key: my-secret-value"), "SPANJURY_JUDGE_API_KEY"),
        (error(403, "Forbidden"), "SPANJURY_JUDGE_API_KEY"),
        (error(404, "The model `scripted` does not exist"), "model 'scripted'"),
        (error(400, "Model Not Exist"), "model 'scripted'"),
    ],
)
def test_a_hopeless_refusal_stops_after_one_call(model, ask, monkeypatch, refusal, message):
    monkeypatch.setenv("SPANJURY_JUDGE_API_KEY", "my-secret-value")
    model.script = lambda request: refusal
    with pytest.raises(JudgeStopped, match=message) as stopped:
        ask(*many(50))
    assert len(model.requests) == 1
    assert "my-secret-value" not in str(stopped.value)


def test_a_stopped_judge_resumes_from_its_cache(model, ask):
    model.script = lambda request: PASS if request.number < 3 else error(429, "insufficient_quota")
    with pytest.raises(JudgeStopped):
        ask(*many(5), concurrency=1)
    model.script = lambda request: PASS
    ask(*many(5))
    assert (ask.record.cache_hits, ask.record.calls) == (3, 2)


def test_a_dead_endpoint_stops_the_run(model, ask):
    model.shutdown()
    model.server_close()
    with pytest.raises(JudgeStopped, match=f"the judge at {model.url} does not answer"):
        ask(*many(500))


def test_a_silent_endpoint_stops_the_run(model, ask):
    released = threading.Event()
    model.script = lambda request: released.wait(30) and PASS
    with pytest.raises(JudgeStopped, match=r"judge\.timeout"):
        ask(*many(50), timeout=0.1)
    released.set()


@pytest.mark.parametrize("broken", [error(500, "Oops"), Status(200, b"<html>Sign in</html>")])
def test_an_endpoint_that_only_fails_stops_the_run(model, ask, broken):
    model.script = lambda request: broken
    with pytest.raises(JudgeStopped, match="in a row"):
        ask(*many(500))
    assert len(model.requests) <= 3 * (endpoint.MOST_REFUSED + 8)


def test_a_few_errors_are_unscored_and_never_cached(model, ask):
    model.script = lambda r: error(500, "Oops") if data_of(r)["answer"] < "Answer 4" else PASS
    assert statuses(ask(*many(10))) == ["unscored"] * 4 + ["pass"] * 6
    model.script = lambda request: PASS
    assert statuses(ask(*many(10))) == ["pass"] * 10
    assert (ask.record.calls, ask.record.cache_hits) == (4, 6)


@pytest.mark.parametrize(
    "reply",
    [
        error(400, "This model's maximum context length is 8192 tokens", "context_length_exceeded"),
        Reply(json.dumps(PASS), input_tokens=4096),
    ],
)
def test_evidence_beyond_the_window_is_sent_whole_and_left_unscored(model, ask, reply):
    model.script = lambda request: reply
    verdict = ask(completion("many words " * 9000))
    assert data_of(model.requests[0])["answer"] == "many words " * 9000
    assert verdict.status == "unscored"
    assert "window" in verdict.reason


@pytest.mark.parametrize(("growth", "status"), [(0, "unscored"), (30, "pass")])
def test_a_count_that_equals_a_window_is_checked_by_asking_again(model, ask, growth, status):
    model.script = lambda r: Reply(json.dumps(PASS), input_tokens=2048 + growth * r.number)
    assert ask(completion("many words " * 800)).status == status


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (429, "You exceeded your current quota, see error-code#token-limit", "rate"),
        (429, "Rate limit reached for tokens per min. Add billing details.", "rate"),
        (429, "Request too large for the model on tokens per min", "too_long"),
        (429, "Too many tokens, please wait", "rate"),
        (400, '{"code": "Arrearage"}', "quota"),
        (400, "Range of input length should be [1, 30720]", "too_long"),
        (400, "Input data may contain inappropriate content.", "other"),
        (529, "Overloaded", "passing"),
    ],
)
def test_providers_wordings(status, body, kind):
    assert classify(status, body) == kind


def test_retry_after_may_be_a_date():
    assert 0 < retry_after({"retry-after": formatdate(time.time() + 90, usegmt=True)}) <= 90
    assert retry_after({"retry-after": "soon"}) is None
    assert retry_after({"retry-after": "nan"}) is None


def test_the_cache_key_holds_all_that_bears_on_a_verdict(model, ask, monkeypatch):
    ask(completion(), completion())
    ask(completion(), concurrency=2, timeout=9)
    assert len(model.requests) == 1
    version = ask.record.prompts["task_completion"]
    ask(completion(), prompts={"task_completion": "Is it {polite}?"})
    assert "Is it {polite}?" in model.requests[-1].text
    assert ask.record.prompts["task_completion"] != version
    ask(completion("Another answer"))
    ask(completion(), temperature=0.5)
    ask(completion(), options={"seed": 1})
    ask(completion(), cache=False)
    monkeypatch.setenv("SPANJURY_JUDGE_MODEL", "other")
    ask(completion())
    monkeypatch.setenv("SPANJURY_JUDGE_BASE_URL", model.url + "/other")
    ask(completion())
    assert len(model.requests) == 8


def test_processes_share_a_cache(tmp_path):
    code = (
        "import sys, pathlib; from spanjury_evaluator.llm.cache import Cache\n"
        "cache = Cache(pathlib.Path(sys.argv[1]))\n"
        "for n in range(200): cache.put(f'{sys.argv[2]}{n}'.encode(), str(n))"
    )
    writers = [subprocess.Popen([sys.executable, "-c", code, tmp_path, name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    shared = cache.Cache(tmp_path)
    assert all(shared.get(f"{name}{n}".encode()) == str(n) for name in "abc" for n in range(200))
    shared.close()


def test_the_cache_is_private_can_be_wiped_and_may_be_damaged(model, ask, home):
    model.script = lambda request: {"reasoning": "A private remark.", "passed": True}
    ask(completion())
    file = home / cache.FILE_NAME
    assert file.stat().st_mode & 0o077 == 0
    assert b"private remark" in file.read_bytes()
    cache.clear(home)
    assert not any(b"private remark" in path.read_bytes() for path in home.iterdir())
    file.write_bytes(b"not a database" * 100)
    assert ask(completion()).status == "pass"


def test_spend_counts_every_reply_and_unknown_is_not_zero(model, ask):
    def script(request):
        text = json.dumps(PASS) if request.number else "?"
        return Reply(text, input_tokens=1000, cached_tokens=800, output_tokens=50)

    model.script = script
    ask(completion(), prices=Prices({"scripted": {"input": 10, "cached_input": 1, "output": 20}}))
    assert (ask.record.input_tokens, ask.record.output_tokens) == (2000, 100)
    assert ask.record.usd == pytest.approx(2 * (2000 + 800 + 1000) / 1e6)
    model.script = lambda request: Reply(json.dumps(PASS), input_tokens=None)
    ask(completion("Other"))
    assert (ask.record.calls, ask.record.input_tokens, ask.record.usd) == (1, None, None)


def test_the_judge_is_not_traced_beside_an_instrumented_client(model):
    code = f"""
import asyncio, openai, spanjury.testing
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from spanjury_evaluator.metrics.judges.judge import JudgeSettings, open_judge
from tests.llm.building import completion

async def main():
    async with openai.AsyncOpenAI(base_url="{model.url}", api_key="none") as client:
        await client.chat.completions.create(model="agent", messages=[])
    async with open_judge(JudgeSettings()) as judge:
        print((await judge.answer(completion())).status)

with spanjury.testing.redirect(exporter := InMemorySpanExporter()):
    asyncio.run(main())
    spanjury.flush()
print([span.name for span in exporter.get_finished_spans()])
"""
    root = __file__.rpartition("/tests/")[0]
    done = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["pass", "['chat agent']"], done.stderr


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"model": "gpt"}, "SPANJURY_JUDGE_MODEL"),
        ({"prompts": {"faithfullness": "x"}}, "no prompt is called"),
        ({"options": {"stream": True}}, "cannot be set"),
    ],
)
def test_bad_settings_are_named(section, message, tmp_path):
    (file := tmp_path / "spanjury.yaml").write_text(json.dumps({"judge": section}))
    with pytest.raises(UserError, match=message):
        load_settings(file)


def test_the_check_command(model, cli):
    assert "did not pass the right answer" in cli("judge", "check", status=2).stderr
    model.script = lambda request: {"passed": "Paris" in data_of(request)["answer"]}
    assert "A wrong answer: fail" in cli("judge", "check").stdout


def test_a_request_says_nothing_of_the_machine_and_its_reply_may_be_compressed(model, ask):
    body = json.dumps({"choices": [{"message": {"content": json.dumps(PASS)}}]}).encode()
    model.script = lambda request: Status(200, gzip.compress(body), {"content-encoding": "gzip"})
    assert ask(completion()).status == "pass"
    headers = model.requests[0].headers
    assert (headers["accept-encoding"], headers["content-type"]) == ("gzip", "application/json")
    assert not [name for name in headers if "stainless" in name]


def test_a_judge_on_this_machine_is_not_reached_through_a_proxy(model, ask, monkeypatch):
    with scripted_model(lambda request: Status(502)) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert ask(completion()).status == "pass"
    assert not proxy.requests
