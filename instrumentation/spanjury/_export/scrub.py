"""Clean a span in place, so that every exporter on its provider gets the clean one.

OpenTelemetry has no public way to change an ended span. Its private fields are touched only here
and in `_providers`.
"""

import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Self

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status

from spanjury.masking import MASK, PERSONAL_DATA, Masker
from spanjury.values import well_formed

# With content off, text survives only under these keys: a list of what to hide would miss the
# keys of the next library.
_STRUCTURE = re.compile(
    r"spanjury\.(?!memory\.context).*"
    r"|(?!.*(?:messages|prompts?|completions?|documents|metadata|arguments)\.)(?:.*[._])?"
    r"(?:id|kind|type|model|model_name|provider|system|version|method|status|level|address"
    r"|finish_reasons?|label|usage_details|operationId|sessionId|langgraph_node"
    r"|(?:operation|tool|toolCall|agent|provider|entity|workflow|evaluation|method|definition)\.name)"
)


@lru_cache(maxsize=4096)
def _is_structure(key: str) -> bool:
    return _STRUCTURE.fullmatch(key) is not None


class Scrubber:
    def __init__(self, masker: Masker, *, content: bool) -> None:
        self._masker = masker
        self.content = content
        self._plain_keys: set[str] = set()

    @classmethod
    def configured(
        cls,
        content: bool | None = None,
        patterns: Iterable[str] = (),
        credentials: bool | None = None,
    ) -> Self:
        if content is None:
            stated = os.environ.get("SPANJURY_CONTENT", "").strip().lower()
            content = stated in ("", "true", "1", "on", "yes")
        named = os.environ.get("SPANJURY_MASK", "").replace(",", " ").split()
        if unknown := set(named) - set(PERSONAL_DATA):
            raise ValueError(f"SPANJURY_MASK takes {', '.join(PERSONAL_DATA)}, not {unknown.pop()}")
        masker = Masker([*patterns, *named], credentials=credentials is not False)
        return cls(masker, content=content)

    def span(self, span: ReadableSpan) -> None:
        held: dict[str, Any] = span._attributes._dict  # type: ignore[union-attr]
        if not self._is_clean(span.name, held):
            span._name = self.value(span.name)
            cleaned = self.attributes(held)
            held.clear()
            held.update(cleaned)
        if message := span.status.description:
            span._status = Status(span.status.status_code, self.text(message))
        if span._events:
            span._events = [
                Event(self.value(e.name), self.attributes(e.attributes), e.timestamp)
                for e in span.events
            ]
        if span._links:
            span._links = [Link(k.context, self.attributes(k.attributes)) for k in span.links]

    def _is_clean(self, name: str, attributes: dict[str, Any]) -> bool:
        """One look at all of a span's text, which for most spans is all the work there is."""
        if not self.content:
            return False
        if not self._plain_keys.issuperset(attributes):
            if any(self._masker.hides(key) or well_formed(key) != key for key in attributes):
                return False
            if len(self._plain_keys) < 10_000:
                self._plain_keys.update(attributes)
        texts = [name]
        for value in attributes.values():
            if isinstance(value, str):
                texts.append(value)
            elif isinstance(value, tuple) and all(isinstance(item, str) for item in value):
                texts += value
            elif not isinstance(value, int | float):
                return False
        text = "\n".join(texts)
        return well_formed(text) is text and not self._masker.may_change(text)

    def text(self, text: str) -> str | None:
        return self.value(text) if self.content else None

    def attributes(self, attributes: Mapping[str, Any] | None) -> dict[str, Any]:
        kept = {
            key: value
            for key, value in (attributes or {}).items()
            if self.content or isinstance(value, int | float) or _is_structure(key)
        }
        cleaned: dict[str, Any] = self.value(kept)
        return cleaned

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._masker(well_formed(value))
        if isinstance(value, Mapping):
            return {well_formed(str(k)): self._field(str(k), v) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return tuple(map(self.value, value))
        return value

    def _field(self, name: str, value: Any) -> Any:
        secret = value and not isinstance(value, bool) and self._masker.hides(name)
        return MASK if secret else self.value(value)
