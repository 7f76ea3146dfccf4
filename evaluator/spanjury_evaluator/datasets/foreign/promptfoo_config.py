"""A promptfoo config, taken apart into tests that each stand alone."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from glob import glob
from pathlib import Path
from typing import Any

from spanjury_collector.errors import BadValue
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.foreign import conversations, promptfoo
from spanjury_evaluator.datasets.foreign.record import (
    Fields,
    Notices,
    cannot_honour,
    key_of,
    object_in,
    objects_in,
)
from spanjury_evaluator.datasets.formats.source import Document, read_text
from spanjury_evaluator.domain.values import dig

# The records of a JSON, YAML or CSV file, whatever their keys.
Read = Callable[[Path], Iterator[Document]]

_DATA = (".json", ".jsonl", ".yaml", ".yml", ".csv")
_TEXT = (".txt", ".md", ".j2")


def is_config(value: Any) -> bool:
    if not isinstance(value, dict) or key_of(value, "user_input"):
        return False
    return "tests" in value or ("scenarios" in value and "prompts" in value) or "redteam" in value


def tests_of(config: Document, folder: Path, read: Read, notices: Notices) -> Iterator[Document]:
    root = config.value
    if "tests" not in root and "scenarios" not in root:
        raise cannot_honour("redteam")

    def listed(part: Document, key: str) -> Iterator[Document]:
        """The objects under a key, where a text stands for those of the files that it names."""
        if not isinstance(part.value, dict) or part.value.get(key) is None:
            return
        part = part.part(key)
        many = isinstance(part.value, list)
        for item in map(part.part, range(len(part.value))) if many else [part]:
            if isinstance(item.value, str):
                yield from (each for file in _files(item.value, folder) for each in read(file))
            else:
                yield item

    base = {promptfoo.PROMPT: _prompt(root.get("prompts"), folder, read, notices)}
    for default in listed(config, "defaultTest"):
        base = _merged(base, default.value, root)
    groups = [(base, config)] + [
        (_merged(base, shared.value, root), scenario)
        for scenario in listed(config, "scenarios")
        for shared in listed(scenario, "config")
    ]
    for shared_fields, group in groups:
        for test in listed(group, "tests"):
            yield replace(test, value=_merged(shared_fields, test.value, root))


def _files(reference: str, folder: Path) -> list[Path]:
    name = reference.removeprefix("file://")
    if "://" in name or not name.lower().endswith(_DATA):
        raise cannot_honour(reference)
    # Unlike `Path.glob`, this takes any pattern, an absolute one too.
    found = glob(name, root_dir=folder, recursive=True) if "*" in name else []  # noqa: PTH207
    return [folder / each for each in sorted(found) or [name]]


def _merged(shared: Fields, own: Any, root: Fields) -> Fields:
    test = object_in(own, "tests")
    if "path" in test:  # a program that generates tests
        raise cannot_honour(test["path"])
    if not {"vars", "assert", "options"} & test.keys():
        if not promptfoo.is_test(test) and not any(shared.values()):
            return test  # one of our own cases, in a list that is called "tests"
        test = promptfoo.from_row(test)
    merged = shared | test
    for key in ("vars", "options", "metadata"):
        merged[key] = object_in(shared.get(key), key) | object_in(test.get(key), key)
    inherited = [] if merged["options"].get("disableDefaultAsserts") else shared.get("assert", [])
    checks = objects_in(test.get("assert"), "assert")
    return merged | {"assert": inherited + [_referred(check, root) for check in checks]}


def _referred(assertion: Fields, root: Fields) -> Any:
    if (reference := assertion.get("$ref")) is None:
        return assertion
    if (found := dig(root, *str(reference).removeprefix("#/").split("/"))) is None:
        raise BadValue("the $ref {reference} is not in this file", reference=reference)
    return found


def _prompt(prompts: Any, folder: Path, read: Read, notices: Notices) -> str | None:
    """The first prompt's text, or that of its last user message. None if code makes it."""
    if isinstance(prompts, list | dict) and len(prompts) > 1:
        notices.say(Phrase("of the prompts, only the first is read"))
    prompt = next(iter(prompts), None) if isinstance(prompts, list | dict) else prompts
    if isinstance(prompt, dict):
        prompt = prompt.get("raw") or prompt.get("id")
    if isinstance(prompt, str) and re.fullmatch(r"file://.+|[^\s{]+\.\w{2,4}(:\w+)?", prompt):
        file = folder / prompt.removeprefix("file://")
        if not file.is_file() or file.suffix not in (*_TEXT, *_DATA):
            return None
        is_text = file.suffix in _TEXT
        prompt = read_text(file).split("\n---\n")[0] if is_text else [d.value for d in read(file)]
    if messages := conversations.messages_in(prompt):
        prompt = conversations.last_turn(messages, Notices())["userInput"]
    return prompt.strip() if isinstance(prompt, str) and "{%" not in prompt else None
