"""Clean a span in place, so that every exporter on its provider gets the clean one.

OpenTelemetry has no public way to change an ended span. Its private fields are touched only here
and in `_providers`, and where one is missing, a clean copy is exported instead.
"""

import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Self

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status

from spanjury._context import warn_of_version
from spanjury._export.media import MAX_FILE_CHARACTERS, around_files
from spanjury.masking import PERSONAL_DATA, Masker
from spanjury.values import to_text, well_formed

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

    def span(self, span: ReadableSpan) -> ReadableSpan:
        """The span to export."""
        try:  # each field is read first, since writing to one that is gone would fail silently
            held: dict[str, Any] = span._attributes._dict  # type: ignore[union-attr]
            name, status, events, links = span._name, span._status, span._events, span._links
        except AttributeError:
            warn_of_version()
            return self._copy(span)
        if not self._is_clean(name, held):
            span._name = self.value(name)
            cleaned = self.attributes(held)
            held.clear()
            held.update(cleaned)
        if status.description:
            span._status = self._status(span)
        if events:
            span._events = self._events(span)
        if links:
            span._links = self._links(span)
        return span

    def _copy(self, span: ReadableSpan) -> ReadableSpan:
        return ReadableSpan(
            self.value(span.name),
            context=span.context,
            parent=span.parent,
            resource=span.resource,
            attributes=self.attributes(span.attributes),
            events=self._events(span),
            links=self._links(span),
            kind=span.kind,
            status=self._status(span),
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=span.instrumentation_scope,
        )

    def _status(self, span: ReadableSpan) -> Status:
        message = span.status.description if self.content else None
        return Status(span.status.status_code, self.value(message))

    def _events(self, span: ReadableSpan) -> list[Event]:
        return [
            Event(self.value(e.name), self.attributes(e.attributes), e.timestamp)
            for e in span.events
        ]

    def _links(self, span: ReadableSpan) -> list[Link]:
        return [Link(link.context, self.attributes(link.attributes)) for link in span.links]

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
        if len(text) > MAX_FILE_CHARACTERS:
            return False
        return well_formed(text) is text and not self._masker.may_change(text)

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
            return around_files(well_formed(value), self._masker)
        if isinstance(value, Mapping):
            return {well_formed(str(k)): self._field(str(k), v) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return tuple(map(self.value, value))
        return value

    def _field(self, name: str, value: Any) -> Any:
        if not value or isinstance(value, bool) or not self._masker.hides(name):
            return self.value(value)
        return self._masker.field(name, well_formed(to_text(value)))
