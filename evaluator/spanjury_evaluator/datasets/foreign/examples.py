"""LangSmith's examples and Langfuse's dataset items: an input, and the output expected of it."""

import json
import re
from typing import Any

from spanjury_collector.errors import BadValue
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.foreign import conversations
from spanjury_evaluator.datasets.foreign.record import (
    Fields,
    Notices,
    has,
    is_empty,
    key_of,
    message_key,
    only_message,
    refuse,
    structured,
    take,
)
from spanjury_evaluator.datasets.formats.source import plain
from spanjury_evaluator.datasets.names import field_named, fold
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.values import decoded

# A table has a column for each key, such as `input_question` or `outputs.answer`.
COLUMN = re.compile(r"(input|output|reference_output)s?[._](.+)", re.IGNORECASE)

_LANGFUSE = ("datasetId", "datasetName", "sourceTraceId", "sourceObservationId")
_BOOKKEEPING = (*_LANGFUSE, "projectId", "createdAt", "updatedAt", "modifiedAt", "sourceRunId")
_ANSWER = re.compile(
    "(?:ideal|final|gold|golden|correct|target)?(?:answer|output|response|reply)"
    "|result|text|content|expect(?:ed)?|messages?|答案"
)
_KEYWORDS = {"mustcontain": "expectedContains", "mustnotcontain": "expectedNotContains"}


def is_example(record: Fields) -> bool:
    if key := key_of(record, "user_input"):
        parts = (record[key], record.get(key_of(record, "reference_output") or ""))
        is_nested = any(isinstance(part, dict) for part in parts) or has(record, *_LANGFUSE)
        # A table for Langfuse has its objects as text. Any other text is the user's message.
        if fold(key) == "input" and not is_nested and has(record, "expectedOutput"):
            return isinstance(given := structured(parts[0]), dict) and bool(message_key(given))
        return fold(key) == "input" and is_nested
    columns = (COLUMN.fullmatch(key) for key in record)
    return has(record, "inputs") or any(each and fold(each[1]) == "input" for each in columns)


def from_example(record: Fields, notices: Notices) -> list[Fields]:
    if has(record, *_LANGFUSE):
        record = {key: _unquoted(value) for key, value in record.items()}
        if take(record, "status") == "ARCHIVED":
            notices.say(Phrase("archived items are left out"))
            return []
    take(record, *_BOOKKEEPING, "version", "validFrom")
    refuse(record, "mediaReferences", "attachmentUrls")
    if isinstance(record.get("attachments"), dict):  # their addresses need the service's key
        refuse(record, "attachments")
    given = structured(take(record, "input", "inputs"))
    wanted = structured(take(record, "outputs", "output", "referenceOutputs", "expectedOutput"))
    columns: dict[bool, Fields] = {True: {}, False: {}}
    for column in filter(None, map(COLUMN.fullmatch, list(record))):
        columns[fold(column[1]) == "input"][column[2]] = structured(record.pop(column[0]))
    fields = _asked(columns[True] or given, notices)
    notices.keep(record, fields.pop("metadata", {}))
    return [fields | _expected(columns[False] or wanted, record, notices) | record]


def _unquoted(value: Any) -> Any:
    """Langfuse's CSV holds text as a JSON string."""
    is_quoted = isinstance(value, str) and value.startswith('"')
    return decoded(value) if is_quoted else value


def _asked(given: Any, notices: Notices) -> Fields:
    """The other inputs go to the agent, as they did to the function that the other tool ran."""
    if messages := conversations.messages_in(given):
        return conversations.last_turn(messages, notices)
    if not isinstance(given, dict):
        return {"userInput": given}
    others = {key: value for key, value in given.items() if not is_empty(value)}
    history = {key: others.pop(key) for key in list(others) if field_named(Case, key) == "history"}
    key = "messages" if "messages" in others else only_message(others)
    said = others.pop(key)
    if key == "messages" and not isinstance(said, str) and not conversations.messages_in(said):
        raise BadValue("{name}: expected a list of messages", name=key)
    fields = _asked(said, notices) | history
    if others:
        notices.say(Phrase("the other inputs go to the agent as arguments"))
        fields["arguments"] = fields.get("arguments", {}) | others
    return fields


def _expected(wanted: Any, record: Fields, notices: Notices) -> Fields:
    if messages := conversations.messages_in(wanted) or conversations.messages_in([wanted]):
        asked = [place for place, message in enumerate(messages) if message["role"] == "user"]
        return conversations.reply(messages[max(asked, default=-1) + 1 :])
    if not isinstance(wanted, dict):
        is_nested = isinstance(wanted, list) and any(isinstance(x, dict | list) for x in wanted)
        return {"referenceOutput": _as_json(wanted) if is_nested else wanted}
    wanted = {_KEYWORDS.get(fold(key), key): value for key, value in wanted.items()}
    others = {key: value for key, value in wanted.items() if not is_empty(value)}
    labels = {key: value for key, value in wanted.items() if _is_label(key)}
    others = {key: value for key, value in others.items() if key not in labels}
    if not key_of(labels, "reference_output") and others:
        answers = (key for key in others if _ANSWER.fullmatch(fold(key)))
        if (key := next(answers, None)) is not None:
            labels = _expected(others.pop(key), record, notices) | labels
        elif not labels:  # beside labels, other keys are more checks, and no structured answer
            return {"referenceOutput": _as_json(others)}
    notices.keep(record, others)
    return labels


def _is_label(key: str) -> bool:
    return (field_named(Case, key) or "").startswith(("expected", "reference", "forbidden"))


def _as_json(value: Any) -> str:
    return json.dumps(plain(value), ensure_ascii=False)
