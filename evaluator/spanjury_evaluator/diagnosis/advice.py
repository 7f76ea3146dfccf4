"""What to call each module and kind of fault, and what to look at, in English and Chinese."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Advice(NamedTuple):
    title: str
    look_at: str


@cache
def _table() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads(files(__package__).joinpath("advice.toml").read_text("utf-8"))


def advice(module: str, kind: str = "", lang: str = "en") -> Advice:
    """For a kind of fault; for its module where no kind is given or the kind is a user's own."""
    modules, kinds = _table()["modules"], _table()["kinds"]
    entry = kinds.get(kind) or modules.get(module, modules["unknown"])
    return Advice(*(entry[2:] if lang == "zh" else entry[:2]))


def module_title(module: str, lang: str = "en") -> str:
    return advice(module, lang=lang).title


def fault_kinds() -> list[str]:
    return list(_table()["kinds"])
