"""OTLP requests from files: protobuf, JSON or JSON lines, each optionally gzipped."""

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from google.protobuf.message import DecodeError, Message

from spanjury_collector.errors import BadRequest
from spanjury_collector.otlp import from_json, messages
from spanjury_collector.records import Signal

PROTOBUF = (".pb", ".binpb", ".bin", ".protobuf")
JSON = (".json", ".jsonl", ".ndjson")
_PIECE_BYTES = 8 << 20
_NOT_SPACE = re.compile(r"\S")


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_requests(path: Path) -> Iterator[tuple[Signal, bytes]]:
    """Protobuf does not say which signal it holds, so a file of logs is named `*.logs.pb`."""
    try:
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise BadRequest(getattr(error, "strerror", None) or str(error)) from None
    if suffix(path) not in JSON and (suffix(path) in PROTOBUF or data.startswith(b"\n")):
        name = path.name.lower().removesuffix(".gz").removesuffix(suffix(path))
        yield from _pieces("logs" if re.search(r"(^|[^a-z])logs$", name) else "traces", data)
        return
    for document in _documents(data):
        for signal in messages.LEVELS:
            if request := from_json.to_protobuf(signal, document):
                yield from _pieces(signal, request)


def _documents(data: bytes) -> Iterator[object]:
    """Each JSON value of a file that holds one, an array of them, or one after another."""
    try:
        text = data.decode(json.detect_encoding(data))
        decoder, position = json.JSONDecoder(), 0
        while start := _NOT_SPACE.search(text, position):
            document, position = decoder.raw_decode(text, start.start())
            yield from document if isinstance(document, list) else [document]
    except UnicodeDecodeError as error:
        raise BadRequest(
            "not {encoding} text, which OTLP/JSON must be", encoding=error.encoding.upper()
        ) from None
    except (ValueError, RecursionError) as error:
        raise BadRequest("not valid JSON: {error}", error=error) from None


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
