"""Reading sessions' spans in batches of a bounded size."""

from collections.abc import Iterator, Mapping, Sequence

from spanjury_collector.store.sessions import as_telemetry
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.services.index.sessions import Owners, Session
from spanjury_evaluator.storage.index import IndexStorage, Traces
from spanjury_evaluator.traces.rebuild import rebuild

BATCH_BYTES = 32 << 20  # a larger session is a batch of its own


def size_of(traces: Traces) -> int:
    return sum(extent.size for extent in traces.values())


def in_batches(sessions: Mapping[str, Traces]) -> Iterator[dict[str, Traces]]:
    batch: dict[str, Traces] = {}
    held = 0
    for id, traces in sessions.items():
        if batch and held + size_of(traces) > BATCH_BYTES:
            yield batch
            batch, held = {}, 0
        batch[id] = traces
        held += size_of(traces)
    if batch:
        yield batch


def trace_of(session: Session, rules: TraceRules) -> EvalTrace:
    return rebuild(session.id, as_telemetry(session.spans, session.logs), rules)


def read_indexed(
    storage: IndexStorage, ids: Sequence[str], rules: TraceRules
) -> Iterator[list[EvalTrace]]:
    """The sessions as the index has them, a batch at a time."""

    def read(batch: Mapping[str, Traces]) -> list[EvalTrace]:
        owners = Owners(*storage.telemetry(batch, None))
        return [trace_of(owners.session(id, traces), rules) for id, traces in batch.items()]

    return map(read, in_batches(storage.traces(ids)))
