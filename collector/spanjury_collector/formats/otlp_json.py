"""Parts and older spellings of OTLP/JSON: Tempo's `batches`, one `ResourceSpans`, or one span."""

from spanjury_collector.formats.values import Record, first

_REQUEST_KEYS = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPE_KEYS = (
    *("scopeSpans", "scope_spans"),
    *("instrumentationLibrarySpans", "instrumentation_library_spans"),
)
_ID_DIGITS = {"traceId": 32, "spanId": 16, "parentSpanId": 16}


def recognises(record: Record) -> bool:
    return any(key in record for key in (*_REQUEST_KEYS, *_SCOPE_KEYS, "startTimeUnixNano"))


def as_otlp(record: Record) -> Record:
    """An export request in today's OTLP/JSON."""
    if "startTimeUnixNano" in record:
        record = {"scopeSpans": [{"spans": [record]}]}
    if first(record, *_SCOPE_KEYS):
        record = {"resourceSpans": [record]}
    resources = first(record, "resourceSpans", "resource_spans", "batches") or ()
    return {
        "resourceLogs": first(record, "resourceLogs", "resource_logs"),
        "resourceSpans": [
            each | {"scope_spans": None, "scopeSpans": list(map(_scope, _scopes(each)))}
            for each in resources
        ],
    }


def _scopes(resource: Record) -> list[Record]:
    return [scope for key in _SCOPE_KEYS for scope in resource.get(key) or ()]


def _scope(block: Record) -> Record:
    for span in block.get("spans") or ():
        for key, digits in _ID_DIGITS.items():
            # Grafana leaves out the zeros that an id begins with.
            if isinstance(id := span.get(key), str) and id.isalnum():
                span[key] = id.zfill(digits)
        for event in span.get("events") or ():
            _rename(event)
    library = first(block, "scope", "instrumentationLibrary", "instrumentation_library")
    return block | {"scope": library}


def _rename(event: Record) -> None:
    """Jaeger 1 leaves an event's name among its fields, and names it by its `message`."""
    for pair in event.get("attributes") or ():
        name = pair.get("key") == "event" and pair["value"].get("stringValue")
        if name and name.startswith("gen_ai.") and name != event.get("name"):
            pair |= {"key": "message", "value": {"stringValue": event.get("name", "")}}
            event["name"] = name
