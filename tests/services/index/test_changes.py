"""Whatever happens to the spans, the index ends up as one made from nothing would be."""

import time
from contextlib import suppress
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from spanjury_collector.store import open_store
from spanjury_collector.store.backup import back_up, restore
from spanjury_collector.store.erasure import erase, set_retention
from spanjury_collector.store.migrations import tables
from spanjury_evaluator.services.index import arrivals
from spanjury_evaluator.services.production.feedback import Rating, record_rating
from spanjury_evaluator.storage.index import IndexStorage
from tests.collector.helpers import count, span
from tests.services.index.checking import assert_as_if_rebuilt, index, renamed, rows, sessions
from tests.services.production.traffic import rating, send, turn

OWN_KEY = {"traces": {"session_keys": ["chat"]}}
DAY = 86400


class Crash(BaseException):
    pass


def crash(store, after, **settings):
    """Catch up, and die before the write that follows so many. Returns whether it came to that."""
    writes = iter(range(after))

    def dying(write):
        def wrapper(*args, **options):
            if next(writes, None) is None:
                raise Crash
            return write(*args, **options)

        return wrapper

    with (
        patch.multiple(store, load=dying(store.load), command=dying(store.command)),
        suppress(Crash),
    ):
        index(store, **settings).catch_up()
        return False
    return True


def holds(store, text):
    """Whether any stored row of any index has the text, however it is marked."""
    each = (f"SELECT formatRow('TSV', *) AS r FROM {name}" for name in tables(store, index=True))
    return count(store, f"({' UNION ALL '.join(each)}) WHERE position(r, '{text}') > 0") > 0


@pytest.fixture
def retention(store):
    """Sets the age at which spans expire, by a clock that `retention.ahead` moves on."""
    real = arrivals.horizon

    def set_(seconds):
        set_retention(store, seconds)

    set_.ahead = 0
    with patch.object(arrivals, "horizon", lambda now, age: real(now + set_.ahead, age)):
        yield set_
    set_retention(store, 0)


def test_late_spans(store):
    root, search, call = turn("s", error=True)
    send(store, [call])
    assert sessions(store, "Complete") == {root.trace_id.hex(): (False,)}
    send(store, [root])
    assert sessions(store, "Complete, Cause") == {"s": (True, "tool")}
    send(store, [search], turn("s", "Before that", ago=7200))
    assert rows(store, "SELECT Turn, Input FROM turns ORDER BY Turn") == [
        (1, "Before that"),
        (2, "Hello"),
    ]
    assert rows(store, "SELECT count(), uniqExact(SessionId) FROM steps") == [(6, 1)]
    assert_as_if_rebuilt(store)


def test_a_commit_that_shows_late_is_not_missed(store):
    send(store, turn("first"))
    sessions(store)
    stated = {"session.id": "slow", "gen_ai.operation.name": "invoke_agent"}
    earlier = f"{time.time() - 60:.3f}"
    row = {"TraceId": "t", "SpanId": "s", "SpanAttributes": stated, "Timestamp": earlier}
    store.insert("otel_traces", [row | {"ReceivedAt": earlier}])
    assert sessions(store).keys() == {"first", "slow"}


@pytest.mark.parametrize("other", ["m", "a", "z"])
def test_resent_spans_count_once(store, other):
    spans = turn("m")
    send(store, spans)
    sessions(store)
    send(store, renamed(spans, other))
    assert sessions(store) == {min("m", other): (1, 1)}
    assert rows(store, "SELECT count() FROM steps") == [(3,)]
    store.command("OPTIMIZE TABLE otel_traces FINAL")
    assert_as_if_rebuilt(store)


def test_one_trace_with_several_session_ids(store):
    def under(parent, spans):
        spans[0].parent_span_id = parent.span_id
        for each in spans:
            each.trace_id = parent.trace_id
        return spans

    job, (outer, *steps) = span(), turn("outer")
    send(store, [job], under(job, turn("a")), under(job, turn("b")))
    inner = span("a framework's own id")
    send(store, [outer, *steps], under(outer, [inner]), under(outer, rating("a", "negative")))
    remote = span()  # a client that passes on one trace for all its requests, and sends no span
    send(store, under(remote, turn("c")), under(remote, turn("d")))
    assert sessions(store) == dict.fromkeys(("a", "b", "c", "d", "outer"), (1, 1))
    assert sessions(store, "Liked")["a"] == (False,)


def test_a_restored_backup_is_indexed(store, tmp_path):
    first, second = turn("both", ago=60), turn("both")
    with open_store(tmp_path / "other") as other:
        send(other, first, turn("theirs"))
        other.command(
            "ALTER TABLE otel_traces UPDATE ReceivedAt = 0 WHERE 1 SETTINGS mutations_sync=1"
        )
        sessions(other)
        assert not any("index" in table for table in back_up(other, tmp_path / "b.zip"))
    send(store, second)
    sessions(store)
    restore(store, tmp_path / "b.zip")
    assert sessions(store) == {"both": (2, 2), "theirs": (1, 1)}


def test_deletion_reaches_every_index(store):
    gone = turn("gone", "zq-words", root={"chat": "c"}, ago=60, error=True)
    send(store, gone, turn("kept", root={"chat": "c"}))
    assert sessions(store, **OWN_KEY) == {"c": (2, 2)}
    assert sessions(store).keys() == {"gone", "kept"}
    erase(store, ["gone"])
    assert not holds(store, "zq-words") and not holds(store, "gone")
    assert (sessions(store, **OWN_KEY), sessions(store)) == ({"c": (1, 1)}, {"kept": (1, 1)})


def test_a_deletion_while_a_batch_is_read_stays_deleted(store):
    send(store, turn("gone", "zq-words"), turn("kept"))
    read = IndexStorage.telemetry

    def reading(*args):
        found = read(*args)
        erase(store, ["gone"])
        return found

    with patch.object(IndexStorage, "telemetry", reading):
        assert sessions(store) == {"kept": (1, 1)}
    assert not holds(store, "zq-words")


def test_a_slow_worker_does_not_undo_a_later_reading(store):
    root, *children = turn("s")
    send(store, children, turn("t"))
    read = IndexStorage.telemetry

    def reading(*args):
        found = read(*args)
        with patch.object(IndexStorage, "telemetry", read):
            send(store, [root], turn("t", ago=600))
            sessions(store)
        return found

    with patch.object(IndexStorage, "telemetry", reading):
        assert sessions(store) == {"s": (1, 1), "t": (2, 2)}
    assert_as_if_rebuilt(store)


def test_retention(store, retention):
    retention(10 * DAY)
    send(store, turn("old", ago=5 * DAY), turn("long", ago=5 * DAY), turn("long"))
    assert sessions(store) == {"old": (1, 1), "long": (2, 2)}
    retention.ahead = 6 * DAY
    assert sessions(store) == {"long": (1, 1)}
    assert_as_if_rebuilt(store)

    retention.ahead = 0
    retention(DAY)
    for table in ("otel_traces", *tables(store, index=True)):
        store.command(f"OPTIMIZE TABLE {table} FINAL")
    assert count(store, "index_turns WHERE Timestamp < now() - INTERVAL 2 DAY") == 0
    assert sessions(store) == {"long": (1, 1)}


def test_a_crash_at_any_write(store):
    for after in range(20):
        root, *children = turn(f"s{after}", error=True)
        send(store, children)
        sessions(store)
        send(store, [root])
        if not crash(store, after):
            break
    assert 6 < after < 19
    assert sessions(store) == {f"s{n}": (1, 1) for n in range(after + 1)}
    assert_as_if_rebuilt(store)


NAMES = st.sampled_from("abc")
PICK = st.integers(0, 3)
EVENTS = st.one_of(
    st.tuples(st.just("send"), PICK, st.sets(st.integers(0, 2), min_size=1), NAMES),
    st.tuples(st.just("send"), PICK, st.just({0, 1, 2}), NAMES),
    st.tuples(st.sampled_from(["rate", "erase"]), NAMES),
    st.tuples(st.sampled_from(["erase_trace", "crash"]), PICK),
    st.tuples(st.sampled_from(["back_up", "restore", "merge", "age"])),
)


@settings(
    max_examples=6,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(EVENTS, st.booleans()), min_size=10, max_size=14), st.booleans())
def test_any_mix_equals_a_rebuild(store, retention, tmp_path_factory, events, has_own_key):
    retention(10 * DAY)
    retention.ahead = 0
    for table in (*tables(store), *tables(store, index=True)):
        store.command(f"TRUNCATE TABLE {table}")
    ours, backup = OWN_KEY if has_own_key else {}, None
    turns = [
        turn("a", f"Turn {n}", ago=2 * n * DAY, error=n == 1, root={"chat": "c"} if n % 2 else {})
        for n in range(4)
    ]
    send(store, turns[0], turns[3][1:])
    for event, is_indexed in [(("merge",), True), *events]:
        match event:
            case "send", number, parts, name:
                send(store, renamed([turns[number][part] for part in parts], name))
            case "rate", name:
                record_rating(store, Rating(session_id=name, positive=False))
            case "erase", name:
                erase(store, [name], keys=["chat"] * has_own_key)
            case "erase_trace", number:
                erase(store, [turns[number][0].trace_id.hex()])
            case "crash", number:
                crash(store, 2 * number + 1, **ours)
            case ("back_up",):
                back_up(store, backup := tmp_path_factory.mktemp("backup") / "b.zip")
            case ("restore",) if backup:
                restore(store, backup)
            case ("merge",):
                for table in ("otel_traces", "index_queue", "index_steps", "index_sessions"):
                    store.command(f"OPTIMIZE TABLE {table} FINAL")
            case ("age",):
                retention.ahead = min(retention.ahead + 5 * DAY, 9 * DAY)
        if is_indexed:
            index(store, **ours).catch_up()
    assert_as_if_rebuilt(store, **ours)
    assert rows(store, "SELECT count() - uniqExact(SpanId) FROM steps", **ours) == [(0,)]
