import json
from pathlib import Path

import pytest

from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets.files import load_cases
from spanjury_evaluator.datasets.parsing import parse_case
from spanjury_evaluator.services.drafts import Draft, Drafts, Origin, Review


def draft(question, origin=Origin.MODEL, **fields):
    return Draft(case=parse_case({"input": question, **fields}), origin=origin)


def test_duplicates_stay_out(store):
    drafts, known = Drafts(store), [parse_case({"input": "Known?"})]
    added = drafts.add(map(draft, ["known", "Hi there", "HI, there!", "🙂", "🙃"]), known)
    assert [each.case.user_input for each in added] == ["Hi there", "🙂", "🙃"]
    drafts.reject([added[0].id])
    assert drafts.add([draft("hi there")]) == []
    replies = [draft("known", Origin.PRODUCTION, mocks={"find": n}) for n in (1, 2, 2)]
    assert [each.case.mocks for each in drafts.add(replies, known)] == [{"find": 1}, {"find": 2}]
    assert (len(drafts.all()), len(drafts.all(None))) == (4, 5)


def test_a_failed_approval_leaves_the_draft_waiting(store):
    drafts = Drafts(store)
    [added] = drafts.add([draft("a", expectedSkill=None)])
    Path("broken.json").write_text("[")
    for target, message in ((None, "--to FILE"), (Path("broken.json"), "not valid JSON")):
        with pytest.raises(UserError, match=message):
            drafts.approve([added.id], target)
    assert drafts.all() == [added]
    assert drafts.all()[0].case.labels("expected_skill")


def test_review_from_the_command_line(store, cli):
    drafts = Drafts(store)
    good, bad = drafts.add([draft("[b]old[/b] 退款", source="faq.md"), draft("bad")])
    assert "[b]old[/b] 退款" in cli("drafts", "list").stdout
    assert "origin: model-written" in cli("drafts", "show", good.id[:6]).stdout
    cli("drafts", "edit", good.id, env={"VISUAL": "sed -i s/old/new/"})
    cli("drafts", "reject", bad.id)
    assert not Path("cases.jsonl").exists()
    cli("drafts", "approve", "--all", "--to", "cases.jsonl")
    [case] = load_cases([Path("cases.jsonl")])
    assert (case.user_input, case.source) == ("[b]new[/b] 退款", "model-written: faq.md")
    assert [each.review for each in drafts.all(None)] == [Review.APPROVED, Review.REJECTED]
    assert "already approved" in cli("drafts", "reject", good.id, status=2).stderr
    assert json.loads(cli("drafts", "list", "--json").stdout) == []
