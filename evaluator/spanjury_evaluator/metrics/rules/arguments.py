"""Comparing a call's arguments with their labels."""

from collections.abc import Hashable
from typing import Any

from spanjury.masking import MASK, could_be
from spanjury.values import same_json
from spanjury_evaluator.domain.case import ExpectedCall


def fingerprint(value: Any) -> Hashable:
    """A key that two JSON values share when they are the same."""
    if isinstance(value, dict):
        return frozenset((name, fingerprint(inner)) for name, inner in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(fingerprint, value))
    return (bool, value) if isinstance(value, bool) else value


def _same_length(expected: Any, actual: Any) -> bool:
    return isinstance(actual, list | tuple) and len(expected) == len(actual)


def _fits(option: Any, actual: Any) -> bool:
    """An accepted object whose values are all lists gives accepted values for each of its keys."""
    if same_json(option, actual):
        return True
    if isinstance(option, list):
        return _same_length(option, actual) and all(map(_fits, option, actual))
    return (
        isinstance(option, dict)
        and isinstance(actual, dict)
        and actual.keys() <= option.keys()
        and all(isinstance(v, list) and _accepts(v, actual.get(k)) for k, v in option.items())
    )


def _accepts(options: list[Any], actual: Any) -> bool:
    may_be_absent = "" in options or not options
    return (actual is None and may_be_absent) or any(_fits(option, actual) for option in options)


def right_values(expected: ExpectedCall) -> dict[str, list[Any]]:
    """Every value that each labelled argument may take."""
    values = {name: [value] for name, value in expected.arguments.items()}
    for name, options in expected.accepted_arguments.items():
        values[name] = values.get(name, []) + options
    return values


def as_named(expected: ExpectedCall, arguments: Any) -> dict[str, Any]:
    """Arguments by name. Some libraries record a tool's only argument as a bare value."""
    if isinstance(arguments, dict):
        return arguments
    names = right_values(expected).keys()
    return dict.fromkeys(names, arguments) if len(names) == 1 else {}


def first_difference(path: str, expected: Any, actual: Any) -> tuple[str, Any, Any]:
    """The innermost place where two values of the same shape differ, with what each has there."""
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys():
        inner = [(f"{path}.{key}", value, actual[key]) for key, value in expected.items()]
    elif isinstance(expected, list) and _same_length(expected, actual):
        inner = [(f"{path}[{i}]", value, actual[i]) for i, value in enumerate(expected)]
    else:
        inner = []
    place = next((place for place in inner if not same_json(*place[1:])), None)
    return first_difference(*place) if place else (path, expected, actual)


def differing(expected: ExpectedCall, arguments: Any) -> list[str]:
    """The labelled arguments that are wrong. One that is null counts as left out."""
    given, accepted = as_named(expected, arguments), expected.accepted_arguments

    def right(name: str, value: Any) -> bool:
        return (
            (name in expected.arguments and same_json(expected.arguments[name], value))
            or (value is None and name in expected.optional_arguments)
            or (name in accepted and _accepts(accepted[name], value))
        )

    return [name for name in right_values(expected) if not right(name, given.get(name))]


def masked_apart(expected: ExpectedCall, arguments: Any) -> bool:
    """Whether each wrong argument differs only in a mask that another key made."""
    given, right = as_named(expected, arguments), right_values(expected)
    return MASK in f"{given}{right}" and all(
        any(could_be(option, given.get(name)) for option in right[name])
        for name in differing(expected, arguments)
    )
