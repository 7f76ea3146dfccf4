"""The overview, the session browser and alerts."""

from pathlib import Path

import pytest

from spanjury_collector.errors import UserError
from spanjury_collector.store.migrations import tables
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.production.alerts import list_alerts
from spanjury_evaluator.services.production.browse import browse
from spanjury_evaluator.services.production.overview import overview
from tests.collector.helpers import span
from tests.services.production.traffic import sample, send, today, turn


def visits(name, count, **how):
    return [turn(f"{name}{n}", **how) for n in range(count)]


def test_with_no_judge_the_overview_covers_every_session(store):
    send(store, *visits("ok", 40, ago=7200), *visits("bad", 10, error=True, seconds=3))
    send(store, turn("replayed", root={"spanjury.run.id": "r"}))
    for sampled in (0, 10):
        if sampled:
            sample(store, rate=0)
        total = overview(store, today()).total
        assert (total.sampled, total.checked, total.judged) == (sampled, 50, 0)
        assert (total.quality.rate, total.causes) == (0.8, {"tool": 10})
        assert (total.modules["tool"].passed, total.modules["tool"].failed) == (40, 10)


def test_modules_that_only_detectors_check_hold_where_no_fault_was_found(store):
    send(store, turn("short"), turn("long", ago=60), turn("long"), turn("bad", error=True))
    for modules in (overview(store, today()).total.modules, sample(store).summary.modules):
        assert (modules["planning"].passed, modules["memory"].passed) == (2, 1)


def test_sampled_results_outlive_their_spans(store):
    send(store, turn("fine"), turn("bad", error=True))
    sample(store)
    for table in ("otel_traces", *tables(store, index=True)):
        store.command(f"TRUNCATE TABLE {table}")
    assert overview(store, today()).total.quality.rate == 0.5
    [row] = browse(store, today(), status="fail").items
    assert (row.id, row.input, row.fault.module) == ("bad", "Hello", "tool")


def test_spend_is_exact_and_needs_no_sample(store):
    usage = {"gen_ai.operation.name": "chat", "gen_ai.usage.output_tokens": 0}
    for number, model in enumerate(("known", "known", "new"), 1):
        top, *steps = turn(f"s{number}")
        stated = usage | {"gen_ai.request.model": model, "gen_ai.usage.input_tokens": number * 1000}
        chat = span(None, stated, trace_id=top.trace_id, parent_span_id=top.span_id)
        send(store, [top, *steps, chat])
    settings = Settings.model_validate({"prices": {"known": {"input": 100, "output": 0}}})
    total = overview(store, today(), settings).total
    assert (total.usd, total.unpriced_calls) == (pytest.approx(0.3), 1)
    assert overview(store, today()).total.usd is None


def test_cost_time_and_blame_by_part_add_up_as_the_aggregator_does(store):
    for number in range(3):
        top, search, call = turn(f"s{number}", error=not number, root={"gen_ai.agent.name": "Desk"})
        call.attributes.add(key="gen_ai.agent.name").value.string_value = "Clerk"
        stated = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
        stated |= {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": number}
        inside = {"trace_id": top.trace_id, "parent_span_id": top.span_id}
        more = {"gen_ai.agent.name": "Clerk", "spanjury.module": "planning"}
        send(store, [top, search, call, span(None, stated, **inside)])
        send(store, [span(None, stated | more, **inside)])
    summary, total = sample(store).summary, overview(store, today()).total
    assert (list(total.cost_by_module), set(total.cost_by_agent)) == (
        ["planning", "generation"],
        {"Desk", "Clerk"},
    )
    for part in ("cost_by_module", "cost_by_agent"):
        for name, spend in getattr(summary, part).items():
            assert dict(getattr(total, part)[name]) == pytest.approx(dict(spend))
    assert total.agent_ms == pytest.approx(summary.agent_breakdown_ms)
    blamed = {name: (rate.passed, rate.failed) for name, rate in total.agent_rates.items()}
    assert blamed == {"Desk": (3, 0), "Clerk": (2, 1)}


def test_a_judged_overview_adds_up_as_the_aggregator_does(store, judge):
    send(store, *visits("ok", 40, ago=7200), *visits("bad", 10, error=True, seconds=3))
    send(store, turn("replayed", root={"spanjury.run.id": "r"}))
    summary = sample(store, rate=0.5).summary
    found = overview(store, today())
    total = found.total
    assert (total.sessions, total.errors, total.p50_ms, found.agents) == (50, 10, 1000, ("shop",))
    assert [point.requests for point in found.points if point.requests] == [40, 10]
    assert total.sampled == total.checked == total.judged == summary.total < 50
    for ours, theirs in (
        (total.quality, summary),
        (total.modules["tool"], summary.modules["tool"]),
    ):
        assert (ours.low, ours.high) == pytest.approx((theirs.low, theirs.high))
    assert total.module_ms == pytest.approx({"retrieval": 0.001, "tool": 0.001, "other": 1399.998})
    assert (total.cost["tool_calls"], total.usd) == (1, None)
    assert overview(store, today("another")).total.quality.rate is None


def test_the_browser_pages_filters_and_searches(store):
    send(store, *(turn(f"s{n}", f"问题 {n}%", ago=n * 600, error=n == 3) for n in range(5)))
    sample(store, rate=0)

    def found(**options):
        page = browse(store, today(), **options)
        return [row.id for row in page.items], page.more

    assert found(limit=2) == (["s0", "s1"], True)
    assert found(limit=2, offset=3) == (["s3", "s4"], False)
    assert found(search="问题 2%") == found(search="s2") == (["s2"], False)
    assert found(status="fail") == found(module="tool") == (["s3"], False)
    assert found(module="retrieval") == found(search="' OR 1") == ([], False)
    [row] = browse(store, today(), status="fail").items
    assert (row.input, row.error, row.result.cause.module) == ("问题 3%", "timed out", "tool")
    assert (row.status, row.fault.module, row.judged) == ("fail", "tool", False)


def test_the_browser_knows_the_faults_and_words_of_sessions_that_were_not_sampled(store):
    send(store, turn("empty", found=False), turn("fine", tool={"order": "A-77"}, ago=5))
    send(store, turn("known", root={"user.id": "u7"}, ago=9))
    [row] = browse(store, today(), module="retrieval").items
    assert (row.id, row.result, row.fault.module) == ("empty", None, "retrieval")
    for words, id in (("a-77", "fine"), ("u7", "known")):
        assert [row.id for row in browse(store, today(), search=words).items] == [id]


def test_the_overview_counts_the_sessions_that_had_a_faulty_step_and_did_not_fail(store):
    send(store, *visits("ok", 3), *visits("empty", 2, found=False), turn("bad", error=True))
    total = overview(store, today()).total
    assert (total.quality.passed, total.lucky, total.quality.failed) == (5, 2, 1)


def test_a_drop_is_posted_once_after_an_outage_and_recovers(store, webhook):
    send(store, *visits("before", 40, ago=7200), *visits("a b", 20, found=False), service="<@all>")
    webhook.replies.append((503, {}))
    sample(store, webhook=webhook.url)
    [alert] = list_alerts(store)
    assert (alert.watch, alert.baseline, alert.unposted) == ("retrieval", 1, ("fired",))
    for _ in range(2):
        sample(store, webhook=webhook.url)
    [post] = webhook.posts
    first, *links = post["text"].splitlines()
    assert first == "[Spanjury]   all : retrieval fell to 0% from 100% (20 sessions)"
    assert [link[:38] for link in links] == ["http://localhost:8501/session?id=a%20b"] * 3

    send(store, *visits("mended", 20, ago=-1), service="<@all>")
    sample(store, webhook=webhook.url)
    assert list_alerts(store)[0].firing  # half of the window still fails
    send(store, *visits("more", 780), service="<@all>")
    sample(store, webhook=webhook.url)
    assert [post["alert"]["event"] for post in webhook.posts] == ["fired", "recovered"]


@pytest.mark.parametrize(
    ("format", "refusal", "path"),
    [
        ("dingtalk", {"errcode": 310000}, ("text", "content")),
        ("wecom", {"errcode": 93000}, ("text", "content")),
        ("feishu", {"code": 19021}, ("content", "text")),
    ],
)
def test_a_threshold_in_chinese_services(store, webhook, monkeypatch, format, refusal, path):
    monkeypatch.setenv("HOOK", webhook.url)
    hook = {"url": "${env:HOOK}", "format": format, "secret": "s", "language": "zh"}
    rules = [{"watch": "overall", "below": 0.9, "min_sessions": 4}]
    send(store, *visits("ok", 3), turn("bad", error=True))
    webhook.replies.append((200, refusal))
    for _ in range(3):
        sample(store, webhook=hook, alerts=rules)
    [post] = webhook.posts
    assert "未发现故障的比例为 75%" in post[path[0]][path[1]]
    assert webhook.paths[0].startswith("/hook?key=k")
    assert ("sign" in post, "sign=" in webhook.paths[0]) == (
        format == "feishu",
        format == "dingtalk",
    )


def test_the_rules_alert_on_all_traffic_whatever_the_rate(store):
    send(store, *visits("ok", 15), *visits("empty", 5, found=False))
    sample(store, rate=0, alerts=[{"watch": "retrieval", "below": 0.8}])
    [alert] = list_alerts(store)
    assert (alert.rate, alert.sessions, alert.judged) == (0.75, 20, False)


def test_a_thin_judged_draw_of_errors_alone_is_no_outage_but_many_are(store, judge):
    judge.script = lambda request: {"reasoning": "No.", "passed": False}
    options = {"rate": 0.01, "alerts": [{"watch": "overall", "below": 0.8}]}
    send(store, *visits("few", 25, error=True))
    sample(store, **options)
    assert list_alerts(store) == []
    send(store, *visits("many", 120, error=True))
    sample(store, **options)
    assert [(alert.firing, alert.judged) for alert in list_alerts(store)] == [(True, True)]
    sample(store, rate=0.01, alerts=[])
    assert [alert.firing for alert in list_alerts(store)] == [False]


def test_bad_settings_are_named(store):
    with pytest.raises(UserError, match="cannot watch 'retreival'"):
        sample(store, alerts=[{"watch": "retreival"}])
    with pytest.raises(UserError, match="variable NO_SUCH_HOOK"):
        sample(store, webhook="${env:NO_SUCH_HOOK}")


def test_requests_that_call_no_model_count_only_for_an_agent_whose_calls_are_traced(store):
    usage = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 1000}
    top, *steps = turn("paid")
    chat = span(None, usage, trace_id=top.trace_id, parent_span_id=top.span_id)
    send(store, [top, *steps, chat], *visits("free", 3))
    summary = sample(store).summary
    send(store, *visits("unknown", 6), service="untraced")
    sample(store)
    cost = overview(store, today()).total.cost
    assert cost["input_tokens"] == summary.cost["input_tokens"].mean == 250
    assert "input_tokens" not in overview(store, today("untraced")).total.cost


def test_a_custom_metric_counts_in_its_module(store):
    Path("own.py").write_text("def polite(case, trace):\n    return 'please' in case.user_input\n")
    send(store, turn("a", "please"), turn("b", "now"))
    sample(store, {"metrics": [{"python": "own.py:polite", "module": "perception"}]})
    assert overview(store, today()).total.modules["perception"].rate == 0.5
