import json
from contextlib import suppress

import pytest
from opentelemetry import trace

import spanjury
from spanjury_evaluator import UserError

real_calls = []


@spanjury.tool
def balance_of(account):
    real_calls.append(account)
    return "real"


def agent(text):
    return f"balance {balance_of(text)}"


@pytest.fixture(autouse=True)
def _forget_calls():
    real_calls.clear()


def test_each_case_sees_its_own_mocks(replay, write):
    write("mocks.json", {f"M{n}": {"mockResponse": {"balance_of": f"<{n}>"}} for n in range(12)})
    cases = [
        {"userInput": "a", "mockDataId": f"M{n}", "expectedContains": [f"<{n}>"]} for n in range(12)
    ]
    real = {"userInput": "b", "evalMode": "E2E_REAL", "expectedContains": ["real"]}
    run = replay(agent, *cases, real, concurrency=8)
    assert (run.summary.passed, real_calls) == (13, ["b"])


def test_a_mocked_case_with_no_mock_runs_no_real_tool(replay):
    run = replay(agent, {"userInput": "a", "evalMode": "E2E_MOCK", "expectedContains": ["real"]})
    assert (run.summary.failed, real_calls) == (1, [])


def test_a_missing_mock_is_named_before_the_agent_is_called(replay):
    with pytest.raises(UserError, match=r"M9 \(case c\)"):
        replay(agent, {"id": "c", "userInput": "a", "mockDataId": "M9"})
    assert real_calls == []


MOCKED = [{"userInput": str(n), "mocks": {"balance_of": 1}} for n in range(5)]
PAY = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay"}


def pay(account: str) -> str:
    """Pay into an account."""
    real_calls.append(account)
    return "paid"


def swallowing(text):
    with suppress(BaseException), trace.get_tracer("t").start_span("pay", attributes=PAY):
        return pay(text)


def with_langchain(text):
    return pytest.importorskip("langchain_core.tools").tool(pay).invoke(text)


async def with_langchain_async(text):
    return await pytest.importorskip("langchain_core.tools").tool(pay).ainvoke(text)


def marked_afterwards(text):
    with trace.get_tracer("t").start_as_current_span("pay") as span:
        pay(text)
        span.set_attribute("openinference.span.kind", "TOOL")


@pytest.mark.parametrize(
    ("careless", "ran"),
    [
        (swallowing, []),
        (marked_afterwards, ["0"]),
    ],
)
def test_an_undecorated_tool_stops_the_run_at_the_first_sign(replay, careless, ran):
    run = replay(careless, *MOCKED, concurrency=1)
    assert (run.status, run.finished, real_calls) == ("stopped", 0, ran)
    assert "the real tool pay" in run.message


@pytest.mark.parametrize("agent", [with_langchain, with_langchain_async])
def test_a_frameworks_tool_is_mocked_by_name_or_else_refused(replay, agent):
    pytest.importorskip("langchain_core.tools.base")
    paid = {"userInput": "a", "mocks": {"pay": "held"}, "expectedContains": ["held"]}
    run = replay(agent, paid, MOCKED[0])
    assert ([case.status for case in run.cases], real_calls) == (["pass", "fail"], [])
    calls = [(c.name, c.mocked, c.ok) for case in run.cases for c in case.trace.tool_calls]
    assert calls == [("pay", True, True), ("pay", True, False)]


def test_a_tool_that_shows_only_in_a_models_messages_stops_the_run(replay):
    asked = {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "pay"}]}
    told = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": "ok"}]}

    def careless(text):
        for key, messages in {"output": [asked], "input": [asked, told]}.items():
            marks = {
                "gen_ai.operation.name": "chat",
                f"gen_ai.{key}.messages": json.dumps(messages),
            }
            trace.get_tracer("t").start_span("chat", attributes=marks).end()

    assert "the real tool pay" in replay(careless, MOCKED[0]).message


def test_a_frameworks_tool_is_mocked_through_the_decorated_function(replay):
    tools = pytest.importorskip("langchain_core.tools")
    wrapped = tools.tool(balance_of, description="The balance")
    run = replay(lambda text: wrapped.invoke(text), {**MOCKED[0], "expectedContains": ["1"]})
    assert (run.summary.passed, real_calls) == (1, [])


def test_a_decorated_tool_that_is_not_called_is_known_not_to_be(replay):
    cases = [{"userInput": n, "expectedToolCalls": [{"name": n}]} for n in ("balance_of", "other")]
    assert [c.status for c in replay(lambda text: text, *cases).cases] == ["fail", "unscored"]
