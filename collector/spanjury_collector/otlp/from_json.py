"""OTLP/JSON to protobuf. Protobuf's own JSON parser is slow, and reads hex ids as base64."""

import base64
import json
from collections.abc import Callable
from functools import cache
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import EncodeError

from spanjury_collector.errors import BadRequest
from spanjury_collector.otlp import messages
from spanjury_collector.otlp.messages import is_repeated
from spanjury_collector.records import Signal

Reader = Callable[[Any], Any]


def parse(text: bytes) -> Any:
    try:
        return json.loads(text.decode("utf-8-sig", errors="replace"))
    except ValueError as error:
        raise BadRequest("not valid JSON: {error}", error=error) from None
    except RecursionError:
        raise BadRequest("the JSON is nested too deeply") from None


def to_protobuf(signal: Signal, document: object) -> bytes:
    try:
        fields = _message_reader(messages.STOCK[signal].DESCRIPTOR)(document)
        encoded: bytes = messages.untexted(signal)(**fields).SerializeToString()
    except (ValueError, TypeError, OverflowError) as error:
        raise BadRequest(
            "not an OTLP {signal} request: {error}", signal=signal, error=str(error)[:300]
        ) from None
    except (RecursionError, EncodeError):
        raise BadRequest("the JSON is nested too deeply") from None
    return encoded


@cache
def _message_reader(message: Descriptor) -> Reader:
    readers: dict[str, tuple[str, Reader]] = {}

    def read(document: object) -> dict[str, Any]:
        if not isinstance(document, dict):
            raise TypeError(f"{message.name} must be an object")
        if not readers:  # filled on first use, since messages contain themselves
            readers.update(_field_readers(message))
        fields = {}
        for key, value in document.items():
            if value is not None and key in readers:
                name, reader = readers[key]
                fields[name] = reader(value)
        # JavaScript sends any whole number as an integer, however large.
        if "int_value" in fields and not -(2**63) <= fields["int_value"] < 2**63:
            return {"string_value": b"%d" % fields["int_value"]}
        return fields

    return read


def _field_readers(message: Descriptor) -> dict[str, tuple[str, Reader]]:
    return {
        key: (field.name, _list_reader(field) if is_repeated(field) else _value_reader(field))
        for field in message.fields
        for key in (field.json_name, field.name)
    }


def _list_reader(field: FieldDescriptor) -> Reader:
    read_one = _value_reader(field)

    def read(values: object) -> list[Any]:
        if not isinstance(values, list):
            raise TypeError(f"{field.json_name} must be an array")
        return list(map(read_one, values))

    return read


def _value_reader(field: FieldDescriptor) -> Reader:
    if field.message_type:
        return _message_reader(field.message_type)
    if field.type == field.TYPE_BYTES:
        return _id if field.name.endswith("_id") else _bytes
    readers: dict[int, Reader] = {
        field.TYPE_STRING: _text,
        field.TYPE_DOUBLE: float,
        field.TYPE_BOOL: _as_it_is,
        field.TYPE_ENUM: _enum,
    }
    return readers.get(field.type, _integer)


def _text(value: str) -> bytes:
    try:
        return str.encode(value)
    except UnicodeEncodeError:  # half an emoji becomes U+FFFD
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def _id(value: str) -> bytes:
    """Hex, as OTLP asks, or base64, as protobuf's own JSON printer writes it."""
    try:
        return _bytes(value) if value[-1:] == "=" else bytes.fromhex(value)
    except (ValueError, TypeError, KeyError):
        return b"?"  # the wrong length, so only this span is rejected


def _bytes(value: str) -> bytes:
    return base64.urlsafe_b64decode(value + "==")  # also reads the standard alphabet


def _integer(value: str | float) -> int:
    if isinstance(value, float) and not value.is_integer():
        raise ValueError(f"{value} is not a whole number")
    return int(value)


def _enum(value: str | float) -> str | int:
    return value if isinstance(value, str) and not value.isdigit() else _integer(value)


def _as_it_is(value: object) -> object:
    return value
