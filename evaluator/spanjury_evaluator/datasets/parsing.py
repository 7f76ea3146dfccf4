"""From keys and values as people write them to a Case, with every error noted on the way."""

import os
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from spanjury.values import well_formed
from spanjury_collector.errors import BadValue, UserError, phrase_of
from spanjury_collector.phrases import Phrase, at, joined
from spanjury_evaluator.datasets import chat, values
from spanjury_evaluator.datasets.formats.source import KeyPath, plain
from spanjury_evaluator.datasets.names import (
    field_named,
    fold,
    is_remark,
    member_named,
    route_named,
    unknown_key,
)
from spanjury_evaluator.domain.case import (
    NULL_IS_A_LABEL,
    Case,
    ChainTurn,
    DatasetType,
    EvalMode,
    ExpectedCall,
    Labels,
    SimulatedUser,
    is_url,
)
from spanjury_evaluator.domain.text import clip

MOST_TURNS = 100  # with a simulated user


class FieldError(NamedTuple):
    path: KeyPath  # in the user's own spelling
    problem: Phrase

    @property
    def phrase(self) -> Phrase:
        field = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.path)
        return (
            at(clip(well_formed(field.removeprefix(".")), 200), self.problem)
            if field
            else self.problem
        )


def _choice(choices: Any, value: Any) -> str | None:
    written = values.name_or_none(value)
    return None if written is None else member_named(choices, written)


def _route(value: Any) -> str | None:
    written = values.name_or_none(value)
    return None if written is None else str(route_named(written))


def _most_turns(value: Any) -> int:
    if not 1 <= (count := values.count(value)) <= MOST_TURNS:
        raise BadValue("expected a number from 1 to {most}", most=MOST_TURNS)
    return count


# Any other field is a name.
_READERS: dict[str, Callable[[Any], Any]] = {
    "user_input": values.text,
    "reference_output": values.prose,
    "constraints": values.prose,
    "notes": values.prose,
    "expected_contains": values.texts,
    "expected_not_contains": values.texts,
    "expected_any_of": values.texts,
    "expected_matches": values.patterns,
    "expected_json": values.json_fields,
    "expected_schema": values.schema,
    "expected_knowledge": values.texts,
    "expected_document_ids": values.texts,
    "expected_skill": values.name_or_none,
    "expected_intent": values.name_or_none,
    "mock_data_id": values.name_or_none,
    "expected_intents": values.names,
    "ignore_tools": values.names,
    "forbidden_tools": values.names,
    "keywords": values.names,
    "history": chat.history,
    "attachments": values.texts,
    "approve": plain,
    "optional_arguments": values.names,
    "expected_route": _route,
    "dataset_type": partial(_choice, DatasetType),
    "eval_mode": partial(_choice, EvalMode),
    "ordered_tool_calls": values.flag,
    "turn_number": values.count,
    "arguments": values.mapping,
    "mocks": values.mapping,
    "metadata": values.mapping,
    "accepted_arguments": values.accepted,
    "expected_tool_calls": values.calls,
    "conversation_chain": values.items,
    "check_facts": values.flag,
    "user": values.mapping,
    "goal": values.prose,
    "persona": values.prose,
    "max_turns": _most_turns,
}


def parse_case(value: Any, folder: Path | None = None) -> Case:
    """One case from JSON data in any accepted spelling. Its id stays empty if it has none."""
    case, errors = check_case(value, folder)
    if case is None:
        raise UserError(joined("; ", (each.phrase for each in errors)))
    return case


def check_case(value: Any, folder: Path | None = None) -> tuple[Case | None, list[FieldError]]:
    """The paths of attachments start at `folder`, or else at the current one."""
    written = value.get("attachmentsFolder") if isinstance(value, dict) else None
    reader = _Reader(Path(folder or "", written if isinstance(written, str) else ""))
    fields = reader.record(Case, value, ())
    if reader.has_files:
        fields["attachments_folder"] = str(reader.folder.resolve())
    if turns := fields.get("conversation_chain"):
        fields.setdefault("user_input", turns[0].get("user_input"))
    elif "user" in fields or fields.get("attachments"):
        fields.setdefault("user_input", "")
    elif fields.get("dataset_type") == DatasetType.ABNORMAL_INPUT:
        fields.setdefault("user_input", "")  # a table cannot tell empty from absent
    reader.require("user_input", fields, ())
    return (None, reader.errors) if reader.errors else (Case.model_validate(fields), [])


class _Reader:
    def __init__(self, folder: Path) -> None:
        self.errors: list[FieldError] = []
        self.folder, self.has_files = folder, False

    def record(self, model: type[Labels], value: Any, path: KeyPath) -> dict[str, Any]:
        if not isinstance(value, dict):
            self.errors.append(
                FieldError(
                    path,
                    Phrase("expected an object, such as {example}", example='{"userInput": "..."}'),
                )
            )
            return {}
        fields: dict[str, Any] = {}
        keys: dict[str, str] = {}
        for key, item in value.items():
            here = (*path, key)
            if (field := field_named(model, key)) is None:
                if not is_remark(key):
                    self.errors.append(
                        FieldError(here, unknown_key(model, key, Phrase("unknown key")))
                    )
            elif keys.setdefault(field, key) != key and field != "notes":
                self.errors.append(
                    FieldError(
                        here, Phrase("means the same as {other}; keep one", other=keys[field])
                    )
                )
            elif _is_given(field, key, item):
                try:
                    read = self._value(field, item, here)
                    # Only notes can come twice, as "description" and "comments" do.
                    fields[field] = f"{fields[field]}\n{read}" if field in fields else read
                except ValueError as error:
                    self.errors.append(FieldError(here, phrase_of(error)))
        return fields

    def require(self, field: str, fields: dict[str, Any], path: KeyPath) -> None:
        """Unless an error at this place, such as a misspelt key, already explains the gap."""
        if field not in fields and not any(f.path[: len(path)] == path for f in self.errors):
            label = "userInput" if field == "user_input" else field
            self.errors.append(FieldError((*path, label), Phrase("is missing")))

    def _value(self, field: str, item: Any, path: KeyPath) -> Any:
        read: Callable[[Any], Any] = _READERS.get(field) or values.name
        value = read(item)
        if field == "expected_tool_calls":
            return [self._call(call, (*path, n)) for n, call in enumerate(value)]
        if field == "conversation_chain":
            turns = [self._turn(turn, (*path, n)) for n, turn in enumerate(value)]
            numbers = [turn["turn_number"] for turn in turns if "turn_number" in turn]
            if any(before >= after for before, after in pairwise(numbers)):
                raise BadValue("the turns are out of order: {numbers}", numbers=numbers)
            return turns
        if field == "user":
            user = self.record(SimulatedUser, item if isinstance(item, dict) else value, path)
            self.require("goal", user, path)
            return user
        if field == "attachments":
            return [file for written in value for file in self._files(written)]
        return value

    def _files(self, written: str) -> list[str]:
        """An attachment, or several that are split by commas."""
        if is_url(written):
            return [written]
        self.has_files = True
        for names in ([written], values.names(written)):
            # `Path.is_file` raises on a name that is too long.
            missing = [n for n in names if not os.path.isfile(self.folder / n)]  # noqa: PTH113
            if not missing:
                return names
        path = str(self.folder / missing[0])
        raise BadValue("there is no file at {path}", path=clip(path, 300))

    def _turn(self, value: Any, path: KeyPath) -> dict[str, Any]:
        turn = self.record(
            ChainTurn, value if isinstance(value, dict) else {"userInput": value}, path
        )
        if turn.get("attachments") or ("approve" in turn and path[-1] != 0):
            turn.setdefault("user_input", "")
        self.require("user_input", turn, path)
        return turn

    def _call(self, value: Any, path: KeyPath) -> dict[str, Any]:
        call = self.record(ExpectedCall, values.call(value), path)
        self.require("name", call, path)
        # BFCL marks an optional argument by accepting "".
        if blank := [key for key, ways in call.get("accepted_arguments", {}).items() if "" in ways]:
            call["optional_arguments"] = sorted({*call.get("optional_arguments", ()), *blank})
        return call


def _is_given(field: str, key: str, item: Any) -> bool:
    if item is None:
        return field in NULL_IS_A_LABEL or fold(key) == "expectedtoolcall"
    return field == "user_input" or not isinstance(item, str) or bool(item.strip())
