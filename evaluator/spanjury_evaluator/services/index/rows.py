"""A session's rows in the index: the reader's EvalTrace, and what the rules find in it."""

import re
from collections.abc import Mapping
from typing import Any

import orjson

from spanjury.attributes import RUN_ID
from spanjury.masking import mask_values, may_have_secrets, unmask
from spanjury_collector.records import Span
from spanjury_collector.store.erasure import USER_KEYS
from spanjury_evaluator.analysis.aggregate import COSTS
from spanjury_evaluator.analysis.folding import blamed
from spanjury_evaluator.analysis.issues import cause_to_group
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.domain.trace import EvalTrace, Turn, known_total
from spanjury_evaluator.domain.values import as_text
from spanjury_evaluator.domain.verdict import Cause, Score
from spanjury_evaluator.metrics.measures import measure_spend
from spanjury_evaluator.services.index.checks import case_of, faults_in, held
from spanjury_evaluator.services.index.failures import failure_row, prompt_checksums
from spanjury_evaluator.services.index.reading import trace_of
from spanjury_evaluator.services.index.sessions import Session
from spanjury_evaluator.services.index.steps import TOKENS, kept_text, step_rows
from spanjury_evaluator.storage.index import FAILURES, FINDINGS, SESSIONS, STEPS, TURNS, Ruling

Row = dict[str, Any]

# The most characters that are kept of a turn's texts, and of those in a list of sessions.
TURN_CHARACTERS = 10_000
PREVIEW_CHARACTERS = 1000

# A remote agent's spans can arrive before the span that marks their turn as replayed.
_REPLAYED_ID = re.compile(r"eval-[0-9a-f]{20}")
# A model gateway that traces its calls would report the judge's as sessions.
_JUDGES_WORDS = "\n\nJudge the data above. Write your reasoning in "
_RECORDED = ("Input", "Output", "Error", "Comment", "Evidence", "Facts", "Fault")


class RowMaker:
    """Gives each table's rows as JSON. `stamp` holds the columns that every row has."""

    def __init__(self, settings: Settings) -> None:
        self._rules, self._prices = settings.traces, settings.prices
        self._scorer = Scorer(profile="production")

    def of(
        self, stamp: Row, start_ns: int, session: Session, ruling: Ruling | None = None
    ) -> dict[str, list[bytes]]:
        trace = trace_of(session, self._rules)
        if not trace.turns:  # this row withdraws an earlier one
            moved = 0 if session.spans else session.disowned_ms
            row = {"Deleted": True, "StartNs": start_ns, "ReceivedMs": moved}
            return _encoded({SESSIONS: [row]}, stamp)
        facts = _as_sent(session)
        facts["Production"] = is_production = not (
            facts["RunId"]
            or _REPLAYED_ID.fullmatch(session.id)
            or _JUDGES_WORDS in (trace.turns[0].input or "")
        )
        spans = {each.span.span_id: each.span for each in session.spans}
        score = self._score(trace) if is_production else None
        tables = self._tables(trace, score, ruling, facts, spans)
        if not _needs_masking(tables, trace):
            return _encoded(tables, stamp)
        # The rules see what was really said, and the index gets it masked.
        trace, score = mask_values((trace, score and self._score(unmask(trace))))
        return _encoded(self._tables(trace, score, ruling, facts, spans), stamp)

    def unread(self, stamp: Row, start_ns: int, why: str) -> dict[str, list[bytes]]:
        times = dict.fromkeys(("StartNs", "LastTurnNs", "EndNs"), start_ns)
        row: Row = {**times, "ReceivedMs": start_ns // 10**6}
        row |= {"Production": True, "Status": "unscored", "Error": why}
        return _encoded({SESSIONS: [row]}, stamp)

    def _score(self, trace: EvalTrace) -> tuple[Score, dict[str, bool]]:
        case = case_of(trace)
        score = self._scorer.score_by_rules(case, trace)
        return score, held(score, case)

    def _tables(
        self,
        trace: EvalTrace,
        scored: tuple[Score, dict[str, bool]] | None,
        ruling: Ruling | None,
        facts: Row,
        spans: Mapping[str, Span],
    ) -> dict[str, list[Row]]:
        measures = measure_spend(trace, self._prices)
        place = {"Service": facts["ServiceName"], "Production": facts["Production"]}
        turns, steps, free = [], [], set(measures.no_model_span)
        for index, (turn, cost) in enumerate(zip(trace.turns, measures.cost, strict=True)):
            own = step_rows(turn, place | {"Turn": index + 1}, spans, self._prices)
            unstated = {name: 1 for name in COSTS if name not in cost} if index in free else {}
            figures = {
                "Cost": cost,
                "Free": unstated,
                "AgentMs": measures.agent_ms[index],
                **_spend(own),
            }
            shared = {name: facts[name] for name in ("ServiceName", "Production")}
            turns.append(_turn(turn) | figures | shared)
            steps += own
        session = facts | _session(trace, turns, steps)
        findings, failures = [], []
        if scored:
            score, session["Held"] = scored
            faults = faults_in(score)
            session["Status"] = score.status
            session["Cause"] = blamed(score.cause) if score.cause else ""
            session["Fault"] = faults[0].model_dump_json() if faults else ""
            # A transcript has no times, so it cannot show which prompt came first.
            is_timed = session["SlowestTurnMs"] is not None
            session["Prompts"] = prompt_checksums(trace) if is_timed else {}
            cause = _deciding_cause(score, ruling, session)
            by_span = {row["SpanId"]: row for row in steps if row["SpanId"]} if faults else {}
            if cause:
                turn = trace.turns[min(cause.turn or len(turns), len(turns)) - 1]
                failures.append(failure_row(cause, turn.start_ns, session, measures))
            for fault in faults:
                step = by_span.get(fault.span_id, {})
                at = step or turns[(fault.turn or len(turns)) - 1]
                if fault is score.cause and fault.counts_against:
                    session["CauseAgent"] = step.get("Agent")
                findings.append(
                    {name: at[name] for name in ("StartNs", "ServiceName", "Agent")}
                    | {"Turn": fault.turn or step.get("Turn"), "Step": step.get("Name")}
                    | {"SpanId": fault.span_id, "Module": fault.module, "Kind": fault.kind}
                    | {"IsCause": fault is score.cause, "Evidence": fault.evidence}
                    | {"Origin": fault.origin, "Certainty": fault.certainty}
                    | {"Facts": as_text(fault.facts)}
                )
        for rows in (turns, steps, findings):
            for position, row in enumerate(rows, 1):
                row["Position"] = position
        return {
            SESSIONS: [session],
            TURNS: turns,
            STEPS: steps,
            FINDINGS: findings,
            FAILURES: failures,
        }


def _deciding_cause(score: Score, ruling: Ruling | None, session: Row) -> Cause | None:
    """A sampled result stands in for the rules', until the session gains a turn."""
    if ruling and ruling.at_ms >= min(session["LastTurnNs"] // 10**6, session["ReceivedMs"]):
        return Cause.model_validate_json(ruling.fault) if ruling.fault else None
    return cause_to_group(score)


def _needs_masking(tables: Mapping[str, list[Row]], trace: EvalTrace) -> bool:
    """Masking a whole trace is slow, so first see whether the text to be kept has a credential."""
    texts = {row.get(name) for rows in tables.values() for row in rows for name in _RECORDED}
    texts.update(each["Arguments"] for row in tables[STEPS] for each in row.get("Requests", ()))
    kept = list(filter(None, texts))
    if not may_have_secrets("\n".join(kept)):
        return False
    suspect = [text for text in kept if may_have_secrets(text)]
    values = [suspect, *(step.input for step in trace.find("tool"))]
    return mask_values(values) != values


def _liked(trace: EvalTrace) -> bool | None:
    """Whether no rating of the session is bad; None if it has no rating."""
    ratings = [rating.positive for rating in trace.feedback if rating.positive is not None]
    return all(ratings) if ratings else None


def _as_sent(session: Session) -> Row:
    """What a session's row takes from the spans themselves."""
    stored = sorted(session.spans, key=lambda each: (each.span.start_ns, each.span.span_id))
    spans = [each.span for each in stored]

    def first(*keys: str) -> str | None:
        stated = (text for key in keys for span in spans if (text := span.attributes.get(key)))
        return next(stated, None)

    return {
        "StartNs": spans[0].start_ns,
        "EndNs": min(max(span.start_ns + (span.duration_ns or 0) for span in spans), 2**63 - 1),
        "ReceivedMs": max([e.received_ms for e in stored] + [e.received_ms for e in session.logs]),
        "Records": len(spans) + len({each.id for each in session.logs}),
        "ServiceName": spans[0].service,
        "ServiceVersion": stored[0].service_version or None,
        "UserId": first(*USER_KEYS),
        "RunId": first(RUN_ID),
        "SlowestSpanMs": max(span.duration_ns or 0 for span in spans) / 1e6,
    }


def _turn(turn: Turn) -> Row:
    return {
        "StartNs": turn.start_ns,
        "TraceId": turn.trace_id,
        "SpanId": turn.span_id,
        "Agent": turn.agent,
        "DurationMs": turn.duration_ms,
        "FirstTokenMs": turn.first_token_ms,
        "ModuleMs": turn.module_ms,
        "Failed": _first_error(turn) is not None,
        "Input": kept_text(turn.input, TURN_CHARACTERS),
        "Output": kept_text(turn.output, TURN_CHARACTERS),
        "Error": kept_text(turn.error, TURN_CHARACTERS),
    }


def _session(trace: EvalTrace, turns: list[Row], steps: list[Row]) -> Row:
    calls = [row for row in steps if row["Kind"] == "model"]
    outcomes = [call.ok for call in trace.tool_calls]
    times = (turn.duration_ms for turn in trace.turns if turn.duration_ms is not None)
    texts = {
        "Input": trace.turns[0].input,
        "Output": trace.turns[-1].output,
        "Error": next(filter(None, map(_first_error, trace.turns)), None),
        "Comment": next((rating.comment for rating in trace.feedback if rating.comment), None),
    }
    return {
        "LastTurnNs": trace.turns[-1].start_ns,
        "Complete": trace.complete,
        "Agent": trace.agent,
        "Agents": sorted({row["Agent"] for row in steps} - {None}),
        "Tools": sorted({call.name for call in trace.tool_calls}),
        "Turns": len(turns),
        "FailedTurns": sum(turn.error is not None for turn in trace.turns),
        "ModelCalls": trace.model_calls,
        "CallsWithUsage": trace.calls_with_usage,
        **{column: known_total(row[column] for row in calls) for column in TOKENS},
        **_spend(calls),
        "ToolCalls": len(outcomes),
        "FailedToolCalls": None if None in outcomes else outcomes.count(False),
        "SlowestTurnMs": max(times, default=None),
        "Failed": any(row["Failed"] for row in turns),
        "Liked": _liked(trace),
        **{column: kept_text(text, PREVIEW_CHARACTERS) for column, text in texts.items()},
    }


def _spend(steps: list[Row]) -> Row:
    costs = [row["Usd"] for row in steps if row["Kind"] == "model"]
    priced = [usd for usd in costs if usd is not None]
    return {"Usd": sum(priced) if priced else None, "UnpricedCalls": costs.count(None)}


def _first_error(turn: Turn) -> str | None:
    return turn.error or next((step.error for step in turn.steps if step.ok is False), None)


def _encoded(tables: Mapping[str, list[Row]], stamp: Row) -> dict[str, list[bytes]]:
    return {table: [orjson.dumps(row | stamp) for row in rows] for table, rows in tables.items()}
