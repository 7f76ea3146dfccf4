"""`spanjury model-proxy`, as a process between real clients and a scripted model."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from openai import OpenAI

from spanjury_collector.errors import UserError
from spanjury_collector.store import open_store
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.traces.rebuild import read_traces
from tests.scripted_model import Status, error

BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


@contextmanager
def started(*command, **env):
    """A process, and the last word of the first line that it prints."""
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=os.environ | env, **output) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def proxy_to(upstream):
    command = ["-P", "-m", "spanjury_cli", "model-proxy", "--upstream", upstream, "--port", "0"]
    return started(sys.executable, *command)


def proxied_traces():
    with open_store() as store:
        query = "SELECT DISTINCT SpanAttributes['session.id'] FROM otel_traces WHERE ScopeName = "
        ids = [id for [id] in store.table(f"{query} 'spanjury-model-proxy'")[1]]
        return read_traces(store, ids, TraceRules())


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_an_agent_with_no_instrumentation_is_traced_recorded_and_replayed(replay, model, caplog):
    labels = {"expectedContains": ["Done"], "expectedToolCalls": [{"name": "find_order"}]}
    cases = [{"id": f"c{n}", "userInput": f"Where is order {n}?", **labels} for n in range(3)]
    script = Path(__file__).with_name("http_agent.mjs")

    def run(port, *cases, **options):
        agents = {"shop": {"target": f"http://127.0.0.1:{port}", "http": {"traced": False}}}
        return replay("shop", *cases, settings={"agents": agents}, **options)

    with started("node", script) as direct:
        with pytest.raises(UserError, match="start one in this folder"):
            run(direct, *cases, cassette="calls.yaml", record=True)
        with proxy_to(model.url) as url, started("node", script, MODEL_URL=url) as port:
            waiting = {"replay": {"trace_wait": 0.1}}
            traced = replay(f"http://127.0.0.1:{port}", *cases, settings=waiting)
            assert "only the model proxy's came" in caplog.text
            assert (traced.summary.passed, traced.summary.model_calls) == (3, 6)
            for result in traced.cases:
                [turn] = result.trace.turns
                assert turn.find("model")[0].input.messages[-1].content == result.case.user_input
            cases.append({"id": "canned", "userInput": "ping", "expectedContains": ["pong"]})
            run(port, *cases, cassette="calls.yaml", record=True)
            cases[0]["userInput"] = "Where is order 99?"
            replayed = run(port, *cases, cassette="calls.yaml")
            assert [each.status for each in replayed.cases] == ["unscored", *["pass"] * 3]
            assert '"0" became "99"' in replayed.cases[0].reason and len(model.requests) == 12
            [past] = run(direct, cases[1] | {"id": "new"}, cassette="calls.yaml").cases
            assert past.status == "unscored" and "No model call came through" in past.reason


def test_production_calls_become_sessions_and_only_the_upstream_is_reached(home, model):
    key, usual = "a-key-that-no-rule-knows", model.script
    with proxy_to(model.url) as url:
        client = OpenAI(base_url=url, api_key=key, max_retries=0)
        for name in ("Ann", "Bo"):
            messages = []
            for text in (f"I am {name}", "Where is it?"):
                messages.append({"role": "user", "content": text})
                stream = client.chat.completions.create(model="m", messages=messages, stream=True)
                said = "".join(part.choices[0].delta.content or "" for part in stream)
                messages.append({"role": "assistant", "content": said})
        client.responses.create(model="m", input="Hi", extra_headers={"x-session-id": "named"})
        assert model.requests[0].headers["authorization"] == f"Bearer {key}"

        def post(path="/v1/chat/completions", **headers):
            sent = {"json": BODY, "headers": headers, "extensions": {"target": path.encode()}}
            with httpx2.Client(trust_env=False) as http:
                return http.post(url, **sent).status_code

        model.script = lambda _: error(401, f"bad key {key}")
        assert post(authorization=f"Bearer {key}", **{"x-session-id": "refused"}) == 401
        model.script = lambda _: Status(307, headers={"location": f"{model.url}/elsewhere"})
        assert post() == 502
        model.script, sent = usual, len(model.requests)
        assert post(origin="http://127.0.0.1:1") == post(host="pages.invalid") == 403
        assert post("/v1/%2e%2e/admin") == post(f"{model.url}/chat/completions") == 403
        assert (post("/chat/completions"), len(model.requests)) == (200, sent + 1)
    traces = proxied_traces()
    asked = [[turn.input for turn in trace.turns] for trace in traces.values()]
    assert ["I am Ann", "Where is it?"] in asked and ["I am Bo", "Where is it?"] in asked
    [call] = traces["named"].turns[0].find("model")
    assert call.output.content.startswith("Done") and call.usage.input_tokens == 10
    assert traces["refused"].turns[0].find("model")[0].error == "HTTP 401 bad key [masked]"


def test_a_stream_is_not_held_back(home, pausing_model):
    with (
        proxy_to(pausing_model.url) as url,
        httpx2.stream("POST", f"{url}/v1/embeddings", json=BODY, timeout=90) as response,
    ):
        assert pausing_model.read(response.iter_lines()) == ["data: 1", "data: 2"]
