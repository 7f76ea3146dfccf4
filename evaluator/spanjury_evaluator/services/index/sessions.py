"""Which session each stored span belongs to, so that none is counted twice."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from spanjury.attributes import FEEDBACK_EVENT
from spanjury_collector.records import Log
from spanjury_collector.store.sessions import StoredLog, StoredSpan


@dataclass(slots=True)
class Session:
    id: str
    spans: list[StoredSpan] = field(default_factory=list)
    logs: list[StoredLog] = field(default_factory=list)
    # When a trace that once passed for this session's, and belongs to another, last grew.
    disowned_ms: int = 0


class Owners:
    """Shares out some traces among the sessions that they name."""

    def __init__(
        self, spans: Mapping[str, list[StoredSpan]], logs: Mapping[str, list[StoredLog]]
    ) -> None:
        self._spans, self._logs = spans, logs
        self._shares = {
            trace: _share_out(trace, spans.get(trace, []), logs.get(trace, []))
            for trace in {*spans, *logs} - {""}
        }
        self._untraced = defaultdict(list)
        for each in logs.get("", ()):
            self._untraced[each.session].append(each)

    def nameless(self) -> set[str]:
        """The traces that name no session, and so are sessions themselves."""
        return {trace for trace, shares in self._shares.items() if trace in shares}

    def session(self, id: str, traces: Iterable[str]) -> Session:
        found = Session(id, logs=[*self._untraced.get(id, ())])
        for trace in sorted(self._shares.keys() & traces):
            spans, logs = self._spans.get(trace, []), self._logs.get(trace, [])
            if (own := self._shares[trace].get(id)) is not None:
                found.spans += own
                found.logs += logs
                continue
            # A rating may be given in the course of another session's work.
            found.logs += (each for each in logs if each.session == id)
            found.logs += (log for each in spans if each.session == id for log in _ratings(each))
            received = [each.received_ms for each in spans] + [each.received_ms for each in logs]
            found.disowned_ms = max(found.disowned_ms, *received)
        return found


def _share_out(
    trace: str, spans: list[StoredSpan], logs: list[StoredLog]
) -> dict[str, list[StoredSpan]]:
    """The spans that the reader gets for each session that owns a part of this trace.

    The outermost span with a session id names the owner. An id inside it is a framework's own id
    for the same work. Where one tree holds several sessions, the reader tells them apart.
    """
    names = {each.session for each in spans} - {""}
    if len(names) <= 1:
        logged = min(((e.log.time_ns, e.session) for e in logs if e.session), default=(0, trace))
        return {names.pop() if names else logged[1]: spans}

    spans = sorted(spans, key=lambda each: (each.span.start_ns, each.span.span_id))
    children = defaultdict(list)
    for each in spans:
        children[each.span.parent_id].append(each)
    ids = {each.span.span_id for each in spans}
    shares: dict[str, list[StoredSpan]] = defaultdict(list)
    unclaimed = {each.span.span_id: each for each in spans}
    for top in (each for each in spans if each.span.parent_id not in ids):
        tree, owners, pending = [], set(), [(top, False)]
        while pending:
            each, is_inside = pending.pop()
            tree.append(each)
            if each.session and not is_inside:
                owners.add(each.session)
            named = is_inside or bool(each.session)
            pending += ((child, named) for child in children[each.span.span_id])
        for owner in sorted(owners):
            shares[owner] += tree
        for each in tree if owners else ():
            del unclaimed[each.span.span_id]
    first = next(iter(shares), min(names))
    shares[first] += unclaimed.values()
    return dict(shares)


def _ratings(stored: StoredSpan) -> list[StoredLog]:
    return [
        StoredLog(
            stored.session,
            stored.received_ms,
            position,
            hash((stored.span.span_id, position)),
            Log("", "", event.time_ns, event.name, "", event.attributes),
        )
        for position, event in enumerate(stored.span.events)
        if event.name == FEEDBACK_EVENT
    ]
