"""A case's attachments, when the case is shown or moves into a file."""

import base64
import hashlib
import mimetypes
import os
import re
from collections.abc import Callable
from pathlib import Path

from spanjury_collector.files import write_file
from spanjury_evaluator.domain.case import Case, is_url

FOLDER = "attachments"

_INLINE = re.compile(r"data:([^;,]*);base64,((?:[A-Za-z0-9+/]{4})*+[A-Za-z0-9+/=]{0,4})")


def with_each(case: Case, change: Callable[[str], str]) -> Case:
    """The case with each attachment changed, its turns' too."""
    chain = [
        turn.model_copy(update={"attachments": tuple(map(change, turn.attachments))})
        if turn.attachments
        else turn
        for turn in case.conversation_chain
    ]
    given = {"attachments": tuple(map(change, case.attachments)), "conversation_chain": (*chain,)}
    return case.model_copy(update={field: value for field, value in given.items() if value})


def abridged(attachment: str) -> str:
    """A short name for a `data:` URL, which may be megabytes long."""
    if not (inline := _INLINE.fullmatch(attachment)):
        return attachment
    return f"data:{inline[1]};sha256,{hashlib.sha256(inline[2].encode()).hexdigest()[:16]}"


def moved_to(folder: Path, case: Case) -> Case:
    """The case as a file in this folder holds it. A `data:` URL becomes a file beside it."""

    def written(attachment: str) -> str:
        if inline := _INLINE.fullmatch(attachment):
            name = abridged(attachment)[-16:] + (mimetypes.guess_extension(inline[1]) or "")
            (folder / FOLDER).mkdir(exist_ok=True)
            write_file(folder / FOLDER / name, base64.b64decode(inline[2] + "=="))
            return f"{FOLDER}/{name}"
        return (
            attachment if is_url(attachment) else os.path.relpath(case.locate(attachment), folder)
        )

    fields = with_each(case, written).model_dump(exclude={"attachments_folder"})
    return Case.model_validate(fields)
