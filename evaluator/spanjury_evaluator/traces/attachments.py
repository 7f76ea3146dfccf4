"""Images and files in messages, in each vendor's shape."""

import re
from typing import Any

from spanjury_evaluator.domain.messages import Attachment
from spanjury_evaluator.domain.values import as_text, first
from spanjury_evaluator.traces.keys import HIDDEN

MAX_FILE_BYTES = 5 * 2**20

_MEDIA = ("image", "audio", "video")
_OTHERS = ("document", "file", "blob", "uri", "binary", "data", "inline_data", "file_data")
_TYPE = re.compile(rf"(?:input_)?({'|'.join(_MEDIA + _OTHERS)})(?:[_-]url)?")
_NAMES = ("filename", "display_name", "name", "file_id")
_PLACES = ("url", "uri", "file_uri", "image_url", "file_url", "image")
_CONTENTS = ("data", "base64", "file_data", "content", "bytes")
_URL = re.compile(r"(?!data:)[a-z][a-z0-9+]{1,9}:")
_BASE64 = re.compile(r"[\w+/-]+={0,2}", re.ASCII)


def attachment(part: dict[str, Any]) -> Attachment | None:
    """The file that a part of a message holds or points to."""
    # Bedrock's and Gemini's parts have no type, only a key that is named after it.
    stated = as_text(part.get("type")) or next((k for k, v in part.items() if v is not None), "")
    if not (found := _TYPE.fullmatch(stated)):
        return None
    fields = part
    for key in (stated, "source"):
        if isinstance(inner := fields.get(key), dict):
            fields = fields | {key: None} | inner
    name = as_text(first(fields, _NAMES))
    media_type = as_text(first(fields, ("mime_type", "media_type", "mediaType", "mimeType")))
    place, data = as_text(first(fields, _PLACES)), as_text(first(fields, _CONTENTS))
    if place and (place.startswith("data:") or "image" in fields):
        place, data = None, place
    if data and data.startswith("data:"):
        header, _, data = data.partition(",")
        media_type = header[5:100].partition(";")[0] or media_type
        data = data if header.endswith(";base64") else None
    elif data and _URL.match(data):
        place, data = data, None
    kinds = (found[1], part.get("modality"), (media_type or "").partition("/")[0])
    kind = next((each for each in _MEDIA if each in kinds), "file")
    if not media_type and kind != "file" and isinstance(fields.get("format"), str):
        media_type = f"{kind}/{fields['format']}"
    is_plain = fields.get("type") == "text"  # Anthropic's source for a document of plain text
    return Attachment(
        kind=kind,
        name=name or (None if place == HIDDEN else place),
        media_type=media_type,
        data=None if is_plain else data,
    )


def kept(file: Attachment) -> Attachment:
    """The file with standard base64, or with no data if that is too large or was left out."""
    data = file.data or ""
    fits = len(data.rstrip("=")) * 3 // 4 <= MAX_FILE_BYTES
    is_whole = fits and len(data) % 4 == 0 and data != HIDDEN and _BASE64.fullmatch(data)
    standard = data.replace("-", "+").replace("_", "/")  # Google writes the URL-safe alphabet.
    return file.model_copy(update={"data": standard if is_whole else None})
