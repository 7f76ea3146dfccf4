"""How often the default gate stops a simulated agent. Seeded, so every machine gets the same rates.

A simulated case has its own chance of passing, size and speed. A run draws the pass, 18 more
quality metrics, five costs and three latencies for each case. Metrics are independent of each
other, which is the hardest case for a limit on all false alarms together.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

import msgspec

from benchmarks.harness import Row, main
from spanjury_evaluator.analysis.gate import gate
from spanjury_evaluator.analysis.outcomes import Amounts, Mark, Outcome, RunOutcomes
from spanjury_evaluator.analysis.settings import GateSettings
from spanjury_evaluator.runs.model import Run
from spanjury_evaluator.runs.summary import Summary

METRICS = tuple(f"metric_{number}" for number in range(18))
PASS, FAIL, BLOCKED = Mark("pass"), Mark("fail"), Mark("blocked")
POWER = 0.8

# Each gives one case's chance of passing. The first three agents pass 85% of their cases.
AGENTS: dict[str, Callable[[Random], float]] = {
    "deterministic": lambda random: float(random.random() < 0.85),
    "noisy": lambda random: random.betavariate(0.425, 0.075),  # 8.5% of cases flip between runs
    "very noisy": lambda random: 0.85,  # 25.5% flip
    "coin toss": lambda random: 0.5,
}


@dataclass(frozen=True)
class Simulation:
    agent: str
    cases: int
    repeats: int = 1
    group_size: int = 1  # variants of one case, which pass or fail together
    every_metric: bool = True  # False: only the pass, which is all that a drop changes

    def alarm_rate(self, trials: int, drop: float = 0.0) -> float:
        """The share of trials that the gate stops, when the pass rate falls by `drop`."""
        random = Random(f"{self}{drop}")
        stopped = 0
        for _ in range(trials):
            count = self.cases // self.group_size
            chances = [AGENTS[self.agent](random) for _ in range(count)]
            sizes = [random.lognormvariate(0, 0.7) for _ in chances]
            # A fault breaks some cases for good, and leaves the others as they were.
            passing = sum(chances) or 1
            broken = set(random.sample(range(count), min(round(drop * count**2 / passing), count)))
            after = [0.0 if case in broken else chance for case, chance in enumerate(chances)]
            base, new = self._run(random, chances, sizes), self._run(random, after, sizes)
            stopped += not gate(new, GateSettings(), base).passed
        return stopped / trials

    def detected_drop(self, trials: int) -> float:
        """The smallest fall in points that is stopped in 80% of trials, to 0.1 by bisection."""
        low, high = 0, 512
        while high - low > 1:
            middle = (low + high) // 2
            found = self.alarm_rate(trials, middle / 1000) >= POWER
            low, high = (low, middle) if found else (middle, high)
        return high / 10

    def _run(self, random: Random, chances: list[float], sizes: list[float]) -> RunOutcomes:
        load = random.uniform(1, 1.4)  # how busy the machine is during this run
        results = []
        for group, (chance, size) in enumerate(zip(chances, sizes, strict=True)):
            for _ in range(self.repeats):
                status = "pass" if random.random() < chance else "fail"
                marks = _marks(random, status) if self.every_metric else {}
                amounts = _amounts(random, size, load) if self.every_metric else Amounts()
                for variant in range(self.group_size):
                    case = msgspec.Raw(b'{"group":"%d","id":"%d"}' % (group, variant))
                    results.append(Outcome("", 0, case, status, None, marks, amounts))
        summary = Summary(total=self.cases, passed=self.cases)  # the gate reads only that all ran
        return RunOutcomes(Run(id="simulated", status="done", summary=summary), results)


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


def measure(quick: bool) -> Iterator[Row]:
    trials = 20 if quick else 1000
    sizes = (50,) if quick else (50, 200, 1000)
    noisy = [Simulation(agent, cases) for agent in list(AGENTS)[1:] for cases in (10, *sizes)]
    noisy += [Simulation("very noisy", 50, repeats=3), Simulation("very noisy", 200, group_size=4)]
    for each in noisy:
        job = (
            f"{each.agent}, {each.cases} cases, {each.repeats} repeats, groups of {each.group_size}"
        )
        yield Row(f"False alarms: {job}", "%", 100 * each.alarm_rate(trials))
    for agent in list(AGENTS)[:3]:
        for cases in sizes:
            drop = Simulation(agent, cases, every_metric=False).detected_drop(trials // 2)
            yield Row(f"Drop stopped 4 times in 5: {agent}, {cases} cases", "points", drop)


if __name__ == "__main__":
    main(measure)
