"""Words for people, kept as data until the reader's language is known.

English is written in the code. Its Chinese is in `locale/`, the one catalogue of every package;
`make translations` brings that up to date.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gettext import NullTranslations


class Phrase:
    """A template and its facts, as in `Phrase("{tool} failed.", tool=name)`.

    A fact that is itself a phrase is translated too. Any other stays as it is.
    """

    __slots__ = ("facts", "template")

    def __init__(self, template: str, /, **facts: object) -> None:
        self.template, self.facts = template, facts

    def __str__(self) -> str:
        return self.in_language("en")

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __repr__(self) -> str:
        return f"Phrase({str(self)!r})"

    def in_language(self, language: str) -> str:
        text = self.template
        if language != "en" and text:
            text = _catalogue(language).gettext(text)
        if not self.facts:
            return text
        return text.format_map({name: _told(fact, language) for name, fact in self.facts.items()})


class Stored(Phrase):
    """Words that were stored ready made, in English and perhaps in Chinese."""

    __slots__ = ("chinese",)

    def __init__(self, english: str, chinese: str = "") -> None:
        super().__init__(english)
        self.chinese = chinese

    def in_language(self, language: str) -> str:
        return self.chinese if language == "zh" and self.chinese else super().in_language(language)


class _Joined(Phrase):
    __slots__ = ("parts",)

    def __init__(self, separator: str, parts: Iterable[object]) -> None:
        super().__init__(separator)
        self.parts = tuple(parts)

    def in_language(self, language: str) -> str:
        separator = super().in_language(language)
        return separator.join(str(_told(part, language)) for part in self.parts)


def joined(separator: str, parts: Iterable[object]) -> Phrase:
    """The parts with a separator between them, such as " and ", which is translated."""
    return _Joined(separator, parts)


def at(place: object, problem: object) -> Phrase:
    """A problem after where it lies: a file, a key or an option."""
    return Phrase("{place}: {problem}", place=place, problem=problem)


def lines(parts: Iterable[object]) -> Phrase:
    """The first part, and each other part on an indented line below it."""
    return _Joined("\n  ", parts)


def sentences(parts: Iterable[Phrase]) -> Phrase:
    """One sentence after another. Chinese puts no space between them."""
    first, *others = parts
    for other in others:
        first = Phrase("{sentence} {next}", sentence=first, next=other)
    return first


def _told(fact: object, language: str) -> object:
    return fact.in_language(language) if isinstance(fact, Phrase) else fact


@cache
def _catalogue(language: str) -> "NullTranslations":
    import gettext

    folder = Path(__file__).with_name("locale")
    return gettext.translation("spanjury", folder, [language], fallback=True)
