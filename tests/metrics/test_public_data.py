"""Agreement with public labelled data. Run with -s to see the figures."""

import itertools
import json

import pytest

from benchmarks.diagnosis.runs import as_run
from spanjury_evaluator.metrics.rules.identifiers import grounded_identifiers
from spanjury_evaluator.metrics.rules.tools import tool_call_accuracy
from tests.metrics.builders import call, case, chat, search, trace, turn


def rows(shared, name):
    lines = (shared / "labelled" / name / "dev.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def tau(shared):
    runs = rows(shared, "tau_bench")
    return runs, [as_run(row).score() for row in runs]


def test_verdicts_agree_with_tau_bench_rewards(tau):
    pairs = [(row["success"], scored.status) for row, scored in zip(*tau, strict=True)]
    agreed = pairs.count((True, "pass")) + pairs.count((False, "fail"))
    print(f"tau-bench: {agreed} of {len(pairs)}", {pair: pairs.count(pair) for pair in set(pairs)})
    assert len(pairs) == 112
    assert agreed >= 105
    causes = [scored.cause.module for scored in tau[1] if scored.status == "fail"]
    assert not {"memory", "unknown"} & set(causes)  # the model was given the whole conversation


def test_identifiers_seldom_alarm_on_successful_tau_bench_runs(tau):
    verdicts = [
        s.verdicts["grounded_identifiers"] for r, s in zip(*tau, strict=True) if r["success"]
    ]
    alarms = [verdict.reason for verdict in verdicts if verdict.status == "fail"]
    checked = sum(verdict.status == "pass" for verdict in verdicts) + len(alarms)
    print(f"tau-bench identifiers: {len(alarms)} alarms in {checked} of {len(verdicts)}", alarms)
    assert checked > 30
    assert len(alarms) / checked < 0.05


OMITTED = object()


def spellings(options):
    """Every concrete value of a list of BFCL's accepted values."""
    for option in options:
        if isinstance(option, dict):
            yield from objects(option)
        elif isinstance(option, list) and option and isinstance(option[0], dict):
            yield from map(list, itertools.product(*map(objects, option)))
        else:
            yield OMITTED if option == "" else option


def objects(accepted):
    """Objects in which each accepted value of each key occurs at least once."""
    choices = {key: list(spellings(options)) or [OMITTED] for key, options in accepted.items()}
    first = {key: values[0] for key, values in choices.items()}
    others = ({**first, key: value} for key, values in choices.items() for value in values[1:])
    for each in (first, *others):
        yield {key: value for key, value in each.items() if value is not OMITTED}


def altered(value):
    if isinstance(value, dict) and value:
        key = next(iter(value))
        return {**value, key: altered(value[key])}
    if isinstance(value, list) and value:
        return [altered(value[0]), *value[1:]]
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value + 987.5 if is_number else f"{value}-altered"


def test_bfcl_answers_are_accepted_and_altered_ones_are_not(shared):
    right, wrong = [], []
    for row in rows(shared, "bfcl"):
        labels = case(expected_tool_calls=row["expected_calls"])
        ways = [
            [(want["name"], arguments) for arguments in objects(want["accepted_arguments"])]
            for want in row["expected_calls"]
        ]
        base = [each[0] for each in ways]
        good, bad = [base, base[::-1]], [[*base, ("another_tool", {})]]
        for index, (name, arguments) in enumerate(base):
            rest = base[:index] + base[index + 1 :]
            accepted = row["expected_calls"][index]["accepted_arguments"]
            good += [[*rest, way] for way in ways[index][1:]]
            bad += [rest, [*base, base[index]], [*rest, (f"{name}_2", arguments)]]
            for key, value in arguments.items():
                bad.append([*rest, (name, {**arguments, key: altered(value)})])
                if "" not in accepted[key] and None not in accepted[key]:
                    bad.append([*rest, (name, {k: v for k, v in arguments.items() if k != key})])
        for answers, results in ((good, right), (bad, wrong)):
            for calls in answers:
                made = trace(turn("q", "a", chat(), *(call(*each) for each in calls)))
                results.append(tool_call_accuracy(labels, made).status)
    print(f"BFCL: {right.count('pass')}/{len(right)} accepted, {wrong.count('fail')}/{len(wrong)}")
    assert set(right) == {"pass"}
    assert set(wrong) == {"fail"}


INVENTED = ("ORD-48213", "E50417", "F_IC_QUERY_020", "deleteAllProducts", "max_retry_count")


@pytest.mark.parametrize(
    ("name", "planted"), [("ragtruth", " See {}."), ("citecheck_zh", "详见{}说明。")]
)
def test_identifiers_seldom_alarm_on_faithful_answers_and_catch_planted_ones(shared, name, planted):
    def status(row, answer):
        answered = turn(row["question"], answer, search(doc=row["context"]), chat())
        return grounded_identifiers(case(row["question"]), trace(answered)).status

    faithful = [row for row in rows(shared, name) if row["faithful"]]
    plain = [status(row, row["answer"]) for row in faithful]
    print(f"{name}: {plain.count('fail')} alarms, {plain.count('pass')} passes of {len(plain)}")
    assert "unscored" not in plain
    assert plain.count("fail") / len(plain) < 0.05
    for row, word in zip(faithful, itertools.cycle(INVENTED)):
        assert status(row, row["answer"] + planted.format(word)) == "fail"
