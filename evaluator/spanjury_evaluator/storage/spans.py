"""Questions about the raw spans, which cannot wait for the index or fall outside it."""

from spanjury_collector.store import Store

_LATEST = """
SELECT if(Named = '', TraceId, Named) AS Id FROM (
    SELECT TraceId, argMinIf(SessionId, Timestamp, SessionId != '') AS Named, max(Timestamp) AS Last
    FROM (
        SELECT TraceId, SessionId, Timestamp FROM otel_traces
        ORDER BY toStartOfMinute(Timestamp) DESC LIMIT 20000
    ) GROUP BY TraceId
) GROUP BY Id ORDER BY max(Last) DESC LIMIT {most:UInt32}
"""


def latest_sessions(store: Store, most: int = 20) -> list[str]:
    """Also those in which the reader finds no turn, which is what `doctor` must explain."""
    return [row["Id"] for row in store.query(_LATEST, {"most": most})]
