"""Sends each span to the run as it starts and as it ends, so that a crash hides no call."""

import json

from opentelemetry.sdk.trace import ReadableSpan

from spanjury import attributes
from spanjury._export.destinations import ToReceiver
from spanjury._export.encode import requests
from spanjury._export.outbox import Item
from spanjury._export.pipeline import pipeline
from spanjury._replay.wire import Frame, Send

ID_BYTES = 24

_OPERATION, _KIND = "gen_ai.operation.name", "openinference.span.kind"
# What places a span. The rest can be large, so it is sent early only for tools and turns.
_MARKS = (_OPERATION, _KIND, attributes.MODULE, attributes.SESSION_ID)


class Reporter:
    """An outlet of the pipeline that holds nothing back."""

    unsent = 0

    def __init__(self, send: Send, *, in_child: bool = False) -> None:
        self._send, self._in_child = send, in_child
        self._logs = ToReceiver(lambda _, request: send(Frame.LOG, request))

    def started(self, span: ReadableSpan) -> None:
        given, scrubber = span.attributes or {}, pipeline().scrubber
        marks = {key: given[key] for key in _MARKS if key in given}
        is_tool = marks.get(_OPERATION) == "execute_tool" or marks.get(_KIND) == "TOOL"
        note = {
            "name": span.name,
            "scope": span.instrumentation_scope.name if span.instrumentation_scope else "",
            "parent": span.parent.span_id if span.parent else None,
            "start": span.start_time,
            "attributes": scrubber.attributes(given)
            if is_tool or attributes.RUN_ID in given
            else marks,
            "in_child": self._in_child,
        }
        self._send(Frame.SPAN_STARTED, _ids(span) + json.dumps(note, default=str).encode())

    def put(self, item: Item) -> None:
        if isinstance(item, ReadableSpan):
            [(_, request)] = requests([item])
            self._send(Frame.SPAN_ENDED, _ids(item) + request)
        else:
            self._logs.send_logs([item])

    def flush(self, timeout: float | None) -> bool:
        return True


def _ids(span: ReadableSpan) -> bytes:
    return bytes(span.context.trace_id.to_bytes(16) + span.context.span_id.to_bytes(8))
