"""Finding what a model meant as its reply: one JSON object, or a simulated user's words."""

import json
import re
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from spanjury.masking import mask
from spanjury.values import well_formed
from spanjury_evaluator.domain.record import describe
from spanjury_evaluator.llm.errors import BadReply

# A reply is cached, stored and shown, so it keeps no credential, and not the half of an emoji
# that JSON can spell.
Text = Annotated[str, AfterValidator(lambda text: mask(well_formed(text)).strip())]


class Reply(BaseModel):
    """The schema asks for every field and no other; reading forgives what decides nothing."""

    model_config = ConfigDict(
        defer_build=True,
        json_schema_extra={"additionalProperties": False},
        json_schema_serialization_defaults_required=True,
    )


R = TypeVar("R", bound=Reply)

_LANDMARK = re.compile(r'\{\s*"|</?think>')
_END_OF_THOUGHT = "</think>"

STOP = "###STOP###"
_STOP = re.compile(r"[*`]{0,3}#{2,4} ?STOP\b(?: ?#{1,4})?[*`]{0,3}", re.IGNORECASE)
_SPEAKER = re.compile(r"(?:user|customer|用户|顾客)\s?[:：]", re.IGNORECASE)
_QUOTED = re.compile(r'"([^"]*)"|“([^“”]*)”')


@cache
def schema_of(kind: type[Reply]) -> dict[str, Any]:
    return kind.model_json_schema(mode="serialization")


def read_reply(text: str, kind: type[R]) -> R:
    """Objects that differ are never chosen between: one may be a quotation from the data."""
    found = _objects(text)
    if not found:
        raise BadReply("it holds no JSON object")
    if any(other != found[0] for other in found):
        raise BadReply("it holds more than one JSON object")
    try:
        return kind.model_validate(found[0])
    except ValidationError as error:
        raise BadReply(describe(error, most=2)) from None


def read_utterance(text: str) -> tuple[str, bool]:
    """The words, and whether they end the conversation."""
    text = well_formed(text).rpartition(_END_OF_THOUGHT)[2].strip()
    if not text or text.startswith("<think>"):
        raise BadReply("it has no message")
    words, *ending = (part.strip() for part in _STOP.split(text))
    if speaker := _SPEAKER.match(words):
        words = words[speaker.end() :].strip()
    if quoted := _QUOTED.fullmatch(words):
        words = quoted[1] or quoted[2] or ""
    return words, bool(ending)


def _objects(text: str) -> list[Any]:
    """The top-level objects that follow the model's thinking, if any."""
    found: list[Any] = []
    position = 0
    while landmark := _LANDMARK.search(text, position):
        if landmark[0] == _END_OF_THOUGHT:
            found, position = [], landmark.end()
            continue
        try:
            value, position = _DECODER.raw_decode(text, landmark.start())
            found.append(value)
        except (ValueError, RecursionError):
            # Nothing inside a thought or a broken object counts, however well formed.
            position = text.find(_END_OF_THOUGHT, landmark.end())
            if position < 0:
                raise BadReply("its JSON is broken or unfinished") from None
    return found


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
