import asyncio
import multiprocessing.pool
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

import spanjury
from spanjury.mocks import MockedError, Mocks, NoMock
from spanjury.testing import capture
from spanjury_collector.errors import UserError
from spanjury_evaluator.mocks.delivery import open_delivery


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

        async def case(delivery, mocks):
            async with delivery.case("s", mocks):
                await together.wait()
                pooled = await asyncio.get_running_loop().run_in_executor(pool, get_order, 1)
                await together.wait()
                return pooled, get_order(1)

        specs = [{"get_order": "a"}, {"get_order": "b"}]
        async with open_delivery(specs) as delivery:
            return await asyncio.gather(*(case(delivery, spec) for spec in [*specs, None]))

    with ThreadPoolExecutor(1) as pool:
        assert asyncio.run(main(pool)) == [("a", "a"), ("b", "b"), ("REAL", "REAL")]


def test_a_call_that_lost_its_case_is_refused_and_stops_the_run():
    async def main(pool):
        async with open_delivery([{}]) as delivery, delivery.case("s", {"get_order": "a"}):
            assert pool.apply(copy_context().run, [get_order, 1]) == "a"
            with pytest.raises(NoMock, match="outside any case"):
                pool.apply(get_order, [1])

    with multiprocessing.pool.ThreadPool(1) as pool, pytest.raises(UserError, match="get_order"):
        asyncio.run(main(pool))


def test_a_case_that_timed_out_cannot_reach_the_real_tool_later():
    with Mocks({"get_order": [{"response": 1}]}).active():
        straggler = copy_context()
    with pytest.raises(NoMock, match="had ended"):
        straggler.run(get_order, 1)
    assert Context().run(get_order, 1) == "REAL"


def test_a_process_started_by_a_mocked_case_refuses_its_tools():
    child = [sys.executable, "-c", "import spanjury; spanjury.tool(print)('REAL')"]

    async def main():
        async with open_delivery([{}]) as delivery, delivery.case("s", {}):
            return subprocess.run(child, capture_output=True, text=True)

    done = asyncio.run(main())
    assert (done.stdout, "NoMock" in done.stderr) == ("", True)


def test_a_mock_for_an_undecorated_tool_stops_the_run():
    async def main():
        async with open_delivery([{"get_order": 1, "wire_money": 1}]):
            pytest.fail("the run began")

    with pytest.raises(UserError, match="cannot stand in for wire_money"):
        asyncio.run(main())
