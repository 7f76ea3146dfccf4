"""Runs and their results in the store."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.analysis.folding import blamed, fold
from spanjury_evaluator.analysis.issues import group
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.run import CaseResult, FullRun, NoSuchRun, Page, Run, now
from spanjury_evaluator.storage.records import RecordStore

# A live run saves its progress every second. One that is silent this long has died.
SILENCE = timedelta(minutes=2)

ROWS_PER_INSERT = 2000

# The counts of interrupted runs, by run id and the time of its last result. Counting is slow for
# a large run, and a dashboard asks for it on every page.
_counted: dict[tuple[str, int], dict[str, Any]] = {}


class Pointer(Record):
    run_id: str


class Archive:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.baselines = RecordStore(store, "baseline", Pointer)  # by name
        self.cancellations = RecordStore(store, "cancellation", Pointer)  # by run id

    def save(self, run: Run) -> None:
        row = {
            "RunId": run.id,
            "Version": time.time_ns(),
            "CreatedAt": run.created_at,
            "Name": run.name or "",
            "Kind": run.kind,
            "Agent": run.agent,
            "Scope": run.scope,
            "Body": run.model_dump_json(exclude={"cases"}),
        }
        self.store.insert("eval_runs", [row])

    def save_results(self, run_id: str, results: Sequence[CaseResult]) -> None:
        """Store results. Each replaces any earlier one at its position in the run."""
        # A finished result was masked when it was scored.
        results = [_masked(each) if each.status == "pending" else each for each in results]
        for start in range(0, len(results), ROWS_PER_INSERT):
            batch = results[start : start + ROWS_PER_INSERT]
            self.store.insert("eval_results", [_result_row(run_id, result) for result in batch])

    def get(self, run_id: str) -> Run | None:
        """The run with exactly this id, as it was last saved."""
        sql = "SELECT Body FROM eval_runs FINAL WHERE RunId = {id:String}"
        rows = self.store.query(sql, {"id": run_id})
        return Run.model_validate_json(rows[0]["Body"]) if rows else None

    def find(self, reference: str) -> Run:
        """The run with this id, baseline name, name or start of an id; or `latest`."""
        if reference == "latest":
            found = self._runs("Kind != 'sample'", {}, limit=1)
        else:
            baseline = self.baselines.get(reference)
            wanted = {"text": baseline.run_id if baseline else reference}
            found = self._runs("RunId = {text:String} OR Name = {text:String}", wanted, limit=1)
            if not found and reference:
                found = self._runs("startsWith(RunId, {text:String})", wanted, limit=2)
        if len(found) > 1:
            raise UserError(
                "more than one run's id starts with {reference!r}; give more of it",
                reference=reference,
            )
        if not found:
            raise NoSuchRun(
                "no run {reference!r} is stored; `spanjury runs list` shows the runs",
                reference=reference,
            )
        return self._with_issues(found[0])

    def _with_issues(self, run: Run) -> Run:
        """Format 1 stored no issues, and deleting a session takes them out of its run."""
        if run.summary.issues or not run.summary.failed:
            return run
        failed = self._results("RunId = {run:String} AND Status = 'fail'", {"run": run.id}, False)
        issues = group(fold(map(_masked, failed)))
        return run.model_copy(update={"summary": run.summary.model_copy(update={"issues": issues})})

    def runs(
        self,
        *,
        agent: str | None = None,
        scope: str | None = None,
        kinds: Sequence[str] = ("replay", "recorded"),
        limit: int = 20,
        offset: int = 0,
    ) -> Page[Run]:
        """Runs, newest first."""
        values = {"Agent": agent, "Scope": scope}
        where = " AND ".join(["Kind IN {kinds:Array(String)}", *_equalities(values)])
        parameters = {**values, "kinds": list(kinds)}
        [found] = self.store.query(
            f"SELECT count() AS total FROM eval_runs FINAL WHERE {where}", parameters
        )
        return Page(self._runs(where, parameters, limit, offset), found["total"])

    def agents(self) -> list[str]:
        """The agents that have runs."""
        rows = self.store.query("SELECT DISTINCT Agent FROM eval_runs ORDER BY Agent")
        return [row["Agent"] for row in rows]

    def results(self, run_id: str, *, traces: bool = False) -> list[CaseResult]:
        """Every result of a run, in order. Traces are large, so they come only on request."""
        return self._results("RunId = {run:String}", {"run": run_id}, traces)

    def results_as_json_lines(self, run_id: str) -> bytes:
        """Without their traces, for a reader that decodes only the fields that it needs."""
        sql = "SELECT Body FROM eval_results FINAL WHERE RunId = {run:String} ORDER BY Position"
        return self.store.raw(sql, {"run": run_id}, format="TSVRaw")

    def page(
        self,
        run_id: str,
        *,
        status: str | None = None,
        cause: str | None = None,
        scene: str | None = None,
        case_id: str | None = None,
        search: str = "",
        limit: int = 25,
        offset: int = 0,
        traces: bool = False,
    ) -> Page[CaseResult]:
        """One page of the results that pass every filter."""
        values = {
            "RunId": run_id,
            "Status": status,
            "Cause": cause,
            "Scene": scene,
            "CaseId": case_id,
        }
        conditions = _equalities(values)
        if search:
            conditions.append("positionCaseInsensitiveUTF8(Text, {search:String}) > 0")
        where, parameters = " AND ".join(conditions), {**values, "search": search}
        # Positions first: FINAL would read the large columns of every row before it filtered.
        [found] = self.store.query(
            f"SELECT arraySlice(arraySort(groupArray(Position)), {offset + 1:d}, {limit:d})"
            f" AS page, count() AS total FROM eval_results FINAL WHERE {where}",
            parameters,
        )
        return Page(list(self.at(run_id, found["page"], traces=traces).values()), found["total"])

    def at(
        self, run_id: str, positions: Sequence[int], *, traces: bool = True
    ) -> dict[int, CaseResult]:
        """The results at these positions, in order."""
        where = "RunId = {run:String} AND Position IN {positions:Array(UInt32)}"
        found = self._results(where, {"run": run_id, "positions": list(positions)}, traces)
        return {result.position: result for result in found}

    def full(self, run: Run, *, traces: bool = True) -> FullRun:
        results = self.results(run.id, traces=traces)
        if run.format_version == 1:  # which stored results as they came
            results = list(map(_masked, results))
        counted = run.model_copy(update=_counts(results)) if run.status == "running" else run
        return FullRun(**dict(counted), cases=tuple(results))

    def _runs(
        self, where: str, parameters: dict[str, Any], limit: int, offset: int = 0
    ) -> list[Run]:
        rows = self.store.query(
            f"SELECT Body FROM eval_runs FINAL WHERE {where}"
            f" ORDER BY CreatedAt DESC LIMIT {limit:d} OFFSET {offset:d}",
            parameters,
        )
        return [self._as_it_stands(Run.model_validate_json(row["Body"])) for row in rows]

    def _as_it_stands(self, run: Run) -> Run:
        if run.status != "running":
            return run
        has_ended = run.worker is not None and run.worker.is_alive() is False
        if not has_ended and now() - run.updated_at <= SILENCE:
            return run
        [last] = self.store.query(
            "SELECT max(Version) AS version FROM eval_results WHERE RunId = {run:String}",
            {"run": run.id},
        )
        if (key := (run.id, last["version"])) not in _counted:
            _counted[key] = _counts(self.results(run.id))
        return run.model_copy(update={"status": "interrupted", **_counted[key]})

    def _results(self, where: str, parameters: dict[str, Any], traces: bool) -> list[CaseResult]:
        body = """concat('{"trace":', Trace, ',', substring(Body, 2))""" if traces else "Body"
        rows = self.store.query(
            f"SELECT {body} AS Json FROM eval_results FINAL WHERE {where} ORDER BY Position",
            parameters,
        )
        return [CaseResult.model_validate_json(row["Json"]) for row in rows]


def _masked(result: CaseResult) -> CaseResult:
    from spanjury_evaluator.diagnosis.masking import masked  # slow to import

    return masked(result)


def _equalities(values: dict[str, Any]) -> list[str]:
    return [f"{name} = {{{name}:String}}" for name, value in values.items() if value is not None]


def _counts(results: Sequence[CaseResult]) -> dict[str, Any]:
    """The stored figures of a run that is under way, or that died, lag behind its results."""
    finished = sum(result.status != "pending" for result in results)
    return {"summary": summarize(results), "finished": finished}


def _result_row(run_id: str, result: CaseResult) -> dict[str, object]:
    trace = result.trace
    answers = [turn.output or "" for turn in trace.turns] if trace else []
    evidence = [result.cause.evidence, result.cause.evidence_zh] if result.cause else []
    return {
        "RunId": run_id,
        "Position": result.position,
        "Version": time.time_ns(),
        "CaseId": result.id,
        "SessionId": result.session_id or "",
        "Status": result.status,
        "Cause": blamed(result.cause) if result.cause else "",
        "Scene": result.case.scene or "",
        "Text": "\n".join([result.id, *result.case.outline, *answers, *evidence]),
        "Body": result.model_dump_json(exclude={"trace"}),
        "Trace": trace.model_dump_json(exclude_computed_fields=True) if trace else "null",
    }
