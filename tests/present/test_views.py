"""What every screen draws."""

import re

import pytest

from spanjury_cli.render.case import print_case
from spanjury_cli.render.run import print_summary
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.present.report.render import render
from spanjury_evaluator.present.run import RunView
from spanjury_evaluator.present.variants import VariantsView
from tests.analysis.builders import result, run

EMPTY_SEARCH = Cause(module="retrieval", evidence="Nothing came back.")


def unread_sample():
    held = {"verdicts": {"loop_free": "pass"}}
    results = [result(0, **held), result(1, lucky=EMPTY_SEARCH, **held), result(2, "fail")]
    return run(results, kind="sample", basis="rules")


def test_a_sample_that_no_judge_read_has_passed_on_no_screen(capsys):
    view = RunView(sample := unread_sample())
    assert [view.case(each).status for each in sample.cases] == ["no_fault", "faulty_step", "fail"]
    print_summary(sample)
    for each in sample.cases:
        print_case(view.case(each))
    shown = capsys.readouterr().out
    assert "No fault found in 2 of 3 sessions" in shown
    variants = " ".join(map(str, VariantsView.of([sample, unread_sample()]).table.head))
    for text in (shown, variants, render(sample)):
        assert not re.search(r"(?i)\bpass(ed)?\b", text)
    assert "通过" not in render(sample, lang="zh")


@pytest.mark.parametrize("status", ["done", "cancelled"])
def test_the_terminal_and_a_report_give_the_same_headline_and_caveats(status, capsys):
    results = [result(0), result(1, "unscored", reason="No answer."), result(2, weight=2)]
    view = RunView(source := run(results, status=status))
    print_summary(source)
    said = [str(each) for each in (view.headline, *view.caveats)]
    assert len(said) == 3 + (status != "done")
    for text in (" ".join(capsys.readouterr().out.split()), render(source)):
        assert [each for each in said if each not in text] == []


def test_a_module_that_was_not_measured_has_no_count():
    stages = {stage.name: stage.count for stage in RunView(unread_sample()).stages}
    assert (stages["tool"], stages["generation"], stages["memory"]) == (1, 0, None)
