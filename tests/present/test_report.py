import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from spanjury_collector.phrases import Stored
from spanjury_evaluator.domain.contrast import Contrast
from spanjury_evaluator.domain.settings.gate import Grades
from spanjury_evaluator.domain.trace import EvalTrace, Turn
from spanjury_evaluator.domain.verdict import Cause, Link
from spanjury_evaluator.metrics.rubric import RUBRIC
from spanjury_evaluator.present.literal import markdown_text, one_line
from spanjury_evaluator.present.report.render import render
from spanjury_evaluator.present.report.tables import radar
from spanjury_evaluator.present.run import RunView
from tests.analysis.builders import HOSTILE, failing, result, run

MARKDOWN = MarkdownIt("js-default", {"html": True})
LANGUAGES = pytest.mark.parametrize("lang", ["en", "zh"])
FORMS = pytest.mark.parametrize("form", ["html", "markdown"])


class Page(HTMLParser):
    """A report as a browser would parse it."""

    def __init__(self, source, form, lang="en"):
        super().__init__()
        self.tags, self.pieces = [], []
        report = render(source, form, lang)
        self.feed(report if form == "html" else MARKDOWN.render(report))
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.pieces.append(data)


def broken_run():
    causes = [Cause(module="memory", evidence="lost the id", kind="lost_value")] * 5
    causes += [
        Cause.of(Stored("bad id", "单号有误"), module="tool", origin="model", kind="wrong_argument")
    ] * 7
    held = {"intent_accuracy": "pass", "task_completion": "unscored"}
    passes = [result(n, verdicts=held, case={"scene_name": "orders"}) for n in range(38)]
    failures = [
        result(100 + n, "fail", cause=cause, verdicts=held, case={"scene_name": "refunds"})
        for n, cause in enumerate(causes)
    ]
    return run(passes + failures)


@FORMS
def test_a_report_without_a_judge(form):
    text = Page(broken_run(), form).text
    for expected in (
        "38 of 50 met written expectations",
        "The most frequent cause is Tool, with 7 of 12 failures.",
        "Perception held in 50 of 50 cases.",
        "58.3% of failures · Tool · Origin: the model · inferred, not proved",
        "score what needs meaning: Task completion.",
        "weakest scene, “refunds” (0%)",
    ):
        assert expected in text
    assert re.findall(r"Would fix up to (\d+)", text) == ["7", "5"]
    assert re.findall(r"c1\d\d", text) == ["c105", "c100", "c106", "c101", "c107"]


@FORMS
def test_a_report_in_chinese(form):
    text = Page(broken_run(), form, "zh").text
    assert "50 个用例中 38 个符合书面预期" in text
    assert "参数错误" in text
    assert "源头：模型 · 推断得出，未经证实" in text
    assert "最多可修复 7 个用例" in text
    assert "单号有误" in text
    assert "bad id" not in text
    assert "lost the id" in text  # stored with no Chinese


@FORMS
def test_the_rubric_shows_mean_range_and_deviation(form):
    def rated(number, rating):
        verdicts = {metric.name: {"status": "pass", "value": rating} for metric in RUBRIC}
        return result(number, verdicts=verdicts | {"rubric_tool_usage": "not_applicable"})

    rubric = run([rated(1, 5), rated(2, 3), rated(3, 4)], profile="rubric", basis="judge")
    text = Page(rubric, form).text
    assert "Accuracy 4 3 to 5 1 3 0" in text
    assert "Tool usage 0 0" in text
    assert radar(rubric).count("<circle") == 4


@pytest.mark.parametrize(
    ("failed", "unscored", "expected"),
    [(1, 0, "S"), (3, 0, "A"), (6, 0, "B"), (7, 0, "C"), (0, 1, "S"), (0, 2, None), (9, 2, "C")],
)
def test_grades_are_given_only_when_they_are_certain(failed, unscored, expected):
    statuses = (["fail"] * failed + ["unscored"] * unscored + ["pass"] * 20)[:20]
    graded = run(result(n, status) for n, status in enumerate(statuses))
    assert RunView(graded).grade(Grades()) == expected


def test_grades_can_be_set():
    assert RunView(failing(10, [0])).grade(Grades(S=0.9)) == "S"


@FORMS
@LANGUAGES
def test_recorded_text_stays_literal(form, lang):
    def reported(text):
        trace = EvalTrace(session_id="s", complete=True, turns=(Turn(input=text, output=text),))
        case = {"scene_name": text, "reference_output": text}
        cause = Cause(module="tool", evidence=text, kind=text)
        results = [
            result(
                1, "fail", id=text, trace=trace, cause=cause, case=case, verdicts={text: "pass"}
            ),
            result(2, "unscored", reason=text, case={"scene_name": "a"}),
        ]
        return Page(run(results, agent=text, name=text, git_revision=text), form, lang)

    hostile, plain = reported(HOSTILE), reported("plain")
    assert hostile.tags == plain.tags
    assert hostile.text.count(one_line(HOSTILE)) == plain.text.count("plain") > 10


def test_the_page_is_self_contained():
    page = render(broken_run(), "html")
    assert "<svg" in page
    assert not re.search(r"<script|<img|src=|url\(|@import|https?://", page)


@FORMS
@LANGUAGES
def test_an_empty_or_unfinished_run_has_a_report_and_no_grade(form, lang):
    for unfinished in run([]), run([result(1, "pending")], status="cancelled"):
        text = Page(unfinished, form, lang).text
        assert {"en": "There is no grade", "zh": "不予评级"}[lang] in text


@given(st.text("`*_~\\<>&;#a好 \n[]()!$", min_size=1).filter(str.strip))
def test_any_text_is_plain_in_markdown(text):
    (inline,) = MARKDOWN.parseInline(markdown_text(text))
    assert [(token.type, token.content) for token in inline.children] == [("text", one_line(text))]


@FORMS
def test_a_guess_is_shown_as_one_with_its_chain_and_runners_up(form):
    chain = [Link(span_id="a", evidence="Listed 7."), Link(span_id="b", evidence="Paid 7.")]
    cause = Cause(module="tool", origin="tool", evidence="A stale id.", chain=chain)
    other = Cause(module="tool", origin="model", certainty="suggested", evidence="A bad look-up.")
    contrast = Contrast(kind="model", step=1, turn=1, evidence="The model changed.", run_id="r0")
    failed = result(1, "fail", cause=cause, other_causes=[other], contrast=contrast)
    assert (
        "Likely cause A stale id. Origin: a tool · inferred, not proved"
        " It passed in run r0. The model changed. How it happened 1. Listed 7. 2. Paid 7."
        " Other possible causes A bad look-up. (Origin: the model"
        " · suggested by a model, not proved)"
    ) in Page(run([failed]), form).text


def test_no_module_is_cleared_while_a_cause_is_unknown():
    unknown = result(9, "fail", cause=Cause(module="unknown", kind="untraced", evidence="Wrong."))
    source = run([*map(result, range(9)), unknown])
    generation = source.summary.modules["generation"]
    assert (generation.blocked, generation.unscored) == (0, 1)
    assert "Generation held" not in render(source)
    assert "Generation held" in render(failing(10, [9]))


@pytest.mark.parametrize("calls", [0, 1])
def test_tools_are_a_strength_only_if_one_was_called(calls):
    fields = {"verdicts": {"tool_call_accuracy": "pass"}, "cost": {"tool_calls": calls}}
    report = render(run(result(number, **fields) for number in range(5)))
    assert ("Tool held" in report) == ("Tool call accuracy: 5" in report) == bool(calls)


@FORMS
def test_a_credential_in_a_case_is_not_published(form):
    key = "sk-" + "a1B2" * 8
    case = {"user_input": f"Is {key} valid?", "reference_output": f"Never repeat {key}"}
    failure = result(0, "fail", case=case, cause=Cause(module="tool", evidence=f"It has {key}"))
    report = render(run([failure]), form)
    assert "Never repeat" in report and key not in report


@FORMS
def test_sessions_that_no_judge_read_have_not_passed(form):
    results = [result(n, verdicts={"loop_free": "pass"}) for n in range(5)] + [result(5, "fail")]
    unread, judged = (run(results, kind="sample", basis=basis) for basis in ("rules", "judge"))
    assert "No fault found in 5 of 6 sessions" in render(unread, form)
    assert not re.search("(?i)passed|pass rate", render(unread, form))
    assert "通过" not in render(unread, form, "zh")
    assert "5 of 6 passed" in render(judged, form)
