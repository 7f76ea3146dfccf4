"""Mocks for functions that have no decorator."""

import threading
from functools import partial
from pathlib import Path
from wsgiref.simple_server import make_server

import pytest

from spanjury.middleware import WsgiMiddleware
from spanjury_evaluator import UserError

BANK = """
import functools
def real():
    open("paid", "w").close()
    return "real"
def pay(account, amount=1): return real()
async def pay_later(account): return real()
def pay_slowly(account): yield real()
async def pay_slowly_later(account): yield real()
@functools.cache
def pay_once(account): return real()
def made(by=real):
    def inner(account): return by()
    return inner
pay_closely = made()
class Bank:
    def pay(self, account): return real()
"""
AGENT = """
import concurrent.futures, multiprocessing, spanjury
from bank import *
from bank import pay as renamed
TABLE = {"pay": pay, "Bank.pay": Bank().pay, "pay_once": pay_once, "pay_closely": pay_closely}
def checkout(): return renamed("A")
def elsewhere(): return checkout()
async def chat(text):
    if text == "pay_later": return await pay_later("A")
    if text == "pay_slowly": return next(pay_slowly("A"))
    if text == "pay_slowly_later": return [chunk async for chunk in pay_slowly_later("A")][0]
    if text == "checkout": return spanjury.tool(checkout)()
    if text == "spawn":
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(text)) as pool:
            return pool.submit(elsewhere).result()
    return TABLE[text]("A")
"""
RULE = [{"arguments": {"account": "A"}, "response": "held"}]


@pytest.fixture
def agent(write):
    write("bank.py", BANK)
    return f"{write('teller.py', AGENT)}:chat"


def asking(text, mocks):
    return {"userInput": text, "mocks": mocks, "expectedContains": ["held"]}


def test_every_flavour_and_every_reference_is_mocked_and_shown_once(replay, agent):
    names = ["pay", "pay_later", "pay_slowly", "pay_slowly_later", "pay_once", "Bank.pay"]
    run = replay(agent, *(asking(name, {f"bank:{name}": RULE}) for name in [*names, "pay_closely"]))
    assert (run.summary.passed, Path("paid").exists()) == (7, False)
    calls = [[(c.arguments, c.mocked) for c in case.trace.tool_calls] for case in run.cases]
    assert calls == [[({"account": "A"}, True)]] * 7


def test_a_function_is_refused_in_a_mocked_case_that_forgot_it_and_runs_in_a_real_one(
    replay, agent
):
    forgot = {"userInput": "pay", "evalMode": "E2E_MOCK", "expectedContains": ["real"]}
    run = replay(agent, forgot, asking("pay", {"bank.pay": RULE}), concurrency=1)
    assert ([case.status for case in run.cases], Path("paid").exists()) == (["fail", "pass"], False)
    run = replay(agent, asking("pay", {"bank.pay": RULE}), {**forgot, "evalMode": "E2E_REAL"})
    assert (run.summary.passed, Path("paid").exists()) == (2, True)


def test_a_function_inside_a_real_tool_is_no_further_call(replay, agent):
    mocks = {"checkout": {"passthrough": True}, "bank:pay": RULE}
    [result] = replay(agent, asking("checkout", mocks)).cases
    assert (result.status, [call.name for call in result.trace.tool_calls]) == (
        "pass",
        ["checkout"],
    )


def test_a_spawned_process_has_the_mock_too(replay, agent):
    run = replay(agent, asking("spawn", {"bank:pay": RULE}))
    assert (run.summary.passed, Path("paid").exists()) == (1, False)


@pytest.mark.parametrize("path", ["bank:pey", "bonk.pay", "bank:Bank", "os:getpid"])
def test_a_path_to_no_function_stops_the_run_before_any_case(replay, agent, path):
    run = replay(
        agent, asking("pay", {"bank:pay_once": 1}), asking("pay", {path: 1}), concurrency=1
    )
    assert (run.status, run.finished, Path("paid").exists()) == ("stopped", 0, False)
    assert path in run.message


def test_beside_a_framework_a_function_that_the_agent_calls_itself_is_mocked(replay, agent, write):
    pytest.importorskip("langchain_core")
    write("teller.py", f"import langchain_core\n{AGENT}")
    run = replay(agent, asking("pay", {"pay": RULE}))
    assert (run.summary.passed, Path("paid").exists()) == (1, False)


def test_a_misspelt_tool_of_a_framework_is_named(replay, write):
    pytest.importorskip("langchain_core")
    code = (
        "from langchain_core.tools import tool\n@tool\ndef get_order(id): 'Look.'\nchat = str.upper"
    )
    with pytest.raises(UserError, match="get_ordr, and the agent has get_order"):
        replay(f"{write('typo.py', code)}:chat", asking("a", {"get_ordr": 1}))


def wire_money():
    return "real"


def test_an_agent_behind_the_middleware_takes_import_paths(replay, monkeypatch):
    def app(environ, start_response):
        start_response("200 OK", [("content-type", "text/plain")])
        return [wire_money().encode()]

    monkeypatch.setenv("SPANJURY_MOCK_SECRET", "shared")
    with make_server("127.0.0.1", 0, WsgiMiddleware(app)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        remote = {"target": f"http://127.0.0.1:{server.server_port}", "http": {"traced": False}}
        play = partial(replay, "a", settings={"agents": {"a": remote}})
        found, lost = (
            play(asking("a", {f"{__name__}:{name}": "held"})) for name in ("wire_money", "x")
        )
        server.shutdown()
    assert (found.summary.passed, lost.status) == (1, "stopped")
    assert "cannot import" in lost.message
