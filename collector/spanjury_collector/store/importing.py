"""Loading OTLP files into the store."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path

from spanjury_collector.errors import BadRequest
from spanjury_collector.otlp.files import JSON, PROTOBUF, read_requests, suffix
from spanjury_collector.records import Receipt, Signal
from spanjury_collector.store import Store

_IN_FLIGHT = 32


@dataclass
class Imported:
    stored: Counter[Signal] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)  # invalid spans, and files with none
    faults: list[str] = field(default_factory=list)  # files that did not load
    sessions: list[str] = field(default_factory=list)  # the first few


def import_files(store: Store, paths: Sequence[Path]) -> Imported:
    """Load every file that can be read. Loading one again changes nothing."""
    result = Imported()
    began = store.query("SELECT now64(3) AS now")[0]["now"]
    pending: deque[tuple[Path, Signal, Future[Receipt]]] = deque()
    unused = dict.fromkeys(_files(paths))

    def settle(leave: int) -> None:
        while len(pending) > leave:
            file, signal, future = pending.popleft()
            try:
                receipt = future.result()
            except BadRequest as error:
                result.faults.append(f"{file}: {error}")
                continue
            if receipt != Receipt():
                unused.pop(file, None)
            result.stored[signal] += receipt.stored
            if receipt.rejected:
                result.warnings.append(f"{file}: rejected {receipt.reason}")

    for file in list(unused):
        try:
            for signal, request in read_requests(file):
                pending.append((file, signal, store.submit(signal, request)))
                settle(_IN_FLIGHT)
        except BadRequest as error:
            unused.pop(file, None)
            result.faults.append(f"{file}: {error}")
    settle(0)
    if unused:
        first, *others = unused
        more = f", nor do {len(others)} more files" if others else ""
        result.warnings.append(f"{first}: holds no OTLP spans or logs{more}")
    _, rows = store.table(
        "SELECT DISTINCT SessionId FROM otel_traces"
        " WHERE ReceivedAt >= {began:DateTime64(3)} AND SessionId != '' ORDER BY 1 LIMIT 6",
        {"began": began},
    )
    result.sessions = [session for (session,) in rows]
    return result


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from (file for file in sorted(path.rglob("*")) if suffix(file) in PROTOBUF + JSON)
        else:
            yield path
