"""A shop's support desk on LangGraph: three agents that hand off, a retriever and an interrupt."""

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.tools import ToolRuntime, tool
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import create_retriever_tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from tests.frameworks import bike_shop as shop


class Desk(AgentState):
    active: str


@tool
def get_order(order_id: str) -> str:
    """Look up an order."""
    return shop.find_order(order_id)


@tool
def refund_order(order_id: str) -> str:
    """Refund an order in full, once a person has agreed."""
    if interrupt(f"Refund {order_id}?") is not True:
        return "The refund was declined."
    return shop.pay_back(order_id)


class HelpPages(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        pages = shop.find_pages(query).items()
        return [Document(text, metadata={"source": name}) for name, text in pages]


def transfer(colleague):
    @tool(f"transfer_to_{colleague}", description=f"Pass the customer to {colleague}.")
    def hand_over(runtime: ToolRuntime) -> Command:
        done = ToolMessage(f"Transferred to {colleague}", tool_call_id=runtime.tool_call_id)
        update = {"messages": [*runtime.state["messages"], done], "active": colleague}
        return Command(goto=colleague, graph=Command.PARENT, update=update)

    return hand_over


@wrap_model_call
def shorten(request, handler):
    """Keeps prompts small. With a fault planted, it cuts too much."""
    messages = request.messages
    if shop.planted("lost_history"):
        last = max(at for at, message in enumerate(messages) if isinstance(message, HumanMessage))
        messages = messages[last:]
    if shop.planted("context_dropped"):
        blank = {"content": ""}
        messages = [m.model_copy(update=blank) if m.name == "search_help" else m for m in messages]
    return handler(request.override(messages=messages))


search_help = create_retriever_tool(HelpPages(), "search_help", "Search the help pages.")
COLLEAGUES = {
    "triage": (shop.TRIAGE, [transfer("orders"), transfer("policy")]),
    "orders": (shop.CLERK, [get_order, refund_order, transfer("triage")]),
    "policy": (shop.ADVISER, [search_help, transfer("triage")]),
}
model = ChatOpenAI(model="gpt-4o-mini", max_retries=0)
builder = StateGraph(Desk)
for name, (prompt, tools) in COLLEAGUES.items():
    agent = create_agent(model, tools, system_prompt=prompt, middleware=[shorten], name=name)
    builder.add_node(name, agent)
builder.add_conditional_edges(START, lambda state: state.get("active", "triage"), [*COLLEAGUES])
graph = builder.compile(checkpointer=InMemorySaver())


def chat(text, session_id, history):
    config = {"configurable": {"thread_id": session_id}, "recursion_limit": 8}
    earlier = [] if graph.get_state(config).values else history
    return graph.invoke({"messages": [*earlier, ("user", text)]}, config)
