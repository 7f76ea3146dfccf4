"""Each page's code runs as written, against a scripted model and a real collector."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from spanjury_evaluator.datasets.mock_files import load_mocks
from spanjury_evaluator.traces.rebuild import read_traces
from tests.scripted_model import Reply, scripted_model

DOCS = Path(__file__).parents[2] / "docs"
CASE = {
    "userInput": "Where is order A1?",
    "expectedToolCalls": [{"name": "get_order", "arguments": {"id": "A1"}}],
}


def save_files(page):
    """Write out the code blocks that begin with a file's name."""
    text = (DOCS / page).read_text()
    for code, name in re.findall(r"```\w+\n((?:#|//) (\S+\.\w+)\n.*?)```", text, re.DOTALL):
        Path(name).write_text(code)
    return text


def repeat_the_tool(request):
    last = request.messages[-1]
    if last["role"] == "tool":
        return Reply(last["content"])
    return Reply(tool_calls=[("get_order", {"id": "A1"})])


@pytest.fixture
def env(collector):
    with scripted_model(repeat_the_tool) as model:
        yield {
            **os.environ,
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "none",
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.http,
            "LANGSMITH_TRACING": "false",
            "PYDANTIC_AI_NO_BANNER": "1",
        }


def python(*arguments, env):
    done = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr


def assert_one_whole_turn(trace):
    assert trace.complete
    assert [(t.input, t.output) for t in trace.turns] == [("Where is order A1?", "A1 has shipped")]
    assert (trace.model_calls, trace.input_tokens, trace.output_tokens) == (2, 20, 10)
    calls = [(call.name, call.arguments, call.ok) for call in trace.tool_calls]
    assert calls == [("get_order", {"id": "A1"}, True)]


def evaluate(cli, agent, case, env):
    Path("cases.json").write_text(json.dumps([CASE | case]))
    done = cli("run", "--agent", agent, "--dataset", "cases.json", "--json", env=env)
    (result,) = json.loads(done.stdout)["cases"]
    assert result["status"] == "pass", result
    return result


@pytest.mark.parametrize(
    ("page", "library"),
    [("openai", "openai"), ("langgraph", "langgraph")],
)
def test_python_integrations(page, library, store, env, cli):
    if not find_spec(library):
        pytest.skip(f"needs {library}, from the `frameworks` dependency group")
    save_files(f"integrations/{page}.md")
    python("agent.py", env=env)
    assert_one_whole_turn(read_traces(store, ["first"])["first"])
    mocked = {"mocks": {"get_order": "mislaid"}, "expectedContains": ["mislaid"]}
    evaluate(cli, "agent.py:reply", mocked, env)


def test_node(store, env, cli, free_port):
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("needs node and npm")
    install = re.search("npm install .*", save_files("integrations/other-languages.md"))[0].split()
    options = ["--prefix", ".", "--prefer-offline", "--no-audit", "--no-fund", "--fetch-retries=0"]
    if subprocess.run([*install, *options], capture_output=True).returncode:
        pytest.skip("npm could not install OpenTelemetry")
    env["PORT"] = str(free_port())
    # The run starts receivers of its own, which must keep off the usual ports.
    listen = {"protocols": {"http": {"endpoint": "127.0.0.1:0"}}}
    Path("otel-config.yaml").write_text(json.dumps({"receivers": {"otlp": listen}}))
    with subprocess.Popen(["node", "agent.mjs"], env=env, stdout=subprocess.PIPE) as agent:
        try:
            assert agent.stdout.readline() == b"ready\n"
            labels = {"expectedIntent": "order_status", "expectedContains": ["shipped"]}
            result = evaluate(cli, f"http://127.0.0.1:{env['PORT']}", labels, env)
        finally:
            agent.terminate()
    assert result["verdicts"]["intent_accuracy"]["status"] == "pass"
    assert_one_whole_turn(*read_traces(store, [result["session_id"]]).values())


def test_the_sdk_page_over_grpc(store, collector, env):
    save_files("sdk.md")
    grpc = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.grpc, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
    python("agent.py", env=env | grpc)
    python("-c", "import test_agent; test_agent.test_a_lost_parcel()", env=env)
    trace = read_traces(store, ["first"])["first"]
    (turn,) = trace.turns
    assert (turn.output, turn.perception.skill) == ("Your order has shipped.", "orders")
    assert [chunk.id for chunk in trace.retrieved] == ["faq-3"]
    assert [(rating.positive, rating.comment) for rating in trace.feedback] == [(True, "quick")]


def test_the_mock_file(home):
    save_files("mocks.md")
    spec = load_mocks([Path()])["LATE-PARCEL"]
    assert {tool: len(rules) for tool, rules in spec.items()} == {"get_order": 2, "search_faq": 1}
