"""The `traces:` section of `spanjury.yaml`: module metrics for spans that name no module."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from spanjury.attributes import Module, Route
from spanjury_collector.errors import BadValue
from spanjury_evaluator.domain.record import Section
from spanjury_evaluator.domain.values import as_text


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


class Match(Section):
    """Spans, by patterns with `*` for their name and attributes. Bare text is a name."""

    span: str = "*"
    attributes: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"span": value} if isinstance(value, str) else value

    def fits(self, name: str, attributes: Mapping[str, str]) -> bool:
        # Libraries decorate a name: `execute_task classify`, `classify.task`, `node.classify`.
        words = name.rpartition(" ")[2]
        names = (name, words, words.rpartition(".")[2], attributes.get("traceloop.entity.name"))
        return any(each and fnmatchcase(each, self.span) for each in names) and all(
            key in attributes and fnmatchcase(attributes[key], pattern)
            for key, pattern in self.attributes.items()
        )


class Source(Match):
    """Where a value is recorded."""

    attribute: str | None = None  # the span's output where this is not given
    path: str = ""  # keys inside a JSON value, joined by dots
    values: dict[str, str | None] = {}  # the agent's words, and ours for them

    @property
    def says_where(self) -> bool:
        return self.span != "*" or bool(self.attributes or self.attribute)

    def renamed(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.values.get(as_text(word) or "", word) for word in value]
        return self.values.get(as_text(value) or "", value)


Matches = Annotated[tuple[Match, ...], BeforeValidator(_listed)]


Patterns = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class ResultPatterns(Section):
    """A tool's results that their shape would misjudge, as patterns with `*`."""

    success: Patterns = ()
    error: Patterns = ()


class TraceRules(Section):
    session_keys: Patterns = ()  # besides the usual
    modules: dict[Module, Matches] = {}
    routes: dict[Route, Matches] = {}  # spans that run on one route only
    intent: Source | None = None
    skill: Source | None = None
    route: Source | None = None
    memory: Source | None = None
    tool_results: dict[str, ResultPatterns] = {}  # by the tool's name, in which `*` is any text

    @model_validator(mode="after")
    def _sources_say_where(self) -> Self:
        for name in ("intent", "skill", "route", "memory"):
            source = getattr(self, name)
            if source and not source.says_where and (name != "intent" or source.path):
                raise BadValue("{name}: give a span or an attribute", name=name)
        return self

    def is_error(self, tool: str, result: str) -> bool | None:
        """Whether the result is an error; None where no rule says."""
        for name, patterns in self.tool_results.items():
            if fnmatchcase(tool, name):
                if any(fnmatchcase(result, pattern) for pattern in patterns.error):
                    return True
                if any(fnmatchcase(result, pattern) for pattern in patterns.success):
                    return False
        return None

    def module_of(self, name: str, attributes: Mapping[str, str]) -> Module | None:
        for module, matches in self.modules.items():
            if any(match.fits(name, attributes) for match in matches):
                return module
        return None
