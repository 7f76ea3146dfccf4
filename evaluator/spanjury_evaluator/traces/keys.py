"""Where each tracing dialect keeps the same fact. Of several keys, the first present is used."""

from spanjury.attributes import FIRST_CHUNK_SECONDS, Module

# Time that spans share goes to a model call, and otherwise to the first of these that is running.
TIME_ORDER = (
    Module.RETRIEVAL,
    Module.MEMORY,
    Module.TOOL,
    Module.PERCEPTION,
    Module.PLANNING,
    Module.GENERATION,
)
# A model call inside one of these is its work; any other is generation.
DECIDING_MODULES = (Module.PERCEPTION, Module.PLANNING)

MODEL = (
    "gen_ai.response.model",
    "llm.model_name",
    "ai.response.model",
    "langfuse.observation.model.name",
    "gen_ai.request.model",
    "ai.model.id",
)
REQUEST_PARAMETERS = "llm.invocation_parameters"  # JSON; all that names a failed call's model
PARAMETER_OBJECTS = (REQUEST_PARAMETERS, "langfuse.observation.model.parameters")
TOOL_DEFINITIONS = ("gen_ai.tool.definitions", "ai.prompt.tools")
FINISH_REASON = (
    "gen_ai.response.finish_reasons",
    "llm.finish_reason",
    "ai.response.finishReason",
    "gen_ai.completion.0.finish_reason",
    "langfuse.observation.metadata.finish_reason",
)

AGENT_NAME = (
    "gen_ai.agent.name",
    "agent.name",
    "traceloop.association.properties.lc_agent_name",
    "langfuse.observation.metadata.lc_agent_name",
    "ai.telemetry.functionId",
)
HANDOFF_TARGET = "gen_ai.handoff.to_agent"

TOKENS = {
    "input_tokens": (
        "gen_ai.usage.input_tokens",
        "llm.token_count.prompt",
        "gen_ai.usage.prompt_tokens",
        "ai.usage.inputTokens",
        "ai.usage.promptTokens",
    ),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "llm.token_count.completion",
        "gen_ai.usage.completion_tokens",
        "ai.usage.outputTokens",
        "ai.usage.completionTokens",
    ),
    "cached_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "llm.token_count.prompt_details.cache_read",
        "gen_ai.usage.cache_read_input_tokens",
        "ai.usage.cachedInputTokens",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "llm.token_count.prompt_details.cache_write",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
    ),
    "reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "llm.token_count.completion_details.reasoning",
        "gen_ai.usage.reasoning_tokens",
        "gen_ai.usage.details.reasoning_tokens",
        "ai.usage.reasoningTokens",
    ),
}

# For a span with no token attribute: (key, path) of a usage object in JSON, and the paths in it.
USAGE_OBJECTS = (("langfuse.observation.usage_details", ()), ("output.value", ("usage",)))
USAGE_PATHS = {
    "input_tokens": (("prompt_tokens",), ("input_tokens",), ("input",)),
    "output_tokens": (("completion_tokens",), ("output_tokens",), ("output",)),
    "cached_tokens": (
        ("prompt_tokens_details", "cached_tokens"),
        ("input_tokens_details", "cached_tokens"),
    ),
    "cache_write_tokens": (("prompt_tokens_details", "cache_write_tokens"),),
    "reasoning_tokens": (
        ("completion_tokens_details", "reasoning_tokens"),
        ("output_tokens_details", "reasoning_tokens"),
    ),
}

# The wait for a model's first token: keys with their unit in milliseconds, an ISO time, or events.
FIRST_TOKEN_WAITS = {
    FIRST_CHUNK_SECONDS: 1000,
    "gen_ai.client.operation.time_to_first_chunk": 1000,
    "gen_ai.server.time_to_first_token": 1,
    "ai.response.msToFirstChunk": 1,
}
FIRST_TOKEN_TIME = "langfuse.observation.completion_start_time"
FIRST_TOKEN_EVENTS = (
    "First Token Stream Event",
    "gen_ai.content.completion.chunk",
    "llm.content.completion.chunk",
)

TOOL_NAME = (
    "gen_ai.tool.name",
    "tool.name",
    "ai.toolCall.name",
    "spring.ai.tool.definition.name",
    "traceloop.entity.name",
)
TOOL_CALL_ID = ("gen_ai.tool.call.id", "ai.toolCall.id", "spring.ai.tool.call.id", "tool.id")
TOOL_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "ai.toolCall.args",
    "spring.ai.tool.call.arguments",
    "input.value",
    "traceloop.entity.input",
    "langfuse.observation.input",
)
TOOL_RESULT = (
    "gen_ai.tool.call.result",
    "ai.toolCall.result",
    "spring.ai.tool.call.result",
    "output.value",
    "traceloop.entity.output",
    "langfuse.observation.output",
)
# An MCP span may name its tool only in its own name, after these words.
MCP_CALL = "tools/call "

# Besides the status: a key that any failure sets, and keys with the value that means failure.
ERROR_TYPE = "error.type"
STATUS_MESSAGE = "langfuse.observation.status_message"
FAILURE_VALUES = {
    "gen_ai.tool.status": "error",
    "gen_ai.task.status": "failure",
    "langfuse.observation.level": "ERROR",
}

HIDDEN = "__REDACTED__"  # what OpenInference writes for content that it leaves out
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
DETAILS_EVENT = "gen_ai.client.inference.operation.details"
CHOICE_EVENT = "gen_ai.choice"

# How far a span may reach out of one that holds it: JavaScript stamps starts in whole milliseconds.
CLOCK_SLACK_NS = 1_000_000
