import asyncio
import gc
import inspect
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from opentelemetry import propagate, trace

import spanjury


def answer(span):
    return json.loads(span.attributes["gen_ai.output.messages"])[0]["parts"][0]["content"]


def test_a_turn_is_one_tree_in_its_session(traced):
    @spanjury.tool
    def get_order(id, verbose=False):
        return {"order": 9007199254740993, "状态": "已发货"}

    @spanjury.turn("support")
    def reply(session_id, text):
        get_order("A1")
        return "shipped"

    with spanjury.session("s'1\n\\", user_id=7):
        assert reply("s", "where is A1?") == "shipped"

    turn, tool = traced.one("invoke_agent support"), traced.one("execute_tool get_order")
    assert tool.parent.span_id == turn.context.span_id
    assert dict(tool.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "get_order",
        "gen_ai.tool.call.arguments": '{"id": "A1"}',
        "gen_ai.tool.call.result": '{"order": 9007199254740993, "状态": "已发货"}',
        "session.id": "s'1\n\\",
        "gen_ai.conversation.id": "s'1\n\\",
        "user.id": "7",
    }
    question = json.loads(turn.attributes["gen_ai.input.messages"])
    assert question == [{"role": "user", "parts": [{"type": "text", "content": "where is A1?"}]}]
    assert answer(turn) == "shipped"


@dataclass
class Understanding:
    intent: str
    skill: str | None


HISTORY = [{"role": "user", "content": "I am Li"}, {"role": "assistant", "content": "Hi"}]


@pytest.mark.parametrize(
    ("marker", "result", "expected"),
    [
        ("perception", "refund", {"intents": ("refund",)}),
        ("perception", ["a", "b"], {"intents": ("a", "b")}),
        ("perception", [], {"intents": ()}),
        ("perception", Understanding("a", "orders"), {"intents": ("a",), "skill": "orders"}),
        ("planning", spanjury.Route.CLARIFY, {"route": "CLARIFY"}),
        ("planning", {"route": "SKILL_HIT"}, {"route": "SKILL_HIT"}),
        ("memory", "", {"memory.context": ""}),
        ("memory", [], {"memory.context": "", "memory.turns": 0}),
        ("memory", HISTORY, {"memory.context": "user: I am Li\nassistant: Hi", "memory.turns": 1}),
        ("memory", {"context": "x", "turns": 3}, {"memory.context": "x", "memory.turns": 3}),
    ],
)
def test_results_become_attributes(traced, marker, result, expected):
    assert getattr(spanjury, marker)(lambda: result)() is result
    wanted = {f"spanjury.{key}": value for key, value in {"module": marker, **expected}.items()}
    assert dict(traced.spans[0].attributes) == wanted


def test_memory_keeps_the_tool_calls_of_earlier_messages(traced):
    call = {"role": "assistant", "content": "", "tool_calls": [{"arguments": "A77"}]}
    spanjury.memory(lambda: [call])()
    assert "A77" in traced.spans[0].attributes["spanjury.memory.context"]


def test_documents_of_every_shape(traced):
    langchain = SimpleNamespace(id=None, page_content="b", metadata={"id": 2})
    llama_index = SimpleNamespace(node=SimpleNamespace(id_="n3", text="c"), score=0.5)
    with spanjury.retrieval(input="q") as step:
        step.record(["a", (langchain, 0.9), llama_index, {"id": 0, "text": "d"}])
    found = traced.one("retrieval").attributes
    assert found["gen_ai.retrieval.query.text"] == "q"
    assert json.loads(found["gen_ai.retrieval.documents"]) == [
        {"content": "a"},
        {"id": "2", "content": "b", "score": 0.9},
        {"id": "n3", "content": "c", "score": 0.5},
        {"id": "0", "content": "d"},
    ]


def test_what_is_recorded_wins_over_the_result(traced):
    @spanjury.perception
    def classify():
        spanjury.record(intents=["refund"], skill="refunds")
        return "something else"

    classify()
    assert traced.one("classify").attributes["spanjury.intents"] == ("refund",)


def test_generation_is_a_model_call_only_with_usage(traced):
    spanjury.generation("plain")(lambda: "text")()
    with spanjury.generation("call") as step:
        step.record(text="hi", model="m", input_tokens=3, output_tokens=0)
    assert "gen_ai.operation.name" not in traced.one("plain").attributes
    call = traced.one("call")
    assert (call.attributes["gen_ai.operation.name"], answer(call)) == ("chat", "hi")
    assert call.attributes["gen_ai.usage.output_tokens"] == 0


def test_loads_and_feedback(traced):
    with pytest.raises(OSError, match="gone"), spanjury.load("mcp", "orders"):
        raise OSError("gone")
    spanjury.feedback(False, comment="slow", session_id="s1")
    load, feedback = traced.spans
    assert dict(load.attributes).items() >= {"spanjury.load.kind": "mcp"}.items()
    assert load.status.description == "OSError: gone"
    assert feedback.attributes["session.id"] == "s1"
    assert feedback.events[0].attributes["gen_ai.evaluation.score.label"] == "negative"


def test_flavour_and_signature_are_kept():
    def plain(a: int, *, b: str = "x") -> int:
        """Doc."""

    async def coroutine(a): ...

    def generator(a):
        yield

    async def async_generator(a):
        yield

    checks = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    for function in (plain, coroutine, generator, async_generator):
        wrapped = spanjury.tool(function)
        assert inspect.signature(wrapped) == inspect.signature(function)
        assert (wrapped.__name__, wrapped.__doc__) == (function.__name__, function.__doc__)
        assert [check(wrapped) for check in checks] == [check(function) for check in checks]


def test_methods_and_ignored_arguments(traced):
    class Shop:
        @spanjury.tool(ignore=["db"])
        def find(self, db, *names, **filters):
            return None

        @spanjury.tool
        @staticmethod
        def ping(host):
            return host

    Shop().find(object(), "a", "b", size=2)
    assert Shop().ping("h") == "h"
    arguments = [span.attributes["gen_ai.tool.call.arguments"] for span in traced.spans]
    assert list(map(json.loads, arguments)) == [{"size": 2, "names": ["a", "b"]}, {"host": "h"}]


def test_hostile_values_change_nothing(traced):
    class Hostile(Exception):
        def __repr__(self):
            raise RuntimeError

        __str__ = __repr__

        def __getattr__(self, name):
            raise AttributeError(name) if name.startswith("__") else RuntimeError()

    loop = []
    loop += [loop, loop]
    items = iter([1, 2])
    for marker in (spanjury.turn, spanjury.retrieval, spanjury.memory, spanjury.tool("t")):
        assert marker(lambda *values: values[0])(loop, Hostile(), items, float("nan")) is loop
    assert list(items) == [1, 2]
    recorded = json.loads(traced.one("execute_tool t").attributes["gen_ai.tool.call.arguments"])
    assert recorded["values"][:2] == [["<cycle>", "<cycle>"], "<Hostile>"]
    with pytest.raises(Hostile), spanjury.planning("fails"):
        raise Hostile
    assert traced.one("fails").status.description == "Hostile"


def test_a_generator_keeps_its_protocol(traced):
    @spanjury.generation
    def echo():
        try:
            heard = yield "a"
            yield heard
        except KeyError:
            yield "c"
        return "done"

    stream = echo()
    assert [next(stream), stream.send("b"), stream.throw(KeyError())] == ["a", "b", "c"]
    assert not trace.get_current_span().is_recording()
    with pytest.raises(StopIteration, match="done"):
        next(stream)
    assert answer(traced.one("echo")) == "abc"


def test_a_stream_left_after_two_chunks(traced):
    @spanjury.turn("t")
    def reply(text):
        with spanjury.generation():
            yield from "ab"
            yield "never"

    for chunk in reply("q"):
        if chunk == "b":
            break
    turn = traced.one("invoke_agent t")
    assert (answer(turn), turn.status.is_ok) == ("ab", True)
    assert turn.attributes["gen_ai.response.time_to_first_chunk"] >= 0
    assert traced.one("generation").parent.span_id == turn.context.span_id


@pytest.mark.parametrize("ending", ["closed elsewhere", "collected", "left to the loop"])
def test_an_async_generator_that_ends_in_another_task(traced, ending):
    cleaned, kept = [], []

    @spanjury.turn("t")
    async def reply(text):
        with spanjury.session("s"), spanjury.generation():
            try:
                for chunk in "abc":
                    yield chunk
            finally:
                await asyncio.sleep(0)
                cleaned.append(True)

    async def main():
        stream = reply("q")
        await asyncio.ensure_future(anext(stream))
        await asyncio.ensure_future(anext(stream))
        if ending == "closed elsewhere":
            await asyncio.ensure_future(stream.aclose())
        elif ending == "collected":
            del stream
            gc.collect()
            await asyncio.sleep(0.01)
        else:
            kept.append(stream)

    asyncio.run(main())
    turn = traced.one("invoke_agent t")
    assert (answer(turn), turn.status.is_ok, cleaned) == ("ab", True, [True])


def test_a_returned_generator_is_traced_to_its_end(traced):
    assert list(spanjury.turn("t")(lambda text: (c for c in text))("abc")) == ["a", "b", "c"]
    assert answer(traced.one("invoke_agent t")) == "abc"


def test_threads_and_pools_stay_in_the_tree_and_leak_nothing(traced):
    work = spanjury.tool("work")(lambda n=0: n)

    class Worker(threading.Thread):
        def run(self):
            work()

    with ThreadPoolExecutor(2) as pool:
        with spanjury.session("s"), spanjury.turn("t"):
            assert list(pool.map(work, range(4))) == [0, 1, 2, 3]
            (thread := Worker()).start()
            thread.join()
        pool.submit(work).result()
    *inside, turn, outside = traced.spans
    assert [span.parent.span_id for span in inside] == [turn.context.span_id] * 5
    assert {span.attributes["session.id"] for span in inside} == {"s"}
    assert (outside.parent, outside.attributes.get("session.id")) == (None, None)


def test_the_session_goes_downstream_and_the_user_does_not(traced):
    headers = {}
    with spanjury.session("会话 1", user_id="li"), spanjury.turn():
        propagate.inject(headers)
    assert "li" not in headers["baggage"]
    trace.get_tracer("other").start_span("remote", propagate.extract(headers)).end()
    assert traced.one("remote").attributes["session.id"] == "会话 1"
