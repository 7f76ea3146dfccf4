"""The dialects' keys as SQL expressions over one span."""

from collections.abc import Iterable

from spanjury_collector.sql import keys
from spanjury_collector.sql.columns import first_filled, quoted

START = "toUnixTimestamp64Nano(Timestamp)"
END = f"{START} + toInt64(if(Untimed, 0, Duration))"
DURATION_MS = "Duration / 1e6"


def attribute(*names: str) -> str:
    return first_filled(f"SpanAttributes['{name}']" for name in names)


def _first_known(expressions: Iterable[str]) -> str:
    return f"coalesce({', '.join(expressions)})"


def model() -> str:
    requested = f"JSONExtractString(SpanAttributes['{keys.REQUEST_PARAMETERS}'], 'model')"
    return f"nullIf({first_filled([attribute(*keys.MODEL), requested])}, '')"


def tokens(name: str) -> str:
    def stated(count: str) -> str:
        return f"accurateCastOrNull(toFloat64OrNull({attribute(*keys.TOKENS[count])}), 'UInt64')"

    usage = first_filled(
        f"JSONExtractRaw(SpanAttributes['{key}']{''.join(f', {quoted([p])}' for p in path)})"
        for key, path in keys.USAGE_OBJECTS
    )
    inside = _first_known(
        f"toUInt64OrNull(JSONExtractRaw({usage}, {quoted(path)}))"
        for path in keys.USAGE_PATHS[name]
    )
    unstated = attribute(*keys.TOKENS["input_tokens"], *keys.TOKENS["output_tokens"])
    return f"if({unstated} = '', {inside}, {stated(name)})"


def first_token_ms() -> str:
    waits = [
        f"toFloat64OrNull(SpanAttributes['{key}']) * {unit}"
        for key, unit in keys.FIRST_TOKEN_WAITS.items()
    ]
    stated = f"trim(BOTH '\"' FROM SpanAttributes['{keys.FIRST_TOKEN_TIME}'])"
    moments = (
        f"parseDateTime64BestEffortOrNull({stated}, 9)",
        f"arrayFirstOrNull((time, name) -> name IN ({quoted(keys.FIRST_TOKEN_EVENTS)}),"
        " `Events.Timestamp`, `Events.Name`)",
    )
    return _first_known(
        [*waits, *(f"(toUnixTimestamp64Nano({m}) - {START}) / 1e6" for m in moments)]
    )


def failed() -> str:
    signs = [f"SpanAttributes['{key}'] = '{value}'" for key, value in keys.FAILURE_VALUES.items()]
    signs += ["StatusCode = 'Error'", f"mapContains(SpanAttributes, '{keys.ERROR_TYPE}')"]
    return f"({' OR '.join(signs)})"


def error() -> str:
    raised = (
        "arrayLast(e -> e['exception.message'] != '', `Events.Attributes`)['exception.message']"
    )
    return first_filled([raised, "StatusMessage", attribute(keys.ERROR_TYPE)])


def tool_failed() -> str:
    """LangChain can turn a failure into a message and leave the status OK."""
    result = attribute(*keys.TOOL_RESULT)
    handled = (
        f"(JSONExtractString({result}, {at}'type') = 'tool'"
        f" AND JSONExtractString({result}, {at}'status') = 'error')"
        for at in ("'data', ", "'output', 'kwargs', ", "")
    )
    return f"({' OR '.join([failed(), *handled])})"


def tool_name() -> str:
    named = f"replaceRegexpOne(SpanName, '^.*{keys.MCP_CALL}', '')"
    return first_filled([attribute(*keys.TOOL_NAME), named])


def tool_arguments() -> str:
    value = attribute(*keys.TOOL_ARGUMENTS)
    return (
        f"multiIf(JSONHas({value}, 'input_str'), JSONExtractRaw({value}, 'inputs'),"
        f" JSONHas({value}, 'kwargs') AND JSONLength({value}, 'args') = 0,"
        f" JSONExtractRaw({value}, 'kwargs'), {value})"
    )


def _json_text(value: str, *path: str) -> str:
    """Arguments come as an object, or as a string that holds one."""
    at = f"{value}, {quoted(path)}"
    return f"if(JSONType({at}) = 'String', JSONExtractString({at}), JSONExtractRaw({at}))"


def requests_in_parts(messages: str) -> str:
    """The (name, arguments) of each tool call in OpenTelemetry's output messages."""
    each = f"JSONExtractArrayRaw({messages})"
    parts = f"arrayFlatten(arrayMap(m -> JSONExtractArrayRaw(m, 'parts'), {each}))"
    calls = f"arrayFilter(p -> JSONExtractString(p, 'type') = 'tool_call', {parts})"
    return f"arrayMap(p -> (JSONExtractString(p, 'name'), {_json_text('p', 'arguments')}), {calls})"


def requests_in_message(message: str) -> str:
    """The same for a message in OpenAI's shape."""
    call = f"(JSONExtractString(c, 'function', 'name'), {_json_text('c', 'function', 'arguments')})"
    return f"arrayMap(c -> {call}, JSONExtractArrayRaw({message}, 'tool_calls'))"


def requests() -> str:
    """The tool calls that a model span asks for."""
    pattern = r"^(llm.output_messages|gen_ai.completion).*tool_calls.*name$"
    names = f"arrayFilter(k -> match(k, '{pattern}'), mapKeys(SpanAttributes))"
    arguments = "SpanAttributes[replaceRegexpOne(k, 'name$', 'arguments')]"
    shapes = (
        requests_in_parts(attribute(keys.OUTPUT_MESSAGES)),
        f"arrayMap(k -> (SpanAttributes[k], {arguments}), {names})",
        requests_in_message(attribute("langfuse.observation.output")),
    )
    return f"arrayFirst(a -> notEmpty(a), [{', '.join(shapes)}])"
