"""A request to a model, which can be read and edited in the same way for each API."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.values import as_list
from spanjury_evaluator.replay.models.formats import FORMATS, Json
from spanjury_evaluator.traces.messages import read_messages, result_text

_SYSTEM_FIELDS = {"/responses": "instructions", "/messages": "system"}
_SYSTEM_ROLES = ("system", "developer")


@dataclass
class ModelRequest:
    """Its methods change `body` in place."""

    endpoint: str  # one of FORMATS
    body: Json

    @property
    def messages(self) -> list[Message]:
        """With the system prompt first, as a trace has them."""
        system = self.body.get(_SYSTEM_FIELDS.get(self.endpoint, ""))
        opening = [{"role": "system", "content": system}] if system else []
        return read_messages(opening + self._items())

    @property
    def system(self) -> str:
        return "\n".join(each.content or "" for each in self.messages if each.role == "system")

    def set_system(self, text: str) -> None:
        items = [item for item in self._items() if item.get("role") not in _SYSTEM_ROLES]
        if field := _SYSTEM_FIELDS.get(self.endpoint):
            self.body[field] = text
        else:
            items.insert(0, {"role": "system", "content": text})
        self._set_items(items)

    def insert_messages(self, messages: Sequence[Message]) -> None:
        """Put earlier messages back, between the system prompt and the rest."""
        items = self._items()
        rest = (at for at, item in enumerate(items) if item.get("role") not in _SYSTEM_ROLES)
        at = next(rest, len(items))
        items[at:at] = [item for each in messages for item in FORMATS[self.endpoint].items(each)]
        self._set_items(items)

    def set_messages(self, messages: Sequence[Message]) -> None:
        """Replace all but the system prompt. Attachments are not carried over."""
        self._set_items([item for item in self._items() if item.get("role") in _SYSTEM_ROLES])
        self.insert_messages(messages)

    def add_text(self, text: str) -> None:
        """At the end of the system prompt, as for documents that were left out."""
        self.set_system(f"{self.system}\n\n{text}".lstrip())

    def replace_text(self, old: str, new: str) -> bool:
        """In the system prompt and every message. False if it is in none of them."""
        fields = (FORMATS[self.endpoint].conversation, _SYSTEM_FIELDS.get(self.endpoint, ""))
        before = {field: self.body[field] for field in fields if field in self.body}
        after = with_texts(before, lambda text: text.replace(old, new) if old else text)
        self.body |= after
        return bool(after != before)

    def set_tool_result(self, call_id: str, text: str) -> bool:
        """False if the request has no result for that call."""
        for item in self._items():
            for part in (item, *as_list(item.get("content"))):
                if not isinstance(part, dict):
                    continue
                if call_id in (part.get("tool_call_id"), part.get("tool_use_id")):
                    part["content"] = text
                    part.pop("is_error", None)
                    return True
                if part.get("call_id") == call_id and result_text(part.get("output")) is not None:
                    part["output"] = text
                    return True
        return False

    def _items(self) -> list[Json]:
        held = self.body.get(FORMATS[self.endpoint].conversation)
        if isinstance(held, str):
            return [{"role": "user", "content": held}]
        return [item for item in as_list(held) if isinstance(item, dict)]

    def _set_items(self, items: list[Json]) -> None:
        self.body[FORMATS[self.endpoint].conversation] = items


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a JSON value with each text changed, but not its keys."""
    if isinstance(value, dict):
        return {key: with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
