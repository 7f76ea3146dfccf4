"""A case as a model writes it, and the checks that it must pass to become a draft."""

import re
from typing import Any

from pydantic import Field

from spanjury_evaluator.datasets.formats.json_text import parse_value
from spanjury_evaluator.datasets.formats.source import Unreadable, plain
from spanjury_evaluator.datasets.parsing import check_case
from spanjury_evaluator.diagnosis.values import is_id
from spanjury_evaluator.domain.case import Case, DatasetType
from spanjury_evaluator.domain.text import fold, leaves, mentions
from spanjury_evaluator.llm.quoting import language_of
from spanjury_evaluator.llm.replies import Reply, Text
from spanjury_evaluator.services.generation.kinds import Kind
from spanjury_evaluator.services.generation.sources import Passage

SHORTEST_QUOTE = 5  # characters; less would be found in any passage
RESTATED = 0.8  # of the words

_WORDS = re.compile(r"[a-z0-9]+|[^\W\d_a-z]")  # a Chinese character counts as one
_ASKS = re.compile(
    r"\?|^(?:how|what|when|where|who|which|why|can|is|are|do|does|tell|please)\b"
    r"|[吗呢几哪啥]|多[少久长]|什么|怎[么样]|如何|是否|请问"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])\s*|\n+")
_YES_OR_NO = re.compile(r"(?:yes|no)\b|是的|可以|不|没有")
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


class WrittenUser(Reply):
    goal: Text
    persona: Text = Field(default_factory=str)
    reference: Text
    tool_calls: list[WrittenCall] = Field(default_factory=list)


class WrittenUsers(Reply):
    cases: list[WrittenUser]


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
    if quotes and not (quotes := [q for q in quotes if not _is_heading(q, passage.text)]):
        quotes = _sentences_with(written.reference, passage.text)
    if document and kind.factual and not quotes:
        raise Rejected("quoted nothing from their passage")
    answers = [written.reference, *quotes] if kind.factual else []
    if fold(messages[-1]) == fold(written.reference) or any(
        _restates(messages[-1], answer, written.reference) for answer in answers
    ):
        raise Rejected("stated their own answer in place of a question")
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
    return _valid(fields)


def checked_user(written: WrittenUser, passage: Passage) -> Case:
    """Raises Rejected."""
    if not written.goal or not written.reference:
        raise Rejected("had no goal, or no reference")
    # A small model takes the form of its own reply for a demand on the agent.
    is_leak = "json" in fold(written.reference) and "json" not in fold(passage.text)
    fields = {
        "user": {"goal": written.goal, "persona": written.persona},
        "referenceOutput": None if is_leak else written.reference,
        "source": passage.place,
    }
    case = _valid(
        fields | (_tool_fields(written.tool_calls, passage) if written.tool_calls else {})
    )
    known = fold(" ".join([written.goal, *(str(call.result) for call in written.tool_calls[:-1])]))
    needed = leaves([call.arguments for call in case.expected_tool_calls or ()])
    if not all(mentions(known, value) for value in needed if is_id(value)):
        raise Rejected("expected a call with an id that their user does not know")
    return case


def _restates(message: str, answer: str, reference: str) -> bool:
    """Whether the message holds nearly all of the answer, or asks nothing and is a part of it."""
    said, told = (set(_WORDS.findall(fold(text))) for text in (message, answer))
    shared, asks = len(said & told), _ASKS.search(fold(message))
    if asks and (_YES_OR_NO.match(fold(reference)) or answer.endswith(("?", "？"))):
        return False  # such a question has the words of its answer, or is quoted from an FAQ
    if asks:
        return bool(told) and shared == len(told)
    return shared >= RESTATED * len(told) or (len(said) > 4 and shared >= RESTATED * len(said))


def _valid(fields: dict[str, Any]) -> Case:
    case, _ = check_case(fields)
    if case is None:
        raise Rejected("were not valid cases")
    return case


def _quoted(quote: str, text: str) -> bool:
    bare = _bare(quote).strip(" .。\"'“”")
    return len(bare) >= SHORTEST_QUOTE and mentions(_bare(text), bare)


def _is_heading(quote: str, text: str) -> bool:
    """It holds no fact, so retrieving it would prove nothing."""
    return _bare(quote) in (_bare(line) for line in text.splitlines() if line.startswith("#"))


def _sentences_with(reference: str, text: str) -> list[str]:
    found = (each for each in _SENTENCE_END.split(text) if not each.startswith("#"))
    return [each for each in found if mentions(_bare(each), _bare(reference).rstrip(".。"))][:1]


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
    """Inside a JSON string, models like to write an object with single quotes."""
    try:
        return plain(parse_value(value)) if isinstance(value, str) else value
    except (Unreadable, ValueError):
        return value
