"""A simulated user that strayed from its goal, so that the failure is not the agent's."""

import re
from collections.abc import Iterator

from spanjury_collector.phrases import Phrase, sentences
from spanjury_evaluator.diagnosis import cues
from spanjury_evaluator.diagnosis.flow import Flow, Said, has, having
from spanjury_evaluator.diagnosis.values import are_alike, ids_in, is_id
from spanjury_evaluator.domain.case import SimulatedUser
from spanjury_evaluator.domain.text import fold, leaves, searchable, show
from spanjury_evaluator.domain.verdict import Cause, Link
from spanjury_evaluator.metrics.rules.arguments import right_values

# What an agent leaves undone when nobody asks for it.
_OMISSIONS = (
    *("tool_not_called", "missing_call", "no_retrieval", "missing_handoff", "missing_content"),
    "ended_early",
)
_NAME_START = re.compile(r"[A-Za-z][a-z]+")


def with_stray_user(flow: Flow, causes: list[Cause]) -> list[Cause]:
    """The user leads the causes if it strayed."""
    user, first = flow.case.user, causes[0]
    if user is None or any(turn.error for turn in flow.turns.values()):
        return causes
    strays = _Strays(flow, user, first)
    if (found := strays.made_up() or strays.held_back()) is None:
        return causes
    number, kind, words, facts = found
    link = Link.of(flow.place(number, None).span_id, words)
    stray = Cause.of(
        sentences([words, first.chain[-1].phrase if first.chain else first.phrase]),
        module=first.module,
        origin="user",
        kind=kind,
        span_id=link.span_id,
        turn=number,
        facts=facts,
        chain=(link, *first.chain[-1:]),
    )
    return [stray, *(cause for cause in causes if cause.origin != "user")]


Stray = tuple[int, str, Phrase, dict[str, str]]  # the turn, the kind, the evidence and its facts


class _Strays:
    def __init__(self, flow: Flow, user: SimulatedUser, cause: Cause) -> None:
        self._flow, self._user, self._cause = flow, user, cause
        self._goal = fold(user.goal)
        self._messages = [said for said in flow.said if said.by == "user"]
        scripted = sum(not turn.is_simulated for turn in flow.case.conversation_chain)
        self._simulated = [said for said in self._messages if said.turn > scripted]
        # The goal's ids that the case turns on, and that the conversation never came to.
        calls = flow.case.expected_tool_calls or ()
        labelled = {value for call in calls for value in leaves(right_values(call))}
        needed = sorted(filter(is_id, labelled)) if calls else ids_in(user.goal)
        self._unsaid = [v for v in needed if has(self._goal, v) and not having(flow.said, [v])]

    def made_up(self) -> Stray | None:
        """A value that came from nowhere, and that the failure rests on."""
        cause, flow = self._cause, self._flow
        blamed = [str(cause.facts["wrong"])] if cause.facts.get("wrong") else []
        used = searchable(leaves([call.arguments for call in flow.trace.tool_calls]))
        is_plain = cause.certainty == "observed" and cause.kind not in _OMISSIONS
        for said in self._simulated:
            if is_plain and (cause.turn or 0) < said.turn:
                break  # the agent had gone wrong by then
            for value in self._unfounded(said, blamed):
                rights = [right for right in self._unsaid if are_alike(value, right)]
                is_blamed = value in blamed or has(fold(cause.evidence), value)
                if is_blamed or rights or (self._unsaid and has(used, value)):
                    words = Phrase(
                        "In turn {turn} the simulated user said {value}, which is not in its goal.",
                        turn=said.turn,
                        value=show(value),
                    )
                    right = rights[0] if rights else cause.facts.get("right")
                    facts = {"wrong": value} | ({"right": right} if right else {})
                    return said.turn, "user_strayed", words, facts
        return None

    def _unfounded(self, said: Said, blamed: list[str]) -> Iterator[str]:
        case = self._flow.case
        told = searchable([self._user.goal, self._user.persona, *leaves(case.arguments)])
        earlier = [each for each in self._flow.said if each.turn < said.turn]
        for value in (*ids_in(said.text), *blamed):
            if has(said.folded, value) and not has(told, value) and not having(earlier, [value]):
                yield value

    def held_back(self) -> Stray | None:
        """It left out a part of its goal. A user who gives up after a refusal has not strayed."""
        cause, last = self._cause, len(self._flow.turns)
        is_vague = cause.module in ("unknown", "generation") and "tool" not in cause.facts
        is_undone = cause.kind in _OMISSIONS or is_vague
        if not is_undone or cause.origin not in ("model", "unknown", "user"):
            return None
        answers = [turn.output or "" for turn in self._flow.turns.values()]
        could_go_on = last < self._user.max_turns and not cues.admits_failure(answers[-1])
        had_a_chance = answers if last < self._user.max_turns else answers[:-1]
        if self._unsaid and any(map(cues.asks_again, had_a_chance)):
            words = Phrase(
                "The simulated user never gave {value}, which is in its goal.",
                value=show(self._unsaid[0]),
            )
        elif could_go_on and not self._has_asked():
            words = Phrase(
                "The simulated user stopped after turn {turn}, before it had asked for its goal.",
                turn=last,
            )
        elif could_go_on and cause.facts.get("tool") and cues.asks_to_confirm(answers[-1]):
            words = Phrase(
                "The simulated user stopped after turn {turn}, when asked to confirm.", turn=last
            )
        else:
            return None
        return last, "user_held_back", words, {}

    def _has_asked(self) -> bool:
        said = searchable(each.text for each in self._messages)
        tool = str(self._cause.facts.get("tool", ""))
        verb = _NAME_START.match(tool)
        if verb and not cues.only_reads(tool) and (stem := verb[0].lower()[:5]) in self._goal:
            return stem in said
        goal = _terms(self._goal)
        return not goal or not goal.isdisjoint(_terms(said))


def _terms(folded: str) -> set[str]:
    """The starts of the longer words, and each pair of Chinese characters."""
    starts = re.findall(r"\b[a-z]{4}|\d+", folded)
    return {*starts, *re.findall(r"(?=([\u4e00-\u9fff]{2}))", folded)}
