import asyncio
import functools
import threading
import time
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

import spanjury
from spanjury._replay.agent import answer_in
from spanjury_evaluator import UserError
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.runs.tasks import rescore

HELLO = {"id": "hello", "userInput": "world", "expectedContains": ["hello world"]}


def plain(text):
    return f"hello {text}"


async def awaited(text):
    await asyncio.sleep(0)
    return f"hello {text}"


def streamed(text):
    yield "hello "
    yield text


async def streamed_async(text):
    yield "hello "
    yield text


class Instance:
    async def __call__(self, session_id, text):
        return f"hello {text}"


@pytest.mark.parametrize(
    ("agent", "streams"),
    [
        (plain, False),
        (awaited, False),
        (streamed, True),
        (streamed_async, True),
        (Instance(), False),
        (lambda text: awaited(text), False),
        (functools.partial(streamed_async), True),
    ],
)
def test_any_kind_of_function_is_an_agent(replay, agent, streams):
    [result] = replay(agent, HELLO).cases
    [turn] = result.trace.turns
    assert (result.status, turn.input, turn.output) == ("pass", "world", "hello world")
    assert (turn.first_token_ms is not None) == streams
    assert result.trace.model_calls is None  # it emits no span, so its calls are unknown


def test_a_conversation_shares_a_session_and_its_history(replay):
    seen = []

    def agent(text, session_id, history):
        seen.append((session_id, list(history)))
        history.clear()
        return text.upper()

    chain = [{"userInput": "a"}, {"userInput": "b"}, {"userInput": "c", "expectedContains": ["C"]}]
    run = replay(agent, {"conversationChain": chain}, repeats=2, concurrency=1)
    assert [result.status for result in run.cases] == ["pass", "pass"]
    assert [session for session, _ in seen] == [r.session_id for r in run.cases for _ in chain]
    assert run.cases[0].session_id != run.cases[1].session_id
    assert [entry["content"] for entry in seen[2][1]] == ["a", "A", "b", "B"]


def test_the_next_turn_waits_for_the_readiness_hook(replay, write):
    source = """
asked = []
def answer(text):
    return f"asked {len(asked)} times"
def saved(session_id):
    asked.append(session_id)
    return len(asked) == 3
"""
    file = write("slow_memory.py", source)
    agents = {"agents": {"a": {"target": f"{file}:answer", "ready": f"{file}:saved"}}}
    chain = [{"userInput": "1"}, {"userInput": "2"}]
    [result] = replay("a", {"conversationChain": chain}, settings=agents).cases
    assert [turn.output for turn in result.trace.turns] == ["asked 0 times", "asked 3 times"]


def test_a_crash_fails_its_module_and_is_not_retried(replay):
    calls = []

    @spanjury.retrieval
    def search(query):
        calls.append(query)
        raise KeyError("index")

    [result] = replay(search, HELLO).cases
    assert (result.status, result.cause.module, result.retries) == ("fail", "retrieval", 0)
    assert calls == ["world"]


def test_an_agent_that_exits_fails_only_its_case(replay):
    def agent(text):
        raise SystemExit(3)

    assert replay(agent, HELLO).summary.failed == 1


def test_transport_errors_are_retried_in_new_sessions_and_all_attempts_are_paid_for(replay):
    sessions = []

    def agent(text, session_id):
        sessions.append(session_id)
        with spanjury.generation() as step:
            step.record(model="m", input_tokens=1_000_000, output_tokens=0)
        if len(sessions) < 3:
            raise ConnectionResetError
        return plain(text)

    run = replay(agent, HELLO, settings={"prices": {"m": {"input": 2, "output": 2}}})
    assert (run.cases[0].status, run.summary.retries, len(set(sessions))) == ("pass", 2, 3)
    assert (run.summary.cost["usd"].mean, run.summary.spend_usd) == (2, 6)


@pytest.fixture
def never():
    event = threading.Event()
    yield event
    event.set()


def test_a_blocked_agent_frees_its_slot_and_the_open_span_takes_the_blame(replay, never):
    @spanjury.memory
    def recall():
        never.wait()

    def agent(text):
        return recall() if text == "hang" else plain(text)

    run = replay(agent, {"userInput": "hang"}, HELLO, concurrency=1, timeout=0.5, retries=1)
    hung, fine = run.cases
    assert (hung.status, hung.cause.module, hung.retries) == ("fail", "memory", 1)
    assert "0.5 s" in hung.reason
    assert fine.status == "pass"


def test_a_coroutine_that_blocks_its_loop_fails_no_other_case(replay, never):
    async def agent(text):
        await asyncio.sleep(0 if text == "hang" else 0.1)
        return never.wait() if text == "hang" else plain(text)

    cases = [HELLO, {"userInput": "hang"}, {**HELLO, "id": "2"}, {**HELLO, "id": "3"}]
    run = replay(agent, *cases, timeout=1, retries=0)
    assert [result.status for result in run.cases] == ["pass", "fail", "pass", "pass"]


def test_concurrency_is_the_number_of_cases_at_the_agent(replay):
    inside, most = set(), []

    def agent(text):
        inside.add(text)
        time.sleep(0.05)
        most.append(len(inside))
        inside.remove(text)
        return text

    replay(agent, *({"userInput": str(n)} for n in range(12)), concurrency=4)
    assert max(most) == 4


def test_a_leaked_key_is_scored_as_said_and_stored_masked(replay, store):
    key = "sk-" + "a1B2" * 10
    case = {"userInput": "your key?", "expectedNotContains": ["sk-a1B2"]}
    run = replay(lambda text: f"It is {key}", case)
    assert run.cases[0].status == "fail"
    assert key not in run.model_dump_json()
    [again] = rescore(store, run.id, {}, Settings()).cases
    assert (again.status, again.verdicts["expected_content"].status) == ("fail", "fail")


def test_half_an_emoji_in_the_answer_is_kept_readable(replay):
    [result] = replay(lambda text: "hello world \ud83d", HELLO).cases
    assert (result.status, result.trace.turns[0].output) == ("pass", "hello world \ufffd")


def test_a_function_that_cannot_take_the_text_is_refused_before_any_case(replay):
    with pytest.raises(UserError, match="missing a required argument: 'user'"):
        replay(lambda text, user: text, HELLO)


def test_evaluate_works_inside_a_running_event_loop(replay):
    async def notebook_cell():
        return replay(awaited, HELLO)

    assert asyncio.run(notebook_cell()).summary.passed == 1


@dataclass
class Reading:
    text: str
    score: int


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ({"answer": "hi"}, "hi"),
        ({"question": "q", "context": [], "answer": "hi"}, "hi"),
        ({"text": "hi", "mood": "glad"}, '{"text": "hi", "mood": "glad"}'),
        (Reading("hi", 1), '{"text": "hi", "score": 1}'),
        (SimpleNamespace(output=Reading("hi", 1)), '{"text": "hi", "score": 1}'),
        ({"role": "assistant", "content": "hi", "name": "a"}, "hi"),
        ({"messages": ["hi"], "structured_response": {"text": "a"}}, '{"text": "a"}'),
        ({"messages": [], "__interrupt__": [SimpleNamespace(value="Sure?")]}, "Sure?"),
        ({"messages": [{"role": "user", "content": "q"}, SimpleNamespace(content="hi")]}, "hi"),
        ([{"role": "user", "content": "q"}, {"role": "assistant", "content": "hi"}], "hi"),
        ({"content": [{"type": "thinking"}, {"type": "text", "text": "hi"}]}, "hi"),
        (SimpleNamespace(final_output={"city": "北京"}), '{"city": "北京"}'),
        ({"choices": [{"message": {"content": "hi"}}]}, "hi"),
        ({"choices": [], "usage": 3}, ""),
        ({"choices": ["a", "b"]}, '{"choices": ["a", "b"]}'),
        ([{"type": "book", "text": "a"}], '[{"type": "book", "text": "a"}]'),
        ("你".encode(), "你"),
        (None, ""),
    ],
)
def test_the_answer_is_found_in_what_frameworks_return(reply, text):
    assert answer_in(reply) == text


def test_an_object_with_no_text_stops_the_run(replay):
    assert "returned a Instance with no text" in replay(lambda text: Instance(), HELLO).message


def test_a_stream_that_breaks_keeps_what_it_said(replay):
    def agent(text):
        yield "hello world"
        raise ValueError("midway")

    [result] = replay(agent, HELLO).cases
    assert (result.status, result.trace.turns[0].output) == ("fail", "hello world")


def test_a_readiness_hook_that_never_says_ready_fails_no_case(replay, write):
    file = write("never_saved.py", "answer = str.upper\ndef saved(session_id): return False")
    agents = {"agents": {"a": {"target": f"{file}:answer", "ready": f"{file}:saved"}}}
    case = {"conversationChain": [{"userInput": "1"}, {"userInput": "2"}]}
    run = replay("a", case, settings=agents, timeout=1)
    assert (run.status, run.summary.failed) == ("stopped", 0)
    assert "readiness hook did not say ready within 1 s" in run.message
