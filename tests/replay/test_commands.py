import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from spanjury_evaluator import api, cancel, get_run, submit
from spanjury_evaluator.storage.archive import Archive
from tests.scripted_model import scripted_model
from tests.waiting import until

AGENT = """
import os, pathlib, time

def answer(text, suffix=""):
    print("noise")
    os.system("echo more noise")
    with open("calls.txt", "a") as calls:
        calls.write(text + "\\n")
    while int(text) >= 3 and pathlib.Path("hold").exists():
        time.sleep(0.02)
    return f"got {text}{suffix}{os.environ.get('TAIL', '')}"
"""
RUN = ("run", "--agent", "agent.py:answer", "--dataset", "cases.json")


@pytest.fixture(autouse=True)
def project(write):
    write("agent.py", AGENT)
    cases = [{"id": f"c{n}", "userInput": str(n), "expectedContains": ["got"]} for n in range(6)]
    cases[0]["expectedContains"] = ["!"]
    write("cases.json", cases)


def test_json_is_one_document_whatever_the_agent_prints(cli):
    run = json.loads(cli(*RUN, "--json", env={"OTEL_SDK_DISABLED": "true"}).stdout)
    assert run["cases"][0]["trace"]["complete"]
    counts = {key: run["summary"][key] for key in ("total", "passed", "failed", "unscored")}
    assert (run["basis"], counts) == (
        "rules",
        {"total": 6, "passed": 5, "failed": 1, "unscored": 0},
    )
    assert run["cases"][0]["verdicts"]["expected_content"]["status"] == "fail"
    assert "5 of 6 met written expectations" in cli("runs", "show", run["id"][:6]).stdout
    assert "got 0" in cli("runs", "show", "--case", "c0").stdout
    assert run["id"] in cli("runs", "list").stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--agent", "agent.py:answer", "--dataset", "case.json"], "did you mean cases.json"),
        (["--agent", "agent.py:nope", "--dataset", "cases.json"], "no attribute 'nope'"),
        (["--agent", "missing:answer", "--dataset", "cases.json"], "No module named 'missing'"),
        (["--dataset", "cases.json"], "give --agent"),
        ([*RUN[1:], "--metric", "faithfullness"], "faithfulness"),
        ([*RUN[1:], "--scope", "MULTI_TURN"], "none of the 6 cases"),
        ([*RUN[1:], "--concurrency", "0"], "concurrency"),
        (["--recorded", "--dataset", "cases.json"], "sessionId"),
    ],
)
def test_bad_input_is_one_line_and_status_2(cli, arguments, said):
    [line] = cli("run", *arguments, status=2).stderr.splitlines()
    assert said in line
    assert not Path("calls.txt").exists()


@pytest.mark.parametrize(
    ("kill", "status"),
    [(signal.SIGINT, "cancelled"), (signal.SIGTERM, "cancelled"), (signal.SIGKILL, "interrupted")],
)
def test_a_killed_run_keeps_its_finished_cases_and_resumes(
    cli, store, write, monkeypatch, tmp_path, kill, status
):
    write("hold", "")
    command = [
        sys.executable,
        "-m",
        "spanjury_cli",
        *RUN,
        "--name",
        kill.name,
        "--concurrency",
        "1",
    ]
    archive = Archive(store)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        until(lambda: any(r.name == kill.name and r.finished == 3 for r in archive.runs().items))
        process.send_signal(kill)
    run = archive.full(archive.find(kill.name))
    assert (run.status, run.summary.passed, run.summary.cancelled) == (status, 2, 3)
    Path("hold").unlink()
    if status == "cancelled":
        errors = store.query(
            "SELECT StatusMessage FROM spans"
            " WHERE SpanAttributes['spanjury.run.id'] = {run:String} AND StatusMessage != ''",
            {"run": run.id},
        )
        assert errors == [{"StatusMessage": "CancelledError: the run was cancelled or stopped"}]
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "agent.py").write_text("def answer(text): return 'another agent'")
    monkeypatch.chdir(elsewhere)
    resumed = json.loads(cli("runs", "resume", kill.name, "--json").stdout)
    assert (resumed["id"], resumed["status"], resumed["summary"]["passed"]) == (run.id, "done", 5)
    assert (tmp_path / "calls.txt").read_text().split() == list("0123345")
    assert str(tmp_path) not in json.dumps(resumed)


def test_a_submitted_run_can_be_polled_and_cancelled(write):
    write("hold", "")
    run = submit("agent.py:answer", "cases.json", concurrency=1)
    until(lambda: get_run(run.id).finished == 3)
    cancel(run.id)
    ended = get_run(run.id, wait=True)
    assert (ended.status, ended.summary.total, ended.summary.cancelled) == ("cancelled", 6, 3)


def test_a_submitted_run_says_why_it_could_not_start():
    run = get_run(submit("agent.py:nope", "cases.json").id, wait=True)
    assert run.status == "stopped"
    assert "no attribute 'nope'" in run.message


def test_rescoring_asks_the_judge_and_not_the_agent(cli):
    first = json.loads(cli(*RUN, "--json").stdout)
    Path("agent.py").unlink()
    with scripted_model(lambda _: '{"reasoning": "no", "passed": false}') as model:
        judge = {"SPANJURY_JUDGE_BASE_URL": model.url, "SPANJURY_JUDGE_API_KEY": "k"}
        arguments = ("--judge-model", "strict", "--metric", "task_completion", "--json")
        second = json.loads(cli("runs", "rescore", first["id"], *arguments, env=judge).stdout)
    assert (second["basis"], second["summary"]["failed"], second["judge"]["calls"]) == (
        "judge",
        6,
        6,
    )
    assert (second["dataset_hash"], second["agent"]) == (first["dataset_hash"], first["agent"])
    assert get_run(first["id"]).summary.passed == 5


def test_an_exported_run_opens_whole_in_another_home(cli, tmp_path, write):
    printed = json.loads(cli(*RUN, "--name", "夜间", "--json").stdout)
    cli("runs", "export", printed["id"], "--output", "run.json")
    Path("run.json").write_text(Path("run.json").read_text("utf-8"), "utf-16")  # as PowerShell does
    elsewhere = {"SPANJURY_HOME": str(tmp_path / "other")}
    cli("runs", "import", "run.json", env=elsewhere)
    elsewhere["PYTHONIOENCODING"] = "ascii"
    assert json.loads(cli("runs", "show", "--json", env=elsewhere).stdout) == printed
    write("newer.json", {**printed, "format_version": 99})
    assert "upgrade" in cli("runs", "import", "newer.json", status=2).stderr


def test_graphs_and_variants_override_their_agent(cli, write):
    graphs = {"loud": {"arguments": {"suffix": "!"}, "metrics": ["expected_content"]}}
    agent = {"target": "agent.py:answer", "datasets": ["cases.json"], "graphs": graphs}
    write("spanjury.yaml", {"agents": {"a": {**agent, "variants": {"v": {"env": {"TAIL": 7}}}}}})
    run = json.loads(cli("run", "--graph", "loud", "--variant", "v", "--json").stdout)
    assert run["cases"][0]["trace"]["turns"][0]["output"] == "got 0!7"
    assert (run["summary"]["passed"], list(run["metrics"])) == (6, ["expected_content"])


def test_a_gate_in_the_settings_sets_the_exit_status(cli, write):
    write("spanjury.yaml", {"gate": {"min": {"pass_rate": 0.9}}})
    assert json.loads(cli(*RUN, "--json", status=1).stdout)["summary"]["failed"] == 1


def test_the_starter_runs_as_written(cli, write):
    write("agent.py", "def answer(text):\n    return 'Order A1001, within 30 days'")
    cli("init")
    summary = json.loads(cli("run", "--json").stdout)["summary"]
    assert (summary["passed"], summary["unscored"]) == (2, 1)
    assert "already" in cli("init", status=2).stderr


def test_the_http_api_starts_only_configured_agents(store, write):
    write(
        "spanjury.yaml",
        {"agents": {"a": {"target": "agent.py:answer", "datasets": ["cases.json"]}}},
    )
    client = TestClient(Starlette(routes=api.routes(store)))
    for body in ({"agent": "agent.py:answer"}, {"agent": "a", "datasets": ["cases.json"]}, [], {}):
        assert client.post("/api/runs", json=body).status_code == 400
    assert client.get("/api/runs/none-such").status_code == 404
    url = f"/api/runs/{client.post('/api/runs', json={'agent': 'a'}).json()['id']}"
    until(lambda: client.get(url).json()["status"] == "done")
    failed = client.get(f"{url}/cases", params={"status": "fail"}).json()
    assert (failed["total"], failed["items"][0]["id"]) == (1, "c0")
    assert (
        client.get("/api/runs", params={"agent": "a", "limit": 1}).json()["items"][0]["finished"]
        == 6
    )
    assert client.get("/api/runs", params={"limit": "-1"}).status_code == 400


@pytest.mark.parametrize(
    "capture", ["otel-genai-langgraph", "pydantic-ai", "openinference-langgraph"]
)
def test_recorded_sessions_are_scored(cli, write, shared, capture):
    folder = shared / "captures" / capture
    truth = json.loads((folder / "expected.json").read_text())
    cli("import", *sorted(folder.glob("*.pb")))
    calls = [
        {key: call[key] for key in ("name", "arguments")}
        for call in truth["tool_calls"]
        if call["ok"]
    ]
    case = {"userInput": truth["turns"][0]["input"], "sessionId": truth["session_id"]}
    cases = [
        {**case, "expectedContains": [truth["turns"][0]["output"]], "expectedToolCalls": calls},
        {**case, "expectedContains": ["never said"]},
        {**case, "expectedContains": ["x"], "sessionId": "not stored"},
    ]
    run = json.loads(cli("run", "--recorded", "--dataset", write("c.json", cases), "--json").stdout)
    assert [result["status"] for result in run["cases"]] == ["pass", "fail", "unscored"]
    assert run["cases"][0]["trace"]["input_tokens"] == truth["input_tokens"]
