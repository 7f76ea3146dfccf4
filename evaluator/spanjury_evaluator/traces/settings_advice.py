"""The exact setting with which each tracer records content, or names a conversation."""

from collections.abc import Iterable

from spanjury.attributes import UNTRACED
from spanjury_collector.records import Span

_CAPTURE = "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only."

# By a part of the tracer's name. The first that fits a tracer is its advice.
CONTENT = {
    "spanjury.openai_agents": "Leave `trace_include_sensitive_data` on in `RunConfig`, and "
    "OPENAI_AGENTS_TRACE_INCLUDE_SENSITIVE_DATA unset.",
    "spanjury": "Leave SPANJURY_CONTENT unset, and `content` on in `spanjury.init()`.",
    "openinference": "Unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the like.",
    "gcp.vertex.agent": f"{_CAPTURE} Leave ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS unset.",
    "pydantic-ai": "Use `InstrumentationSettings(include_content=True)`.",
    "springframework": "Set spring.ai.tools.observations.include-content=true, and see "
    "docs/integrations/spring-ai.md for prompts.",
    "claude_code": "Set OTEL_LOGS_EXPORTER=otlp, and OTEL_LOG_USER_PROMPTS, "
    "OTEL_LOG_ASSISTANT_RESPONSES, OTEL_LOG_TOOL_DETAILS and OTEL_LOG_TOOL_CONTENT to 1.",
    "genai": _CAPTURE,
    "openai_v2": _CAPTURE,
    "opentelemetry.instrumentation.openai": "Set TRACELOOP_TRACE_CONTENT=true.",
    "opentelemetry.instrumentation.langchain": "Set TRACELOOP_TRACE_CONTENT=true.",
}
TOKENS = {
    "llama_index": 'Give the LLM `additional_kwargs={"stream_options": {"include_usage": True}}`.',
    "langchain": "Give the chat model `stream_usage=True`.",
    "openai_agents": "Set `ModelSettings(include_usage=True)`.",
}
SESSION = {
    "spanjury.openai_agents": "Pass `RunConfig(group_id=id)`, or a `session`, to `Runner.run`.",
    "openai_agents": "Call `spanjury.init()`, and pass `RunConfig(group_id=id)` to `Runner.run`.",
    "langchain": 'Pass `{"configurable": {"thread_id": id}}` to `invoke`.',
    "pydantic-ai": "Pass `conversation_id=id` to `run`.",
}


def advice_for(spans: Iterable[Span], table: dict[str, str]) -> list[str]:
    scopes = sorted({span.scope for span in spans})
    found = (next((table[part] for part in table if part in scope), None) for scope in scopes)
    return list(dict.fromkeys(filter(None, found)))


def packages_to_install(spans: Iterable[Span]) -> list[str]:
    """The SDK names the instrumentors that the agent's libraries lack."""
    named = sorted({name for span in spans for name in span.attributes.get(UNTRACED, "").split()})
    return [f"Install {' or '.join(named)} beside the agent."] if named else []
