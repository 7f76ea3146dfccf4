"""A shop's support desk on pydantic-ai: delegates, a prefixed toolset, and an approval."""

from dataclasses import dataclass

from openai import AsyncOpenAI
from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset, RunContext, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import spanjury
from tests.frameworks import bike_shop as shop
from tests.frameworks.pages import glue

provider = OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0))
model = OpenAIChatModel("gpt-4o-mini", provider=provider)
LIMITS = UsageLimits(request_limit=7)


@dataclass
class Customer:
    name: str


help_pages = FunctionToolset()


@spanjury.retrieval
def search(query):
    return [{"id": name, "content": text} for name, text in shop.find_pages(query).items()]


@help_pages.tool_plain(name="help")
def search_help(query: str) -> list[str]:
    """Search the help pages."""
    pages = [page["content"] for page in search(query)]
    return [] if shop.planted("context_dropped") else pages


triage = Agent(model, name="triage", instructions=shop.TRIAGE, deps_type=Customer)
adviser = Agent(
    model, name="policy", instructions=shop.ADVISER, toolsets=[help_pages.prefixed("search")]
)
clerk = Agent(
    model,
    name="orders",
    instructions=shop.CLERK,
    deps_type=Customer,
    output_type=[str, DeferredToolRequests],
)


@clerk.tool
async def get_order(ctx: RunContext[Customer], order_id: str) -> str:
    """Look up an order."""
    return shop.find_order(order_id)


@clerk.tool_plain(requires_approval=True)
def refund_order(order_id: str) -> str:
    """Refund an order in full."""
    return shop.pay_back(order_id)


@triage.tool
async def ask_orders(ctx: RunContext[Customer], question: str) -> str:
    """Ask the colleague who looks after orders."""
    result = await clerk.run(question, deps=ctx.deps, usage=ctx.usage, usage_limits=LIMITS)
    return result.output


@triage.tool
async def ask_policy(ctx: RunContext[Customer], question: str) -> str:
    """Ask the colleague who knows the shop's policy."""
    return (await adviser.run(question, usage=ctx.usage)).output


histories = {}
documented = glue("pydantic-ai.md", agent=clerk)


async def chat(text, session_id, desk="triage", as_documented=False):
    if as_documented:
        return await documented(text, session_id)
    result = await {"triage": triage, "orders": clerk}[desk].run(
        text,
        deps=Customer("a guest"),
        conversation_id=session_id,
        message_history=None if shop.planted("lost_history") else histories.get(session_id),
        usage_limits=LIMITS,
    )
    histories[session_id] = result.all_messages()
    return result.output if isinstance(result.output, str) else "Please confirm."
