"""Issues in production: their figures, status, alerts and cases."""

import json
import time
from datetime import timedelta

import pytest

from spanjury_collector.errors import UserError
from spanjury_collector.store import open_store
from spanjury_collector.store.backup import back_up, restore
from spanjury_collector.store.erasure import erase
from spanjury_collector.store.migrations import tables
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.alerts import list_alerts
from spanjury_evaluator.services.production.browse import browse
from spanjury_evaluator.services.production.issue_cases import unlike_sessions
from spanjury_evaluator.services.production.issues import decide, list_issues
from tests.collector.helpers import span
from tests.services.production.traffic import messages, sample, send, today, turn

HOUR, DAY = 3600, 86400
DOWN = "upstream {n} timed out after {n}ms"


def failing(name, count, error=DOWN, **how):
    return [turn(f"{name}{n}", error=error.format(n=n), **how) for n in range(count)]


def healthy(name, count, **how):
    return [turn(f"{name}{n}", **how) for n in range(count)]


def just_now(name, count):
    time.sleep(0.01)
    return failing(name, count, seconds=0, ago=-1)


def asking(spans, model="gpt-4o", system="Be brief."):
    top = spans[0]
    stated = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 10,
        "gen_ai.input.messages": messages("system", system),
    }
    place = {"trace_id": top.trace_id, "parent_span_id": top.span_id}
    return [*spans, span(None, stated, start_time_unix_nano=top.start_time_unix_nano, **place)]


def listed(store, **options):
    return list_issues(Index(store), **options).issues


def drop_index(store):
    for table in tables(store, index=True):
        store.command(f"TRUNCATE TABLE {table}")


def test_old_traffic_is_grouped_with_exact_figures(store):
    ago = 400 * DAY
    for n, model in enumerate(["known", "known", "unheard-of"]):
        user = {"user.id": f"u{n % 2}"}
        spans = turn(f"s{n}", error=DOWN.format(n=n), ago=ago + n * HOUR, root=user)
        send(store, asking(spans, model))
    send(store, *failing("zh", 2, "订单A{n}查询超时", ago=ago), *healthy("ok", 4, ago=ago))
    send(store, turn("replayed", error=True, root={"spanjury.run.id": "r"}))
    index = Index(store, Settings.model_validate({"prices": {"known": {"input": 1, "output": 0}}}))
    found = list_issues(index)
    down, chinese = found.issues
    assert (found.total, found.failed) == (2, 5)
    assert (down.count, down.users, down.status, down.services) == (3, 2, "new", ("shop",))
    assert (down.module, down.origin, down.tool) == ("tool", "tool", "look_up")
    assert down.title.endswith("look_up: upstream # timed out after #")
    assert down.examples == ("s0", "s1", "s2")
    assert (down.wasted.input_tokens, down.wasted.output_tokens) == (3000, 30)
    assert (down.wasted.usd, down.wasted.unpriced_calls) == (pytest.approx(0.002), 1)
    assert round((down.last_seen - down.first_seen) / timedelta(hours=1)) == 2
    assert (sum(down.trend), down.trend[0], down.trend[-1]) == (3, 1, 1)
    assert (chinese.count, chinese.error, chinese.users) == (2, "订单#查询超时", None)
    assert (chinese.wasted.input_tokens, chinese.wasted.usd) == (None, None)
    rows = index.run_sql("SELECT Issue, Sessions, Users FROM issues ORDER BY Sessions").rows
    assert rows == [[chinese.id, 2, None], [down.id, 3, 2]]
    assert index.run_sql("SELECT DISTINCT Origin FROM findings WHERE IsCause").rows == [["tool"]]


def test_filters_narrow_the_counts_but_not_the_first_sighting(store):
    send(store, *failing("old", 2, ago=3 * DAY), *failing("new", 1))
    send(store, *failing("other", 4, "the disk is full"), service="bank")
    (issue,) = listed(store, since="1h", agent="shop")
    assert (issue.count, issue.status, issue.examples) == (1, "ongoing", ("new0",))
    assert issue.last_seen - issue.first_seen > timedelta(days=2)
    assert [issue.count for issue in listed(store, limit=1)] == [4]
    assert [row.id for row in browse(store, today(), issue=issue.id).items] == ["new0"]
    with pytest.raises(UserError, match="6h, 7d"):
        listed(store, since="yesterday")


def test_a_session_that_recovers_in_a_later_turn_leaves_its_issue(store):
    send(store, turn("s", error=True, ago=60))
    assert len(listed(store)) == 1
    send(store, turn("s"))
    assert listed(store) == ()


def test_a_resolved_issue_regresses_by_when_it_failed_and_decisions_last(store, tmp_path):
    send(store, *failing("a", 2, ago=60), *failing("b", 1, "the disk is full"))
    down, full = listed(store)
    decide(Index(store), [down.id], "resolve")
    decide(Index(store), [full.id], "ignore")
    send(store, *failing("late", 1, ago=30))
    drop_index(store)
    statuses = [(down.id, "resolved"), (full.id, "ignored")]
    assert [(issue.id, issue.status) for issue in listed(store)] == statuses
    assert listed(store, closed=False) == ()

    back_up(store, tmp_path / "backup.zip")
    with open_store(tmp_path / "other") as other:
        restore(other, tmp_path / "backup.zip")
        assert [(issue.id, issue.status) for issue in listed(other)] == statuses

    send(store, *just_now("again", 1))
    assert [issue.status for issue in listed(store)] == ["regressed", "ignored"]
    assert decide(Index(store), [full.id], "reopen")[0].status == "new"
    with pytest.raises(UserError, match="no issue 'nope'"):
        decide(Index(store), [full.id, "nope"], "ignore")
    assert listed(store)[1].status == "new"


def test_a_judges_result_stands_in_for_the_rules(store, judge):
    judge.script = lambda request: {"reasoning": "So.", "passed": "refund" not in str(request)}
    send(store, turn("wrong", "A refund"), turn("coped", error=True))
    assert [issue.examples for issue in listed(store)] == [("coped",)]
    sample(store)
    assert [issue.examples for issue in listed(store)] == [("wrong",)]
    drop_index(store)
    send(store, turn("unread", error=True), turn("coped", error=True, ago=-1))
    assert [sorted(issue.examples) for issue in listed(store)] == [["coped", "unread"], ["wrong"]]


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ({"1.0": healthy("a", 8, ago=HOUR)}, "1.1"),
        ({"1.0": healthy("a", 2, ago=HOUR)}, None),  # too few to have shown it
        ({None: healthy("a", 8, ago=HOUR)}, None),
        ({"1.0": healthy("a", 8, ago=HOUR), "1.1": healthy("b", 8, ago=600)}, None),
        ({"1.0": healthy("a", 8, ago=HOUR) + failing("b", 1, ago=30)}, None),
    ],
)
def test_an_issue_began_with_a_version_only_where_the_traffic_shows_it(store, before, expected):
    for version, sessions in before.items():
        send(store, *sessions, version=version)
    send(store, *failing("bad", 4, ago=60), version="1.1")
    (issue,) = listed(store)
    assert (issue.began_with and issue.began_with.version) == expected


@pytest.mark.parametrize(("prompt", "is_new"), [("Be kind.", True), ("Be brief.", False)])
def test_an_issue_began_with_a_prompt_whatever_time_it_states(store, prompt, is_new):
    old = "Be brief. It is 2027-01-03 23:59."
    send(store, *(asking(spans, system=old) for spans in healthy("ok", 8, ago=HOUR)))
    new = f"{prompt} It is 2027-01-04 00:01."
    send(store, *(asking(spans, system=new) for spans in failing("bad", 4)))
    (issue,) = listed(store)
    assert bool(issue.began_with and issue.began_with.prompt) == is_new


def test_a_new_agent_that_breaks_alerts_once_and_again_when_it_regresses(store, webhook):
    send(store, *failing("elsewhere", 3, ago=3 * DAY), service="old")
    send(store, *healthy("ok", 20, ago=1800), *failing("bad", 20, "Ann's bank is down", ago=60))
    send(store, *failing("known", 5), service="old")
    for _ in range(2):
        sample(store, rate=0, always=[], webhook=webhook.url)
        drop_index(store)
    [post], id = webhook.posts, listed(store)[0].id
    assert post["text"].startswith(f"[Spanjury] shop: New issue {id} in 20 sessions: ")
    assert "Ann" not in json.dumps(post)

    decide(Index(store), [id], "resolve")
    sample(store, rate=0, always=[], webhook=webhook.url)
    assert [alert.firing for alert in list_alerts(store)] == [False]
    time.sleep(0.01)
    send(store, *failing("again", 3, "Ann's bank is down", seconds=0, ago=-1))
    for _ in range(2):
        sample(store, rate=0, always=[], webhook=webhook.url)
    assert [post["alert"]["issue"]["status"] for post in webhook.posts] == ["new", "regressed"]


def test_an_import_raises_no_storm(store, webhook):
    send(store, *failing("old", 30, ago=2 * HOUR))
    for part in ("disk", "queue", "cache", "index", "mail", "printer"):
        send(store, *failing(part, 3, f"the {part} is down"))
    printer = next(issue for issue in listed(store) if "printer" in issue.title)
    decide(Index(store), [printer.id], "ignore")
    for _ in range(2):
        sample(store, rate=0, always=[], webhook=webhook.url)
    assert sorted(post["alert"]["issue"]["others"] for post in webhook.posts) == [0, 0, 2]
    assert len(list_alerts(store)) == 5


def test_deleting_a_user_leaves_none_of_their_text(store, webhook):
    send(store, *failing("s", 3, "Zebulon's bank is down", root={"user.id": "u1"}))
    sample(store, webhook=webhook.url)
    decide(Index(store), [listed(store)[0].id], "resolve")
    erase(store, users=["u1"])
    for table in (*tables(store), *tables(store, index=True)):
        assert b"Zebulon" not in store.raw(f"SELECT * FROM {table}"), table
    assert listed(store) == ()


def test_the_cases_of_an_issue_are_unlike_each_other(store):
    said = [f"Where is order {n}?" for n in range(5)] + ["Cancel it please", "我的快递到哪了"]
    send(store, *(turn(f"s{n}", text, error=True) for n, text in enumerate(said)))
    assert unlike_sessions(Index(store), listed(store)[0].id) == ["s0", "s5", "s6"]
