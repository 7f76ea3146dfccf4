"""What goes in comes out: values, ids, clocks and duplicates."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from types import NoneType

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from spanjury_collector.errors import BadRequest, TooLarge
from spanjury_collector.otlp.requests import MAX_DEPTH, MAX_REQUEST_BYTES, prepare
from spanjury_collector.records import Event, Receipt, Span
from spanjury_collector.sql.keys import SESSION_KEYS
from tests.collector.helpers import count, log, logs, new_id, pairs, span, spans_of, traces


def test_every_field_is_stored(db, session):
    link = {"trace_id": b"L" * 16, "span_id": b"l" * 8, "trace_state": "b=2"}
    sent = span(
        session,
        parent_span_id=b"\xab" * 8,
        trace_state="a=1",
        kind=3,
        flags=0x301,
        start_time_unix_nano=1_700_000_000_123_456_789,
        dropped_attributes_count=4,
        status={"code": 2, "message": "boom"},
        events=[{"time_unix_nano": 7, "name": "e", "attributes": pairs({"n": 1, "l": [1]})}],
        links=[{**link, "attributes": pairs({"why": "retry"})}],
    )
    request = TracesData.FromString(traces(sent, resource={"service.name": "shop", "pid": 5}))
    request.resource_spans[0].scope_spans[0].scope.name = "lib"
    request.resource_spans[0].scope_spans[0].scope.version = "1.2"
    assert db.ingest("traces", request.SerializeToString()) == Receipt(1)
    assert spans_of(db, session) == [
        Span(
            sent.trace_id.hex(), sent.span_id.hex(), "ab" * 8, "step", 1_700_000_000_123_456_789,
            1000, {"session.id": session}, "Error", "boom",
            (Event(7, "e", {"n": "1", "l": "[1]"}),), "Client", "shop", "lib", 4, True,
        )
    ]  # fmt: skip
    columns = """TraceState, ResourceAttributes, ScopeVersion,
        `Links.TraceId`, `Links.SpanId`, `Links.TraceState`, `Links.Attributes`"""
    _, rows = db.table(f"SELECT {columns} FROM spans WHERE SessionId = '{session}'")
    resource = {"service.name": "shop", "pid": "5"}
    assert rows == [("a=1", resource, "1.2", ["4c" * 16], ["6c" * 8], ["b=2"], [{"why": "retry"}])]


def test_each_span_keeps_its_own_resource_and_scope(db, session):
    request = TracesData()
    for service, scopes in {"a": {"x": 2, "none": 0, "y": 1}, "empty": {}, "b": {"z": 1}}.items():
        block = request.resource_spans.add(
            resource={"attributes": pairs({"service.name": service})}
        )
        for name, size in scopes.items():
            block.scope_spans.add(scope={"name": name}, spans=[span(session) for _ in range(size)])
    request.resource_spans.add().scope_spans.add(spans=[span(session)])
    request.resource_spans.add()
    db.ingest("traces", request.SerializeToString())
    found = [(each.service, each.scope) for each in spans_of(db, session)]
    assert found == [("a", "x"), ("a", "x"), ("a", "y"), ("b", "z"), ("", "")]


SCALARS = {
    "zero": (0, "0"),
    "false": (False, "false"),
    "true": (True, "true"),
    "blank": ("", ""),
    "unset": (None, ""),
    "big": (9007199254740993, "9007199254740993"),
    "least": (-(2**63), "-9223372036854775808"),
    "real": (0.1 + 0.2, "0.30000000000000004"),
    "nul\0key": ("a\0b 中文 😀", "a\0b 中文 😀"),
}
COMPOSITES = {
    "bytes": (b"\xff\0", "/wA="),
    "none": ([], "[]"),
    "mixed": (["停", 9007199254740993, 1.5, True, None], '["停",9007199254740993,1.5,true,null]'),
    "map": ({"a": {"b": [b"x", float("nan")]}}, '{"a":{"b":["eA==","nan"]}}'),
}


@pytest.mark.parametrize("values", [SCALARS, SCALARS | COMPOSITES])
def test_values_become_exact_text(db, session, values):
    db.ingest("traces", traces(span(session, {k: sent for k, (sent, _) in values.items()})))
    expected = {key: text for key, (_, text) in values.items()}
    assert spans_of(db, session)[0].attributes == {"session.id": session, **expected}


LEAVES = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text()
NESTED = st.recursive(
    LEAVES | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@given(st.lists(NESTED, max_size=3))
def test_nested_values_survive_as_json(sent):
    request, _ = prepare("traces", traces(span(attributes={"v": sent})))
    stored = TracesData.FromString(request).resource_spans[0].scope_spans[0].spans[0]
    assert json.loads(stored.attributes[0].value.string_value) == sent


def test_a_plain_request_is_passed_on_untouched():
    request = traces(span("s", {"n": 1}), span(parent_span_id=new_id(8)))
    assert prepare("traces", request)[0] is request


def test_invalid_utf8_is_repaired(db, session):
    request = traces(span(session, {"k@@@": "ok@@@", "l": ["@@@"]}, name="n@@@"), span(session))
    assert db.ingest("traces", request.replace(b"@@@", b"\xed\xa0\xbd")) == Receipt(2)
    mended, mark = spans_of(db, session)[0], "\ufffd" * 3
    assert mended.name == f"n{mark}"
    assert mended.attributes == {"session.id": session, f"k{mark}": f"ok{mark}", "l": f'["{mark}"]'}


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"trace_id": b""}, "trace id"),
        ({"trace_id": bytes(16)}, "trace id"),
        ({"trace_id": b"x" * 24}, "trace id"),
        ({"span_id": b""}, "span id"),
        ({"span_id": bytes(8)}, "span id"),
        ({"parent_span_id": b"short"}, "parent id"),
        ({"start_time_unix_nano": 2**63}, "after the year"),
        ({"attributes": {"deep": json.loads("[" * 33 + "]" * 33)}}, "nested"),
    ],
)
def test_an_invalid_span_costs_only_itself(db, session, fault, reason):
    receipt = db.ingest("traces", traces(span(session), span(session, **fault), span(session)))
    assert (receipt.stored, receipt.rejected) == (2, 1)
    assert reason in receipt.reason
    assert len(spans_of(db, session)) == 2


def test_nesting_up_to_the_limit_and_a_zero_parent_are_fine(db, session):
    deep = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    db.ingest("traces", traces(span(session, {"deep": json.loads(deep)}, parent_span_id=bytes(8))))
    (stored,) = spans_of(db, session)
    assert (stored.attributes["deep"], stored.parent_id) == (deep, "")


def test_one_huge_tool_result_among_small_spans(db, session):
    result = "结果" * (8 * 2**20 // 6)
    db.ingest("traces", traces(span(session, {"r": result}), *(span(session) for _ in range(50))))
    stored = spans_of(db, session)
    assert len(stored) == 51
    assert stored[0].attributes["r"] == result


def test_refusals(db):
    with pytest.raises(BadRequest, match="not an OTLP traces request"):
        db.ingest("traces", traces(span())[:-3])
    with pytest.raises(TooLarge):
        db.ingest("traces", bytes(MAX_REQUEST_BYTES + 1))
    with pytest.raises(TooLarge, match="500,000"):
        db.ingest("traces", traces(*[{}] * 1000) * 501)
    assert db.ingest("traces", b"") == Receipt()


VALID = traces(
    span("fuzz", {"n": 1, "t": "x"}, trace_id=b"t" * 16, span_id=b"s" * 8,
         start_time_unix_nano=10**18, events=[{"name": "e"}], status={"code": 1}),
    resource={"service.name": "fuzz"},
)  # fmt: skip


@settings(max_examples=80)
@given(
    st.lists(st.tuples(st.integers(0, len(VALID) - 1), st.integers(0, 255)), min_size=1, max_size=3)
)
def test_damaged_protobuf_is_refused_or_stored_as_the_receipt_says(db, damage):
    trace_id = new_id()
    request = bytearray(VALID.replace(b"t" * 16, trace_id))
    for position, byte in damage:
        request[position] = byte
    try:
        receipt = db.ingest("traces", bytes(request))
    except BadRequest:
        return
    blocks = TracesData.FromString(prepare("traces", bytes(request))[0]).resource_spans
    ids = [s.trace_id.hex() for block in blocks for scope in block.scope_spans for s in scope.spans]
    assert receipt.stored == len(ids)
    assert set(db.sessions(ids)) == set(ids)


def test_resending_counts_once_before_any_merge(db, session):
    request = traces(*(span(session) for _ in range(3)))
    record = logs(log("hi", {"session.id": session}))
    for _ in range(2):
        db.ingest("traces", request)
        db.ingest("logs", record)
    assert count(db, f"spans WHERE SessionId = '{session}'") == 3
    assert count(db, f"logs WHERE SessionId = '{session}'") == 1
    found = db.sessions([session])[session]
    assert (len(found.spans), len(found.logs)) == (3, 1)


def test_spans_alike_but_for_their_ids_are_all_kept(db, session):
    alike = {"trace_id": new_id(), "start_time_unix_nano": time.time_ns()}
    db.ingest("traces", traces(*(span(session, **alike) for _ in range(1000))))
    assert count(db, f"spans WHERE SessionId = '{session}'") == 1000


def test_concurrent_requests_share_commits(db, session):
    with ThreadPoolExecutor(32) as pool:
        receipts = list(pool.map(lambda _: db.ingest("traces", traces(span(session))), range(64)))
    assert receipts == [Receipt(1)] * 64
    assert len(spans_of(db, session)) == 64
    assert count(db, f"(SELECT DISTINCT ReceivedAt FROM spans WHERE SessionId = '{session}')") < 32


def test_a_request_that_clickhouse_cannot_store_fails_alone(db, session):
    swollen = traces(*(span() for _ in range(3000)), resource={"pad": "x" * 2**20})
    requests = [traces(span(session)), traces(span(session)), swollen, traces(span(session))]
    futures = [db.submit("traces", request) for request in requests]
    assert [type(future.exception()) for future in futures] == [
        NoneType,
        NoneType,
        TooLarge,
        NoneType,
    ]
    assert len(spans_of(db, session)) == 3


def test_a_span_that_ends_before_it_starts_has_no_duration(db, session):
    db.ingest("traces", traces(span(session, end_time_unix_nano=5), span(session)))
    assert [each.duration_ns for each in spans_of(db, session)] == [None, 1000]
    sql = f"SELECT min(Duration), max(Duration) FROM spans WHERE SessionId = '{session}'"
    assert db.table(sql)[1] == [(1000, 1000)]


@pytest.mark.parametrize("key", SESSION_KEYS)
def test_every_session_key_works_on_span_and_resource(db, session, key):
    db.ingest(
        "traces", traces(span(attributes={key: session})) + traces(span(), resource={key: session})
    )
    assert len(spans_of(db, session)) == 2


def test_a_session_is_its_whole_traces_and_their_logs(db, session):
    trace_id = new_id()
    db.ingest("traces", traces(span(trace_id=trace_id, name="child"), span(name="stranger")))
    said = [log(word, trace_id=trace_id, observed_time_unix_nano=10**18) for word in "cab"]
    feedback = log({"score": 1}, {"session.id": session}, event_name="feedback", trace_id=b"bad")
    assert db.ingest("logs", logs(*said, feedback, log("other"))) == Receipt(5)
    assert db.sessions([session])[session].spans == []
    db.ingest("traces", traces(span(session, trace_id=trace_id, name="root")))
    found = db.sessions([session, "unknown"])
    assert list(found) == [session]
    assert [each.name for each in found[session].spans] == ["child", "root"]
    assert [each.body for each in found[session].logs] == ["c", "a", "b", '{"score":1}']
    assert (found[session].logs[3].event_name, found[session].logs[3].trace_id) == ("feedback", "")


def test_awkward_session_ids_are_found_among_thousands(db):
    ids = ["it's", 'a"b', "two\nlines\r\n", "back\\", "%s {x:Int}", "会话 1", "\\N", "a\0b\t", "--"]
    db.ingest("traces", traces(*map(span, ids)))
    assert list(db.sessions(ids + [f"absent-{n}" for n in range(2500)])) == ids
    assert all(len(spans_of(db, id)) == 1 for id in ids)


def test_own_keys_and_trace_ids_find_sessions(db, session):
    sent = span(attributes={"app.chat'": session})
    db.ingest("traces", traces(sent))
    assert db.sessions([session]) == {}
    assert len(db.sessions([session], ["app.chat'"])[session].spans) == 1
    assert len(spans_of(db, sent.trace_id.hex().upper())) == 1
