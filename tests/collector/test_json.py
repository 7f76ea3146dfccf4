"""The OTLP/JSON reader."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanjury_collector.errors import BadRequest
from spanjury_collector.otlp.from_json import parse, to_protobuf
from spanjury_collector.otlp.requests import prepare
from tests.collector.helpers import as_json, span, spans_of, traces


def send(db, *spans):
    return db.ingest("traces", to_protobuf("traces", parse(json.dumps(as_json(*spans)).encode())))


def test_a_json_child_joins_its_protobuf_parent(db, session):
    parent = span(session)
    db.ingest("traces", traces(parent))
    send(
        db, {"traceId": parent.trace_id.hex().upper(), "parentSpanId": parent.span_id.hex().upper()}
    )
    assert [each.parent_id for each in spans_of(db, session)] == ["", parent.span_id.hex()]


def test_values_as_senders_write_them(db, session):
    values = {
        "session.id": ({"stringValue": session}, session),
        "number": ({"intValue": 9007199254740993}, "9007199254740993"),
        "text": ({"intValue": "-9007199254740993"}, "-9007199254740993"),
        "huge": ({"intValue": 1e21}, "1" + "0" * 21),
        "whole": ({"doubleValue": 2}, "2"),
        "half\ud83d": ({"stringValue": "ok\ud83d"}, "ok\ufffd"),
        "bytes": ({"bytesValue": "/wA="}, "/wA="),
        "empty": ({"arrayValue": {}}, "[]"),
        "map": (
            {"kvlistValue": {"values": [{"key": "a", "value": {"boolValue": False}}]}},
            '{"a":false}',
        ),
        "null": (None, ""),
    }
    attributes = [{"key": key, "value": sent} for key, (sent, _) in values.items()]
    fields = {"name": "n\0\ud83d", "kind": "SPAN_KIND_SERVER", "status": {"code": 2}, "new": [1]}
    send(db, {"attributes": attributes, "startTimeUnixNano": 1700000000000000001, **fields})
    (stored,) = spans_of(db, session)
    assert stored.attributes == {
        k.replace("\ud83d", "\ufffd"): text for k, (_, text) in values.items()
    }
    assert (stored.name, stored.kind, stored.status) == ("n\0\ufffd", "Server", "Error")
    assert stored.start_ns == 1700000000000000001


def test_an_id_that_is_not_hex_rejects_one_span(db):
    receipt = send(db, {"traceId": "z" * 32}, {"spanId": 7}, {})
    assert (receipt.stored, receipt.rejected) == (1, 2)


@pytest.mark.parametrize("text", [b"{", b"[]", b'{"resourceSpans": 3}', b"[" * 100_000], ids=len)
def test_what_is_not_otlp_is_refused(text):
    with pytest.raises(BadRequest):
        to_protobuf("traces", parse(text))


def test_a_value_nested_too_deeply_rejects_one_span(db):
    value = {}
    for _ in range(60):
        value = {"kvlistValue": {"values": [{"key": "k", "value": value}]}}
    receipt = send(db, {"attributes": [{"key": "deep", "value": value}]}, {})
    assert (receipt.stored, receipt.rejected) == (1, 1)


KEYS = """attributes key value values stringValue intValue doubleValue boolValue bytesValue
arrayValue kvlistValue traceId name kind status code events links flags startTimeUnixNano"""
NAMES = st.sampled_from(KEYS.split())
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=5,
)


@settings(max_examples=300)
@given(NAMES, ANYTHING, st.booleans())
def test_any_json_is_refused_or_accounted_for(name, anything, in_value):
    fields = {name: anything}
    document = as_json({"attributes": [{"value": fields}]} if in_value else fields)
    try:
        _, receipt = prepare("traces", to_protobuf("traces", document))
    except BadRequest:
        return
    assert receipt.stored + receipt.rejected == 1
