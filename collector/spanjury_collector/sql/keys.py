"""The attributes that give a span its session and role, for the store and the reader alike."""

from typing import Literal

from spanjury.attributes import CONVERSATION_ID, SESSION_ID, Module

# What a span does. A span with no role only holds other spans together.
Role = Literal["agent", "model", "tool", "retrieval", "rerank", "plan", "memory"]

SESSION_KEYS = (
    SESSION_ID,
    CONVERSATION_ID,
    "traceloop.association.properties.session_id",
    "traceloop.association.properties.thread_id",
    "ai.telemetry.metadata.sessionId",
    "ai.settings.context.sessionId",
    "langfuse.session.id",
    "spring.ai.chat.client.conversation.id",
)

_MEMORY_VERBS = ("search", "create", "update", "upsert", "delete")
_VERCEL_RUNS = ("generateText", "streamText", "generateObject", "streamObject")
# LiteLLM names the operation after the function that was called, with an `a` before an async one.
_LITELLM_CALLS = ("completion", "text_completion", "responses", "generate_content")

ROLES: dict[str, dict[str, Role]] = {
    "gen_ai.operation.name": {
        **dict.fromkeys(("chat", *_LITELLM_CALLS, *(f"a{c}" for c in _LITELLM_CALLS)), "model"),
        **dict.fromkeys(("invoke_agent", "invoke_workflow"), "agent"),
        **dict.fromkeys(("retrieval", "vector_db_retrieve"), "retrieval"),
        **{f"{verb}_memory": "memory" for verb in _MEMORY_VERBS},
        "execute_tool": "tool",
        "plan": "plan",
    },
    "openinference.span.kind": {
        "LLM": "model",
        "TOOL": "tool",
        "RETRIEVER": "retrieval",
        "RERANKER": "rerank",
        "AGENT": "agent",
    },
    "traceloop.span.kind": {"tool": "tool", "workflow": "agent", "agent": "agent"},
    "llm.request.type": {"chat": "model", "completion": "model", "rerank": "rerank"},
    "ai.operationId": {
        **{f"ai.{run}": "agent" for run in _VERCEL_RUNS},
        **{f"ai.{run}.do{'Stream' if 'stream' in run else 'Generate'}": "model"
           for run in _VERCEL_RUNS},
        "ai.toolCall": "tool",
    },
    "langfuse.observation.type": {
        "generation": "model",
        "tool": "tool",
        "retriever": "retrieval",
        "agent": "agent",
    },
    "spring.ai.kind": {
        "chat_client": "agent",
        "tool_call": "tool",
        "vector_store": "retrieval",
    },
    "gen_ai.span.kind": {"LLM": "model", "TOOL": "tool"},
    "mcp.method.name": {"tools/call": "tool"},
}  # fmt: skip

HANDOFF = "handoff to "

# Spans whose name says more than their attributes: (part of the name, role).
NAMED_ROLES: tuple[tuple[str, Role | None], ...] = (
    ("._prepare_chat", None),  # LlamaIndex calls the building of a request an LLM span
    (HANDOFF, "plan"),  # the Agents SDK calls a hand-off a tool
    ("spring.ai.alibaba.graph.graph-execution", "agent"),
)

ROLE_MODULES: dict[Role, Module] = {
    "model": Module.GENERATION,
    "tool": Module.TOOL,
    "retrieval": Module.RETRIEVAL,
    "rerank": Module.RETRIEVAL,
    "plan": Module.PLANNING,
    "memory": Module.MEMORY,
}
MODULE_ROLES: dict[Module, Role] = {Module.TOOL: "tool", Module.RETRIEVAL: "retrieval"}
