"""Chat transcripts come back from the reader as the conversation that they were."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanjury_collector.formats import transcripts
from spanjury_collector.formats.transcripts import MESSAGE_INDEX, transcript_spans
from spanjury_collector.records import Telemetry
from spanjury_collector.store.importing import import_files
from spanjury_evaluator.traces.rebuild import read_traces, rebuild
from tests.collector.helpers import count

pytestmark = pytest.mark.usefixtures("home")  # files are written in the working folder


def user(text):
    return {"role": "user", "content": text}


def assistant(text=None, *calls, **more):
    requests = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for id, name, given in calls
    ]
    return {"role": "assistant", "content": text, "tool_calls": requests or None, **more}


def tool(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def read(messages, **fields):
    return rebuild("s", Telemetry(transcript_spans({"messages": messages, **fields})))


def write(name, *lines, encoding="utf-8"):
    text = "".join(json.dumps(line, ensure_ascii=False) + "\r\n" for line in lines)
    Path(name).write_text(text, encoding)
    return Path(name)


def assert_rebuilt(messages):
    spans = transcript_spans({"messages": messages, "session_id": "s"})
    index = {span.span_id: int(span.attributes[MESSAGE_INDEX]) for span in spans}
    turns = rebuild("s", Telemetry(spans)).turns
    assert [turn.input for turn in turns] == [m["content"] for m in messages if m["role"] == "user"]
    steps = [step for turn in turns for step in turn.steps if step.kind in ("model", "tool")]
    acts = [at for at, each in enumerate(messages) if each["role"] in ("assistant", "tool")]
    assert [index[step.span_id] for step in steps] == acts
    for step, at in zip(steps, acts, strict=True):
        assert (step.duration_ms, step.usage) == (None, None)
        if step.kind == "tool":
            assert step.output == messages[at]["content"]
        else:
            assert [m.content or "" for m in step.input.messages] == [
                m["content"] or "" for m in messages[:at]
            ]
    return steps


TEXTS = st.sampled_from(["ok", "好的", "42", '{"a": 1}', "two\nlines"])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(TEXTS, st.lists(st.integers(1, 3), max_size=2), TEXTS), min_size=1))
def test_any_conversation_is_rebuilt_even_where_ids_repeat(turns):
    messages = [{"role": "system", "content": "Be brief."}]
    for said, rounds, answer in turns:
        messages.append(user(said))
        for width in rounds:
            messages.append(assistant(None, *(("0", "get", {"n": n}) for n in range(width))))
            messages += [tool("0", str(n)) for n in range(width)]
        messages.append(assistant(answer))
    for step in assert_rebuilt(messages):
        assert step.kind == "model" or step.input == {"n": int(step.output)}


def test_real_runs_are_rebuilt(shared):
    for line in (shared / "labelled/tau_bench/dev.jsonl").read_text().splitlines()[::8]:
        assert_rebuilt(json.loads(line)["messages"])


def test_agents_tools_and_results_out_of_order():
    calls = ("a", "stock", {"sku": 1}), ("b", "price", {"sku": 2})
    messages = [user("Hi"), assistant(None, *calls, name="Desk"), tool("b", "9"), tool("a", "4")]
    offered = [{"type": "function", "function": {"name": "stock"}}]
    (turn,) = read([*messages, assistant("Done.", name="Billing")], tools=offered).turns
    ran = {step.tool: (step.output, step.agent) for step in turn.steps if step.kind == "tool"}
    assert ran == {"stock": ("4", "Desk"), "price": ("9", "Desk")}
    assert (turn.agent, turn.output, turn.duration_ms) == ("Billing", "Done.", None)
    assert [each.name for each in turn.steps[1].input.tools] == ["stock"]


@pytest.mark.parametrize(
    ("asking", "result"),
    [
        (
            {"function_call": {"name": "stock", "arguments": '{"sku": 1}'}},
            {"role": "function", "name": "stock", "content": "4"},
        ),
        (
            {"content": [{"type": "tool_use", "id": "a", "name": "stock", "input": {"sku": 1}}]},
            user([{"type": "tool_result", "tool_use_id": "a", "content": "4"}]),
        ),
    ],
)
def test_other_shapes_of_a_tool_call(asking, result):
    (turn,) = read([user("Hi"), {"role": "assistant", **asking}, result, assistant("4.")]).turns
    assert [(c.name, c.arguments, c.result) for c in turn.tool_calls] == [
        ("stock", {"sku": 1}, "4")
    ]


def test_a_long_conversation_keeps_prompts_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(transcripts, "MAX_PROMPTS", 10_000)

    def size(turns):
        spans = transcript_spans({"messages": [user("Again"), assistant("Yes")] * turns})
        return sum(len(text) for span in spans for text in span.attributes.values())

    assert size(1000) < 10 * size(100)
    last = read([user("Again"), assistant("Yes")] * 100).turns[-1]
    assert (last.input, last.output, last.steps[1].input.messages) == ("Again", "Yes", None)


def test_a_conversation_that_grows_adds_only_its_new_turns(db, session):
    messages = [user("一"), assistant("1"), user("二"), assistant("2"), user("三"), assistant("3")]

    def logged(length):
        today = {"role": "system", "content": f"It is {length} o'clock."}
        return {"session_id": session, "messages": [today, *messages[:length]]}

    before = count(db)
    import_files(db, [write("early.jsonl", logged(2), logged(3))])
    late = logged(2), logged(4), logged(6)
    import_files(db, [write("late.jsonl", *late), write("copy.jsonl", *late)])
    turns = read_traces(db, [session])[session].turns
    assert [turn.input + turn.output for turn in turns] == ["一1", "二2", "三3"]
    assert count(db) == before + 6


def test_lines_with_one_turn_each_make_one_session(db, session):
    said = [("ok", "A"), ("more", "B"), ("ok", "C")]
    lines = [{"session_id": session, "messages": [user(q), assistant(a)]} for q, a in said]
    import_files(db, [write("turns.jsonl", *lines)])
    assert [(t.input, t.output) for t in read_traces(db, [session])[session].turns] == said


def test_a_broken_line_costs_only_itself(store, cli):
    chat = {"messages": [user("我的自行车修好了吗？请帮我查一下。"), assistant("已经修好了。")]}
    path = write("log.jsonl", chat, chat, {"messages": [{"role": "boss"}]}, encoding="gbk")
    path.write_bytes(path.read_bytes() + b'{"messages": [\n{"level": "info"}\n# the end\n')
    for _ in range(2):
        done = cli("import", "log.jsonl", "--json", status=2)
    assert json.loads(done.stdout)["spans"] == count(store) == 4
    assert 'line 3: message 1 has the role "boss"' in done.stderr
    assert "line 4: not valid JSON" in done.stderr and "skipped: 1, from line 5" in done.stderr
    rows = json.loads(cli("sql", "SELECT * FROM turns", "--json").stdout)
    assert [(row["Output"], row["DurationMs"]) for row in rows] == [("已经修好了。", None)] * 2


CALL = {"name": "stock", "arguments": {"sku": "K7"}}
SHAPES = {
    "sharegpt": [
        {"from": "human", "value": "还有货吗"},
        {"from": "function_call", "value": json.dumps(CALL)},
        {"from": "observation", "value": "4"},
        {"from": "gpt", "value": "有"},
    ],
    "langchain": [
        {"type": "human", "data": {"content": "还有货吗"}},
        {"type": "ai", "content": "", "tool_calls": [{"name": "stock", "args": {"sku": "K7"}}]},
        {"type": "tool", "content": "4"},
        {"type": "ai", "content": "有"},
    ],
    "responses": [
        {"role": "用户", "text": "还有货吗"},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "a", **CALL},
        {"type": "function_call_output", "call_id": "a", "output": "4"},
        {"role": "客服", "text": "有"},
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_other_shapes_of_message(shape):
    (turn,) = rebuild("s", Telemetry(transcript_spans({"conversations": SHAPES[shape]}))).turns
    assert (turn.input, turn.output) == ("还有货吗", "有")
    assert [(c.name, c.arguments, c.result) for c in turn.tool_calls] == [(*CALL.values(), "4")]


@pytest.mark.parametrize(
    "reply", ["Hi", assistant("Hi"), {"choices": [{"message": assistant("Hi")}]}]
)
def test_a_reply_beside_the_messages(reply):
    assert [turn.output for turn in read([user("Hello")], response=reply).turns] == ["Hi"]


def test_a_message_on_each_row(db):
    rows = [("a", "user", "1"), ("b", "user", "2"), ("b", "bot", "3"), ("a", "bot", "4")]
    Path("log.csv").write_text("\n".join(["Session ID,Role,Content", *map(",".join, rows)]))
    names = "sessionId", "role", "content"
    listed = [dict(zip(names, (id * 2, *rest), strict=True)) for id, *rest in rows]
    done = import_files(db, [Path("log.csv"), write("log.json", listed)])
    assert (done.faults, done.warnings) == ([], [])
    traces = read_traces(db, ["a", "b", "aa", "bb"])
    said = {id: [(turn.input, turn.output) for turn in it.turns] for id, it in traces.items()}
    assert said == {"a": [("1", "4")], "aa": [("1", "4")], "b": [("2", "3")], "bb": [("2", "3")]}


OSLO = {"city": "Oslo"}


@pytest.mark.parametrize(
    ("asking", "result"),
    [
        (
            {"role": "model", "parts": [{"functionCall": {"name": "sky", "args": OSLO}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "sky", "response": "clear"}}]},
        ),
        (
            {"content": [{"toolUse": {"toolUseId": "a", "name": "sky", "input": OSLO}}]},
            {"content": [{"toolResult": {"toolUseId": "a", "content": [{"text": "clear"}]}}]},
        ),
        (
            {"content": [{"type": "tool-call", "toolName": "sky", "input": OSLO}]},
            {"content": [{"type": "tool-result", "output": {"type": "text", "value": "clear"}}]},
        ),
        (
            {"parts": [{"type": "tool_call", "id": "a", "name": "sky", "arguments": OSLO}]},
            {"parts": [{"type": "tool_call_response", "id": "a", "response": "clear"}]},
        ),
    ],
)
def test_a_vendors_result_block_is_no_turn_of_the_user(asking, result):
    answer = {"role": "assistant", "parts": [{"type": "text", "content": "Clear."}]}
    said = [user("Sky?"), {"role": "assistant"} | asking, {"role": "user"} | result, answer]
    (turn,) = read(said).turns
    assert (turn.input, turn.output) == ("Sky?", "Clear.")
    assert [(c.name, c.arguments, c.result) for c in turn.tool_calls] == [("sky", OSLO, "clear")]


def test_calls_on_lines_of_their_own_are_one_reply():
    calls = [json.dumps({"name": "sky", "arguments": {"day": day}}) for day in (1, 2)]
    said = [user("天气？"), assistant("我查一下")]
    said += [{"role": "tool_call", "content": call} for call in calls]
    said += [{"role": "tool_response", "content": text} for text in ("晴", "雨")]
    (turn,) = read([*said, assistant("先晴后雨")]).turns
    assert len(turn.calls) == 2
    assert [(c.arguments["day"], c.result) for c in turn.tool_calls] == [(1, "晴"), (2, "雨")]


def test_claude_codes_session_log():
    def line(role, block, id=None, **more):
        usage = {"input_tokens": 10, "cache_read_input_tokens": 5, "output_tokens": 7}
        message = {"role": role, "content": [block], "id": id, "usage": id and usage}
        return {"type": role, "message": message, **more}

    trace = read(
        [
            line("user", {"type": "text", "text": "Sky?"}),
            line("assistant", {"type": "thinking", "thinking": ""}, "msg_1"),
            line("assistant", {"type": "tool_use", "id": "a", "name": "sky", "input": {}}, "msg_1"),
            line("user", {"type": "tool_result", "tool_use_id": "a", "content": "clear"}),
            line("assistant", {"type": "text", "text": "aside"}, "msg_3", isSidechain=True),
            line("assistant", {"type": "text", "text": "Clear."}, "msg_2"),
            line("user", {"type": "text", "text": "injected"}, isMeta=True),
        ]
    )
    (turn,) = trace.turns
    assert (turn.output, [call.result for call in turn.tool_calls]) == ("Clear.", ["clear"])
    assert (trace.model_calls, trace.input_tokens, trace.output_tokens) == (2, 30, 14)


def test_a_completion_gives_its_model_and_usage():
    usage = {"prompt_tokens": 9, "completion_tokens": 2}
    response = {"model": "gpt-4o", "choices": [{"message": assistant("Hi")}], "usage": usage}
    (call,) = read([user("Hello")], response=response).calls
    assert (call.model, call.input_tokens, call.output_tokens) == ("gpt-4o", 9, 2)
