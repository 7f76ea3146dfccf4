"""Ids, error codes and API or config names that the answer has and its sources lack."""

import re
import unicodedata
from functools import cache
from itertools import islice

from spanjury.masking import may_hide
from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.metrics.rules.answer import NO_ANSWER, answering_span
from spanjury_evaluator.metrics.rules.base import combine, failed, passed, unscored
from spanjury_evaluator.metrics.sentences import say
from spanjury_evaluator.metrics.text import listing, mentions, searchable
from spanjury_evaluator.metrics.verdict import Verdict
from spanjury_evaluator.traces.model import EvalTrace, Turn

# ASCII only, so that a word ends where Chinese begins.
_WORD = re.compile(r"[A-Za-z0-9]+(?:(?:[-.]|_+)[A-Za-z0-9]+)*")
_SHAPES = re.compile(
    r"""
      (?=.*[A-Za-z]).*_.*                                      # snake_case, ERR_CODE_7
    | [a-z]{2}[a-z0-9]*(?:[A-Z][a-z0-9]*[a-z]\d*)+[A-Z]*       # camelCase, but not iPhone
    | (?:[A-Z][a-z]+){3,} | (?:[A-Z][a-z]+)+(?:Error|Exception)
    | [a-z]\w+(?:\.[a-z]\w+){2,}                               # some.config.key
    | (?:[A-Za-z]+-)*[A-Za-z]+\d{3}[-A-Za-z0-9]*               # E1042
    | (?:[A-Z]+-)+\d{3}[-A-Za-z0-9]*                           # ORD-1042
    | (?=.{6})[-A-Za-z]*\d[-\d]*[A-Za-z]+\d(?=.*\d)[-A-Za-z0-9]*  # hashes and UUIDs
    | (?=.{5})(?!\d+[A-Z]+\d?$)[A-Z0-9]*\d[A-Z][A-Z0-9]*       # ZFA04Y, but not 1080P
    | \d{6,}(?<!000)                                           # but not round amounts
    """,
    re.VERBOSE,
)
_QUANTITY = re.compile(r"(?:RMB|CNY|USD|EUR|GBP|JPY|HKD)\d+|\d+(?:[x-]\d+)+[a-z]*|\d+h\d+[a-z]*")
# Plainer names count where what is around them marks them as names.
_MARKED = re.compile(
    r"""
      (?i:\b(?a:code|error|ticket|id) | [错状][误态]码 | [单编]号)
      [ :是为]{0,4} \#? (?<![A-Za-z]) (\d{3,}) (?![.,]?\d)
    | `([A-Za-z]+(?:[-.][A-Za-z]+)+)(?:\(\))?`
    | (?<![A-Za-z0-9_.]) ([a-z]{2,}(?:\.[a-z]{2,})?) \(\)
    | (?<![A-Za-z0-9/.:-]) (/(?:api|v\d)(?:/[A-Za-z0-9_-]+)+)
    """,
    re.VERBOSE,
)
_MANY = 20
_NONE = Verdict(status="not_applicable", reason="The answer names no identifier.")


def identifiers(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text)
    words = (w for w in _WORD.findall(text) if not (w.isalpha() and (w.islower() or w.istitle())))
    shaped = (w for w in words if len(w) <= 200 and _SHAPES.fullmatch(w))
    marked = ("".join(groups) for groups in _MARKED.findall(text))
    return [name for name in dict.fromkeys((*shaped, *marked)) if not _QUANTITY.fullmatch(name)]


def sources(turn: Turn) -> list[str | None]:
    """What a turn gave the agent to answer from, the user's message aside."""
    texts = [turn.history, turn.memory.context if turn.memory else None]
    for call in turn.tool_calls:
        texts += [call.name, call.result, call.error]
    for search in turn.retrievals:
        texts += [text for chunk in search.chunks or () for text in (chunk.id, chunk.text)]
    return texts


def sources_recorded(turn: Turn) -> bool:
    searches = [search for search in turn.retrievals if search.ok is not False]
    return (
        all(call.result is not None or call.ok is False for call in turn.tool_calls)
        and all(s.chunks is not None and all(c.text for c in s.chunks) for s in searches)
        and (turn.input is not None)
    )


def ungrounded(names: list[str], evidence: str) -> list[str]:
    """The first few names that the evidence lacks, however it separates their parts."""
    if len(names) > _MANY:  # one pass over the evidence then beats one for each name
        words = {*_WORD.findall(evidence), *re.findall("[a-z0-9]+", evidence)}
        names = [name for name in names if name.lower() not in words]
    joined = cache(lambda: _unseparated(evidence))
    missing = (name for name in names if not mentions(evidence, name))
    return list(islice((n for n in missing if not _spelt_otherwise(n, evidence, joined())), _MANY))


def _unseparated(text: str) -> str:
    for separator in "-_., ":
        text = text.replace(separator, "")
    return text


def _spelt_otherwise(name: str, evidence: str, joined: str) -> bool:
    letters = _unseparated(name.lower())
    # No word boundary: Chinese characters are word characters. A number may shed its prefix.
    inside = "[0-9]" if letters.isdigit() else "[a-z0-9]"
    pattern = f"(?<!{inside}){'[-_., ]?'.join(map(re.escape, letters))}(?!{inside})"
    return letters in joined and bool(re.search(pattern, evidence))


def grounded_identifiers(case: Case, trace: EvalTrace) -> Verdict:
    if all(turn.output is None for turn in trace.turns):
        return NO_ANSWER
    each, texts, evidence = [], list[str | None](case.messages[:1]), ""
    # With no call, search or prompt on record, whatever the model drew on is out of sight.
    recorded = trace.complete and any(
        t.tool_calls or t.retrievals or t.history for t in trace.turns
    )
    for number, turn in enumerate(trace.turns, 1):
        texts += [turn.input, *sources(turn)]
        texts += [
            key for c in turn.tool_calls if isinstance(c.arguments, dict) for key in c.arguments
        ]
        recorded = recorded and sources_recorded(turn)
        if names := identifiers(turn.output or ""):
            evidence, texts = f"{evidence} {searchable(texts)}", []
            each.append((number, _grounded(names, evidence, turn, recorded)))
    return combine(each, len(trace.turns)) if each else _NONE


def _grounded(names: list[str], evidence: str, turn: Turn, recorded: bool) -> Verdict:
    invented = ungrounded(names, evidence)
    if not invented:
        return passed(say("The sources have {names}.", names=listing(names)))
    shown = listing(invented)
    if not recorded or may_hide(evidence):
        return unscored(
            say("The trace does not record every source that {names} may be from.", names=shown)
        )
    reason = say(
        "The answer names {names}, found in no message, chunk or tool result.", names=shown
    )
    detail = {"identifiers": invented}
    return failed("invented_identifier", reason, answering_span(turn), detail=detail)
