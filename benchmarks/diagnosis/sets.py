"""Each set of runs, scored. A trial is one run's score, and whether that is right."""

import gzip
import json
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.diagnosis.planting import exchange, plant, says
from benchmarks.diagnosis.runs import SHARED, Row, as_run, attributed, score
from spanjury_collector.otlp.files import read_requests
from spanjury_collector.records import Signal
from spanjury_collector.store import open_store
from spanjury_evaluator.datasets.parsing import parse_case
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Cause, Score
from spanjury_evaluator.traces.rebuild import read_traces
from tests.frameworks.scenarios import scenarios


@dataclass(frozen=True)
class Trial:
    set: str
    name: str
    score: Score
    is_right: bool
    sort: str = ""  # of a planted fault

    @property
    def is_named(self) -> bool:
        return self.score.cause is not None and self.score.cause.origin != "unknown"


def planted(rows: Iterable[Row], wordings: str) -> Iterator[Trial]:
    """Right means the origin, and the very message in which the fault was planted."""
    for row in (row for row in rows if row["success"]):
        for sort, fault in plant(row, wordings):
            for labelled in (True, False):
                scored = fault.run.score(labelled=labelled)
                cause = scored.cause
                found = cause and (cause.origin, fault.run.message_of(cause))
                name = "Planted, with labels" if labelled else "Planted, no labels"
                name += "" if labelled or fault.shows_unlabelled else ", looks healthy"
                yield Trial(name, row["id"], scored, found == (fault.origin, fault.step), sort)


def real_runs(rows: Iterable[Row]) -> Iterator[Trial]:
    """tau-bench's tools are sound, so a failure is the model's or the simulated user's."""
    for row in rows:
        run = as_run(row)
        bare = run.score(labelled=False)
        if row["success"]:
            yield Trial("Successful runs: no alarm", row["id"], bare, bare.status != "fail")
            continue
        yield Trial("Failed runs: flagged with no labels", row["id"], bare, bare.status == "fail")
        scored = run.score()
        is_right = scored.cause is not None and scored.cause.origin in ("model", "user")
        yield Trial("Failed runs: model or user", row["id"], scored, is_right)


def labelled_steps(rows: Iterable[Row]) -> Iterator[Trial]:
    for row in rows:
        run = attributed(row)
        scored = run.score()
        causes = [cause for cause in (scored.cause, *scored.other_causes) if cause]
        hits = [c.origin != "unknown" and run.message_of(c) == row["failing_step"] for c in causes]
        if row["source"] == "agentrx":
            yield Trial("AgentRx: the step", row["id"], scored, any(hits[:1]))
            yield Trial("AgentRx: among the first three", row["id"], scored, any(hits[:3]))
        else:
            is_sure = bool(causes) and causes[0].certainty == "observed"
            yield Trial("Who&When: the step", row["id"], scored, any(hits[:1]))
            yield Trial(
                "Who&When: not wrong as observed", row["id"], scored, not is_sure or hits[0]
            )


def frameworks() -> Iterator[Trial]:
    """Right means the module, the origin and the agent. A provider's fault has no module."""
    recorded = scenarios()
    requests: list[tuple[Signal, bytes]] = [
        ("traces", gzip.decompress(each.recording.read_bytes())) for each in recorded
    ]
    traces = _read(requests, [each.session for each in recorded])
    for each in recorded:
        trace = traces[each.session]
        scored, bare = score(trace, parse_case(each.case)), score(trace, None)
        if not each.truth:
            is_quiet = bare.status != "fail" and not (scored.cause or scored.lucky)
            yield Trial("Healthy framework agents: no alarm", each.session, bare, is_quiet)
            continue
        for name, found in (("with labels", scored), ("no labels", bare)):
            is_right = _verdict(found.cause) == each.truth
            yield Trial(
                f"Framework agents, {name}", each.session, found, is_right, each.fault or ""
            )


def _verdict(cause: Cause | None) -> dict[str, object] | None:
    if cause is None:
        return None
    return {"module": cause.counts_against, "origin": cause.origin, "agent": cause.agent}


def captures() -> Iterator[Trial]:
    """Most captures have one tool that raises. No other cause may be named."""
    files = sorted(SHARED.glob("captures/*/expected.json"))
    truths = [json.loads(file.read_text("utf-8")) for file in files]
    sent = (read_requests(file) for file in sorted(SHARED.glob("captures/*/[0-9]*")))
    traces = _read([r for each in sent for r in each], [truth["session_id"] for truth in truths])
    for file, truth in zip(files, truths, strict=True):
        scored = score(traces[truth["session_id"]], None)
        raised = {call["name"] for call in truth["tool_calls"] if not call["ok"]}
        causes = (cause for cause in (scored.cause, *scored.other_causes) if cause)
        is_quiet = all(cause.facts.get("tool") in raised for cause in causes)
        yield Trial("Captures of 20 libraries: no false alarm", file.parent.name, scored, is_quiet)


def tool_results() -> Iterator[Trial]:
    """Whether an error that is returned as an ordinary result is told from data."""
    listed = tomllib.loads(Path(__file__).with_name("results.toml").read_text("utf-8"))
    for sort, name in (
        ("errors", "Errors as results: seen as errors"),
        ("healthy", "Results that mention errors: no alarm"),
    ):
        for tool, _, result in (line.partition("|") for line in listed[sort]):
            messages = [{"role": "user", "content": "?"}, *exchange(tool, {}, result), says(".")]
            run = as_run(
                {"id": "s", "messages": messages, "expected_actions": [], "expected_outputs": []}
            )
            is_right = (run.trace.tool_calls[0].ok is False) == (sort == "errors")
            yield Trial(name, result, run.score(labelled=False), is_right)


def _read(requests: list[tuple[Signal, bytes]], sessions: list[str]) -> dict[str, EvalTrace]:
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder) / "home") as store:
        for receipt in [store.submit(*request) for request in requests]:
            receipt.result()
        return read_traces(store, sessions)
