"""Ids, error codes and API or config names that the answer has and its sources lack."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from spanjury.masking import may_hide
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.text import leaves, mentions, normalized, searchable, show_each
from spanjury_evaluator.domain.trace import EvalTrace, Turn
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.labels import history_texts
from spanjury_evaluator.metrics.rules.answer import NO_ANSWER, answering_span
from spanjury_evaluator.metrics.rules.base import combine, failed, not_applicable, passed, unscored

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
_MOST_NAMED = 20
_WORTH_A_WORD_LIST = 50  # names; fewer are found sooner by searching the text for each
_NONE = not_applicable("The answer names no identifier.")


def identifiers(text: str) -> list[str]:
    text = normalized(text)
    words = (w for w in _WORD.findall(text) if not (w.isalpha() and (w.islower() or w.istitle())))
    shaped = (w for w in words if len(w) <= 200 and _SHAPES.fullmatch(w))
    marked = ("".join(groups) for groups in _MARKED.findall(text))
    return [name for name in dict.fromkeys((*shaped, *marked)) if not _QUANTITY.fullmatch(name)]


def sources(turn: Turn) -> list[str | None]:
    """What a turn gave the agent to answer from, its prompts and the user's message aside."""
    texts = [turn.memory.context if turn.memory else None]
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


class Evidence:
    """All that a session has been told so far. A prompt repeats it, so each line is kept once."""

    def __init__(self) -> None:
        self._unread: list[str] = []
        self._lines: set[str] = set()
        self._words: set[str] = set()  # of the first `_listed` pieces
        self._listed = self._asked = 0
        self._pieces: list[tuple[str, str]] = []  # each text, and the same with no separators
        self.may_be_masked = False

    def add(self, texts: Iterable[str | None]) -> None:
        self._unread += filter(None, texts)

    def lacking(self, names: list[str]) -> Iterator[str]:
        """The names that it does not have, however it separates their parts."""
        self._read()
        self._asked += len(names)
        if self._asked > _WORTH_A_WORD_LIST:
            for text, _ in self._pieces[self._listed :]:
                self._words.update(_WORD.findall(text))
            self._listed = len(self._pieces)
        for name in names:
            if name.lower() not in self._words and not self._has(name):
                yield name

    def _read(self) -> None:
        lines = dict.fromkeys(line for text in self._unread for line in text.split("\n"))
        text = searchable(line for line in lines if line not in self._lines)
        self._unread.clear()
        self._lines.update(lines)
        self._pieces.append((text, _unseparated(text)))
        self.may_be_masked |= may_hide(text)

    def _has(self, name: str) -> bool:
        letters = _unseparated(name.lower())
        # No word boundary: Chinese characters are word characters. A number may shed its prefix.
        inside = "[0-9]" if letters.isdigit() else "[a-z0-9]"
        pattern = f"(?<!{inside}){'[-_., ]?'.join(map(re.escape, letters))}(?!{inside})"
        likely = (text for text, unseparated in reversed(self._pieces) if letters in unseparated)
        return any(mentions(text, name) or re.search(pattern, text) for text in likely)


def _unseparated(text: str) -> str:
    for separator in "-_., ":
        text = text.replace(separator, "")
    return text


def grounded_identifiers(case: Case, trace: EvalTrace) -> Verdict:
    if all(turn.output is None for turn in trace.turns):
        return NO_ANSWER
    named = [identifiers(turn.output or "") for turn in trace.turns]
    if not any(named):
        return _NONE
    each, evidence, failures = [], Evidence(), 0
    earliest: dict[tuple[bool, bool], Verdict] = {}  # of each sort; no later one's words are shown
    evidence.add([*case.messages[:1], *history_texts(case), *_arguments(case)])
    # With no call, search or prompt on record, whatever the model drew on is out of sight.
    recorded = trace.complete and any(
        t.tool_calls or t.retrievals or t.history for t in trace.turns
    )
    recorded = recorded and not any(x.attachments for x in (case, *case.conversation_chain))
    unread: list[Turn] = []  # Prompts are long, and most names are found without them.
    for number, (turn, names) in enumerate(zip(trace.turns, named, strict=True), 1):
        arguments = (c.arguments for c in turn.tool_calls if isinstance(c.arguments, dict))
        evidence.add([turn.input, *sources(turn), *(key for each in arguments for key in each)])
        recorded = recorded and sources_recorded(turn)
        unread.append(turn)
        if names:
            if invented := list(islice(evidence.lacking(names), 1)):
                evidence.add(earlier.history for earlier in unread)
                unread.clear()
                # Only the earliest failure is worded, so one name is enough for a later one.
                invented = list(islice(evidence.lacking(names), 1 if failures else _MOST_NAMED))
            is_sure = recorded and not evidence.may_be_masked
            if (sort := (bool(invented), is_sure)) not in earliest:
                earliest[sort] = _grounded(names, invented, turn, is_sure)
            each.append((number, earliest[sort]))
            failures += bool(invented)
    return combine(each, len(trace.turns))


def _arguments(case: Case) -> Iterator[str]:
    return leaves([labels.arguments for labels in (case, *case.conversation_chain)])


def _grounded(names: list[str], invented: list[str], turn: Turn, is_sure: bool) -> Verdict:
    if not invented:
        return passed(Phrase("The sources have {names}.", names=show_each(names)))
    shown = show_each(invented)
    if not is_sure:
        return unscored(
            Phrase("The trace does not record every source that {names} may be from.", names=shown)
        )
    reason = Phrase(
        "The answer names {names}, found in no message, chunk or tool result.", names=shown
    )
    detail = {"identifiers": invented}
    return failed("invented_identifier", reason, answering_span(turn), detail=detail)
