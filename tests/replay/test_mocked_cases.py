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


def test_an_undecorated_tool_stops_the_run(replay):
    def careless(text):
        marks = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay"}
        with trace.get_tracer("t").start_as_current_span("pay", attributes=marks):
            return "paid"

    run = replay(careless, {"userInput": "a", "mocks": {"balance_of": 1}})
    assert (run.status, run.summary.passed) == ("stopped", 0)
    assert "the real tool pay was called" in run.message
