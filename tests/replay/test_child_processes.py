"""Calls count, and mocks hold, in every kind of process that an agent starts."""

import importlib
import sys
from pathlib import Path

import pytest

AGENT = """
import multiprocessing, os, subprocess, sys, time
from concurrent.futures import ProcessPoolExecutor
import spanjury

HERE = os.path.dirname(__file__)
pools = {}

@spanjury.tool
def refund(order):
    with open(os.path.join(HERE, "real.txt"), "a") as real:
        real.write(order + "\\n")
    while order == "endless":
        time.sleep(1)
    return "real"

def write(text):
    with open(os.path.join(HERE, text), "w") as file:
        file.write(refund(text))

def pool(kind):
    # It is made by the first case that needs it, and later serves the others.
    if kind not in pools:
        maker, method = kind.split("_")
        context = multiprocessing.get_context(method)
        pools[kind] = context.Pool(1) if maker == "pool" else ProcessPoolExecutor(1, context)
    return pools[kind]

def answer(text):
    how = text.split("-")[0]
    command = [sys.executable, __file__, text]
    if how.startswith(("pool", "executor")):
        return list(pool(how).map(refund, [text]))[0]
    if how == "endless":
        with subprocess.Popen(command) as child:
            while not os.path.exists(os.path.join(HERE, "real.txt")):
                time.sleep(0.02)
            child.kill()
        return "gave up"
    if how == "subprocess":
        subprocess.run(command, env={"LANG": "C"}, cwd="/", start_new_session=True)
    elif how == "system":
        os.system(" ".join(command))
    elif how == "bare":
        subprocess.run(["env", "-i", *command])
    elif how == "raw":
        if (child := os.fork()) == 0:
            write(text)
            os._exit(0)
        os.waitpid(child, 0)
    else:
        process = multiprocessing.get_context(how).Process(target=write, args=[text])
        process.start()
        process.join()
    with open(os.path.join(HERE, text)) as file:
        return file.read()

if __name__ == "__main__":
    write(sys.argv[1])
"""
KINDS = ["subprocess", "system", "raw", "fork", "spawn", "forkserver"]
KINDS += ["pool_fork", "pool_spawn", "executor_fork"]


@pytest.fixture(autouse=True)
def project(write):
    write("parent.py", AGENT)


def real(text, *orders):
    calls = [{"name": "refund", "arguments": {"order": order}} for order in orders]
    return {"id": text, "userInput": text, "evalMode": "E2E_REAL", "expectedToolCalls": calls}


def mocked(text):
    mocks = {"evalMode": "E2E_MOCK", "mocks": {"refund": f"<{text}>"}}
    return {**real(text, text), **mocks, "expectedContains": [f"<{text}>"]}


def ran():
    return Path("real.txt").read_text().split() if Path("real.txt").exists() else []


def test_a_childs_calls_count_and_its_cases_mocks_answer(replay):
    cases = [each for kind in KINDS for each in (mocked(f"{kind}-1"), real(f"{kind}-2"))]
    cases.append(real("fork-3", "fork-3"))
    run = replay("parent.py:answer", *cases, concurrency=1)
    assert [result.status for result in run.cases] == ["pass", "fail"] * len(KINDS) + ["pass"]
    assert all("unexpectedly" in result.reason for result in run.cases[1::2])
    assert ran() == [*(f"{kind}-2" for kind in KINDS), "fork-3"]


def test_the_same_holds_for_a_live_function(replay, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    agent = importlib.import_module("parent")
    del sys.modules["parent"]
    run = replay(agent.answer, mocked("subprocess-1"), mocked("raw-1"), real("system-1"))
    assert ([result.status for result in run.cases], ran()) == (
        ["pass", "pass", "fail"],
        ["system-1"],
    )


def test_a_call_in_a_child_that_was_killed_counts(replay):
    [result] = replay("parent.py:answer", real("endless")).cases
    assert (result.status, result.trace.tool_calls[0].ok) == ("fail", None)


def test_a_child_that_lost_its_case_runs_no_mocked_tool_and_passes_no_case(replay):
    run = replay("parent.py:answer", mocked("bare-1"))
    assert (run.status, ran()) == ("stopped", [])
    assert "refund was called without its case's context" in run.message
    assert replay("parent.py:answer", real("bare-2")).cases[0].status == "unscored"


SHARING = """
import asyncio, multiprocessing, sys
from opentelemetry import trace
import spanjury

@spanjury.tool
def track():
    return "real"

async def answer(text):
    child = await asyncio.create_subprocess_exec(sys.executable, __file__, env={}, stdout=-1)
    return (await child.communicate())[0].decode().strip() + " then " + track()

def pay():
    marks = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay"}
    with trace.get_tracer("framework").start_span("pay", attributes=marks):
        open("real.txt", "w").write("pay")

def careless(text):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(pay)

if __name__ == "__main__":
    try:
        track()
    except spanjury.mocks.MockedError as error:
        print(error)
"""


def test_a_sequence_of_mocks_runs_on_through_child_and_parent(replay, write):
    rule = {"sequence": [{"error": "busy"}, {"response": "shipped"}]}
    cases = [{"userInput": text, "mocks": {"track": rule}} for text in "ab"]
    run = replay(write("sharing.py", SHARING) + ":answer", *cases)
    assert [result.trace.turns[0].output for result in run.cases] == ["busy then shipped"] * 2


def test_an_undecorated_tool_in_a_child_is_halted(replay, write):
    case = {"userInput": "a", "mocks": {"track": 1}}
    run = replay(write("sharing.py", SHARING) + ":careless", case)
    assert (run.status, "the real tool pay" in run.message, ran()) == ("stopped", True, [])
