"""From keys and values as people write them to a Case, with every fault noted on the way."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from spanjury.attributes import Route
from spanjury.values import well_formed
from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets import values
from spanjury_evaluator.datasets.formats.source import KeyPath
from spanjury_evaluator.datasets.names import (
    field_named,
    fold,
    is_remark,
    member_named,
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
)


class Fault(NamedTuple):
    path: KeyPath  # in the user's own spelling
    message: str

    def __str__(self) -> str:
        field = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.path)
        said = f"{field.removeprefix('.')[:200]}: {self.message}" if field else self.message
        return well_formed(said).replace("\n", " ")


def _choice(choices: Any, value: Any) -> str | None:
    written = values.name_or_none(value)
    return None if written is None else member_named(choices, written)


# Any other field is a name.
_READERS: dict[str, Callable[[Any], Any]] = {
    "user_input": values.text,
    "reference_output": values.prose,
    "constraints": values.prose,
    "notes": values.prose,
    "expected_contains": values.texts,
    "expected_not_contains": values.texts,
    "expected_knowledge": values.texts,
    "expected_document_ids": values.texts,
    "expected_skill": values.name_or_none,
    "expected_intent": values.name_or_none,
    "mock_data_id": values.name_or_none,
    "expected_intents": values.names,
    "ignore_tools": values.names,
    "keywords": values.names,
    "optional_arguments": values.names,
    "expected_route": partial(_choice, Route),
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
}


def parse_case(value: Any) -> Case:
    """One case from JSON data in any accepted spelling. Its id stays empty if it has none."""
    case, faults = check_case(value)
    if case is None:
        raise UserError("; ".join(map(str, faults)))
    return case


def check_case(value: Any) -> tuple[Case | None, list[Fault]]:
    reader = _Reader()
    fields = reader.record(Case, value, ())
    if turns := fields.get("conversation_chain"):
        fields.setdefault("user_input", turns[0].get("user_input"))
    elif fields.get("dataset_type") == DatasetType.ABNORMAL_INPUT:
        fields.setdefault("user_input", "")  # a table cannot tell empty from absent
    reader.require("user_input", fields, ())
    return (None, reader.faults) if reader.faults else (Case.model_validate(fields), [])


class _Reader:
    def __init__(self) -> None:
        self.faults: list[Fault] = []

    def record(self, model: type[Labels], value: Any, path: KeyPath) -> dict[str, Any]:
        if not isinstance(value, dict):
            self.faults.append(Fault(path, 'expected an object, such as {"userInput": "..."}'))
            return {}
        fields: dict[str, Any] = {}
        keys: dict[str, str] = {}
        for key, item in value.items():
            here = (*path, key)
            if (field := field_named(model, key)) is None:
                if not is_remark(key):
                    self.faults.append(Fault(here, unknown_key(model, key)))
            elif keys.setdefault(field, key) != key:
                self.faults.append(Fault(here, f"means the same as {keys[field]}; keep one"))
            elif _is_given(field, key, item):
                try:
                    fields[field] = self._value(field, item, here)
                except ValueError as error:
                    self.faults.append(Fault(here, str(error)))
        return fields

    def require(self, field: str, fields: dict[str, Any], path: KeyPath) -> None:
        """Unless a fault at this place, such as a misspelt key, already explains the gap."""
        if field not in fields and not any(f.path[: len(path)] == path for f in self.faults):
            label = "userInput" if field == "user_input" else field
            self.faults.append(Fault((*path, label), "is missing"))

    def _value(self, field: str, item: Any, path: KeyPath) -> Any:
        read: Callable[[Any], Any] = _READERS.get(field) or values.name
        value = read(item)
        if field == "expected_tool_calls":
            return [self._call(call, (*path, n)) for n, call in enumerate(value)]
        if field == "conversation_chain":
            turns = [self._turn(turn, (*path, n)) for n, turn in enumerate(value)]
            numbers = [turn["turn_number"] for turn in turns if "turn_number" in turn]
            if any(before >= after for before, after in pairwise(numbers)):
                raise ValueError(f"the turns are out of order: {numbers}")
            return turns
        return value

    def _turn(self, value: Any, path: KeyPath) -> dict[str, Any]:
        turn = self.record(
            ChainTurn, value if isinstance(value, dict) else {"userInput": value}, path
        )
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
