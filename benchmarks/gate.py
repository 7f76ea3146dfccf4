"""How often the default gate stops a simulated agent. Seeded, so every machine gets the same rates.

A simulated case has its own chance of passing, size and speed. Each trial draws a baseline and a
new run, and puts them through the real gate twice: as stored runs, and as `spanjury run` does,
with its recheck. With every metric, a run also draws 18 more quality metrics, five costs and three
latencies. Those are independent of each other, which is the hardest case for false alarms.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from random import Random

import msgspec

from benchmarks.harness import Row, main
from spanjury_evaluator.analysis.gate import gate
from spanjury_evaluator.analysis.outcomes import Amounts, Mark, Outcome, RunOutcomes
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.run import CaseResult, CaseStatus, FullRun, Run
from spanjury_evaluator.domain.settings.gate import GateSettings
from spanjury_evaluator.domain.summary import Summary
from spanjury_evaluator.services.recheck import rechecks

METRICS = tuple(f"metric_{number}" for number in range(18))
PASS, FAIL, BLOCKED = Mark("pass"), Mark("fail"), Mark("blocked")
PLAYED = {
    status: CaseResult(id="", position=0, status=status, case=Case(id="c", user_input="?"))
    for status in ("pass", "fail")
}
SETTINGS = GateSettings()


def _steady(random: Random) -> float:
    return float(random.random() < 0.85)


# Each gives the chance of passing of the case with this number.
AGENTS: dict[str, Callable[[Random, int], float]] = {
    "deterministic": lambda random, number: _steady(random),
    "3 flaky cases": lambda random, number: random.random() if number < 3 else _steady(random),
    "a tenth flaky": lambda random, number: _steady(random) if number % 10 else random.random(),
    "a tenth rarely pass": lambda random, number: _steady(random) if number % 10 else 0.1,
    "noisy": lambda random, number: random.betavariate(0.425, 0.075),  # 8.5% flip between runs
    "very noisy": lambda random, number: 0.85,  # 25.5% flip
    "coin toss": lambda random, number: 0.5,
}


@dataclass(frozen=True)
class Rates:
    stored: float  # the share of trials that the gate stops with no recheck
    run: float  # and with it
    plays: float  # extra plays, on average


@dataclass(frozen=True)
class Simulation:
    agent: str
    cases: int
    trials: int
    broken: int = 0  # cases that were likely to pass, and that a fault makes fail for good
    fixed: int = 0  # cases that always failed, and now always pass
    repeats: int = 1
    group_size: int = 1  # variants of one case, which pass or fail together
    every_metric: bool = False

    def rates(self) -> Rates:
        random, totals = Random(repr(self)), Counter[str]()
        for _ in range(self.trials):
            totals.update(self._trial(random))
        return Rates(**{name: total / self.trials for name, total in totals.items()})

    def _trial(self, random: Random) -> dict[str, int]:
        before, after = self._chances(random)
        sizes = [random.lognormvariate(0, 0.7) for _ in before]
        base, new = self._run(random, before, sizes), self._run(random, after, sizes)

        def play(positions: Sequence[int]) -> FullRun:
            statuses = (_status(random, after[at // self.group_size]) for at in positions)
            return FullRun(status="done", cases=tuple(PLAYED[status] for status in statuses))

        stored = not gate(new, SETTINGS, base).passed
        recheck = [None, *rechecks(base, new, SETTINGS, play)][-1]
        if recheck is None:
            return {"stored": stored, "run": stored, "plays": 0}
        stopped = not gate(new.with_recheck(recheck), SETTINGS, base).passed
        return {"stored": stored, "run": stopped, "plays": recheck.total}

    def _chances(self, random: Random) -> tuple[list[float], list[float]]:
        """Each case's chance of passing, before and after the change."""
        while True:
            before = [AGENTS[self.agent](random, n) for n in range(self.cases // self.group_size)]
            passing = [number for number, chance in enumerate(before) if chance >= 0.85]
            failing = [number for number, chance in enumerate(before) if chance == 0]
            if len(passing) >= self.broken and len(failing) >= self.fixed:
                break
        changed = dict.fromkeys(random.sample(passing, self.broken), 0.0)
        changed |= dict.fromkeys(random.sample(failing, self.fixed), 1.0)
        return before, [changed.get(number, chance) for number, chance in enumerate(before)]

    def _run(self, random: Random, chances: list[float], sizes: list[float]) -> RunOutcomes:
        load = random.uniform(1, 1.4)  # how busy the machine is during this run
        results = []
        for group, (chance, size) in enumerate(zip(chances, sizes, strict=True)):
            for _ in range(self.repeats):
                status = _status(random, chance)
                marks = _marks(random, status) if self.every_metric else {}
                amounts = _amounts(random, size, load) if self.every_metric else Amounts()
                for number in range(group * self.group_size, (group + 1) * self.group_size):
                    case = msgspec.Raw(b'{"group":"%d","id":"%d"}' % (group, number))
                    results.append(Outcome("", number, case, status, None, marks, amounts))
        summary = Summary(total=self.cases, passed=self.cases)  # the gate reads only that all ran
        return RunOutcomes(Run(status="done", summary=summary), results, lambda _: {})

    def __str__(self) -> str:
        facts = {
            f"{self.broken} broken": self.broken,
            f"{self.fixed} fixed": self.fixed,
            f"{self.repeats} repeats": self.repeats > 1,
            f"groups of {self.group_size}": self.group_size > 1,
            "every metric": self.every_metric,
        }
        return ", ".join([self.agent, f"{self.cases} cases", *filter(facts.get, facts)])


def _status(random: Random, chance: float) -> CaseStatus:
    return "pass" if random.random() < chance else "fail"


def _marks(random: Random, status: str) -> dict[str, Mark]:
    blocked = METRICS[random.randrange(len(METRICS)) :] if status == "fail" else ()
    marks = {name: PASS if random.random() < 0.85 else FAIL for name in METRICS}
    return marks | dict.fromkeys(blocked, BLOCKED)


def _amounts(random: Random, size: float, load: float) -> Amounts:
    def vary(amount: float, spread: float) -> float:
        return amount * size * random.lognormvariate(0, spread)

    stall = 5000 if random.random() < 0.02 else 0
    cost = {name: vary(1000, 0.4) for name in ("input_tokens", "output_tokens", "usd")}
    cost |= {name: math.ceil(vary(2, 0.4)) for name in ("model_calls", "tool_calls")}
    latency = {
        name: vary(900, 0.5) * load + stall for name in ("first_token", "end_to_end", "tool")
    }
    return Amounts((cost,), (latency,))


def simulations() -> Iterator[Simulation]:
    for agent in list(AGENTS)[1:]:
        yield from (Simulation(agent, *size) for size in ((10, 1000), (50, 1000), (200, 500)))
    yield Simulation("noisy", 1000, 200)
    yield Simulation("very noisy", 50, 500, repeats=3)
    yield Simulation("very noisy", 200, 500, group_size=4)
    yield from (Simulation(a, 50, 500, every_metric=True) for a in ("a tenth flaky", "very noisy"))
    for cases in (10, 50, 200):
        yield Simulation("deterministic", cases, 50, broken=1, fixed=1)
        for agent in ("deterministic", "3 flaky cases", "a tenth flaky", "noisy", "very noisy"):
            yield from (Simulation(agent, cases, 100, broken) for broken in (1, 3))


def measure(quick: bool) -> Iterator[Row]:
    chosen = list(simulations())
    if quick:
        chosen = [replace(each, trials=10) for each in chosen if each.cases == 10]
    with ProcessPoolExecutor() as pool:
        for each, rates in zip(chosen, pool.map(Simulation.rates, chosen), strict=True):
            what = "Regressions stopped" if each.broken else "False alarms"
            yield Row(f"{what}, `run`: {each}", "%", 100 * rates.run)
            yield Row(f"{what}, stored runs: {each}", "%", 100 * rates.stored)
            yield Row(f"Extra plays: {each}", "mean", rates.plays)


if __name__ == "__main__":
    main(measure)
