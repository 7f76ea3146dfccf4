"""A shop's support desk on LlamaIndex: a workflow of agents, a retriever, and a confirmation."""

import os

from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.memory import Memory
from llama_index.core.postprocessor import SimilarityPostprocessor
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.tools import RetrieverTool
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from llama_index.llms.openai import OpenAI

from tests.frameworks import bike_shop as shop
from tests.frameworks.pages import glue

llm = OpenAI(model="gpt-4o-mini", api_base=os.environ["OPENAI_BASE_URL"], max_retries=0)
llm.additional_kwargs["stream_options"] = {"include_usage": True}


def get_order(order_id: str) -> str:
    """Look up an order."""
    return shop.find_order(order_id)


async def refund_order(ctx: Context, order_id: str) -> str:
    """Refund an order in full."""
    question = InputRequiredEvent(prefix="Please confirm.")
    said = await ctx.wait_for_event(HumanResponseEvent, question, waiter_id="refund")
    return shop.pay_back(order_id) if said.response == "yes" else "The customer declined."


class HelpPages(BaseRetriever):
    def _retrieve(self, query_bundle):
        pages = shop.find_pages(query_bundle.query_str).items()
        shown = "{metadata_str}" if shop.planted("context_dropped") else "{metadata_str}\n{content}"
        nodes = [
            TextNode(text=text, metadata={"file_name": name}, text_template=shown)
            for name, text in pages
        ]
        return [NodeWithScore(node=node, score=0.8) for node in nodes]


def colleague(name, prompt, tools, others):
    return FunctionAgent(
        name=name,
        description=name,
        system_prompt=prompt,
        tools=tools,
        llm=llm,
        can_handoff_to=others,
    )


def new_workflow():
    search = RetrieverTool.from_defaults(
        HelpPages(), [SimilarityPostprocessor(similarity_cutoff=0.5)], "search_help"
    )
    agents = [
        colleague("triage", shop.TRIAGE, [], ["orders", "policy"]),
        colleague("orders", shop.CLERK, [get_order, refund_order], ["triage"]),
        colleague("policy", shop.ADVISER, [search], ["triage"]),
    ]
    return AgentWorkflow(agents, root_agent="triage")


memories, paused = {}, {}
documented = glue("llamaindex.md", workflow=new_workflow())


async def chat(text, session_id, as_documented=False):
    if as_documented:
        return await documented(text, session_id)
    if session_id not in memories or shop.planted("lost_history"):
        memories[session_id] = Memory.from_defaults(session_id=session_id)
    if handler := paused.pop(session_id, None):
        handler.ctx.send_event(HumanResponseEvent(response=text))
    else:
        handler = new_workflow().run(user_msg=text, memory=memories[session_id], max_iterations=7)
    async for event in handler.stream_events():
        if isinstance(event, InputRequiredEvent):
            paused[session_id] = handler
            return event.prefix
    return await handler
