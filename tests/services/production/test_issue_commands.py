"""Issues through the command line, the HTTP API and the MCP tools."""

import asyncio
import json

from starlette.applications import Starlette
from starlette.testclient import TestClient

from spanjury_collector.store.erasure import erase
from spanjury_evaluator import evaluate
from spanjury_evaluator.api import routes
from spanjury_evaluator.assistant import assistant_server
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.services.history import History
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.issues import list_issues
from tests.collector.helpers import traces
from tests.services.production.traffic import send, turn

AGENT = """
import os
import spanjury

@spanjury.tool
def find_owner():
    return "nobody" if os.environ.get("BROKEN") else "Quillon"

@spanjury.tool
def look_up(id):
    if os.environ.get("BROKEN"):
        raise ConnectionError(f"replica {id} of Zebulon is down")
    return "has it"

def answer(text):
    return f"{find_owner()} {look_up(len(text))}"
"""


def test_from_an_import_to_cases_and_a_resolution(store, cli, tmp_path):
    assert "No production traffic" in cli("issues").stdout
    said = ["Where is it?", "Cancel it", "在哪里", "Where is it now?"]
    sessions = [
        turn(f"s{n}", text, error=f"[b]订单{n}查询超时\x1b[2J", ago=9e7)
        for n, text in enumerate(said)
    ]
    (tmp_path / "old.pb").write_bytes(traces(*(span for each in sessions for span in each)))
    cli("import", "old.pb")
    (issue,) = json.loads(cli("issues", "--json").stdout)["issues"]
    assert (issue["count"], issue["status"], issue["module"]) == (4, "new", "tool")
    printed = cli("issues").stdout
    assert "1 issue in 4 failed sessions" in printed
    assert "[b]订单#查询超时" in printed
    assert "\x1b" not in printed
    assert cli("to-case", "--issue", issue["id"]).stdout.count("Draft ") == 3
    assert "is resolved" in cli("issues", "resolve", issue["id"]).stdout
    assert "1 resolved or ignored" in cli("issues").stdout
    assert "no issue 'x'" in cli("issues", "show", "x", status=2).stderr


def test_the_api_and_an_assistant(store):
    send(store, turn("s", error=True))
    server = assistant_server(store, TraceRules())

    def ask(tool, **arguments):
        return json.loads(asyncio.run(server.call_tool(tool, arguments)).content[0].text)

    client = TestClient(Starlette(routes=routes(store)))
    (issue,) = client.get("/api/issues?since=1h").json()["issues"]
    assert [each["id"] for each in ask("list_issues")["issues"]] == [issue["id"]]
    assert ask("production_status")["issues"][0]["examples"] == ["s"]
    assert ask("get_trace", session_id="s")["fault"]["cause"]["certainty"] == issue["certainty"]
    assert client.post(f"/api/issues/{issue['id']}/ignore").json()["status"] == "ignored"
    assert ask("list_issues")["issues"] == []
    refused = [
        client.post("/api/issues/x/resolve"),
        client.get("/api/issues?run=x"),
        client.post(f"/api/issues/{issue['id']}/delete"),
        client.get("/api/issues?since=soon"),
    ]
    assert [reply.status_code for reply in refused] == [404, 404, 400, 400]


def test_a_runs_issues_follow_its_history_and_its_deleted_sessions(store, tmp_path, monkeypatch):
    (tmp_path / "agent.py").write_text(AGENT)
    cases = [
        {"id": text, "userInput": text, "expectedContains": ["has it"]} for text in ("a", "bb")
    ]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    healthy = evaluate("agent.py:answer", "cases.json")
    monkeypatch.setenv("BROKEN", "1")
    runs = [evaluate("agent.py:answer", "cases.json") for _ in range(2)]
    (first,), (second,) = (list_issues(Index(store), run.id).issues for run in runs)
    assert (first.id, first.count, first.status, second.status) == (second.id, 2, "new", "ongoing")
    assert "Quillon" in first.contrast.evidence

    def stored(text):
        return [t for t in ("eval_runs", "eval_results") if text in store.raw(f"SELECT * FROM {t}")]

    erase(store, [result.session_id for result in healthy.cases])
    assert stored(b"Quillon") == []
    erase(store, [result.session_id for result in (*runs[0].cases, runs[1].cases[0])])
    assert stored(b"Zebulon") == ["eval_results"]
    assert [issue.examples for issue in History(store).find(runs[1].id).summary.issues] == [("bb",)]
