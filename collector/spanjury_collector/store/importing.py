"""Loading files into the store."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

from spanjury_collector.errors import BadRequest
from spanjury_collector.formats.reading import WHAT_IS_READ, Reading
from spanjury_collector.formats.spans import ImportedSpan
from spanjury_collector.formats.transcripts import MAX_PROMPTS
from spanjury_collector.otlp.files import PROTOBUF, RECORDS, read_requests, suffix
from spanjury_collector.phrases import Phrase, at
from spanjury_collector.records import Receipt, Signal
from spanjury_collector.store import Store
from spanjury_collector.store.sessions import rows_for

_IN_FLIGHT = 32
_ERRORS_SHOWN = 3  # of each file
_STARTS = """SELECT SpanId, toUnixTimestamp64Nano(Timestamp) FROM otel_traces
    WHERE TraceId IN {ids:Array(String)}"""
# A trace that names no session is read under its own id.
_SESSIONS = """SELECT DISTINCT if(max(SessionId) = '', TraceId, max(SessionId)) FROM otel_traces
    WHERE ReceivedAt >= {began:DateTime64(3)} GROUP BY TraceId
    ORDER BY max(SessionId) = '', 1 LIMIT 6"""


@dataclass
class Imported:
    stored: Counter[Signal] = field(default_factory=Counter)
    warnings: list[Phrase] = field(default_factory=list)  # what was left out, and is no error
    faults: list[Phrase] = field(default_factory=list)  # files and records that did not load
    sessions: list[str] = field(default_factory=list)  # the first few


def import_files(store: Store, paths: Sequence[Path]) -> Imported:
    """Load every file that can be read. Loading one again changes nothing."""
    result = Imported()
    began = store.query("SELECT now64(3) AS now")[0]["now"]
    pending: deque[tuple[Path, Signal, Future[Receipt]]] = deque()
    starts: dict[str, int] = {}  # by span id, also of spans that are not committed yet
    unknown = []

    def redate(spans: list[ImportedSpan]) -> Iterator[ImportedSpan]:
        """A transcript is dated by its first import, or the store would keep its spans twice."""
        for id, start in rows_for(store, _STARTS, list({span.trace_id for span in spans})):
            starts[id] = start
        return (replace(s, start_ns=starts.setdefault(s.span_id, s.start_ns)) for s in spans)

    def settle(leave: int) -> None:
        while len(pending) > leave:
            file, signal, future = pending.popleft()
            try:
                receipt = future.result()
            except BadRequest as error:
                result.faults.append(at(file, error.phrase))
                continue
            result.stored[signal] += receipt.stored
            if receipt.rejected:
                result.warnings.append(at(file, Phrase("rejected {spans}", spans=receipt.reason)))

    for file in dict.fromkeys(_files(paths)):
        reading, is_used = Reading(redate), False
        try:
            for signal, request in read_requests(file, reading):
                is_used = is_used or bool(request)
                pending.append((file, signal, store.submit(signal, request)))
                settle(_IN_FLIGHT)
        except BadRequest as error:
            reading.errors.append(error.phrase)
        if is_used or not reading.unknown:  # another kind of file has no faults worth naming
            result.faults += (at(file, each) for each in _faults(reading))
            result.warnings += (at(file, each) for each in _warnings(reading))
        if not is_used and file.exists():
            unknown.append(file)
    settle(0)
    if unknown:
        more = Phrase("{file} and {count} more", file=unknown[0], count=len(unknown) - 1)
        problem = Phrase("found nothing to import. {formats}", formats=WHAT_IS_READ)
        result.warnings.append(at(more if unknown[1:] else unknown[0], problem))
    result.sessions = [id for (id,) in store.table(_SESSIONS, {"began": began})[1]]
    return result


def _faults(reading: Reading) -> Iterator[Phrase]:
    yield from reading.errors[:_ERRORS_SHOWN]
    if more := len(reading.errors[_ERRORS_SHOWN:]):
        yield Phrase("{count:,} more records could not be read", count=more)


def _warnings(reading: Reading) -> Iterator[Phrase]:
    if reading.unknown:
        line, count = reading.unknown[0], len(reading.unknown)
        skipped = Phrase("records in no known format were skipped: {count:,}", count=count)
        yield Phrase("{skipped}, from line {line}", skipped=skipped, line=line) if line else skipped
    if count := reading.chats.without_prompt:
        yield Phrase(
            "{count:,} model calls have no prompt, since the prompts of one conversation are kept "
            "up to {limit:,} characters",
            count=count,
            limit=MAX_PROMPTS,
        )


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            found = sorted(path.rglob("*"))
            yield from (f for f in found if suffix(f) in PROTOBUF + RECORDS and not f.is_dir())
        else:
            yield path
