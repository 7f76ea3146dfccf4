"""A shop's support desk on CrewAI: a flow around a crew that delegates, and an agent that asks."""

from crewai import LLM, Agent, Crew, Flow, Task
from crewai.flow import listen
from crewai.flow.async_feedback import HumanFeedbackPending
from crewai.tools import BaseTool, tool

import spanjury
from tests.frameworks import bike_shop as shop
from tests.frameworks.pages import glue

llm = LLM(model="openai/gpt-4o-mini", max_retries=0)


class GetOrder(BaseTool):
    name: str = "Get Order"
    description: str = "Look up an order."

    def _run(self, order_id: str) -> str:
        return shop.find_order(order_id)


@tool
def refund_order(order_id: str) -> str:
    """Refund an order in full."""
    return shop.pay_back(order_id)


@spanjury.retrieval
def search(query):
    return [{"id": name, "content": text} for name, text in shop.find_pages(query).items()]


@tool("Search help")
def search_help(query: str) -> str:
    """Search the help pages."""
    pages = search(query)
    return "\n".join(page["content"] for page in pages if not shop.planted("context_dropped"))


def colleague(role, backstory, **more):
    limits = {"max_iter": 5, "max_retry_limit": 0}
    return Agent(
        role=role, goal="Help the customer.", backstory=backstory, llm=llm, **limits, **more
    )


def new_crew():
    triage = colleague("Front Desk", shop.TRIAGE, allow_delegation=True)
    clerk = colleague("Order Clerk", shop.CLERK, tools=[GetOrder()])
    adviser = colleague("Policy Adviser", shop.ADVISER, tools=[search_help])
    task = Task(
        description="{question}\nThe conversation so far: {earlier}",
        expected_output="A short answer for the customer.",
        agent=triage,
    )
    return Crew(name="support", agents=[triage, clerk, adviser], tasks=[task], cache=False)


class Desk(Flow):
    conversational = True

    def route_turn(self, context):
        return "support"

    @listen("support")
    def ask_crew(self):
        *earlier, question = [message["content"] for message in self.conversation_messages]
        earlier = [] if shop.planted("lost_history") else earlier
        return new_crew().kickoff({"question": question, "earlier": " ".join(earlier)}).raw


def refund_desk():
    approval = {"conversational": True, "tools_requiring_approval": ["refund_order"]}
    return colleague("Order Clerk", shop.CLERK, tools=[refund_order], **approval)


desks = {}
documented = glue("crewai.md", new_crew=new_crew)


def chat(text, session_id, history, desk="triage", as_documented=False):
    if as_documented:
        return documented(text, history)
    if session_id not in desks:
        desks[session_id] = Desk(suppress_flow_events=True) if desk == "triage" else refund_desk()
    result = desks[session_id].handle_turn(text, session_id=session_id)
    return "Please confirm." if isinstance(result, HumanFeedbackPending) else str(result)
