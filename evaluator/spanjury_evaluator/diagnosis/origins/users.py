"""A wrong value that the user asked for, by name or by description."""

from dataclasses import replace

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.flow import Flow, Said, has, having
from spanjury_evaluator.diagnosis.values import Swap, is_id, record_of
from spanjury_evaluator.domain.finding import Clue, Finding
from spanjury_evaluator.domain.text import leaves, show
from spanjury_evaluator.metrics.rules.arguments import right_values


def users_choice(
    flow: Flow, found: Finding, swap: Swap, wrongs: list[Said], right_said: list[Said]
) -> Finding | None:
    """The user named the wrong value, and did not name the right one afterwards."""
    named = [said for said in wrongs if said.by == "user" and said.turn]
    if not named or swap.wrong in _labelled_values(flow, found):
        return None
    last_right = max((said.turn for said in right_said if said.by == "user"), default=0)
    # Only a value that is new to the conversation can have taken the right one's place.
    if last_right and (wrongs[0] is not named[0] or named[0].turn <= last_right):
        return None
    words = Phrase(
        "The user said {value} in turn {turn}.", value=show(swap.wrong), turn=named[0].turn
    )
    return _users_doing(flow, found, named[0], words)


def _labelled_values(flow: Flow, found: Finding) -> set[str]:
    """The ids that the case wants in some call, so that the user was right to name them."""
    every = (flow.case, *flow.case.conversation_chain)
    calls = (call for labels in every for call in labels.expected_tool_calls or ())
    ignored = flow.case.ignore_tools
    values = (leaves(right_values(call)) for call in calls if call.name not in ignored)
    return {value for each in values for value in each if is_id(value)}


def users_description(
    flow: Flow,
    found: Finding,
    swap: Swap,
    known: list[Said],
    wrongs: list[Said],
    right_said: list[Said],
) -> Finding | None:
    """A tool listed both, and the user then described the wrong one: "the black one"."""
    listing = next((said for said in wrongs if said.by == "tool" and said in right_said), None)
    if listing is None or swap.wrong in _labelled_values(flow, found):
        return None
    wrong = record_of(listing.text, swap.wrong)
    right = set().union(*(record_of(listing.text, value) for value in swap.rights))
    later = [said for said in known[known.index(listing) :] if said.by == "user"]
    ours, theirs = (
        [value for value in sorted(values) if len(value) > (2 if value.isascii() else 1)]
        for values in (wrong - right, right - wrong)
    )
    if not right or having(later, theirs) or not (describing := having(later, ours)):
        return None
    said = describing[0]
    words = Phrase(
        "In turn {turn} the user asked for {detail}, which fits {wrong} and not the label.",
        turn=said.turn,
        detail=show(next(value for value in ours if has(said.folded, value))),
        wrong=show(swap.wrong),
    )
    return _users_doing(flow, found, said, words)


def _users_doing(flow: Flow, found: Finding, said: Said, words: Phrase) -> Finding:
    clue = Clue(flow.place_of(said), words)
    rival = replace(found, certainty="inferred")
    return found.because(clue, kind="user_value", origin="user", certainty="inferred", rival=rival)
