"""Which dialect a span is written in."""

from collections.abc import Sequence
from functools import lru_cache

from spanjury_collector.records import Event, Span
from spanjury_evaluator.traces.dialects.adk import Adk
from spanjury_evaluator.traces.dialects.agentscope import AgentScope
from spanjury_evaluator.traces.dialects.claude_code import ClaudeCode
from spanjury_evaluator.traces.dialects.genai import GenAI
from spanjury_evaluator.traces.dialects.langfuse import Langfuse
from spanjury_evaluator.traces.dialects.langsmith import LangSmith
from spanjury_evaluator.traces.dialects.openinference import OpenInference
from spanjury_evaluator.traces.dialects.openllmetry import OpenLLMetry
from spanjury_evaluator.traces.dialects.pydantic_ai import PydanticAi, PydanticAiCall
from spanjury_evaluator.traces.dialects.spring import Spring
from spanjury_evaluator.traces.dialects.strands import Strands
from spanjury_evaluator.traces.dialects.vercel import Vercel
from spanjury_evaluator.traces.messages import PromptCache

_BY_KEY: dict[str, type[GenAI]] = {
    "openinference.span.kind": OpenInference,
    "traceloop.span.kind": OpenLLMetry,
    "llm.request.type": OpenLLMetry,
    "gen_ai.prompt.0.role": OpenLLMetry,
    "ai.operationId": Vercel,
    "spring.ai.kind": Spring,
    "langsmith.span.kind": LangSmith,
    "gen_ai.prompt": Spring,
    "langfuse.observation.type": Langfuse,
    "gcp.vertex.agent.llm_request": Adk,
    "gcp.vertex.agent.tool_call_args": Adk,
    "pydantic_ai.all_messages": PydanticAi,
    "agentscope.usage.cache_input_tokens": AgentScope,
    "span.type": ClaudeCode,
}
# For a span with none of those keys, by the start of its instrumentation scope.
_BY_SCOPE: dict[str, type[GenAI]] = {
    "strands": Strands,
    "agentscope": AgentScope,
    "pydantic-ai": PydanticAiCall,
    "gcp.vertex.agent": Adk,
    "com.anthropic.claude_code": ClaudeCode,
    "org.springframework": Spring,
}


def read_span(span: Span, logged: Sequence[Event], cache: PromptCache) -> GenAI:
    for key in _BY_KEY:
        if key in span.attributes:
            return _BY_KEY[key](span, logged, cache)
    return _of_scope(span.scope)(span, logged, cache)


@lru_cache(maxsize=256)
def _of_scope(scope: str) -> type[GenAI]:
    return next((each for start, each in _BY_SCOPE.items() if scope.startswith(start)), GenAI)
