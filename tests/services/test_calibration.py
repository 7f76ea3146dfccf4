import asyncio
import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import bootstrap

from spanjury_collector.errors import UserError
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.run import CaseResult, Run
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.metrics.judges.judge import open_judge
from spanjury_evaluator.services.calibration.agreement import agreement
from spanjury_evaluator.services.calibration.overlap import best_threshold, share_found
from spanjury_evaluator.services.judges import calibrate_judge
from spanjury_evaluator.services.reviews import Reviews
from spanjury_evaluator.storage.archive import Archive
from tests.llm.building import data_of, labelling, session, turn

ROWS = [
    ("1", "Open?", "We open at seven.", "We open at seven.", True),
    ("2", "Open?", "We open at seven.", "Pizza is free, always.", False),
    ("3", "几点开门？", "早上七点开门。", "七点开门。", True),
    ("4", "Open?", "We open at seven.", "We open at seven at night.", False),
]
COLUMNS = ("id", "question", "context", "answer", "faithful")


def calibrated(file=None, **options):
    return calibrate_judge(Settings(), file, **options)[0][0]


@pytest.fixture
def labels(tmp_path):
    lines = (json.dumps(dict(zip(COLUMNS, row, strict=True))) for row in ROWS)
    (file := tmp_path / "labels.jsonl").write_text("\n".join(lines))
    return file


def test_figures_on_a_worked_table():
    labels = [False] * 25 + [True] * 25
    verdicts = [False] * 20 + [True] * 5 + [False] * 10 + [True] * 15
    found = agreement(labels, verdicts, list(map(str, range(50))))
    values = [found.accuracy.value, found.precision.value, found.recall.value, found.kappa.value]
    assert values == pytest.approx([0.7, 20 / 30, 0.8, 0.4])


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([True, False, None])), min_size=1))
def test_unscored_rows_stay_in_and_kappa_is_cohens(rows):
    labels, verdicts = zip(*rows, strict=True)
    found = agreement(labels, verdicts, [str(number // 2) for number in range(len(rows))])
    seen = sum(label is verdict for label, verdict in rows) / len(rows)
    chance = sum(labels.count(v) * verdicts.count(v) for v in (True, False)) / len(rows) ** 2
    assert found.accuracy.value == pytest.approx(seen)
    assert found.accuracy.low <= seen <= found.accuracy.high
    assert found.accuracy.low < found.accuracy.high
    assert found.unscored == verdicts.count(None)
    kappa = None if chance == 1 else pytest.approx((seen - chance) / (1 - chance))
    assert found.kappa.value == kappa


def test_whole_groups_are_resampled_as_scipy_does():
    right = np.random.default_rng(1).random(60) < 0.7
    verdicts = [bool(each) for each in np.repeat(right, 5)]
    found = agreement([True] * 300, verdicts, [str(row // 5) for row in range(300)]).accuracy
    wanted = bootstrap((right,), np.mean, method="percentile", random_state=0).confidence_interval
    assert (found.low, found.high) == pytest.approx(tuple(wanted), abs=0.02)
    assert found.high - found.low > 0.18  # 300 independent rows would give 0.1


@given(st.lists(st.tuples(st.sampled_from([0, 0.2, 0.5, 1]), st.booleans()), min_size=1))
def test_no_threshold_beats_the_fitted_one(rows):
    def right(threshold):
        return sum((score >= threshold) == label for score, label in rows)

    assert right(best_threshold(*zip(*rows, strict=True))) == max(map(right, [0, 0.2, 0.5, 1, 2]))


def test_chinese_overlap_counts_pairs_of_characters():
    assert share_found("订单取消 A1", "订单a1已取消") == 3 / 4


@pytest.mark.parametrize(
    ("name", "groups", "accuracy"), [("ragtruth", 100, 0.705), ("citecheck_zh", 200, 0.885)]
)
def test_public_labels_give_the_baseline_with_no_judge(shared, home, name, groups, accuracy):
    found = calibrated(shared / "labelled" / name / "dev.jsonl")
    assert (found.metric, found.rows, found.groups, found.judge) == (
        "faithfulness",
        200,
        groups,
        None,
    )
    assert found.baseline.accuracy.value == accuracy


def test_a_judge_is_shown_nothing_that_gives_the_label_away(shared, model):
    model.script = labelling(lambda text: "supported")
    calibrated(shared / "labelled/ragtruth/dev.jsonl", limit=4)
    assert [set(data_of(r)) for r in model.requests] == [{"user", "retrieved", "items"}] * 4


def test_the_command_lists_disagreements_and_unscored_rows(model, cli, labels):
    model.script = labelling(lambda text: "?" if "Pizza" in text else "supported")
    [found] = json.loads(cli("calibrate", labels, "--json").stdout)["calibrations"]
    assert (found["judge"]["accuracy"]["value"], found["judge"]["unscored"]) == (0.5, 1)
    assert [(d["id"], d["verdict"]) for d in found["disagreements"]] == [
        ("4", "pass"),
        ("2", "unscored"),
    ]
    assert (found["baseline"]["accuracy"]["value"], found["lead"]["value"]) == (1, -0.5)
    assert "4: labelled fail, judged pass" in cli("calibrate", labels).stdout


def test_tables_give_the_same_result(home, labels, tmp_path):
    table = [("编号", "问题", "上下文", "回答", "人工标注")]
    table += [(*row[:4], "通过" if row[4] else "不通过") for row in ROWS]
    text = "Labels, March\r\n\r\n" + "\r\n".join(";".join(row) for row in table)
    (tmp_path / "labels.csv").write_bytes(text.encode("gb18030"))
    book = openpyxl.Workbook()
    for row in (COLUMNS, *ROWS):
        book.active.append(row)
    book.save(tmp_path / "labels.xlsx")
    assert calibrated(tmp_path / "labels.csv", metric="faithfulness") == calibrated(labels)
    assert calibrated(tmp_path / "labels.xlsx") == calibrated(labels)


@pytest.mark.parametrize(
    ("second_row", "message"),
    [
        ('{"question": "q", "answer": "a", "label": "maybe"}', "line 2: label: expected"),
        ('{"question": "q", "answer": "a"}', "line 2: there is no label"),
        ('{"answer": "a", "label": 1}', "line 2: .*userInput"),
        ('{"question": "q", "answer": "a", "label": 1, "passed": 0}', "line 2: two fields"),
        ('{"question": ', "line 2"),
        ("", "set SPANJURY_JUDGE_MODEL"),
    ],
)
def test_a_bad_row_is_named(home, tmp_path, second_row, message):
    file = tmp_path / "labels.jsonl"
    file.write_text('{"question": "q", "answer": "a", "label": "pass"}\n' + second_row)
    with pytest.raises(UserError, match=message):
        calibrated(file)


def test_stored_reviews_calibrate_the_judge_and_rate_plans(model, store):
    async def judged_run():
        results = []
        async with open_judge(Settings().judge) as judge:
            for number, answer in enumerate(["good", "bad", "good too"]):
                case, trace = session(turn(answer=answer), expected_contains=("good",))
                score = await Scorer(judge=judge).score(case, trace)
                place = {"id": f"c{number}", "position": number}
                results.append(CaseResult(**place, **dict(score), case=case, trace=trace))
            return Run(status="done", basis="judge", judge=judge.record()), results

    run, results = asyncio.run(judged_run())
    archive, reviews = Archive(store), Reviews(store)
    archive.save(run)
    archive.save_results(run.id, results)
    with pytest.raises(UserError, match="has been reviewed"):
        calibrated()
    for result, agrees in [(results[1], True), *zip(results, [True, False, True], strict=True)]:
        reviews.review(run.id, result, "task_completion", agrees=agrees)
        reviews.review(run.id, result, "expected_content", agrees=True)
    reviews.withdraw(run.id, 2, "task_completion")
    assert not reviews.of_result(run.id, 1)["task_completion"].should_pass
    with pytest.raises(UserError, match="no pass or fail"):
        reviews.review(run.id, results[0], "faithfulness", agrees=True)

    [found], spend = calibrate_judge(Settings(), None)
    assert (found.rows, found.judge.missed, found.model, spend) == (2, 1, "scripted", None)
    model.script = lambda request: {"passed": "good" in data_of(request)["answer"]}
    reworded = Settings(judge={"prompts": {"task_completion": "Is it good?"}})
    assert calibrate_judge(reworded, None, rejudge=True)[0][0].judge.accuracy.value == 1

    assert reviews.plan_score(run.id).mean is None
    for result, rating in [(results[0], 1), (results[0], 5), (results[1], 2)]:
        reviews.rate_plan(run.id, result, rating)
    assert dict(reviews.plan_score(run.id)) == {"mean": 3.5, "ratings": 2}
    with pytest.raises(UserError, match="1 to 5"):
        reviews.rate_plan(run.id, results[0], 6)
