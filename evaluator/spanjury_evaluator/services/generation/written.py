"""A case as a model writes it, and the checks that it must pass to become a draft."""

import json
import re
from typing import Any

from pydantic import Field

from spanjury_evaluator.datasets.parsing import check_case
from spanjury_evaluator.domain.case import Case, DatasetType
from spanjury_evaluator.domain.text import fold, mentions
from spanjury_evaluator.llm.quoting import language_of
from spanjury_evaluator.llm.replies import Reply, Text
from spanjury_evaluator.services.generation.kinds import Kind
from spanjury_evaluator.services.generation.sources import Passage

SHORTEST_QUOTE = 5  # characters; less would be found in any passage

# Markdown's marks and white space, which a faithful quotation may still drop.
_SPACE_BY_A_SIGN = re.compile(r"(?<![a-z0-9]) | (?![a-z0-9])")
_MARKDOWN = re.compile(r"[*_`#|]|\]\([^)\s]{0,500}\)|[\[\]]")


class Rejected(Exception):
    """Why a written case is not kept."""


class WrittenCall(Reply):
    name: Text
    arguments: Text | dict[str, Any] = Field(json_schema_extra=lambda schema: _as_text(schema))
    result: Any = Field(default_factory=str, json_schema_extra={"type": "string"})


class WrittenCase(Reply):
    quotes: list[Text] = Field(default_factory=list)
    messages: list[Text]
    reference: Text
    keywords: list[Text] = Field(default_factory=list)
    constraints: Text = Field(default_factory=str)
    tool_calls: list[WrittenCall] = Field(default_factory=list)


class WrittenCases(Reply):
    cases: list[WrittenCase]


def _as_text(schema: dict[str, Any]) -> None:
    """A strict schema cannot allow any object, so it asks for the object's text."""
    del schema["anyOf"]
    schema["type"] = "string"


def checked_case(written: WrittenCase, kind: Kind, passage: Passage, *, document: bool) -> Case:
    """Raises Rejected. A scenario is no `document`: nothing in it is expected to be retrieved."""
    messages = written.messages
    if len(messages) not in kind.turns or not all(messages) or not written.reference:
        raise Rejected("had the wrong number of messages, or no reference")
    quotes = written.quotes if document else []
    if not all(_quoted(quote, passage.text) for quote in quotes):
        raise Rejected("quoted words that are not in their passage")
    if document and kind.factual and not quotes:
        raise Rejected("quoted nothing from their passage")
    fields: dict[str, Any] = {
        "datasetType": kind.type.value,
        "userInput": messages[0],
        "referenceOutput": written.reference,
        "source": passage.place,
    }
    # A quotation may only be the background of a vague, hostile or tool request.
    if kind.factual and quotes:
        fields["expectedKnowledge"] = list(dict.fromkeys(quotes))
    if keywords := [word for word in written.keywords if _telling(word, written, passage)]:
        fields["expectedContains"] = keywords
    if written.constraints:
        fields["constraints"] = written.constraints
    if len(messages) > 1:
        fields["conversationChain"] = [{"userInput": message} for message in messages]
    if kind.category:
        fields["category"] = kind.category[language_of(" ".join(messages)) == "Chinese"]
    if kind.type is DatasetType.TOOL_CALL:
        fields |= _tool_fields(written.tool_calls, passage)
    case, _ = check_case(fields)
    if case is None:
        raise Rejected("were not valid cases")
    return case


def _quoted(quote: str, text: str) -> bool:
    bare = _bare(quote).strip(" .。\"'“”")
    return len(bare) >= SHORTEST_QUOTE and mentions(_bare(text), bare)


def _bare(text: str) -> str:
    return _SPACE_BY_A_SIGN.sub("", fold(_MARKDOWN.sub(" ", text)))


def _telling(keyword: str, written: WrittenCase, passage: Passage) -> bool:
    """In the passage and the reference, and not given away by the question."""
    found = all(mentions(fold(text), keyword) for text in (passage.text, written.reference))
    return found and fold(keyword) not in fold(" ".join(written.messages))


def _tool_fields(calls: list[WrittenCall], passage: Passage) -> dict[str, Any]:
    """The expected calls, and mocks of them: a made-up request must not reach a real tool."""
    if not calls or not all(mentions(fold(passage.text), call.name) for call in calls):
        raise Rejected("called no tool that their source names (name the tools in --scenario)")
    expected, mocks = [], dict[str, list[Any]]()
    for call in calls:
        arguments = _decoded(call.arguments or {})
        if not isinstance(arguments, dict):
            raise Rejected("had tool arguments that are not a JSON object")
        expected.append({"name": call.name, "arguments": arguments})
        rule = {"arguments": arguments, "response": _decoded(call.result)}
        mocks.setdefault(call.name, []).append(rule)
    return {"expectedToolCalls": expected, "evalMode": "E2E_MOCK", "mocks": mocks}


def _decoded(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value
