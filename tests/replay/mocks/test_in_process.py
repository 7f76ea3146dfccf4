import asyncio
import multiprocessing.pool
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic import BaseModel

import spanjury
from spanjury.masking import mask_values
from spanjury.mocks import MockedError, Mocks, NoMock, real_tools
from spanjury.testing import capture
from spanjury_collector.errors import UserError
from spanjury_evaluator import evaluate
from spanjury_evaluator.replay.mocks.delivery import open_delivery


@spanjury.tool
def get_order(id, detail=False):
    return "REAL"


def test_rules_match_in_order_by_argument_value():
    rules = [
        {"arguments": {"id": 9007199254740993}, "response": "long"},
        {"arguments": {"id": 2, "detail": False}, "response": {"items": []}},
        {"arguments": {"id": 1}, "exact": True, "sequence": [{"error": "busy"}, {"response": 1}]},
    ]
    with capture() as captured, Mocks({"get_order": rules}).active():
        assert get_order(9007199254740993) == "long"
        get_order(2.0)["items"].append("changed by the agent")
        assert get_order(id=2) == {"items": []}
        with pytest.raises(MockedError, match="busy"):
            get_order(1)
        assert [get_order(1), get_order(1)] == [1, 1]
        for wrong in [(9007199254740992,), (True,), ("2",), (1, True)]:
            with pytest.raises(NoMock, match="no mock of get_order matches"):
                get_order(*wrong)
    assert {span.attributes["spanjury.mocked"] for span in captured.spans} == {True}
    assert get_order(1) == "REAL"


def test_a_tool_with_no_mock_and_a_tool_block_never_run():
    with Mocks({}).active():
        with pytest.raises(NoMock, match="get_order has no mock"):
            get_order(1)
        with pytest.raises(NoMock, match="decorate a function"), spanjury.tool("pay"):
            pytest.fail("the block ran")


class Order(BaseModel):
    id: int


@dataclass
class Parcel:
    id: int


@pytest.mark.parametrize(
    ("declared", "response", "expected"),
    [
        (str, '{"id": 1}', '{"id": 1}'),
        (str, {"id": "中"}, '{"id": "中"}'),
        (dict[str, int], '{"id": 1}', {"id": 1}),
        ("Order | None", {"id": 1}, Order(id=1)),
        (list[Parcel], '[{"id": 1}]', [Parcel(1)]),
    ],
)
def test_a_response_takes_the_declared_type(declared, response, expected):
    async def typed() -> declared: ...

    with Mocks({"typed": [{"response": response}]}).active():
        assert asyncio.run(spanjury.tool(typed)()) == expected


def test_a_streaming_tool_is_mocked_chunk_by_chunk():
    @spanjury.tool
    def lines():
        yield "REAL"

    with Mocks({"lines": [{"response": ["a", "b"]}]}).active():
        assert list(lines()) == ["a", "b"]


def test_cases_at_once_each_see_their_own_also_in_a_shared_pool():
    async def main(pool):
        together = asyncio.Barrier(3)

        async def case(response):
            with (
                Mocks({"get_order": [{"response": response}]}).active()
                if response
                else real_tools()
            ):
                await together.wait()
                pooled = await asyncio.get_running_loop().run_in_executor(pool, get_order, 1)
                await together.wait()
                return pooled, get_order(1)

        return await asyncio.gather(*map(case, ["a", "b", None]))

    with ThreadPoolExecutor(1) as pool:
        assert asyncio.run(main(pool)) == [("a", "a"), ("b", "b"), ("REAL", "REAL")]


def test_a_call_that_lost_its_case_is_refused_and_stops_the_run(home):
    def agent(text):
        answers.append(pool.apply(copy_context().run, [get_order, 1]))
        return pool.apply(get_order, [1])

    answers = []
    Path("cases.json").write_text('[{"userInput": "hi", "mocks": {"get_order": "a"}}]')
    with multiprocessing.pool.ThreadPool(1) as pool:
        run = evaluate(agent, "cases.json")
    assert (answers, run.status) == (["a"], "stopped")
    assert "get_order was called without its case's context" in run.message


def test_a_recorded_credential_picks_its_own_rule_and_otherwise_fits_any():
    rules = [
        {"arguments": mask_values({"password": word}), "exact": True, "response": word}
        for word in ("first-secret", "second-secret")
    ]
    mocks = Mocks({"log_in": rules})
    assert mocks.answer("log_in", {"password": "second-secret"}) == "second-secret"
    assert mocks.answer("log_in", {"password": "another-secret"}) == "first-secret"
    with pytest.raises(NoMock):
        mocks.answer("log_in", {"user": "second-secret"})


def test_a_case_that_timed_out_cannot_reach_the_real_tool_later():
    with Mocks({"get_order": [{"response": 1}]}).active():
        straggler = copy_context()
    with pytest.raises(NoMock, match="had ended"):
        straggler.run(get_order, 1)
    assert Context().run(get_order, 1) == "REAL"


def test_a_mock_for_an_undecorated_tool_stops_the_run():
    async def main():
        async with open_delivery([{"get_order": 1, "wire_money": 1}], decorated=["get_order"]):
            pytest.fail("the run began")

    with pytest.raises(UserError, match="cannot stand in for wire_money"):
        asyncio.run(main())
