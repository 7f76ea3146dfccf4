"""Ways to run a pydantic-ai agent that the scenarios in tests/frameworks leave out."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from spanjury._frameworks.pauses import Pauses
from spanjury.answers import answer_of
from spanjury.mocks import Mocks, NoMock
from spanjury.testing import capture
from tests.scripted_model import Reply, scripted_model

library = pytest.importorskip("pydantic_ai", reason="needs the `frameworks` dependency group")
MOCKS = {"get_order": [{"arguments": {"id": "A1"}, "response": "mislaid"}]}


def get_order(id: str) -> str:
    raise AssertionError("the real tool ran")


def script(request):
    last = request.messages[-1]
    if last["role"] == "tool":
        return last["content"]
    return Reply(tool_calls=[("get_order", {"id": "A1"})]) if request.tools else "Hello."


@pytest.fixture(autouse=True)
def model(monkeypatch):
    with scripted_model(script) as server, capture():
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
        yield


async def streamed(agent):
    async with agent.run_stream("Where is A1?") as result:
        return await result.get_output()


def test_a_streamed_run_is_mocked_and_fails_closed():
    with Mocks(MOCKS).active():
        assert asyncio.run(streamed(library.Agent("openai-chat:m", tools=[get_order]))) == "mislaid"
    with pytest.raises(NoMock), Mocks({}).active():
        asyncio.run(streamed(library.Agent("openai-chat:m", tools=[get_order])))


@pytest.mark.parametrize(
    ("answer", "said"),
    [(True, "mislaid"), ("Too late.", "Too late."), (None, 'Approve get_order({"id": "A1"})?')],
)
def test_a_toolset_asks_for_approval_before_its_mock_answers(answer, said):
    tools = library.FunctionToolset([get_order]).approval_required()
    outputs = [str, library.DeferredToolRequests]
    agent = library.Agent("openai-chat:m", toolsets=[tools], output_type=outputs)
    with Mocks(MOCKS).active(), Pauses(answer).active():
        result = asyncio.run(agent.run("Where is A1?"))
    assert answer_of(result).replace(" ", "") == said.replace(" ", "")


def test_an_agent_still_takes_the_name_of_its_variable():
    async def iterate():
        greeter = library.Agent("openai-chat:m")
        async with greeter.iter("Hello?"):
            return greeter.name

    with Mocks({}).active():
        assert asyncio.run(iterate()) == "greeter"


def test_the_blocking_runs_of_cases_on_several_threads_share_one_loop():
    agent, loops = library.Agent("openai-chat:m"), set()

    @agent.instructions
    async def note_loop():
        loops.add(asyncio.get_running_loop())
        return "Be brief."

    def play(_):
        with Mocks({}).active(), Pauses().active():
            return agent.run_sync("Hello?").output

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(play, range(6))) == ["Hello."] * 6
    assert (len(loops), agent.name) == (1, "agent")
