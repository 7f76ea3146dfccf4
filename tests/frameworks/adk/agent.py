"""A shop's support desk on Google ADK: sub-agents, an agent as a tool, and a confirmation."""

from google.adk.agents import LlmAgent, RunConfig
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import FunctionTool, ToolContext
from google.adk.tools.agent_tool import AgentTool
from google.genai import types

import spanjury
from tests.frameworks import bike_shop as shop
from tests.frameworks.pages import glue

model = LiteLlm(model="openai/gpt-4o-mini", max_retries=0)


def get_order(order_id: str, tool_context: ToolContext) -> dict:
    """Look up an order."""
    tool_context.state["last_order"] = order_id
    return {"order": shop.find_order(order_id)}


def refund_order(order_id: str) -> str:
    """Refund an order in full."""
    return shop.pay_back(order_id)


@spanjury.retrieval
def search(query):
    return [{"id": name, "content": text} for name, text in shop.find_pages(query).items()]


async def search_help(query: str) -> dict:
    """Search the help pages."""
    pages = [page["content"] for page in search(query)]
    return {"pages": [] if shop.planted("context_dropped") else pages}


def trim_history(callback_context, llm_request):
    if shop.planted("lost_history"):
        asked = [it for it in llm_request.contents if it == callback_context.user_content]
        del llm_request.contents[: llm_request.contents.index(asked[-1])]


def colleague(name, instruction, **more):
    return LlmAgent(
        name=name, model=model, instruction=instruction, before_model_callback=trim_history, **more
    )


def clerk():
    refund = FunctionTool(refund_order, require_confirmation=True)
    return colleague("orders", shop.CLERK, tools=[get_order, refund])


adviser = colleague("policy", shop.ADVISER, tools=[search_help])
root_agent = colleague("triage", shop.TRIAGE, sub_agents=[clerk(), adviser])
delegating_agent = colleague("triage", shop.TRIAGE, tools=[AgentTool(clerk())])
sessions = InMemorySessionService()
documented = glue("google-adk.md", "chat_in_state", root_agent=root_agent)


async def chat(
    text, session_id, history, state=None, delegates=False, stops_early=False, as_documented=False
):
    if as_documented:
        return await documented(text, session_id, history, state)
    agent = delegating_agent if delegates else root_agent
    runner = Runner(
        app_name="shop", agent=agent, session_service=sessions, auto_create_session=True
    )
    answer = "Please confirm."
    async for event in runner.run_async(
        user_id="u42",
        session_id=session_id,
        new_message=types.UserContent(text),
        run_config=RunConfig(max_llm_calls=7),
    ):
        if event.is_final_response() and event.content and event.content.parts[0].text:
            answer = event.content.parts[0].text
            if stops_early:  # as ADK's tutorials do
                break
    return answer
