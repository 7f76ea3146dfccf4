"""An agent that is named by its file runs in a process of its own."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from spanjury_evaluator import UserError, cancel, get_run
from spanjury_evaluator.services.runs.tasks import resume
from spanjury_evaluator.storage.archive import Archive
from tests.waiting import until

AGENT = """
import asyncio, ctypes, os, pathlib, re, subprocess, sys, time
import spanjury

while pathlib.Path("loading").exists():
    pathlib.Path("loading").write_text(str(os.getpid()))
    time.sleep(0.02)

class Odd(BaseException):
    pass

@spanjury.tool
def look_up(what):
    return what

@spanjury.retrieval
def search(how):
    if how == "segfault":
        ctypes.string_at(0)
    if how == "exit":
        os._exit(0)
    if how == "odd":
        raise Odd("stop")
    if how == "interrupt":
        raise KeyboardInterrupt
    if how == "regex":
        re.match("(a+)+$", "a" * 64 + "b")
    return []

def answer(text):
    look_up(text)
    with open("calls.txt", "a") as calls:
        calls.write(text + "\\n")
    if text == "spawn":
        daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
        pathlib.Path("pids").write_text(f"{os.getpid()} {daemon.pid}")
        search("regex")
    if text == "beside":  # it is still in play when the next case strikes
        while pathlib.Path("calls.txt").read_text().count("beside") < 2:
            time.sleep(0.02)
    elif text != "fine":
        while "beside" not in pathlib.Path("calls.txt").read_text():
            time.sleep(0.02)
        search(text)
    return "done"

async def exit_in_a_task(text):
    async def leave():
        sys.exit(1)
    return await asyncio.create_task(leave()) if text == "exit" else "done"
"""
RUN = ("run", "--agent", "agent.py:answer", "--dataset", "cases.json")


@pytest.fixture(autouse=True)
def project(write):
    write("agent.py", AGENT)


def case(text):
    calls = [{"name": "look_up", "arguments": {"what": text}}]
    return {"id": text, "userInput": text, "expectedContains": ["done"], "expectedToolCalls": calls}


def start(*arguments):
    command = [sys.executable, "-m", "spanjury_cli", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("fault", "said"),
    [("segfault", "SIGSEGV"), ("exit", "exited with status 0"), ("regex", "no answer within 2 s")],
)
def test_a_lost_worker_fails_only_the_guilty_case(replay, fault, said):
    cases = map(case, ["beside", fault, "fine"])
    run = replay("agent.py:answer", *cases, concurrency=2, timeout=2, retries=0)
    beside, guilty, later = run.cases
    assert (run.status, beside.status, later.status) == ("done", "pass", "pass")
    assert (guilty.status, guilty.cause.module) == ("fail", "retrieval")
    assert said in guilty.reason
    assert [call.name for call in guilty.trace.tool_calls] == ["look_up"]
    [shared] = beside.trace.earlier_attempts
    assert (beside.retries, [call.result for call in shared.tool_calls]) == (0, ["beside"])


def test_a_case_that_was_alone_is_played_once_whatever_it_raises(replay, write):
    write("calls.txt", "beside\n")
    texts = ["odd", "interrupt", "exit", "fine"]
    run = replay("agent.py:answer", *map(case, texts), concurrency=1)
    assert [result.status for result in run.cases] == ["fail", "fail", "fail", "pass"]
    assert "Odd: stop" in run.cases[0].reason
    assert Path("calls.txt").read_text().split() == ["beside", *texts]


def test_an_exit_in_one_task_leaves_the_shared_event_loop_running(replay):
    cases = [{"userInput": text, "expectedContains": ["done"]} for text in ("exit", "fine")]
    left, fine = replay("agent.py:exit_in_a_task", *cases, concurrency=1).cases
    assert ("SystemExit" in left.reason, fine.status) == (True, "pass")


def test_a_crash_while_loading_is_named(replay, write):
    write("broken.py", "import os; os._exit(7)")
    with pytest.raises(UserError, match="exited with status 7 while it was loading"):
        replay("broken.py:answer", case("fine"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to an ancestor")
@pytest.mark.parametrize(("kill", "status"), [(signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_nothing_outlives_its_run(write, kill, status):
    write("cases.json", [case("spawn")])
    with start(*RUN) as process:
        until(lambda: Path("pids").exists() and Path("pids").read_text())
        process.send_signal(kill)
        _, said = process.communicate()
    assert (process.returncode, "Traceback" in said) == (status, False)
    until(lambda: not any(psutil.pid_exists(int(pid)) for pid in Path("pids").read_text().split()))


def test_a_loading_run_stays_alive_and_can_be_cancelled_and_resumed_once(write, store):
    write("cases.json", [case("fine")])
    write("loading", "")
    archive = Archive(store)
    with start(*RUN, "--name", "slow") as process:
        until(lambda: any(run.name == "slow" for run in archive.runs().items))
        first = archive.find("slow")
        until(lambda: archive.find("slow").updated_at > first.updated_at)
        assert archive.find("slow").status == "running"
        cancel("slow")
        process.communicate()
    assert (process.returncode, get_run("slow").status) == (130, "cancelled")

    with start("runs", "resume", "slow") as one, start("runs", "resume", "slow") as other:
        until(lambda: one.poll() is not None or other.poll() is not None)
        Path("loading").unlink()
        said = one.communicate()[1] + other.communicate()[1]
    assert sorted([one.returncode, other.returncode]) == [0, 2]
    assert "is still running" in said
    assert Path("calls.txt").read_text().split() == ["fine"]


def test_a_replay_changes_nothing_in_our_process(replay, write, store, tmp_path, monkeypatch):
    write("wording.py", "DONE = 'done'")
    write("checks.py", "def ends(case, trace):\n    import wording\n    return bool(wording.DONE)")
    write("stopping.py", "import os\nanswer = lambda text: os.environ['SAY'] if os.path.exists('go') else object()")  # fmt: skip # noqa: E501
    agent = {"target": "stopping.py:answer", "env": {"SAY": "done"}}
    settings = {"agents": {"a": agent}, "metrics": ["checks.py:ends"]}
    said = {"userInput": "hi", "expectedContains": ["done"], "evalMode": "E2E_REAL"}
    before = dict(os.environ), list(sys.path)
    replay(lambda text: text, said)
    stopped = replay("a", said, settings=settings)
    assert (stopped.status, dict(os.environ), sys.path) == ("stopped", *before)

    write("go", "")
    monkeypatch.chdir(elsewhere := tmp_path.parent)
    seen = set()
    [result] = resume(store, stopped.id, lambda _: seen.add(Path.cwd())).cases
    assert (result.status, result.verdicts["ends"].status, seen) == ("pass", "pass", {elsewhere})


def test_a_credential_reaches_the_agent_whole_and_is_stored_nowhere(cli, write):
    source = """
import spanjury
@spanjury.tool
def order(cookie): return "ok"
def answer(text):
    order(cookie="peanut")
    return str(text.endswith("hunter2hunter2"))
"""
    write("shop.py", source)
    said = {"userInput": "password=hunter2hunter2", "expectedContains": ["True"]}
    cases = [
        {
            **said,
            "id": kind,
            "expectedToolCalls": [{"name": "order", "arguments": {"cookie": kind}}],
        }
        for kind in ("peanut", "walnut")
    ]
    run = ("run", "--agent", "shop.py:answer", "--dataset", write("cases.json", cases), "--json")
    id = json.loads(cli(*run, "--detach").stdout)["id"]
    shown = [cli("runs", "show", id, "--wait", "--json"), cli("runs", "rescore", id, "--json")]
    for printed in shown:
        assert [each["status"] for each in json.loads(printed.stdout)["cases"]] == ["pass", "fail"]
    shown.append(cli("sql", "SELECT * FROM eval_results", "--json"))
    assert not any("hunter2" in printed.stdout for printed in shown)
