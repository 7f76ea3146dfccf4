"""Hand-offs: one agent lets another take over. Most frameworks record them as tool calls."""

import re
from bisect import bisect_right
from dataclasses import dataclass

from spanjury.attributes import Module
from spanjury_collector.sql.keys import HANDOFF
from spanjury_evaluator.domain.values import as_text, dig
from spanjury_evaluator.traces.dialects.payloads import structure
from spanjury_evaluator.traces.keys import HANDOFF_TARGET
from spanjury_evaluator.traces.tree import Node, in_order, walk
from spanjury_evaluator.traces.turn.tools import ToolRun

# The frameworks' own tools for it, and the argument that names the agent.
_BUILT_IN = {
    "transfer_to_agent": "agent_name",  # ADK
    "handoff": "to_agent",  # LlamaIndex
    "handoff_to_agent": "agent_name",  # Strands
    "teamassign": "member",  # AgentScope
    "delegate_work_to_coworker": "coworker",  # CrewAI
    "ask_question_to_coworker": "coworker",
}
_TRANSFER = re.compile(r"(?:transfer|handoff)_(?:back_)?to_(.+)")
_GOTO = re.compile(r"""["']?goto["']?(?:=|: ?)["']([^"']+)""")


@dataclass(slots=True)
class Transfer:
    shown_by: Node  # its own span, or else the model call that asked for it
    to_agent: str | None
    start: int
    has_span: bool = True


def split_handoffs(nodes: list[Node], runs: list[ToolRun]) -> tuple[list[Transfer], list[ToolRun]]:
    """The turn's hand-offs, and the tool calls that are none."""
    transfers = [
        Transfer(node, _target_of_span(node), node.start)
        for node in nodes
        if HANDOFF_TARGET in node.span.attributes or node.span.name.startswith(HANDOFF)
    ]
    has_own_spans = bool(transfers)
    agents = {_as_tool_name(name): name for name in {node.agent for node in nodes} if name}
    tools: list[ToolRun] = []
    starts: list[Node] = []
    for run in runs:
        target = _target_of_call(run, agents)
        if (
            target is None
            and run.name == "transfer_to_agent"
            and run.arguments is None
            and not run.error
        ):
            # With content capture off, the next agent to start is the one that took over.
            starts = starts or sorted((n for n in nodes if n.role == "agent"), key=in_order)
            later = bisect_right(starts, run.start, key=lambda node: node.start)
            target = starts[later].agent if later < len(starts) else None
        if target is None:
            tools.append(run)
        elif run.span or not has_own_spans:
            transfers.append(Transfer(run.shown_by, target, run.start, has_span=bool(run.span)))
    if not transfers:
        return [], tools
    for transfer in transfers:
        if transfer.has_span:
            for node in (transfer.shown_by, *transfer.shown_by.copies):
                node.module = Module.PLANNING
            _name_delegate(transfer)
    _name_later_spans(nodes, sorted(transfers, key=lambda transfer: transfer.start))
    return transfers, tools


def _target_of_span(node: Node) -> str:
    return node.span.attributes.get(HANDOFF_TARGET) or node.span.name.removeprefix(HANDOFF)


def _target_of_call(run: ToolRun, agents: dict[str, str]) -> str | None:
    """A name alone proves nothing: `transfer_to_savings` moves money."""
    # An agent that did take over, and then failed, was still handed to.
    key = _BUILT_IN.get(_as_tool_name(run.name))
    if run.error and not (key and run.span and run.span.children):
        return None
    if key:
        target = as_text(dig(run.arguments, key))
        return target and agents.get(_as_tool_name(target.strip()), target)
    result = run.result or ""
    if result.startswith('{"assistant": '):  # the Agents SDK
        return as_text(dig(structure(result), "assistant"))
    named = _TRANSFER.fullmatch(run.name)
    is_command = result.startswith(('{"graph"', "Command("))  # LangGraph
    if is_command and (goto := _GOTO.search(result)) and (named or goto[1] in agents.values()):
        return goto[1]
    return named and agents.get(_as_tool_name(named[1]), named[1] if is_command else None)


def _as_tool_name(agent: str) -> str:
    return agent.lower().replace(" ", "_").replace("-", "_")


def _name_delegate(transfer: Transfer) -> None:
    """What runs inside a delegation is the other agent's work, although it may have no span."""
    caller = transfer.shown_by.agent
    for node in walk(transfer.shown_by.children, stop=lambda node: node.agent != caller):
        if node.agent == caller and node not in transfer.shown_by.copies:
            node.agent = transfer.to_agent


def _name_later_spans(nodes: list[Node], transfers: list[Transfer]) -> None:
    """Where only the model client is traced, the hand-offs alone show who is at work."""
    starts = [transfer.start for transfer in transfers]
    own = {transfer.shown_by for transfer in transfers if transfer.has_span}
    for node in nodes:
        if not node.agent and (made := bisect_right(starts, node.start) - (node in own)):
            node.agent = transfers[made - 1].to_agent
