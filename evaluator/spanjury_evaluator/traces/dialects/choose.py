"""Which dialect a span is written in."""

from collections.abc import Sequence

from spanjury_collector.records import Event, Span
from spanjury_evaluator.traces.dialects.genai import GenAI
from spanjury_evaluator.traces.dialects.langfuse import Langfuse
from spanjury_evaluator.traces.dialects.openinference import OpenInference
from spanjury_evaluator.traces.dialects.openllmetry import OpenLLMetry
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
    "gen_ai.prompt": Spring,
    "langfuse.observation.type": Langfuse,
}


def read_span(span: Span, logged: Sequence[Event], cache: PromptCache) -> GenAI:
    for key, dialect in _BY_KEY.items():
        if key in span.attributes:
            return dialect(span, logged, cache)
    return (Strands if span.scope.startswith("strands") else GenAI)(span, logged, cache)
