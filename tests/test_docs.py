"""The examples that a new user meets first run as they are written."""

import json
import re
import shlex
from pathlib import Path

import openpyxl
import pytest
from typer.main import get_command

from tests.scripted_model import Reply, scripted_model

ROOT = Path(__file__).parent.parent
README, QUICKSTART = ROOT / "README.md", ROOT / "docs/zh/quickstart.md"

ORDER_AGENT = """
import spanjury

@spanjury.tool
def get_order(order_id):
    return "shipped"

def answer(text):
    return "It has " + get_order("A1001")
"""

GRAPH = """
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

def get_order(id: str) -> str:
    "Look up an order."
    if id == "A0":
        raise ConnectionError("down")
    return "shipped"

model = ChatOpenAI(model="m")
builder = StateGraph(MessagesState)
builder.add_node("classify", lambda s: model.invoke("Classify " + s["messages"][-1].content) and {})
builder.add_node("act", lambda s: {"messages": [model.invoke(s["messages"])]})
builder.add_node("tools", ToolNode([get_order], handle_tool_errors=True))
builder.add_edge(START, "classify").add_edge("classify", "act").add_edge("tools", "act")
graph = builder.add_conditional_edges("act", tools_condition).compile(InMemorySaver())
"""


def save_files(page):
    """Write out the code blocks that begin with a file's name, and give the page's commands."""
    text = page.read_text("utf-8")
    for code, name in re.findall(r"```\w+\n(# (\S+\.\w+)\n.*?)```", text, re.DOTALL):
        Path(name).write_text(code, "utf-8")
    return [shlex.split(line, comments=True) for line in re.findall("(?m)^spanjury (.*)", text)]


def save_sheet(name, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(name)


def outcomes(done):
    cases = json.loads(done.stdout)["cases"]
    return {
        case["id"]: case["cause"]["module"] if case["cause"] else case["status"] for case in cases
    }


def test_the_readme(cli):
    Path("agent.py").write_text(ORDER_AGENT)
    run = next(command for command in save_files(README) if command[0] == "run")
    assert list(outcomes(cli(*run, "--json")).values()) == ["pass"]


def test_the_chinese_quick_start(cli):
    run, report, judge_check = save_files(QUICKSTART)
    assert outcomes(cli(*run, "--json")) == {"查订单": "tool"}
    cli(*report)
    (written,) = Path().glob("report-*.md")
    assert "A1001" in written.read_text("utf-8")
    assert "SPANJURY_JUDGE_MODEL" in cli(*judge_check, status=2).stderr

    table = re.search(r"\| 用例编号.*?\n\n", QUICKSTART.read_text("utf-8"), re.DOTALL)[0]
    lines = (line for line in table.strip().splitlines() if "---" not in line)
    save_sheet("用例.xlsx", [line.split("|")[1:-1] for line in lines])
    assert outcomes(cli(*run[:-1], "用例.xlsx", "--json")) == {"查单": "pass", "追问": "tool"}


def flawed_model(request):
    said = request.messages[-1]["content"]
    if said.startswith("Classify"):
        return {"intent": "chat" if "parcel" in said else "order"}
    if request.messages[-1]["role"] == "tool":
        return "No idea." if "A3" in request.text else said
    if "parcel" in said or "A2" in said:
        return "Hello."
    return Reply(tool_calls=[("get_order", {"id": re.findall(r"A\d", request.text)[-1]})])


@pytest.mark.parametrize("disabled", ["", "langchain"], ids=["instrumented", "client only"])
def test_a_graph_with_no_code_of_ours(cli, disabled):
    pytest.importorskip("langgraph", reason="needs the `frameworks` dependency group")
    Path("my_agent.py").write_text(GRAPH)
    run = save_files(ROOT / "docs/integrations/langgraph.md")[0]
    asked = {
        "pass": "Order A1?",
        "perception": "My parcel A1?",
        "planning": "Order A2?",
        "tool": "Order A0?",
        "generation": "Order A3?",
    }
    rows = [[name, text, "order", "get_order", "shipped"] for name, text in asked.items()]
    save_sheet("cases.xlsx", [["编号", "问题", "期望意图", "期望工具", "期望关键词"], *rows])
    with scripted_model(flawed_model) as model:
        env = {
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "none",
            "LANGSMITH_TRACING": "false",
            "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": disabled,
        }
        assert outcomes(cli(*run, "--json", env=env)) == {name: name for name in asked}


@pytest.mark.parametrize("page", [README, QUICKSTART], ids=lambda page: page.name)
def test_commands_options_targets_and_links_exist(page):
    from spanjury_cli.app import app

    text = page.read_text("utf-8")
    for line in re.findall(r"(?m)(?:^|`)spanjury ([^`\n#]+)", text):
        command, words = get_command(app), shlex.split(line)
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        options = {"--help", *(name for each in command.params for name in each.opts)}
        assert {word for word in words if word.startswith("--")} <= options, line
    for target in re.findall(r"(?m)(?:^|`)make (\w+)", text):
        assert re.search(rf"(?m)^{target}:", (ROOT / "Makefile").read_text())
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
