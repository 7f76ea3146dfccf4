"""Users' regular expressions and JSON Schemas. Neither can hang a run or fetch anything."""

import math
import re
import time
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any

from spanjury_collector.errors import BadValue
from spanjury_evaluator.domain.text import clip, show

MATCH_SECONDS = 1.0
SCHEMA_SECONDS = 5.0
MAX_REPEATS = 100_000

_REPEAT = re.compile(r"(\)?)\{(\d{1,12})[,}]")
_deadline = ContextVar[float]("deadline")  # of the check of a value against a schema


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> Any:
    import regex  # unlike `re`, it takes a time limit

    # Compiling writes each repeat out, so `(a{9999}){9999}` would fill the memory.
    repeats = [(of_group, int(times) or 1) for of_group, times in _REPEAT.findall(pattern)]
    of_groups = math.prod(times for of_group, times in repeats if of_group)
    if of_groups * max((n for of_group, n in repeats if not of_group), default=1) > MAX_REPEATS:
        raise BadValue(
            "{pattern} repeats more than {limit:,} times", pattern=show(pattern), limit=MAX_REPEATS
        )
    try:
        return regex.compile(pattern)
    except (regex.error, ValueError, KeyError, RecursionError) as error:
        raise BadValue(
            "{pattern} is not a regular expression: {error}", pattern=show(pattern), error=error
        ) from None


def matches(pattern: str, text: str) -> bool:
    """Whether the pattern is found in the text. Raises TimeoutError where that takes too long."""
    return compiled(pattern).search(text, timeout=MATCH_SECONDS) is not None


def check_schema(schema: dict[str, Any]) -> None:
    """Raise BadValue unless it is a JSON Schema that stands on its own."""
    from jsonschema import SchemaError
    from referencing import Registry
    from referencing.jsonschema import DRAFT202012

    try:
        _draft(schema).check_schema(schema, format_checker=None)
    except SchemaError as error:
        raise BadValue(
            "not a valid JSON Schema at {place}: {error}",
            place=error.json_path,
            error=clip(error.message),
        ) from None
    root = _specification(schema, DRAFT202012).create_resource(schema)
    _check_part(root, Registry().resolver_with_root(root), is_root=True)


def _check_part(part: Any, resolver: Any, is_root: bool = False) -> None:
    from referencing.exceptions import Unresolvable

    keywords = part.contents if isinstance(part.contents, dict) else {}
    for reference in filter(None, (keywords.get("$ref"), keywords.get("$dynamicRef"))):
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError):
            raise BadValue(
                "the $ref {reference} is not in the schema, and nothing is fetched",
                reference=show(reference),
            ) from None
    for pattern in (keywords.get("pattern", ""), *keywords.get("patternProperties", ())):
        compiled(pattern)
    # jsonschema would match patterns for these itself, with no time limit.
    if "$schema" in keywords and not is_root:
        raise BadValue("only the top of a schema may have $schema")
    if "unevaluatedProperties" in keywords and "'patternProperties'" in str(keywords):
        raise BadValue("with patternProperties, use additionalProperties")
    for inner in part.subresources():
        _check_part(inner, resolver.in_subresource(inner))


def schema_fault(schema: dict[str, Any], value: Any) -> tuple[str, str] | None:
    """Where the value breaks the schema, and how. May raise TimeoutError, as `matches` does."""
    from jsonschema.exceptions import best_match
    from referencing import Registry

    # With `$schema`, a `$ref` to the top would switch back to the validator with no time limit.
    bare = {keyword: item for keyword, item in schema.items() if keyword != "$schema"}
    validator = _timed(_draft(schema))(bare, registry=Registry())
    _deadline.set(time.thread_time() + SCHEMA_SECONDS)
    error = best_match(validator.iter_errors(value))
    return None if error is None else (error.json_path, error.message)


def _draft(schema: dict[str, Any]) -> Any:
    from jsonschema import Draft202012Validator, validators

    named = {"$schema": str(schema.get("$schema", ""))}
    return validators.validator_for(named, default=Draft202012Validator)


def _specification(schema: dict[str, Any], default: Any) -> Any:
    from referencing.jsonschema import specification_with

    return specification_with(schema.get("$schema", ""), default=default)


@cache
def _timed(draft: Any) -> Any:
    """The draft's validator, with a time limit on each keyword that could take for ever."""
    from jsonschema import ValidationError, validators

    def reference(validator: Any, target: str, value: Any, schema: Any) -> Any:
        if time.thread_time() > _deadline.get():
            raise TimeoutError
        return draft.VALIDATORS["$ref"](validator, target, value, schema)

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[Any]:
        if isinstance(value, str) and not matches(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def by_pattern(validator: Any, schemas: Any, value: Any, schema: Any) -> Iterator[Any]:
        for name in value if isinstance(value, dict) else ():
            for wanted, inner in schemas.items():
                if matches(wanted, name):
                    yield from validator.descend(value[name], inner, path=name)

    def additional(validator: Any, allowed: Any, value: Any, schema: Any) -> Iterator[Any]:
        if isinstance(value, dict):
            patterns = schema.get("patternProperties", ())
            rest = {k: v for k, v in value.items() if not any(matches(p, k) for p in patterns)}
            named = {"properties": schema.get("properties", {})}
            yield from draft.VALIDATORS["additionalProperties"](validator, allowed, rest, named)

    keywords = {
        "$ref": reference,
        "pattern": pattern,
        "patternProperties": by_pattern,
        "additionalProperties": additional,
    }
    return validators.extend(draft, keywords)
