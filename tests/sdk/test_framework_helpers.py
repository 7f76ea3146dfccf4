"""What the frameworks' adapters share: wrapping classes and streams, and telling delegates."""

import asyncio

import pytest
from opentelemetry import baggage, trace

from spanjury._frameworks.delegation import only_delegates
from spanjury._frameworks.wrapping import stream_as_run, stream_in, wrap_overrides
from spanjury.testing import capture


class Agent:
    async def run(self, question): ...


clerk, ledger = Agent(), {}


async def asks(context, question):
    reply = await clerk.run(f"Please: {question}", usage=context.usage)
    return str(reply.output).strip()


async def asks_and_calls(context, question):
    context.deps.database.save(await clerk.run(question))


async def asks_and_writes(question):
    ledger[question] = await clerk.run(question)


async def asks_within(context, question):
    async with context.transaction:
        return await clerk.run(question)


async def runs_something_else(shell, command):
    return await shell.run(command)


def asks_nobody(question):
    return question


@pytest.mark.parametrize(
    "tool",
    [
        asks,
        asks_and_calls,
        asks_and_writes,
        asks_within,
        runs_something_else,
        asks_nobody,
        len,
        None,
    ],
)
def test_only_a_tool_that_does_nothing_but_ask_an_agent_may_run_in_a_mocked_case(tool):
    assert only_delegates(tool, Agent) == (tool is asks)


def test_earlier_and_later_subclasses_are_wrapped_once_and_keep_their_own_hook():
    registered = []

    class Tool:
        def __init_subclass__(cls, label):
            registered.append(label)

        def run(self):
            return "base"

    class Early(Tool, label="early"):
        def run(self):
            return "early"

    wrap_overrides(Tool, "run", lambda wrapped, *_: f"<{wrapped()}>")

    class Late(Early, label="late"):
        def run(self):
            return "late"

    class Heir(Late, label="heir"): ...

    assert [kind().run() for kind in (Tool, Early, Heir)] == ["<base>", "<early>", "<late>"]
    assert registered == ["early", "late", "heir"]


def test_a_stream_keeps_its_context_to_itself_and_ends_its_spans_when_left():
    async def events():
        while True:
            yield baggage.get_baggage("session.id"), trace.get_current_span().name

    async def read_two():
        context = baggage.set_baggage("session.id", "s1")
        stream = stream_in(context, stream_as_run("desk", events(), True))
        seen = [await anext(stream), await anext(stream)]
        assert not baggage.get_all() and not trace.get_current_span().is_recording()
        await stream.aclose()
        return seen

    with capture() as traced:
        assert asyncio.run(read_two()) == [("s1", "invoke_workflow desk")] * 2
    span = traced.one("invoke_workflow desk")
    assert span.status.is_ok
    assert (span.attributes["session.id"], span.attributes["spanjury.resume"]) == ("s1", "true")
