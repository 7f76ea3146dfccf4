"""The rows of a window of time, as pieces of SQL. `Window.parameters` gives their values."""

from typing import Literal

_FROM, _UNTIL = "{start:DateTime64(3, 'UTC')}", "{end:DateTime64(3, 'UTC')}"
_IN_WINDOW = f"At >= {_FROM} AND At < {_UNTIL} AND {{agent:String}} IN ('', Service)"

# Conditions on the tables of the index: its present rows, and those of them in the window.
INDEXED = "Fingerprint = {fingerprint:String} AND NOT Deleted"
TIMED = f"{INDEXED} AND Timestamp >= {_FROM} AND Timestamp < {_UNTIL}"

# Each of these has an At, and a Service: the `service.name` that production knows an agent by.
TURNS = f"""(
    SELECT *, Timestamp AS At, ServiceName AS Service FROM index_turns FINAL
    WHERE {TIMED} AND Production AND {_IN_WINDOW})"""
MODEL_CALLS = f"""(
    SELECT *, Timestamp AS At FROM index_steps FINAL
    WHERE {TIMED} AND Kind = 'model' AND Production AND {_IN_WINDOW})"""
SESSIONS = f"""(
    SELECT *, fromUnixTimestamp64Milli(least(intDiv(LastTurnNs, 1000000), ReceivedMs), 'UTC') AS At,
        ServiceName AS Service
    FROM index_sessions FINAL WHERE {INDEXED} AND Production AND {_IN_WINDOW})"""
SAMPLED = f"""(
    SELECT *, Agent AS Service FROM sampled_sessions FINAL WHERE {_IN_WINDOW} AND NOT Replaced)"""
# Format 1 kept ratings in a table of their own, where they may have outlived their spans.
RATED = f"""(
    SELECT Timestamp AS At, ServiceName AS Service, SessionId, assumeNotNull(Liked) AS Good
    FROM index_sessions FINAL WHERE {INDEXED} AND Production AND Liked IS NOT NULL AND {_IN_WINDOW}
    UNION ALL SELECT At, Agent AS Service, SessionId, Liked FROM rated_sessions FINAL
    WHERE {_IN_WINDOW} AND SessionId NOT IN (
        SELECT SessionId FROM index_sessions FINAL
        WHERE {INDEXED} AND SessionId IN (SELECT SessionId FROM rated_sessions)))"""

# Rates come from whatever knows most: the sample if a judge or the user's own metrics read it,
# and otherwise the rules' findings on every session, with the sample for those that have expired.
Basis = Literal["judge", "metrics", "rules"]
SCORED: dict[Basis, str] = {
    "judge": f"(SELECT * FROM {SAMPLED} WHERE Judged OR Skipped)",
    "metrics": SAMPLED,
    "rules": f"""(
        SELECT At, Service, SessionId, Status, Cause, Held, 1. AS Weight, 1. AS SampleRate,
            true AS Drawn, false AS Skipped, false AS Judged FROM {SESSIONS}
        UNION ALL SELECT At, Service, SessionId, Status, Cause, Held, Weight, SampleRate, Drawn,
            Skipped, Judged
        FROM {SAMPLED} WHERE NOT (Judged OR Skipped)
            AND SessionId NOT IN (SELECT SessionId FROM index_sessions FINAL WHERE {INDEXED}))""",
}
