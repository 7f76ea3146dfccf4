"""A run as people read it. The terminal, the dashboard and reports all draw this."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from spanjury_collector.phrases import Phrase, joined
from spanjury_evaluator.analysis.aggregate import MODULES
from spanjury_evaluator.analysis.basis import by_expectations, is_unread
from spanjury_evaluator.analysis.figures import is_rating
from spanjury_evaluator.analysis.folding import fold
from spanjury_evaluator.analysis.issues import group
from spanjury_evaluator.domain.run import CaseResult, FullRun, Playback, Run
from spanjury_evaluator.domain.settings.gate import Grades
from spanjury_evaluator.domain.summary import Rate
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.present import cost
from spanjury_evaluator.present.case import OUTSIDE, CaseView, outcome
from spanjury_evaluator.present.issue import IssueView
from spanjury_evaluator.present.names import by_module, title
from spanjury_evaluator.present.table import Row, Table, Tile, Words, amount, between


@dataclass(frozen=True)
class Stage:
    """One module in the pipeline that shows where an agent broke."""

    name: str
    count: int | None  # of failures; None where nothing is known
    note: Words = ""


class RunView:
    def __init__(self, run: Run, results: Sequence[CaseResult] = ()) -> None:
        """Caveats give examples from `results`, or from the run's own if it has them."""
        self.run, self.summary, self.unread = run, run.summary, is_unread(run)
        self._results = run.cases if isinstance(run, FullRun) else results

    def case(self, result: CaseResult) -> CaseView:
        return CaseView(result, self.unread, run_id=self.run.id)

    @property
    def subject(self) -> str:
        return " · ".join(filter(None, [self.run.agent, self.run.graph, self.run.variant]))

    @property
    def judge(self) -> Phrase:
        judge = self.run.judge
        return Phrase("Judge: {model}", model=judge.model) if judge else Phrase("No judge")

    @property
    def tone(self) -> str:
        summary = self.summary
        status = "pass" if summary.passed == summary.total else "unscored"
        return "fail" if summary.failed else outcome(status, self.unread)

    @property
    def headline(self) -> Phrase:
        counts = dict(zip(("passed", "total"), self.run.passed_of, strict=True))
        if self.unread:
            return Phrase("No fault found in {passed} of {total} sessions", **counts)
        if self.run.repeats > 1 and by_expectations(self.run):
            return Phrase("{passed} of {total} plays met written expectations", **counts)
        if self.run.repeats > 1:
            return Phrase("{passed} of {total} plays passed", **counts)
        if by_expectations(self.run):
            return Phrase("{passed} of {total} met written expectations", **counts)
        return Phrase("{passed} of {total} passed", **counts)

    @property
    def rate_title(self) -> Words:
        return title("no_fault" if self.unread else "pass_rate")

    @property
    def rate(self) -> str:
        return amount(self.summary.pass_rate, "share")

    @property
    def interval(self) -> Words:
        return between(self.summary.low, self.summary.high)

    def grade(self, grades: Grades) -> str | None:
        """None where the cases without a result could change it: missing evidence earns no C."""
        summary = self.summary
        if summary.pass_rate is None or self.unread:
            return None
        best = summary.pass_rate + (summary.unscored + summary.cancelled) / summary.total
        level = grades.of(summary.pass_rate)
        return level if level == grades.of(best) else None

    @property
    def counts(self) -> list[Tile]:
        """The total, then a tile for each status, by its name."""
        summary, repeats = self.summary, self.run.repeats
        repeated = summary.pass_at_k is not None
        total = Phrase("Sessions") if self.run.kind == "sample" else Phrase("Cases")
        passed = "pass_all_k" if repeated else outcome("pass", self.unread)
        lucky = (
            Phrase("{n} in spite of a faulty step", n=summary.lucky)
            if self.unread
            else Phrase("{n} lucky", n=summary.lucky)
        )
        every_time = f"pass^{repeats} {amount(summary.pass_all_k, 'share')}"
        notes = {
            "total": _listed(repeated and Phrase("{n} repeats", n=repeats)),
            "pass": _listed(repeated and every_time, summary.lucky and lucky),
            "fail": _listed(summary.flaky and Phrase("{n} flaky", n=summary.flaky)),
        }
        tiles = [
            Tile("total", total, amount(summary.total), notes["total"]),
            Tile("pass", title(passed), amount(summary.passed), notes["pass"]),
            Tile("fail", title("fail"), amount(summary.failed), notes["fail"]),
            Tile("unscored", title("unscored"), amount(summary.unscored)),
        ]
        if summary.cancelled:
            tiles.append(Tile("pending", title("pending"), amount(summary.cancelled)))
        if repeated:
            share = amount(summary.pass_at_k, "share")
            tiles.append(Tile("pass_at_k", title("pass_at_k"), share, f"pass@{repeats}"))
        return tiles

    @property
    def caveats(self) -> Iterator[Phrase]:
        """What to know before acting on the headline."""
        run = self.run
        if run.playback:
            yield _playback_note(run.playback)
        if self.unread:
            yield Phrase("No judge read these sessions, and rules do not see a wrong answer.")
        if run.status != "done":
            yield Phrase(
                "Only {finished} of {planned} results are in. The rest count against the rate.",
                finished=run.finished,
                planned=run.planned,
            )
        if run.repeats > 1:
            yield Phrase(
                "A case counts as passed when every repeat passed."
                " The rate is the mean over repeats."
            )
        if any(result.weight != 1 for result in self._results):
            yield Phrase("Counts are of the sample; rates are weighted to all traffic.")
        if one := next((each for each in self._results if each.status == "unscored"), None):
            yield Phrase("Unscored, such as {id}: {reason}", id=clip(one.id), reason=one.phrase)
        metrics = self.summary.metrics.items()
        if faults := [f"{name} ({n})" for name, rate in metrics if (n := rate.kinds.get("judge"))]:
            yield Phrase(
                "The judge gave no usable verdict on: {names}.", names=joined(", ", faults)
            )

    @property
    def issues(self) -> list[IssueView]:
        """A file of format 1 has none in its summary."""
        issues = self.summary.issues or group(fold(self._results))
        return [IssueView(issue, self.run.id) for issue in issues]

    @property
    def stages(self) -> list[Stage]:
        causes, stages = {cause.module: cause for cause in self.summary.causes}, []
        for name in (*MODULES, *OUTSIDE, "unknown"):
            if cause := causes.get(name):
                stages.append(Stage(name, cause.cases))
            elif name in MODULES:
                measured = self.summary.modules.get(name, Rate()).rate is not None
                stages.append(
                    Stage(name, 0) if measured else Stage(name, None, Phrase("Not measured"))
                )
        return stages

    @property
    def modules(self) -> Table:
        rows = [_rate_row(name, title(name), rate) for name, rate in self.summary.modules.items()]
        return self._rates(Phrase("Module"), rows)

    @property
    def metrics(self) -> Table:
        """Those that were scored, or blocked by a fault upstream."""
        rates = self.summary.metrics.items()
        rows = [self._metric(name, rate) for name, rate in rates if rate.scored or rate.blocked]
        return self._rates(Phrase("Metric"), rows)

    @property
    def metrics_by_module(self) -> dict[str, list[Row]]:
        """With the unscored ones. A module is empty where no case has a label for its metrics."""
        rates = self.summary.metrics
        applied = {n for n, rate in rates.items() if rate.scored or rate.blocked or rate.unscored}
        return {
            module: [self._metric(name, rates[name]) for name in names if name in applied]
            for module, names in by_module(rates).items()
        }

    @property
    def unscored_metrics(self) -> list[str]:
        """Those that lacked a judge or spans on every case."""
        return [
            name
            for name, rate in self.summary.metrics.items()
            if rate.unscored and not (rate.scored or rate.blocked or "judge" in rate.kinds)
        ]

    @property
    def scenes(self) -> Table:
        """Like the headline, these count unscored cases as not passed."""
        rates = self.summary.scenes.items()
        rows = [_rate_row(name, name, rate, rate.scored + rate.unscored) for name, rate in rates]
        return self._rates(Phrase("Scene"), rows)

    @property
    def spending(self) -> list[Tile]:
        summary, tiles = self.summary, []
        note = _listed(
            cost.unpriced(summary.unpriced_calls, summary.model_calls),
            summary.retries and Phrase("{n} retries", n=summary.retries),
        )
        if note or summary.spend_usd is not None:
            tiles.append(
                Tile("agent", Phrase("Agent spend"), amount(summary.spend_usd, "usd"), note)
            )
        for name, heading, spent in (
            ("judge", Phrase("Judge spend"), self.run.judge),
            ("simulated_user", Phrase("Simulated user's spend"), self.run.simulated_user),
        ):
            if spent:
                counts = {"n": amount(spent.calls), "cached": amount(spent.cache_hits)}
                note = Phrase("{n} calls, {cached} cached", **counts)
                tiles.append(Tile(name, heading, amount(spent.usd, "usd"), note))
        return tiles

    @property
    def recheck(self) -> Words:
        if not self.run.recheck:
            return ""
        from spanjury_evaluator.present.comparison import recheck_spend  # slow to import

        return recheck_spend(self.run.recheck)

    @property
    def cost(self) -> list[Table]:
        summary = self.summary
        tables = [
            cost.cost_table(Phrase("Cost per request"), summary.cost, summary.requests),
            cost.cost_table(Phrase("Cost per conversation"), summary.conversation_cost),
        ]
        return list(filter(None, tables))

    @property
    def cost_by_module(self) -> Table:
        parts, retried = self.summary.cost_by_module, self.summary.retried_usd
        return cost.spend_table(Phrase("Cost by module"), parts, title, retried)

    @property
    def latency(self) -> Table:
        summary = self.summary
        times = summary.latency, summary.breakdown_ms
        return cost.latency_table(Phrase("Latency"), *times, title, summary.requests)

    @property
    def agents(self) -> list[Table]:
        """Rates, cost and latency by agent. With one agent they would only repeat the run's."""
        summary, titles = self.summary, cost.agent_title
        if len(summary.agents) < 2:
            return []
        parts, times = summary.cost_by_agent, (summary.agent_latency, summary.agent_breakdown_ms)
        tables = [
            agent_rates(summary.agents, self.counts[0].title, self.unread),
            cost.spend_table(Phrase("Cost by agent"), parts, titles, summary.retried_usd),
            cost.latency_table(Phrase("Latency by agent"), *times, titles, summary.requests),
        ]
        return list(filter(None, tables))

    def _rates(self, heading: Phrase, rows: list[Row]) -> Table:
        counted = Phrase("Every time") if self.run.repeats > 1 else title("pass")
        counted = Phrase("Sessions") if self.unread else counted
        return Table((heading, self.rate_title, counted, Phrase("95% interval")), rows)

    def _metric(self, name: str, rate: Rate) -> Row:
        note: Words = ""
        if is_rating(name, self.run.profile) and rate.mean is not None:
            note = Phrase("mean {mean} of 5", mean=amount(rate.mean))
        elif name == "user_satisfaction" and rate.scored:
            note = Phrase("{rate} responded", rate=amount(self.summary.response_rate, "share"))
        return _rate_row(name, title(name), rate, note=note)


def agent_rates(rates: Mapping[str, Rate], counted: Words, unread: bool) -> Table:
    share = title("no_fault") if unread else Phrase("Not at fault")
    head = (Phrase("Agent"), share, counted, Phrase("95% interval"))
    return Table(head, [_rate_row(name, name, rate) for name, rate in rates.items()])


def _playback_note(playback: Playback) -> Phrase:
    facts = {"file": playback.cassette, "recorded": playback.recorded}
    if playback.replayed:
        return Phrase(
            "Replayed from {file}: {replayed} model calls of the agent came from it, and {recorded}"
            " were added. Times are not the model's, and the spend is that of the recording.",
            replayed=playback.replayed,
            **facts,
        )
    if playback.recording:
        return Phrase("Recorded {recorded} model calls of the agent in {file}.", **facts)
    return Phrase("No model call of the agent was answered from {file}.", **facts)


def _rate_row(name: str, label: Words, rate: Rate, total: int = 0, note: Words = "") -> Row:
    counts = f"{rate.passed:,}/{total or rate.scored:,}"
    cells = (amount(rate.rate, "share"), counts, between(rate.low, rate.high))
    note = _listed(
        note,
        rate.blocked and Phrase("{n} blocked", n=amount(rate.blocked)),
        rate.unscored and Phrase("{n} unscored", n=amount(rate.unscored)),
    )
    return Row(name, label, cells, note, rate.rate, rate)


def _listed(*notes: object) -> Words:
    return joined("; ", filter(None, notes)) if any(notes) else ""
