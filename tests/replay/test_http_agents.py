import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry import propagate
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from spanjury_evaluator import UserError

HELLO = {"userInput": 'a "quoted" {{session_id}}', "expectedContains": ["hello"]}


@pytest.fixture
def endpoint():
    """Serve `reply(body, headers) -> (status, content type, text)`."""
    servers = []

    def start(reply):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, kind, text = reply(body, {k.lower(): v for k, v in self.headers.items()})
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.end_headers()
                self.wfile.write(text.encode())

            def do_GET(self):
                self.send_response(200 if self.path.startswith("/eval-") else 404)
                self.end_headers()

            def log_message(self, *_):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def call(replay):
    def run(url, *cases, **http):
        agents = {"agents": {"web": {"target": url, "http": {"traced": False, **http}}}}
        return replay("web", *cases, settings=agents)

    return run


def events(*data):
    return 200, "text/event-stream", "".join(f"data: {item}\n\n" for item in data)


@pytest.mark.parametrize(
    "reply",
    [
        (200, "text/plain; charset=utf-8", "hello 你 1"),
        (200, "application/json", '{"answer": "hello 你 1"}'),
        (200, "application/json", '{"choices": [{"message": {"content": "hello 你 1"}}]}'),
        events("hello", " 你 ", "1", "[DONE]"),
        events('{"delta": "hello "}', '{"usage": 3}', '{"delta": "你 1"}'),
    ],
)
def test_usual_replies_need_no_settings(call, endpoint, reply):
    [result] = call(endpoint(lambda *_: reply), HELLO).cases
    assert result.trace.turns[0].output == "hello 你 1"


def test_the_template_keeps_text_as_text(call, endpoint, monkeypatch):
    seen = []
    url = endpoint(lambda *request: seen.extend(request) or (200, "x/json", '{"d": ["hello"]}'))
    monkeypatch.setenv("AGENT_KEY", "secret")
    body = {"q": "Ask: {{input}}", "past": "{{history}}", "n": 2}
    run = call(url, HELLO, body=body, answer="d[0]", headers={"X-Key": "${env:AGENT_KEY}"})
    assert seen[0] == {"q": f"Ask: {HELLO['userInput']}", "past": [], "n": 2}
    assert seen[1]["x-key"] == "secret"
    assert f"session.id={run.cases[0].session_id}" in seen[1]["baggage"]
    assert run.summary.passed == 1
    assert "secret" not in run.model_dump_json()


def test_an_openai_endpoint_gets_the_whole_conversation(call, endpoint):
    bodies = []
    chunk = json.dumps({"choices": [{"delta": {"content": "hello"}}]})
    url = endpoint(lambda body, _: bodies.append(body) or events(chunk, "[DONE]"))
    case = {"conversationChain": [{"userInput": "a"}, {"userInput": "b"}]}
    [result] = call(f"{url}/v1", case, model="qwen").cases
    assert [message["content"] for message in bodies[1]["messages"]] == ["a", "hello", "b"]
    assert bodies[1]["model"] == "qwen"
    assert result.trace.turns[0].first_token_ms is not None


@pytest.mark.parametrize(("status", "retries"), [(503, 2), (500, 0)])
def test_only_passing_faults_are_retried(call, endpoint, status, retries):
    [result] = call(endpoint(lambda *_: (status, "text/plain", "no")), HELLO).cases
    assert (result.status, result.retries) == ("fail", retries)


@pytest.mark.parametrize(
    ("reply", "said"),
    [((401, "text/plain", "who?"), "HTTP 401"), ((200, "x/json", '{"d": 1}'), "http.answer")],
)
def test_a_wrong_set_up_stops_the_run_and_fails_no_case(call, endpoint, reply, said):
    run = call(endpoint(lambda *_: reply), HELLO)
    assert (run.status, run.summary.failed) == ("stopped", 0)
    assert said in run.message


def test_nothing_listening_is_one_clear_error(call, free_port):
    with pytest.raises(UserError, match="cannot reach the agent"):
        call(f"http://127.0.0.1:{free_port()}/chat", HELLO)


@pytest.fixture
def port(write, free_port):
    """Where a run listens for spans."""
    port = free_port()
    protocols = {"http": {"endpoint": f"127.0.0.1:{port}"}}
    pipelines = {"traces": {"receivers": ["otlp"], "exporters": ["clickhouse"]}}
    write(
        "otel-config.yaml",
        {
            "receivers": {"otlp": {"protocols": protocols}},
            "exporters": {"clickhouse": {}},
            "service": {"pipelines": pipelines},
        },
    )
    return port


def test_an_agent_that_sends_no_spans_is_told_of_once(replay, endpoint, port, caplog):
    url = endpoint(lambda *_: (200, "text/plain", "hello"))
    run = replay(url, HELLO, repeats=3, settings={"replay": {"trace_wait": 0.3}})
    assert [result.status for result in run.cases] == ["pass"] * 3
    assert caplog.text.count("traced: false") == 1


@pytest.mark.parametrize("taken", [False, True], ids=["free", "held by a run that then ends"])
def test_a_remote_agents_late_spans_join_its_case(call, endpoint, port, taken):
    other_run = socket.create_server(("127.0.0.1", port if taken else 0))
    provider = TracerProvider()
    exporter = OTLPSpanExporter(f"http://127.0.0.1:{port}/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=1500))
    tracer = provider.get_tracer("remote")

    def reply(body, headers):
        other_run.close()
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look_up"}
        with tracer.start_as_current_span("POST /chat", propagate.extract(headers)):
            tracer.start_span("look_up", attributes=tool).end()
        return 200, "text/plain", "hello"

    case = {**HELLO, "expectedToolCalls": [{"name": "look_up"}]}
    [result] = call(endpoint(reply), case, traced=True).cases
    provider.shutdown()
    assert result.verdicts["tool_call_accuracy"].status == "pass"
    assert len(result.trace.turns) == 1


def test_an_agent_on_this_machine_is_not_reached_through_a_proxy(call, endpoint, monkeypatch):
    monkeypatch.setenv("http_proxy", endpoint(lambda *_: (500, "text/plain", "a proxy")))
    assert call(endpoint(lambda *_: (200, "text/plain", "hello")), HELLO).summary.passed == 1


def test_a_url_can_say_when_the_next_turn_may_come(replay, endpoint):
    url = endpoint(lambda *_: (200, "text/plain", "hello"))
    web = {"target": url, "ready": url + "/{{session_id}}", "http": {"traced": False}}
    case = {"conversationChain": [{"userInput": "a"}, HELLO]}
    assert replay("web", case, settings={"agents": {"web": web}}).summary.passed == 1
