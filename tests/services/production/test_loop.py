"""From live traffic to a regression case, through the installed commands."""

import json
import os
import subprocess
import sys
from pathlib import Path

from spanjury_evaluator.services.production.ledger import sampled_result
from tests.collector.helpers import JSON, post, serve
from tests.waiting import until

EXAMPLES = Path(__file__).parents[3] / "examples"
QUESTIONS = ["Where is my order A1001?", "How long is the warranty on electrical products?"]
TRAFFIC = """
import sys, spanjury
from support_agent.agent import answer
for number in range(12):
    with spanjury.session(id := f"{sys.argv[1]}-{number}"):
        for question in sys.argv[2:]:
            "".join(answer(question, id))
assert spanjury.flush(60)
"""


def test_a_retrieval_fault_becomes_an_alert_and_then_a_case(store, cli, webhook):
    alert = {"below": 0.7, "min_sessions": 10}
    sampling = {"rate": 1, "quiet_seconds": 0, "alerts": [alert], "webhook": webhook.url}
    Path("spanjury.yaml").write_text(json.dumps({"sampling": sampling}))

    def visit(name, faults):
        env = {"SUPPORT_AGENT_FAULTS": faults, "OTEL_EXPORTER_OTLP_ENDPOINT": server.http}
        command = [sys.executable, "-c", TRAFFIC, name, *QUESTIONS]
        subprocess.run(command, cwd=EXAMPLES, env=os.environ | env, check=True)
        until(lambda: (last := sampled_result(store, f"{name}-11")) and last.case.messages[1:])

    with serve() as server:
        visit("healthy", "")
        assert webhook.posts == []
        visit("broken", "retrieval")
        [posted] = until(lambda: webhook.posts)
        assert posted["alert"]["watch"] == "retrieval"
        session = posted["alert"]["examples"][0].rpartition("=")[2]
        body = json.dumps({"session_id": session, "positive": False})
        assert post(server.http, body, "/api/feedback", JSON).status == 201
        assert until(lambda: sampled_result(store, session).cause).module == "retrieval"

    query = "SELECT SessionId FROM verdicts WHERE Metric = 'retrieval_success' AND Status = 'fail'"
    made = cli("to-case", "--sql", query, "--contains", "24 months", "--json")
    [group] = json.loads(made.stdout)["groups"]
    assert len(group["sessions"]) == 12
    cli("drafts", "approve", group["draft"]["id"], "--to", "regressions.yaml")

    def replay(faults):
        agent = f"{EXAMPLES}/support_agent/agent.py:answer"
        command = ("run", "--agent", agent, "--dataset", "regressions.yaml", "--json")
        [case] = json.loads(cli(*command, env={"SUPPORT_AGENT_FAULTS": faults}).stdout)["cases"]
        assert [call["mocked"] for call in case["trace"]["tool_calls"]] == [True]
        return case

    failed = replay("retrieval")
    assert (failed["status"], failed["cause"]["module"]) == ("fail", "retrieval")
    assert replay("")["status"] == "pass"
