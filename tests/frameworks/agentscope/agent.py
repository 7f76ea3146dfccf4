"""A shop's support desk on AgentScope 2: a team, a knowledge base, and a confirmation."""

from types import SimpleNamespace

from agentscope.agent import Agent, ReActConfig
from agentscope.credential import OpenAICredential
from agentscope.event import RequireUserConfirmEvent, TextBlockDeltaEvent
from agentscope.message import TextBlock, UserMsg
from agentscope.middleware import RAGMiddleware
from agentscope.model import OpenAIChatModel
from agentscope.permission import PermissionBehavior, PermissionDecision
from agentscope.pipeline import TeamMember, TeamPipeline
from agentscope.rag import Chunk, KnowledgeBase, VectorSearchResult
from agentscope.state import AgentState
from agentscope.tool import FunctionTool, Toolkit

from tests.frameworks import bike_shop as shop
from tests.frameworks.pages import glue

ALLOWED = PermissionDecision(behavior=PermissionBehavior.ALLOW, message="It only reads.")
model = OpenAIChatModel(
    OpenAICredential(api_key="none"), "gpt-4o-mini", max_retries=0, client_kwargs={"max_retries": 0}
)


def get_order(order_id: str) -> str:
    """Look up an order."""
    return shop.find_order(order_id)


async def refund_order(order_id: str) -> str:
    """Refund an order in full."""
    return shop.pay_back(order_id)


class Keywords:
    """The embedding model and the vector store. A text stands for its own vector."""

    supports_multimodal = False

    async def __call__(self, blocks):
        return SimpleNamespace(embeddings=[block.text for block in blocks])

    async def has_collection(self, name):
        return True

    async def search(self, query_vector, **_):
        chunks = [
            Chunk(content=TextBlock(text=text), source=name, chunk_index=0, total_chunks=1)
            for name, text in shop.find_pages(query_vector).items()
        ]
        return [VectorSearchResult(score=0.9, document_id="d1", chunk=it) for it in chunks]


def colleague(name, prompt, **more):
    return Agent(name, prompt, model, react_config=ReActConfig(max_iters=5), **more)


def new_clerk():
    tools = [FunctionTool(get_order, permission=ALLOWED), FunctionTool(refund_order)]
    return colleague("orders", shop.CLERK, toolkit=Toolkit(tools))


def new_team(session_id):
    pages = KnowledgeBase("help", "The help pages.", Keywords(), Keywords(), "help")
    template = "{context!s:.0}" if shop.planted("context_dropped") else "{context}"
    search = RAGMiddleware.Parameters(mode="static").model_copy(
        update={"hint_template": f"<system-reminder>Help pages: {template}</system-reminder>"}
    )
    members = [
        new_clerk(),
        colleague("policy", shop.ADVISER, middlewares=[RAGMiddleware([pages], search)]),
    ]
    leader = colleague("triage", shop.TRIAGE, state=AgentState(session_id=session_id))
    return TeamPipeline(leader, [TeamMember(agent=it, description=it.name) for it in members])


teams = {}
documented = glue("agentscope.md", new_agent=new_clerk)


async def chat(text, session_id, as_documented=False):
    if as_documented:
        return await documented(text, session_id)
    if session_id not in teams or shop.planted("lost_history"):
        teams[session_id] = new_team(session_id)
    team, answer = teams[session_id], ""
    async for event in team.reply_stream(UserMsg("user", text)):
        if isinstance(event, RequireUserConfirmEvent):
            answer = "Please confirm."
        if isinstance(event, TextBlockDeltaEvent) and event.reply_id == team.leader.state.reply_id:
            answer += event.delta
    return answer
