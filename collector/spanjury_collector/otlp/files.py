"""OTLP requests from a file in any format that can be imported, gzipped or not."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from google.protobuf.message import DecodeError, Message

from spanjury_collector.errors import BadRequest, BadValue
from spanjury_collector.formats.reading import Reading
from spanjury_collector.formats.records import read_records
from spanjury_collector.otlp import messages
from spanjury_collector.records import Signal

PROTOBUF = (".pb", ".binpb", ".bin", ".protobuf")
RECORDS = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet")
_PIECE_BYTES = 8 << 20


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_requests(path: Path, reading: Reading | None = None) -> Iterator[tuple[Signal, bytes]]:
    """A broken record is noted in `reading`. With none, it is an error once the rest is read.

    Protobuf does not say which signal it holds, so a file of logs is named `*.logs.pb`.
    """
    try:
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise BadRequest(getattr(error, "strerror", None) or str(error)) from None
    is_protobuf = suffix(path) in PROTOBUF or (data.startswith(b"\n") and b"\x12" in data)
    if is_protobuf and suffix(path) not in RECORDS:
        name = path.name.lower().removesuffix(".gz").removesuffix(suffix(path))
        yield from _pieces("logs" if re.search(r"(^|[^a-z])logs$", name) else "traces", data)
        return
    try:
        records = read_records(data, suffix(path))
    except BadValue as error:
        raise BadRequest(error.phrase) from None
    used = reading or Reading()
    for signal, request in _joined(used.requests(records)):
        yield from _pieces(signal, request)
    if used.errors and not reading:
        raise BadRequest(used.errors[0])


def _joined(requests: Iterable[tuple[Signal, bytes]]) -> Iterator[tuple[Signal, bytes]]:
    """Small requests as fewer large ones, since each commit has a cost of its own."""
    held = {signal: bytearray() for signal in messages.LEVELS}
    for signal, request in requests:
        held[signal] += request
        if len(held[signal]) >= _PIECE_BYTES // 2:
            yield signal, bytes(held[signal])
            held[signal].clear()
    yield from ((signal, bytes(rest)) for signal, rest in held.items() if rest)


def _pieces(signal: Signal, request: bytes) -> Iterator[tuple[Signal, bytes]]:
    """A file may be larger than a request is allowed to be."""
    if len(request) <= _PIECE_BYTES:
        yield signal, request
        return
    kind, (resources, scopes, items) = messages.untexted(signal), messages.LEVELS[signal]
    try:
        whole = kind.FromString(request)
    except DecodeError:
        raise BadRequest("not an OTLP {signal} request in protobuf", signal=signal) from None
    for resource in getattr(whole, resources):
        for scope in getattr(resource, scopes):
            for batch in _batches(getattr(scope, items)):
                inner = {"scope": scope.scope, "schema_url": scope.schema_url, items: batch}
                outer = {"resource": resource.resource, "schema_url": resource.schema_url}
                yield signal, kind(**{resources: [{**outer, scopes: [inner]}]}).SerializeToString()


def _batches(items: Iterable[Message]) -> Iterator[list[Message]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += item.ByteSize()
        if size >= _PIECE_BYTES // 2:
            yield batch
            batch, size = [], 0
    yield batch
