"""What the index holds, who keeps it up, and what it costs."""

import json
import time
from pathlib import Path

import pytest

from spanjury_collector.errors import UserError
from spanjury_collector.sql import run_sql
from spanjury_collector.store import migrations
from spanjury_evaluator.services.index import Index, Shard, arrivals, fingerprint, reading, worker
from spanjury_evaluator.services.index import rows as row_making
from spanjury_evaluator.services.index.service import parse_shard, split
from spanjury_evaluator.storage.index import IndexStorage
from tests.collector.helpers import count, post, serve, span, traces
from tests.services.index.checking import index, rows, sessions
from tests.services.production.traffic import messages, send, turn
from tests.waiting import until

RULES = {"traces": {"modules": {"planning": "think"}}}


def thinking(session):
    root, *steps = turn(session)
    times = {"start_time_unix_nano": root.start_time_unix_nano + 10**6}
    return [
        root,
        *steps,
        span(name="think", trace_id=root.trace_id, parent_span_id=root.span_id, **times),
    ]


def batches_read(monkeypatch):
    read, seen = IndexStorage.telemetry, []
    monkeypatch.setattr(
        IndexStorage, "telemetry", lambda *args: seen.append(sorted(args[1])) or read(*args)
    )
    return seen


def test_commands_with_different_settings_share_a_home(store, monkeypatch):
    send(store, thinking("s"))
    seen, planned = batches_read(monkeypatch), "SELECT count() FROM steps WHERE Module = 'planning'"
    for _ in range(2):
        assert index(store, **RULES).run_sql(planned).rows == [[1]]
        assert index(store).run_sql(planned).rows == [[0]]
    assert seen == [["s"], ["s"]]
    index(store, **RULES).follow()  # other clients see the one that is being kept up
    index(store, prices={"m": {"input": 1, "output": 1}}).catch_up()
    assert store.table(planned)[1] == [(1,)]


def test_a_new_reader_rebuilds_and_the_unused_index_goes(store, monkeypatch):
    send(store, turn("s"))
    old = index(store).catch_up()
    store.insert("index_cursors", [{"Fingerprint": old, "CheckedAt": int(time.time()) - 90_000}])
    monkeypatch.setattr(fingerprint, "reader_version", lambda: "the next")
    assert sessions(store) == {"s": (1, 1)}
    for table in migrations.tables(store, index=True):
        assert count(store, f"{table} WHERE Fingerprint = '{old}'") == 0


def test_only_a_query_of_the_index_waits_for_it(store):
    send(store, turn("a"), turn("b"))
    ours = index(store)
    assert ours.run_sql("SELECT count() AS sessions, 'turns' FROM spans").rows == [[6, "turns"]]
    assert count(store, "index_cursors") == 0
    ours.queue()
    status = "SELECT Shown, Waiting, WaitingSince <= now() FROM index_status"
    assert ours.run_sql(status).rows == run_sql(store, status).rows == [[True, 2, 1]]
    assert ours.run_sql("SELECT count() FROM (SELECT * FROM turns)").rows == [[2]]
    assert run_sql(store, status).rows == [[True, 0, None]]


def test_each_fault_is_one_finding(store):
    invented = {"gen_ai.output.messages": messages("assistant", "Your order is ORD-90417.")}
    send(
        store,
        turn("broken", error=True),
        turn("empty", found=False),
        turn("invents", root=invented),
    )
    send(store, turn("fine"), turn("replay", error=True, root={"spanjury.run.id": "r"}))
    assert sorted(rows(store, "SELECT SessionId, Module, Step, IsCause FROM findings")) == [
        ("broken", "tool", "look_up", True),
        ("empty", "retrieval", "step", False),
        ("invents", "generation", "step", True),
    ]


def test_shards_split_the_sessions(store, monkeypatch):
    names = [f"s{n}" for n in range(30)]
    send(store, *map(turn, names))
    seen = batches_read(monkeypatch)
    for shard in (parse_shard("1/2"), *split(parse_shard("2/2"), 2)):
        index(store).catch_up(shard)
    assert len(seen) == 3 and sorted(id for batch in seen for id in batch) == sorted(names)
    assert parse_shard(None) == Shard()
    for text in ("0/2", "3/2", "2", "a/b"):
        with pytest.raises(UserError, match="2/3"):
            parse_shard(text)


def test_batches_are_bounded_in_bytes_and_a_backlog_is_sliced(store, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_BYTES", 250_000)
    monkeypatch.setattr(arrivals, "RECORDS_A_SLICE", 2)
    monkeypatch.setattr(arrivals, "SECONDS_A_LISTING", 3)
    stated = {"gen_ai.operation.name": "invoke_agent", "note": "x" * 100_000}
    spans = [
        {"TraceId": f"t{n}", "SpanId": "s", "SpanAttributes": stated, "ReceivedAt": f"{17e8 + n}"}
        for n in range(7)
    ]
    store.insert("otel_traces", spans)
    seen, progress = batches_read(monkeypatch), []
    ours = Index(store, progress=lambda *counts: progress.append(counts))
    ours.catch_up()
    ours.catch_up()
    assert [len(batch) for batch in seen] == [2, 2, 2, 1]
    assert progress == [(0, 7), (2, 7), (4, 7), (6, 7), (7, 7)]


def test_a_session_that_cannot_be_read_says_so_and_stops_none(store, monkeypatch):
    send(store, turn("breaks"), turn("huge", "x" * 50_000), turn("fine"))
    read = row_making.trace_of
    monkeypatch.setattr(worker, "MOST_SESSION_BYTES", 40_000)
    monkeypatch.setattr(
        row_making, "trace_of", lambda s, rules: 1 / 0 if s.id == "breaks" else read(s, rules)
    )
    found = sessions(store, "Complete, Error")
    assert found["fine"] == (True, None)
    assert found["breaks"] == (False, "Spanjury could not read the session: ZeroDivisionError.")
    assert "has over" in found["huge"][1]


def test_odd_times_and_traces_with_no_agent(store):
    timeless = turn("timeless")
    for each in timeless:
        each.start_time_unix_nano = each.end_time_unix_nano = 0
    send(store, timeless, turn("usual"), [span(name="GET /health")])
    stated = {"session.id": "far", "gen_ai.operation.name": "invoke_agent"}
    row = {"TraceId": "t", "SpanId": "s", "SpanAttributes": stated, "Duration": 2**62}
    store.insert("otel_traces", [row | {"Timestamp": "2191-01-01 00:00:00"}])  # as an exporter may
    assert sessions(store, "Turns") == dict.fromkeys(("timeless", "far", "usual"), (1,))


def test_credentials_are_in_no_row_and_on_no_screen(store, cli):
    key = "sk-" + "a1" * 12
    secrets = {"user": "ann", "password": ["hunter22"]}
    send(store, turn("s", f"My key is {key}", tool=secrets, error=True))
    index(store).catch_up()
    stored = b"".join(store.raw(f"SELECT * FROM {t}") for t in migrations.tables(store, index=True))
    shown = [cli(*command).stdout for command in (("trace", "s"), ("trace", "s", "--json"))]
    for text in (stored.decode(), *shown):
        assert "My key is" in text and key not in text and "hunter22" not in text
    assert key not in cli("doctor", "s", "--json").stdout
    spans = cli("sql", "SELECT * FROM spans", "--json").stdout
    assert "My key is" in spans and key not in spans


def test_a_credential_at_the_cut_leaves_no_part_behind(store):
    said = "x " * 4992 + "sk-" + "a1" * 12
    send(store, turn("s", said))
    [(kept,)] = rows(store, "SELECT Input FROM turns")
    assert len(kept) == 10_000 and "sk-a1" not in kept


def test_one_trace_of_80000_spans_costs_other_sessions_nothing(store):
    send(store, turn("small", ago=7200))
    sessions(store)
    store.command("""
        INSERT INTO otel_traces (Timestamp, TraceId, SpanId, ParentSpanId, Duration, SpanAttributes)
        SELECT now64(9) - 600 + toIntervalMillisecond(number), 'giant', toString(number),
            if(number = 0, '', '0'), if(number = 0, 1e11, 5e5),
            if(number = 0, map('gen_ai.operation.name', 'invoke_agent', 'session.id', 'giant'),
                map('gen_ai.operation.name', 'execute_tool', 'gen_ai.tool.name', 'get',
                    'gen_ai.tool.call.arguments', toString(number)))
        FROM numbers(80000)""")
    assert sessions(store) == {"small": (1, 1), "giant": (1, 79_999)}
    assert rows(store, "SELECT count() FROM tool_calls") == [(80_000,)]
    for view in ("sessions", "tool_calls"):
        sql = f"SELECT * FROM {view} WHERE SessionId = 'small'"
        assert len(store.table(sql, settings={"max_rows_to_read": 10_000})[1]) == 1


def test_serve_keeps_the_index_up_with_no_setting(store):
    with serve() as server:
        assert post(server.http, traces(*turn("live", error=True))).status == 200
        found = until(lambda: store.table("SELECT SessionId, Cause FROM sessions")[1])
    assert found == [("live", "tool")]


def test_the_commands(store, cli):
    Path("spanjury.yaml").write_text(json.dumps(RULES))
    Path("s.pb").write_bytes(traces(*(each for n in range(9) for each in thinking(f"s{n}"))))
    cli("import", "s.pb")
    found = cli(
        "sql", "SELECT count() AS n FROM module_latency WHERE Module = 'planning'", "--json"
    )
    assert json.loads(found.stdout) == [{"n": 9}]
    status = json.loads(cli("index", "--rebuild", "--workers", 2, "--json").stdout)
    assert (status["sessions"], status["waiting"]) == (9, 0)


def test_the_index_suits_a_cluster(store):
    statements = [
        " ".join(store.table("SELECT formatQuery({sql:String})", {"sql": sql})[1][0][0].split())
        for sql in migrations.statements(2, "otel", "main")
    ]
    for table in migrations.tables(store, index=True):
        (local,) = [sql for sql in statements if f"EXISTS {table}_local ON CLUSTER main" in sql]
        assert f"MergeTree('/clickhouse/tables/{{shard}}/otel/{table}'" in local
        assert sum(f"Distributed('main', 'otel', '{table}_local'" in s for s in statements) == 1
