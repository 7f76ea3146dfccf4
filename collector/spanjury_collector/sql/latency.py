"""Exclusive time by module, from the derived columns alone.

Each trace's span starts and ends are sorted, and a running sum counts the open spans of every
module, 16 bits for each. The time up to the next start or end goes to the first module in
`TIME_ORDER` that has one open. Repeated spans change nothing, so the table needs no FINAL.
"""

from spanjury.attributes import Module
from spanjury_collector.sql.columns import quoted
from spanjury_collector.sql.expressions import START
from spanjury_collector.sql.keys import DECIDING_MODULES, TIME_ORDER

_MODULES = TIME_ORDER[::-1]  # the higher a module's bits, the sooner it wins
_MODEL = len(_MODULES)
_NONE = _MODEL + 1

# Two instrumentors can put the same model call in two traces. The bare one is left out.
COPIED_TRACES = """
SELECT lone.TraceKey FROM (
    SELECT SessionId, ScopeName, Timestamp, Duration FROM otel_traces
    WHERE Role = 'model' AND ParentSpanId != ''
) AS held JOIN (
    SELECT SessionId, ScopeName, Timestamp, Duration, TraceKey FROM otel_traces
    WHERE Role = 'model' AND ParentSpanId = '' AND SessionId != ''
) AS lone USING SessionId
WHERE lone.ScopeName != held.ScopeName AND lone.Timestamp
    BETWEEN held.Timestamp AND held.Timestamp + toIntervalNanosecond(held.Duration)
"""


def _unit(field: int) -> str:
    return f"toInt128('{1 << 16 * field}')"


def _winner() -> str:
    """The position in `_MODULES`, from 1, of the module that takes a moment."""
    inside = "".join(
        f"toUInt16(bitShiftRight(open, {16 * _MODULES.index(m)})) > 0, {_MODULES.index(m) + 1}, "
        for m in DECIDING_MODULES
    )
    model = f"multiIf({inside}{_MODULES.index(Module.GENERATION) + 1})"
    others = "".join(f"open >= {_unit(field)}, {field + 1}, " for field in reversed(range(_MODEL)))
    return f"multiIf(open >= {_unit(_MODEL)}, {model}, {others}{_MODEL + 1})"


def module_latency() -> str:
    # A change is a time, 3 bits for the field, and 1 that tells a start from an end.
    steps = ", ".join(f"-{_unit(field)}, {_unit(field)}" for field in range(_NONE))
    step = f"[{steps}, toInt128(0)][bitAnd(change, 15) + 1]"
    return f"""
SELECT Day, Began AS Timestamp, if(Session = '', Trace, Session) AS SessionId, Trace AS TraceId,
    Service AS ServiceName, [{quoted([*_MODULES, "other"])}][winner] AS Module, spent / 1e6 AS Ms
FROM (
    SELECT Day, min(Timestamp) AS Began, any(TraceId) AS Trace, any(ServiceName) AS Service,
        argMinIf(SessionId, Timestamp, SessionId != '') AS Session,
        arraySort(arrayConcat(
            groupArrayIf(begins * 16 + field * 2 + 1, field < {_NONE}),
            groupArrayIf(ends * 16 + field * 2, field < {_NONE}),
            [min(begins) * 16 + {_NONE * 2}, max(ends) * 16 + {_NONE * 2}]
        )) AS changes,
        arrayCumSum(arrayMap(change -> {step}, arrayPopBack(changes))) AS opens,
        arrayReduce('sumMap', [arrayMap(open -> {_winner()}, opens)],
            [arrayPopFront(arrayDifference(arrayMap(c -> bitShiftRight(c, 4), changes)))]) AS totals
    FROM (
        SELECT toDate(toStartOfMinute(Timestamp)) AS Day, Timestamp, TraceKey, TraceId, SessionId,
            ServiceName, Role, {START} - (toInt64(Day) - 1) * 86400000000000 AS begins,
            begins + toInt64(if(Untimed, 0, least(Duration, {1 << 57}))) AS ends,
            if(Role = 'model' AND Module = 'generation', {_MODEL},
                transform(Module, [{quoted(_MODULES)}], {list(range(_MODEL))}, {_NONE})) AS field
        FROM otel_traces
    )
    GROUP BY Day, TraceKey
    HAVING max(field < {_NONE} OR Role = 'agent') AND any(TraceKey) NOT IN ({COPIED_TRACES})
)
ARRAY JOIN totals.1 AS winner, totals.2 AS spent
"""
