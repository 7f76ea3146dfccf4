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
# A span that names a model and no operation is a model call if it also has one of these.
MODEL_CALL_SIGNS = (
    *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.prompt", "gen_ai.completion"),
    *("gen_ai.prompt.0.role", "gen_ai.completion.0.content", "llm.input_messages.0.message.role"),
    *("gen_ai.response.finish_reasons", "langfuse.observation.usage_details"),
)
REQUEST_PARAMETERS = "llm.invocation_parameters"  # JSON; all that names a failed call's model
PARAMETER_OBJECTS = (REQUEST_PARAMETERS, "langfuse.observation.model.parameters")
TOOL_DEFINITIONS = ("gen_ai.tool.definitions", "ai.prompt.tools")
FINISH_REASON = (
    "gen_ai.response.finish_reasons",
    "llm.finish_reason",
    "stop_reason",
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

USAGE_OBJECT = "langfuse.observation.usage_details"
LITELLM_USAGE = "metadata.usage_object"  # the only place where it has the cached tokens

# The wait for a model's first token: keys with their unit in milliseconds, an ISO time, or events.
FIRST_TOKEN_WAITS = {
    FIRST_CHUNK_SECONDS: 1000,
    "gen_ai.client.operation.time_to_first_chunk": 1000,
    "gen_ai.server.time_to_first_token": 1,
    "ai.response.msToFirstChunk": 1,
    "ttft_ms": 1,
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
    "gcp.vertex.agent.tool_response",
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
