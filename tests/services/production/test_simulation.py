"""Seeded simulations behind the figures in docs/production.md. `pytest -s` prints them."""

import random
from statistics import fmean

import numpy as np

from spanjury_evaluator.analysis.aggregate import pass_rate
from spanjury_evaluator.analysis.folding import fold
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.run import CaseResult, now
from spanjury_evaluator.domain.settings.sampling import AlertRule
from spanjury_evaluator.services.production.alerts import has_dropped
from spanjury_evaluator.services.production.choosing import draw
from spanjury_evaluator.services.production.ledger import Sampling

RATE, ERRORS, FAIL_WITH_ERROR, FAIL_WITHOUT = 0.05, 0.05, 0.8, 0.06


def test_taking_every_error_does_not_bias_the_rate():
    rng, case = random.Random(7), Case(user_input="?")
    known = {"agent": "", "at": now(), "records": 1, "rate": RATE, "drawn": True}
    weights = {e: Sampling(**known, taken_for=("errors",) * e).weight for e in (False, True)}
    truths, weighted, plain, covered = [], [], [], []
    for day in range(200):
        results, passed = [], 0
        for id in (f"{day}-{n}" for n in range(2000)):
            has_error = rng.random() < ERRORS
            ok = rng.random() >= (FAIL_WITH_ERROR if has_error else FAIL_WITHOUT)
            passed += ok
            if has_error or draw(id) < RATE:
                outcome = {"status": "pass" if ok else "fail", "weight": weights[has_error]}
                results.append(CaseResult(id=id, position=0, case=case, **outcome))
        found = pass_rate(fold(results))
        truths.append(passed / 2000)
        weighted.append(found.rate)
        plain.append(found.passed / found.scored)
        covered.append(found.low <= truths[-1] <= found.high)
    print(*(f"{fmean(each):.1%}" for each in (truths, weighted, plain, covered)))
    assert abs(fmean(weighted) - fmean(truths)) < 0.005
    assert fmean(plain) < fmean(truths) - 0.3
    assert fmean(covered) >= 0.94


def test_drops_are_caught_and_steady_traffic_is_not():
    rng = np.random.default_rng(7)

    def tally(sessions, fail_without):
        errors = rng.binomial(sessions, ERRORS)
        drawn = rng.binomial(sessions - errors, RATE)
        good = rng.binomial(errors, 1 - FAIL_WITH_ERROR)
        return {
            "good": good + rng.binomial(drawn, 1 - fail_without) / RATE,
            "total": errors + drawn / RATE,
            "squares": errors + drawn / RATE**2,
            "drawn": drawn + rng.binomial(errors, RATE),
            "sample_rate": RATE,
        }

    def alarms(sessions, fail_without):
        return fmean(
            has_dropped(
                tally(sessions * 168, FAIL_WITHOUT), tally(sessions, fail_without), AlertRule()
            )
            for _ in range(5000)
        )

    found = {n: (alarms(n, FAIL_WITHOUT), alarms(n, 0.27)) for n in (200, 1000, 2000, 10_000)}
    print(found)
    assert all(steady < 0.001 for steady, _ in found.values())
    assert found[2000][1] > 0.95
