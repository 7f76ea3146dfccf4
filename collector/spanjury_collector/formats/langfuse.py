"""Langfuse's traces and observations, as the spans that its SDK sends.

A trace is a span too, around its observations. An outermost one names that span as its parent even
where there is none, because a batch export puts the two in separate files.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from spanjury.attributes import FIRST_CHUNK_SECONDS, SESSION_ID
from spanjury_collector.formats.spans import ImportedSpan
from spanjury_collector.formats.values import (
    Record,
    as_attributes,
    decoded,
    duration_ns,
    first,
    hex_id,
    is_python,
    nanoseconds,
)
from spanjury_collector.sql.keys import ROLES

# Langfuse moves the input and output out of another library's attributes. Where they were, for
# the dialects that have one place for them:
_PAYLOAD_KEYS = {
    "openinference.span.kind": ("input.value", "output.value"),
    "traceloop.span.kind": ("traceloop.entity.input", "traceloop.entity.output"),
}
# The readers that these keys select would look for them in vain, so only the role is kept.
_OTHER_DIALECTS = ("llm.request.type", "ai.operationId", "spring.ai.kind")
_TYPES = {"tool": "tool", "retrieval": "retriever"}
_ONLY_ON_TRACES = {"observations", "bookmarked", "release", "public", "htmlpath"}
_CLAUDE_CODE_KEYS = {
    "interaction": {"user_prompt": "input"},
    "llm_request": {"response.model_output": "output"},
    "tool": {"tool_input": "input", "new_context": "output"},
}
_NOT_METADATA = ("attributes", "resourceAttributes", "scope")


def recognises(record: Record) -> bool:
    names = set(map(_plain_name, record))
    if isinstance(record.get("trace"), dict) and "observations" in record:
        return True
    is_observation = {"id", "traceid", "starttime", "type"} <= names
    is_trace = {"id", "timestamp"} <= names and not names & {"traceid", "messages"}
    return is_observation or (is_trace and bool(names & _ONLY_ON_TRACES))


def spans(record: Record) -> Iterator[ImportedSpan]:
    fields = _fields(record.get("trace") or record)
    if "starttime" in fields:
        yield _observation(fields, {})
        return
    if hex_id(fields["id"], 32) != fields["id"]:  # so that it can still be found by its own id
        fields.setdefault("sessionid", fields["id"])
    # A list of traces names their observations only by id.
    listed = decoded(record.get("observations") or fields.get("observations")) or ()
    inside = [_observation(_fields(each), fields) for each in listed if isinstance(each, dict)]
    yield from inside
    roots = [span.attributes for span in inside if span.remote_parent]
    root = roots[0] if len(roots) == 1 else {}
    own = {side: root.get(f"langfuse.observation.{side}") for side in ("input", "output")}
    # Most traces only repeat their root, which says it better in its own dialect.
    repeats_root = root and all(decoded(fields.get(k, v)) == decoded(v) for k, v in own.items())
    is_model_call = root.get("langfuse.observation.type") == "generation"
    if not repeats_root or (len(inside) == 1 and not is_model_call):
        yield _trace(own | fields, inside)


def _trace(trace: Record, inside: list[ImportedSpan]) -> ImportedSpan:
    start = min([nanoseconds(trace["timestamp"]), *(each.start_ns for each in inside)])
    ends = [each.start_ns + each.duration_ns for each in inside if each.duration_ns is not None]
    seconds = float(trace.get("latency") or 0)
    said, answered = trace.get("input"), trace.get("output")
    attributes = _identity(trace) | {
        "langfuse.observation.type": "span",
        "langfuse.trace.input": said,
        "langfuse.trace.output": answered,
        # With nothing inside, only this makes it a turn.
        "gen_ai.operation.name": "invoke_workflow" if said and not inside else None,
    }
    return ImportedSpan(
        trace_id=hex_id(trace["id"], 32),
        span_id=_span_of_trace(trace["id"]),
        parent_id="",
        name=str(trace.get("name") or "trace"),
        start_ns=start,
        duration_ns=max(ends) - start if ends else round(seconds * 1e9) if seconds > 0 else None,
        attributes=as_attributes(attributes),
        resource=_resource(trace),
    )


def _observation(fields: Record, trace: Record) -> ImportedSpan:
    metadata = _metadata(fields)
    sent = _object(metadata.get("attributes"))  # what an OpenTelemetry library put on the span
    roles = [ROLES[key].get(sent.pop(key), "") for key in _OTHER_DIALECTS if key in sent]
    kind = next((_TYPES[role] for role in roles if role in _TYPES), str(fields["type"]).lower())
    for dialect, (said, answered) in _PAYLOAD_KEYS.items():
        if dialect in sent:
            sent = {said: fields.get("input"), answered: fields.get("output")} | sent
    name = str(fields.get("name") or kind)
    # Claude Code's own reader knows its spans by their names, and Langfuse renames a tool's.
    own_type = sent.get("span.type")
    is_claude = own_type and name in (f"claude_code.{own_type}", sent.get("tool_name"))
    if is_claude:
        moved = _CLAUDE_CODE_KEYS.get(str(own_type), {})
        sent = {key: fields.get(side) for key, side in moved.items()} | sent
        name = f"claude_code.{own_type}"
    first_token = fields.get("completionstarttime")
    observed = {
        "type": None if is_claude else kind,
        "level": fields.get("level"),
        "status_message": fields.get("statusmessage"),
        "input": fields.get("input"),
        "output": fields.get("output"),
        "model.name": first(fields, "model", "providedmodelname"),
        "model.parameters": _object(fields.get("modelparameters")) or None,
        "usage_details": _usage(fields),
        "prompt.name": fields.get("promptname"),
        "prompt.version": fields.get("promptversion"),
        **{f"metadata.{key}": each for key, each in metadata.items() if key not in _NOT_METADATA},
    }
    attributes = as_attributes(sent) | as_attributes(
        {f"langfuse.observation.{key}": value for key, value in observed.items()}
        | _identity(trace | fields)
    )
    start, trace_id = nanoseconds(fields["starttime"]), fields.get("traceid") or trace.get("id")
    if first_token:
        attributes[FIRST_CHUNK_SECONDS] = str((nanoseconds(first_token) - start) / 1e9)
    parent, span_id = fields.get("parentobservationid"), hex_id(fields["id"], 16)
    parent_id = hex_id(parent, 16) if parent else _span_of_trace(trace_id)
    is_root = not parent or fields.get("isrootobservation") in (True, "true")
    return ImportedSpan(
        trace_id=hex_id(trace_id, 32),
        span_id=span_id,
        parent_id="" if parent_id == span_id else parent_id,
        remote_parent=is_root or parent_id == _span_of_trace(trace_id) or None,
        name=name,
        start_ns=start,
        duration_ns=0 if kind == "event" else duration_ns(start, fields.get("endtime")),
        attributes=attributes,
        status="Error" if fields.get("level") == "ERROR" else "Unset",
        status_message=str(fields.get("statusmessage") or ""),
        scope=_object(metadata.get("scope")).get("name") or "",
        resource=_resource(trace) | _resource(fields),
    )


def _span_of_trace(trace_id: Any) -> str:
    return hex_id(f"t-{trace_id}", 16)


def _identity(fields: Record) -> Record:
    return {SESSION_ID: fields.get("sessionid"), "user.id": fields.get("userid")}


def _resource(fields: Record) -> dict[str, str]:
    stated = _object(_metadata(fields).get("resourceAttributes"))
    return as_attributes({"service.version": fields.get("release")} | stated)


def _usage(fields: Record) -> Record | None:
    """Older versions have other fields, in which 0 means that nothing was recorded."""
    if details := _object(fields.get("usagedetails")):
        return details
    usage = _object(fields.get("usage"))
    counts = {
        "input": usage.get("input") or first(fields, "prompttokens", "inputusage"),
        "output": usage.get("output") or first(fields, "completiontokens", "outputusage"),
    }
    in_tokens = (usage.get("unit") or fields.get("unit") or "TOKENS") == "TOKENS"
    return counts if in_tokens and any(float(n or 0) for n in counts.values()) else None


def _metadata(fields: Record) -> Record:
    """Newer versions flatten it, as in `attributes.gen_ai.tool.name`."""
    metadata = _object(fields.get("metadata"))
    for group in _NOT_METADATA:
        flat = [key for key in metadata if key.startswith(f"{group}.")]
        members = {key.removeprefix(f"{group}."): metadata.pop(key) for key in flat}
        metadata[group] = _object(metadata.get(group)) | members
    return metadata


def _object(value: Any) -> Record:
    return dict(opened) if isinstance(opened := decoded(value), dict) else {}


def _fields(record: Record) -> Record:
    """The filled fields, under one spelling: `traceId` and `trace_id` are both `traceid`."""
    fields = {_plain_name(key): _unquoted(value) for key, value in record.items()}
    return {key: value for key, value in fields.items() if value not in (None, "", "null")}


def _plain_name(key: str) -> str:
    return key.replace("_", "").lower()


def _unquoted(value: Any) -> Any:
    """A download or a CSV export writes text as a JSON string, sometimes twice over."""
    with suppress(ValueError):
        while isinstance(value, str) and value.startswith('"'):
            value = json.loads(value)
    return decoded(value) if is_python(value) else value
