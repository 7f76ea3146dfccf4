"""Reasons and evidence in English and Chinese. sentences.toml has each sentence's Chinese."""

import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Said(NamedTuple):
    """One sentence, or a part of one, in both languages."""

    en: str
    zh: str

    def __str__(self) -> str:
        return self.en

    def in_language(self, lang: str) -> str:
        return self.zh if lang == "zh" else self.en


@cache
def translations() -> dict[str, str]:
    return tomllib.loads(files(__package__).joinpath("sentences.toml").read_text("utf-8"))


def say(template: str, /, **facts: object) -> Said:
    """Fill in a template and its Chinese. Only a fact that is itself `Said` is translated."""
    chinese = {name: fact.zh if isinstance(fact, Said) else fact for name, fact in facts.items()}
    return Said(template.format_map(facts), translations()[template].format_map(chinese))


def stored(en: str, zh: str = "") -> Said:
    """A sentence with no facts in it is stored in English alone. A judge's stays as written."""
    return Said(en, zh or translations().get(en, en))


def joined(separator: str, parts: Iterable[Said | str]) -> Said:
    both = [part if isinstance(part, Said) else (part, part) for part in parts]
    en, zh = say(separator)
    return Said(en.join(part[0] for part in both), zh.join(part[1] for part in both))
