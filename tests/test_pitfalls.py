"""Faults that are common in tools of this kind, and that show only where several parts meet."""
# ruff: noqa: F811

import time
from datetime import timedelta

import psutil
import pytest

from spanjury_cli.render.run import print_summary
from spanjury_cli.render.trace import print_trace
from spanjury_collector.hosts import is_loopback
from spanjury_collector.otlp.from_json import to_protobuf
from spanjury_collector.store.erasure import erase
from spanjury_dashboard.launch import wait_until_ready
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.browse import browse
from spanjury_evaluator.services.production.drafting import draft_cases
from spanjury_evaluator.services.production.overview import overview
from spanjury_evaluator.services.production.window import Window
from spanjury_evaluator.traces.rebuild import read_traces
from tests.collector.helpers import as_json, count, serve, span
from tests.services.production.conftest import module_store, store  # noqa: F401
from tests.services.production.traffic import ids, messages, sample, send, today, turn


def model_call(root, model, tokens, cached=0):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": tokens,
        "gen_ai.usage.cache_read.input_tokens": cached,
        "gen_ai.usage.output_tokens": 0,
    }
    inside = {"trace_id": root.trace_id, "parent_span_id": root.span_id}
    return span(None, attributes, start_time_unix_nano=root.start_time_unix_nano + tokens, **inside)


def test_a_request_sent_twice_counts_once_everywhere(store):
    spans = turn("twice", error=True, root={"gen_ai.usage.input_tokens": 300})
    spans += [model_call(spans[0], "m", 100), model_call(spans[0], "m", 200)]
    store.command("SYSTEM STOP MERGES otel_traces")
    try:
        send(store, spans)
        send(store, spans)
        Index(store).catch_up()
        views = ("otel_traces", "spans", "sessions", "model_calls", "tool_calls")
        assert [count(store, view) for view in views] == [10, 5, 1, 2, 1]
        (row,) = store.query("SELECT * FROM sessions")
        assert (row["ModelCalls"], row["ToolCalls"], row["InputTokens"]) == (2, 1, 300)
        (result,) = sample(store).cases
        assert result.measures.cost[0]["input_tokens"] == 300
        total = overview(store, today()).total
        assert (total.sessions, total.requests, total.errors, total.sampled) == (1, 1, 1, 1)
        (listed,) = browse(store, today()).items
        assert (listed.turns, listed.tokens) == (1, 300)
    finally:
        store.command("SYSTEM START MERGES otel_traces")


def test_cached_tokens_and_an_unknown_model_on_screen(store, capsys):
    spans = turn("costs")
    send(store, spans, [model_call(spans[0], "known", 1000, 800), model_call(spans[0], "new", 5)])
    price = {"input": 1000, "cached_input": 100, "output": 0}
    run = sample(store, {"prices": {"known": price}})
    assert run.summary.spend_usd == pytest.approx(0.2 + 0.08)
    print_summary(run)
    shown = " ".join(capsys.readouterr().out.split())
    assert "$0.28" in shown
    assert "1 of 2 calls unpriced" in shown


def test_a_turn_that_ends_before_it_starts_is_in_no_percentile(store):
    backwards = turn("backwards")
    for each in backwards:
        each.end_time_unix_nano = each.start_time_unix_nano - 5
    send(store, backwards)
    assert overview(store, today()).total.p50_ms is None
    send(store, turn("usual", seconds=2))
    latency = sample(store).summary.latency["end_to_end"]
    total = overview(store, today()).total
    assert (latency.p50, latency.p95) == (total.p50_ms, total.p95_ms) == (2000, 2000)
    assert total.requests == 2


def test_a_long_number_keeps_its_digits_on_screen_and_in_a_draft(store, capsys):
    send(store, turn("long", tool={"order": 9007199254740993}, error=True))
    print_trace(read_traces(store, ["long"])["long"])
    exported = sample(store).model_dump_json()
    drafted = draft_cases(store, ["long"], Settings()).drafts[0].model_dump_json()
    for text in (capsys.readouterr().out, exported, drafted):
        assert "9007199254740993" in text
        assert "9007199254740992" not in text


def test_awkward_ids_and_text_are_sampled_found_drafted_and_deleted(store):
    sessions = sorted(["it's", "two\nlines", "back\\", "a\0b", "%s {x:Int}"])
    send(store, *(turn(id, f"ok\0 {n}", error=True) for n, id in enumerate(sessions)))
    stated = {
        "session.id": "half",
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.input.messages": messages("user", "ok\ud83d"),  # an escape inside the JSON text
        "gen_ai.output.messages": "ok\ud83d",
    }
    attributes = [{"key": key, "value": {"stringValue": text}} for key, text in stated.items()]
    store.ingest("traces", to_protobuf("traces", as_json({"attributes": attributes})))
    run = sample(store)
    assert ids(run) == sorted([*sessions, "half"])
    assert '"ok\ufffd"' in run.model_dump_json()
    for id in sessions:
        assert [row.id for row in browse(store, today(), search=id).items] == [id]
    drafted = draft_cases(store, sessions, Settings(), grouped=False)
    assert sorted(draft.session_id for draft in drafted.drafts) == sessions
    erase(store, sessions)
    assert (count(store), count(store, "results")) == (1, 1)


def test_the_last_five_minutes_in_a_far_time_zone(store, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "Asia/Shanghai")
            time.tzset()
            send(store, turn("now"), turn("earlier", ago=8 * 3600))
            sample(store)
            window = Window.last(timedelta(minutes=5))
            assert [row.id for row in browse(store, window).items] == ["now"]
            assert overview(store, window).total.sampled == 1
    finally:
        time.tzset()


def test_a_first_launch_stays_on_this_machine_and_asks_nothing(home, tmp_path):
    from spanjury_dashboard.server import OPTIONS

    user = tmp_path / "user"
    user.mkdir()
    with serve(env={"HOME": str(user)}, dashboard=True) as running:
        wait_until_ready(running.url("Dashboard"))
        parent = psutil.Process(running.process.pid)
        family = [parent, *parent.children(recursive=True)]
        links = [link for process in family for link in process.net_connections()]
    assert sum(link.status == psutil.CONN_LISTEN for link in links) >= 4  # and the store's
    hosts = {end.ip.removeprefix("::ffff:") for link in links for end in link[3:5] if end}
    assert all(map(is_loopback, hosts)), hosts
    assert "mail" not in running.banner.lower()
    assert not list(user.rglob("credentials.toml"))
    assert OPTIONS["browser.gatherUsageStats"] is OPTIONS["server.showEmailPrompt"] is False
