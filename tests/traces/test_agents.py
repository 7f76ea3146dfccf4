"""Hand-offs and pauses as frameworks record them without the SDK's adapters."""

from tests.traces.spans import OPERATION, agent, asks, chat, gives, read, says, span, tool, turn_of

KIND = "openinference.span.kind"


def named(name, start, end, parent=None, **more):
    return agent(start, end, parent, name=f"invoke_agent {name}", **more)


def test_adks_transfer_with_content_capture_off():
    root = span("invoke_workflow triage", 0, 90, None, {OPERATION: "invoke_workflow"})
    first = named("triage", 1, 40, root)
    turn = turn_of(
        root, first, tool("transfer_to_agent", 30, 31, first), named("orders", 41, 89, root)
    )
    assert (turn.tool_calls, turn.handoffs[0].to_agent) == ((), "orders")


def test_an_agent_that_adk_runs_inside_a_model_span_keeps_its_calls():
    root = named("triage", 0, 90)
    choosing = chat(1, 89, root, tokens=5)
    inner = named("orders", 40, 88, choosing)
    assert read(root, choosing, inner, chat(41, 80, inner, tokens=7)).input_tokens == 12


def test_crewais_delegation_under_openinference():
    root = span(
        "Front Desk._execute_core", 0, 90, None, {KIND: "AGENT", "output.value": {"raw": "a"}}
    )
    given = {
        KIND: "TOOL",
        "tool.name": "Delegate work to coworker",
        "input.value": {"coworker": "Clerk"},
    }
    delegation = span("run", 10, 60, root, given)
    offered = {
        KIND: "TOOL",
        "tool.name": "Get Order",
        "tool.description": "Tool Name: get_order\nTool Arguments: {}",
    }
    inside = chat(11, 20, delegation), span("run", 21, 30, delegation, offered)
    turn = turn_of(root, delegation, *inside, chat(61, 80, root, "q", "Final Answer: a"))
    assert (turn.output, turn.agent) == ("a", "Front Desk")
    assert [(each.from_agent, each.to_agent) for each in turn.handoffs] == [("Front Desk", "Clerk")]
    assert [(call.name, call.agent) for call in turn.tool_calls] == [("get_order", "Clerk")]


def refund(start, parent, **output):
    given = {KIND: "TOOL", "tool.name": "refund", "input.value": {"usd": 9}}
    given |= {f"output.{key}": value for key, value in output.items()}
    return span("refund", start, start + 1, parent, given, scope="openinference.openai_agents")


def test_the_agents_sdks_approval_under_openinference():
    first, second = named("Billing", 0, 10), named("Billing", 50, 60)
    waiting = (
        first,
        chat(1, 2, first, "Refund me", asks(("c", "refund", {"usd": 9}))),
        refund(3, first),
    )
    assert turn_of(*waiting).output == 'Approve refund({"usd":9})?'
    turn = turn_of(
        *waiting, second, refund(51, second, value="ok"), chat(53, 54, second, None, "Done")
    )
    assert (turn.input, turn.output, turn.duration_ms) == ("Refund me", "Done", 20)
    assert [call.ok for call in turn.tool_calls] == [True]


def test_a_tool_that_returns_nothing_is_no_pause():
    root = named("Billing", 0, 10)
    turn = turn_of(root, chat(1, 2, root), refund(3, root), chat(5, 6, root, None, "Done"))
    assert (turn.tool_calls[0].ok, turn.find("pause")) == (True, [])


def test_a_run_that_reports_a_declined_call_goes_on_with_its_turn():
    call = {"tool_name": "refund", "args": "{}", "tool_call_id": "c"}
    result = {"pydantic_ai.all_messages": [], "final_result": {"calls": [], "approvals": [call]}}
    first, second = agent(0, 10, more=result), agent(50, 60)
    asking = asks(("c", "refund", {}))
    told = [says("user", "Refund me"), asking, gives("c", "The tool call was denied.")]
    turn = turn_of(
        first, chat(1, 2, first, told[:1], asking), second, chat(51, 52, second, told, "No")
    )
    assert (turn.output, [(call.name, call.ok) for call in turn.tool_calls]) == (
        "No",
        [("refund", None)],
    )


def test_tools_that_only_a_finish_reason_shows_are_unknown_and_not_absent():
    root = agent(0, 9)
    asking = chat(1, 2, root, more={"gen_ai.response.finish_reasons": ["TOOL_CALLS"]})
    assert read(root, asking, chat(3, 4, root)).model_dump()["tool_calls"] is None
    assert read(root, chat(1, 2, root), chat(3, 4, root)).model_dump()["tool_calls"] == []


def test_a_resumed_run_that_the_sdk_marks_adds_its_time_to_the_paused_one():
    first = agent(0, 10, question="Refund me")
    second = agent(50, 55, answer="Done", more={"spanjury.resume": "true"}, scope="spanjury")
    turn = turn_of(first, tool("refund", 8, 9, first, more={"spanjury.pause": "Sure?"}), second)
    assert (turn.input, turn.output, turn.duration_ms) == ("Refund me", "Done", 15)


def test_the_result_of_a_tool_in_agentscope_1():
    printed = (
        "ToolResponse(content=[{'type': 'text', 'text': 'Error: 503'}], metadata=None, id='1')"
    )
    result = {"gen_ai.tool.call.result": f'"{printed}"'}
    (call,) = turn_of(tool("get_order", 0, 1, more=result, scope="agentscope")).tool_calls
    assert (call.result, call.ok) == ("Error: 503", False)


def test_adks_confirmation_in_its_first_schema():
    def call(start, response):
        at = "gcp.vertex.agent.tool"
        return tool(
            "refund",
            start,
            start + 1,
            root,
            more={f"{at}_call_args": {"usd": 9}, f"{at}_response": response},
        )

    root = agent(0, 90)
    waits = {"error": "This tool call requires confirmation, please approve or reject."}
    turn = turn_of(root, call(1, waits), call(50, {"result": "已退款"}))
    assert [(each.arguments, each.ok) for each in turn.tool_calls] == [({"usd": 9}, True)]


def test_a_result_in_the_responses_api_is_not_the_users_message():
    result = {"type": "function_call_output", "call_id": "c", "output": "shipped"}
    turn = turn_of(chat(0, 1, None, [says("user", "Where is it?"), result]))
    assert [message.role for message in turn.calls[0].messages] == ["user", "tool"]
