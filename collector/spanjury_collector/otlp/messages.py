"""OTLP's own messages, and variants that read the same bytes in a more useful shape."""

from collections.abc import Callable
from functools import cache
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from spanjury_collector.records import Signal

# On the wire these are the same as the export requests.
STOCK: dict[Signal, Any] = {"traces": TracesData, "logs": LogsData}
LEVELS: dict[Signal, tuple[str, str, str]] = {
    "traces": ("resource_spans", "scope_spans", "spans"),
    "logs": ("resource_logs", "scope_logs", "log_records"),
}
COMPOSITE = ("array_value", "kvlist_value", "bytes_value")
_GATHERED = ("trace_id", "span_id", "parent_span_id", "start_time_unix_nano", *COMPOSITE)


def is_repeated(field: FieldDescriptor) -> bool:
    """Protobuf 5 has no `is_repeated`, and 7 has no `label`."""
    return isinstance(field.default_value, list)


@cache
def shallow(signal: Signal) -> Any:
    """Leaves arrays and maps undecoded, so that a broken one costs only its own span."""
    return _variant(signal, _keep_closed)


@cache
def shallow_part(name: str) -> Any:
    pool = shallow("traces").DESCRIPTOR.file.pool
    found = pool.FindMessageTypeByName(f"opentelemetry.proto.common.v1.{name}")
    return message_factory.GetMessageClass(found)


@cache
def untexted(signal: Signal) -> Any:
    """Reads text as bytes, so that invalid UTF-8 can be repaired."""

    def edit(_: DescriptorProto, field: Field) -> None:
        if field.type == Field.TYPE_STRING:
            field.type = Field.TYPE_BYTES

    return _variant(signal, edit)


@cache
def merged() -> Any:
    """Reads a whole traces request as one span with one attribute.

    A protobuf parser merges repeats of a single message, and appends to repeated fields. So the
    ids and composite values of all spans gather in a few lists, with no loop in Python.
    """

    def edit(message: DescriptorProto, field: Field) -> None:
        _keep_closed(message, field)
        field.ClearField("oneof_index")
        message.ClearField("oneof_decl")
        gathered = field.name in _GATHERED
        field.label = Field.LABEL_REPEATED if gathered else Field.LABEL_OPTIONAL

    return _variant("traces", edit)


@cache
def counted(signal: Signal) -> Any:
    """Reads a request as one list of undecoded spans or log records."""

    def edit(_: DescriptorProto, field: Field) -> None:
        if field.name == LEVELS[signal][-1]:
            _as_bytes(field)
        else:
            field.label = Field.LABEL_OPTIONAL

    return _variant(signal, edit)


def _keep_closed(_: DescriptorProto, field: Field) -> None:
    if field.name in COMPOSITE:
        _as_bytes(field)


def _as_bytes(field: Field) -> None:
    field.type = Field.TYPE_BYTES
    field.ClearField("type_name")


def _variant(signal: Signal, edit: Callable[[DescriptorProto, Field], None]) -> Any:
    pool, added = descriptor_pool.DescriptorPool(), set()

    def add(file: FileDescriptor) -> None:
        for dependency in file.dependencies:
            if dependency.name not in added:
                add(dependency)
        copy = FileDescriptorProto.FromString(file.serialized_pb)
        for outer in copy.message_type:
            for message in (outer, *outer.nested_type):
                for field in message.field:
                    edit(message, field)
        pool.Add(copy)
        added.add(file.name)

    stock = STOCK[signal].DESCRIPTOR
    add(stock.file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(stock.full_name))
