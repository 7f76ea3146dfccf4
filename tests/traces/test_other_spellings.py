"""Spellings that real exports have, and our own recordings do not."""

import pytest

from spanjury_collector.records import Event
from tests.traces.spans import agent, chat, span, turn_of

ASKED, ANSWERED = "车修好了吗？", "修好了。"
TICKET = {"ticket": "t7"}
CALLED = [("repair_status", TICKET, "fine")]
KIND = "openinference.span.kind"


def calls(turn):
    return [(call.name, call.arguments, call.result) for call in turn.tool_calls]


def observed(name, start, end, parent, kind, given=None, gave=None):
    fields = {"type": kind, "input": given, "output": gave}
    attributes = {f"langfuse.observation.{key}": v for key, v in fields.items() if v}
    return span(name, start, end, parent, attributes, scope="langfuse-sdk")


@pytest.mark.parametrize(
    ("name", "attributes", "scope"),
    [
        ("execute_tool repair_status", {"input.value": TICKET, "output.value": "fine"}, ""),
        (
            "running tool",
            {
                "gen_ai.tool.name": "repair_status",
                "tool_arguments": TICKET,
                "tool_response": "fine",
            },
            "pydantic-ai",
        ),
    ],
)
def test_a_tool_span_with_no_operation(name, attributes, scope):
    root = span("invoke_agent Desk", 0, 9)
    turn = turn_of(root, span(name, 1, 2, root, attributes, scope=scope))
    assert (turn.agent, calls(turn)) == ("Desk", CALLED)


def test_merged_tools_under_openinference_are_no_call():
    root = agent(0, 9)
    merged = span("execute_tool", 1, 2, root, {KIND: "TOOL", "tool.name": "(merged tools)"})
    assert calls(turn_of(root, merged)) == []


def test_early_pydantic_ai_lists_its_messages_as_events():
    events = [
        {"event.name": "gen_ai.user.message", "role": "user", "content": ASKED},
        {"event.name": "gen_ai.choice", "message": {"role": "assistant", "content": ANSWERED}},
    ]
    turn = turn_of(chat(0, 1, more={"events": events}, scope="pydantic-ai"))
    assert (turn.input, turn.output) == (ASKED, ANSWERED)


@pytest.mark.parametrize("last", ["", " tool_calls=[{'name': 'a'}]", " tool_call_id='a'"])
def test_langchain_messages_that_were_printed(last):
    def printed(text, more=""):
        return f"content={text!r} additional_kwargs={{}} response_metadata={{}}{more}"

    asked = f'It\'s "{ASKED}"\n'
    before = [printed("Hello"), printed("Hi"), printed(asked)]
    state = {"input.value": {"messages": before}}
    state["output.value"] = {"messages": [*before, printed(ANSWERED, last)]}
    root = span("LangGraph", 0, 9, None, {KIND: "CHAIN", **state})
    turn = turn_of(root, chat(1, 2, root))
    assert (turn.input, turn.output) == (asked, None if last else ANSWERED)


def test_the_agents_sdk_names_an_agent_as_a_node():
    scope = "openinference.instrumentation.openai_agents"
    root = span("Desk", 0, 9, None, {KIND: "AGENT", "graph.node.id": "Desk"}, scope=scope)
    assert turn_of(root, chat(1, 2, root)).agent == "Desk"


FUNCTION = {"name": "repair_status", "arguments": TICKET}


@pytest.mark.parametrize(
    "reply",
    [
        {"role": "assistant", "additional_kwargs": {"tool_calls": [{"function": FUNCTION}]}},
        {"role": "assistant", "content": None, "function_call": FUNCTION},
        [{"toolCallId": "a", "toolName": "repair_status", "input": '{"ticket": "t7"}'}],
    ],
)
def test_langfuse_keeps_requests_in_several_places(reply):
    asked = [{"role": "user", "content": ASKED}]
    turn = turn_of(observed("call", 0, 1, None, "generation", asked, reply))
    assert (turn.output, calls(turn)) == (None, [("repair_status", TICKET, None)])


def test_langfuse_gave_a_langchain_tool_no_type():
    result = {"type": "tool", "name": "repair_status", "tool_call_id": "a", "content": "fine"}
    root = observed("LangGraph", 0, 9, None, "span", ASKED)
    node = observed("tools", 1, 4, root, "span", gave={"messages": [result]})
    tool = observed("repair_status", 2, 3, node, "span", str(TICKET), result)
    assert calls(turn_of(root, node, tool)) == CALLED


def test_langsmith():
    def run(name, start, parent, kind, operation, given, gave):
        attributes = {"langsmith.span.kind": kind, "gen_ai.operation.name": operation}
        attributes |= {"gen_ai.prompt": given, "gen_ai.completion": gave}
        return span(name, start, 9 if parent is None else start + 1, parent, attributes)

    def message(kind, text):
        return {"lc": 1, "type": "constructor", "kwargs": {"type": kind, "content": text}}

    root = run("LangGraph", 0, None, "chain", "chain", {"messages": [["user", ASKED]]}, {})
    result = {"output": {"type": "tool", "content": "fine"}}
    found = {"documents": [{"id": "hours", "page_content": "9 to 5"}]}
    prompt = {"messages": [[message("human", ASKED)]]}
    reply = {"generations": [[{"text": ANSWERED, "message": message("ai", ANSWERED)}]]}
    turn = turn_of(
        root,
        run("repair_status", 1, root, "tool", "execute_tool", {"input": TICKET}, result),
        run("Store", 3, root, "retriever", "embeddings", {"query": "hours"}, found),
        run("ChatOpenAI", 5, root, "llm", "chat", prompt, reply),
    )
    assert (turn.input, turn.output, calls(turn)) == (ASKED, ANSWERED, CALLED)
    assert [chunk.id for search in turn.retrievals for chunk in search.chunks] == ["hours"]


@pytest.mark.parametrize(
    ("more", "tokens"),
    [
        ({"gen_ai.usage.details.cache_read_input_tokens": 60}, (90, 60)),
        ({"ai.usage.inputTokenDetails.cacheReadTokens": 60}, (90, 60)),
        ({"litellm.cache_hit": "True"}, (0, None)),
    ],
)
def test_cached_tokens(more, tokens):
    (call,) = turn_of(chat(0, 1, tokens=90, more=more)).calls
    assert (call.input_tokens, call.cached_tokens) == tokens


def test_a_pause_that_only_its_exceptions_message_shows():
    raised = {"exception.type": "Exception", "exception.message": "GraphInterrupt((Interrupt()))"}
    root = agent(0, 9, question=ASKED)
    node = span("ask", 1, 2, root, status="Error", events=(Event(0, "exception", raised),))
    turn = turn_of(root, node)
    assert (turn.error, len(turn.find("pause"))) == (None, 1)


@pytest.mark.parametrize(("answer", "by"), [(ANSWERED, "Writer"), ("done", "Critic")])
def test_the_agent_that_wrote_the_answer_need_not_speak_last(answer, by):
    root = agent(0, 9, question=ASKED, answer=answer)
    draft = chat(1, 2, root, reply=ANSWERED, more={"gen_ai.agent.name": "Writer"})
    review = chat(3, 4, root, reply="done", more={"gen_ai.agent.name": "Critic"})
    assert turn_of(root, draft, review).agent == by
