"""A shop's support desk on the OpenAI Agents SDK, over its default Responses API."""

from dataclasses import dataclass, field

from agents import (
    Agent,
    ModelSettings,
    OpenAIProvider,
    RunConfig,
    RunContextWrapper,
    Runner,
    function_tool,
    handoff,
    trace,
)

import spanjury
from tests.frameworks import bike_shop as shop


@dataclass
class Customer:
    name: str
    is_with_clerk: bool = False
    orders_seen: list[str] = field(default_factory=list)


@function_tool
async def get_order(context: RunContextWrapper[Customer], order_id: str) -> str:
    """Look up an order."""
    context.context.orders_seen.append(order_id)
    return shop.find_order(order_id)


@function_tool(needs_approval=True)
def refund_order(order_id: str) -> str:
    """Refund an order in full."""
    return shop.pay_back(order_id)


@spanjury.retrieval
def search(query: str) -> list[dict[str, str]]:
    return [{"id": name, "content": text} for name, text in shop.find_pages(query).items()]


@function_tool(name_override="search_help", description_override="Search the help pages.")
async def help_pages(query: str) -> str:
    pages = search(query)
    return "\n".join(page["content"] for page in pages if not shop.planted("context_dropped"))


async def on_clerk(context: RunContextWrapper[Customer]) -> None:
    context.context.is_with_clerk = True


def colleague(name, instructions, *tools):
    return Agent[Customer](
        name=name, instructions=instructions, tools=[*tools], model="gpt-4o-mini"
    )


triage = colleague("Triage Agent", shop.TRIAGE)
clerk = colleague("Orders Agent", shop.CLERK, get_order, refund_order)
adviser = colleague("Policy Agent", shop.ADVISER, help_pages)
triage.handoffs = [adviser, handoff(clerk, on_handoff=on_clerk)]
clerk.handoffs = adviser.handoffs = [triage]

last_results = {}


async def chat(text, session_id, history, customer="a guest", streams=False, api="responses"):
    last = last_results.get(session_id)
    earlier = last.to_input_list() if last else history
    with trace("Support desk", group_id=session_id):
        result = (Runner.run_streamed if streams else Runner.run)(
            last.last_agent if last else triage,
            [*([] if shop.planted("lost_history") else earlier), {"role": "user", "content": text}],
            context=Customer(customer),
            run_config=RunConfig(
                model_provider=OpenAIProvider(use_responses=api == "responses"),
                model_settings=ModelSettings(include_usage=True),
            ),
            max_turns=6,
        )
        if streams:
            async for _ in result.stream_events():
                pass
        else:
            result = await result
    last_results[session_id] = result
    return result
