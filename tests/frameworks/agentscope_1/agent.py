"""A shop's support desk on AgentScope 1: ReAct agents, one of which is a tool of the other."""

from agentscope.agent import ReActAgent
from agentscope.formatter import OpenAIChatFormatter
from agentscope.message import Msg, TextBlock
from agentscope.model import OpenAIChatModel
from agentscope.session import JSONSession
from agentscope.tool import Toolkit, ToolResponse

from tests.frameworks import bike_shop as shop

model = OpenAIChatModel("gpt-4o-mini", client_kwargs={"max_retries": 0})


def colleague(name, prompt, tool):
    toolkit = Toolkit()
    toolkit.register_tool_function(tool)
    agent = ReActAgent(name, prompt, model, OpenAIChatFormatter(), toolkit, max_iters=5)
    agent.set_console_output_enabled(False)
    return agent


def get_order(order_id: str) -> ToolResponse:
    """Look up an order."""
    return ToolResponse([TextBlock(type="text", text=shop.find_order(order_id))])


def new_desk():
    clerk = colleague("orders", shop.CLERK, get_order)

    async def ask_orders(question: str) -> ToolResponse:
        """Ask the colleague who looks after orders."""
        reply = await clerk(Msg("user", question, "user"))
        return ToolResponse([TextBlock(type="text", text=reply.get_text_content())])

    return colleague("triage", shop.TRIAGE, ask_orders)


sessions = JSONSession("sessions")


async def chat(text, session_id):
    desk = new_desk()
    await sessions.load_session_state(session_id, desk=desk)
    reply = await desk(Msg("user", text, "user"))
    await sessions.save_session_state(session_id, desk=desk)
    return reply
