"""Where a wrong argument came from: the user, a tool, a chunk, the code or the model itself."""

from dataclasses import replace

from spanjury.masking import mask_values
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.flow import Flow, Said, has, having
from spanjury_evaluator.diagnosis.origins.forgetting import Wanted, forgetting
from spanjury_evaluator.diagnosis.origins.lookups import blame_source, stale_value
from spanjury_evaluator.diagnosis.origins.users import users_choice, users_description
from spanjury_evaluator.diagnosis.values import Swap, are_alike, is_id
from spanjury_evaluator.domain.case import ExpectedCall
from spanjury_evaluator.domain.finding import Clue, Finding
from spanjury_evaluator.domain.steps import ModelStep, ToolStep
from spanjury_evaluator.domain.text import leaves, show
from spanjury_evaluator.metrics.labels import labels_on
from spanjury_evaluator.metrics.rules.arguments import as_named, differing, right_values

# One wrong id explains the others: the wrong order has the wrong items, too.
_ORDER = {"wrong_argument": 1, "wrong_lookup": 2, "stale_value": 3, "stale_document": 3}
_MOST_VALUES = 6  # of one call, since each is looked for in the whole session
_SHORTEST = 4  # characters of a value that is no id; a shorter one turns up anywhere


def trace_argument(
    flow: Flow, found: Finding, step: ToolStep, expected: ExpectedCall, depth: int = 2
) -> Finding:
    number, call = found.symptom.turn, flow.asker(found.symptom.turn, step)
    if call and _asked_rightly(call, step, expected):
        words = Phrase("The model had asked for the right value.")
        clue = Clue(flow.place(number, step), found.chain[0].words)
        changed = replace(found, chain=(clue, *found.chain[1:]), kind="altered_argument")
        return changed.noting(words, origin="code")
    swaps, wanted = _differences(step, expected)
    if lost := forgetting(flow, found, wanted, call):
        return lost
    known = flow.before(number, call or step)
    others = {swap.wrong for swap in swaps}
    traced = [_trace_value(flow, found, swap, known, call, others, depth) for swap in swaps]
    explained = sorted(filter(None, traced), key=lambda each: _ORDER.get(each.kind, 0))
    if not explained:
        return replace(found, certainty="inferred")
    best, *rest = explained
    # Another wrong argument of the call may have begun elsewhere.
    rival = next((each for each in rest if each.chain[0].place != best.chain[0].place), None)
    return replace(best, rival=rival) if rival and best.origin == "user" else best


def _asked_rightly(call: ModelStep, step: ToolStep, expected: ExpectedCall) -> bool:
    asked = [r for r in (call.output.tool_calls if call.output else ()) if r.name == step.tool]
    own = [request for request in asked if request.id == step.call_id] or asked
    return len(own) == 1 and not differing(expected, own[0].arguments)


def _differences(step: ToolStep, expected: ExpectedCall) -> tuple[list[Swap], list[Wanted]]:
    given, right = as_named(expected, step.input), right_values(expected)
    # A value that only its name shows to be a secret must not be quoted without the name.
    hidden = mask_values((given, right))
    swaps, wanted = [], []
    for name in differing(expected, step.input):
        if (given.get(name), right[name]) != (hidden[0].get(name), hidden[1][name]):
            continue
        had, should = (list(dict.fromkeys(leaves(x))) for x in (given.get(name), right[name]))
        lacked = [value for value in should if value not in had]
        swaps += [Swap(name, value, lacked) for value in had if value not in should and lacked]
        groups = [[value] for value in lacked] if len(right[name]) == 1 else [lacked]
        wanted += [Wanted(tuple(group), step.tool) for group in groups if group]
    swaps.sort(key=lambda swap: not is_id(swap.wrong))
    return swaps[:_MOST_VALUES], wanted[:_MOST_VALUES]


def _trace_value(
    flow: Flow,
    found: Finding,
    swap: Swap,
    known: list[Said],
    call: ModelStep | None,
    others: set[str],
    depth: int,
) -> Finding | None:
    """None where the value tells nothing, as a count or a date in another spelling does not."""
    rights = [right for right in swap.rights if are_alike(swap.wrong, right)][:_MOST_VALUES]
    if not rights and (len(swap.wrong) < _SHORTEST and swap.wrong.isascii()):
        return None
    swapped = {"argument": swap.argument, "wrong": swap.wrong, "right": (rights or swap.rights)[0]}
    found = replace(found, facts={**found.facts, **swapped})
    given = flow.given(found.symptom.turn, call)
    prompt = given.text if given and given.is_prompt else ""
    wrongs, right_said = having(known, [swap.wrong]), having(known, rights or swap.rights)
    at_hand = next((right for right in rights or swap.rights if has(prompt, right)), None)
    if not rights:  # two choices that the prompt lists, such as two reasons for a return
        return users_choice(flow, found, swap, wrongs, right_said) if at_hand else None
    source = wrongs[0] if wrongs else None
    has_source = any(said.by != "model" for said in right_said) or (at_hand and not right_said)
    if source and source.is_looked_up and not has_source:  # even if the user then repeated it
        if source.step and not others.isdisjoint(leaves(source.step.input)):
            return None  # it was asked for another of the wrong values, which explains this one
        return _from_lookup(flow, found, swap, source, depth)
    if chosen := users_choice(flow, found, swap, wrongs, right_said):
        return chosen
    if described := users_description(flow, found, swap, known, wrongs, right_said):
        return described
    facts = {"wrong": show(swap.wrong), "right": show(at_hand)}
    if not wrongs and prompt and not has(prompt, swap.wrong):
        found = found.noting(Phrase("No message, chunk or tool result has {wrong}.", **facts))
    elif not at_hand:
        return replace(found, certainty="inferred")
    if source and source.by == "model" and source.turn:
        words = Phrase("The agent first named {wrong} in turn {turn}.", turn=source.turn, **facts)
        return found.because(Clue(flow.place_of(source), words), certainty="inferred")
    if source and source.is_looked_up and source not in right_said:
        words = Phrase("{source} returned {value}.", source=source.name, value=show(swap.wrong))
        found = replace(found, certainty="inferred", rival=blame_source(flow, found, source, words))
    return found.noting(Phrase("Its prompt had {right}.", **facts)) if at_hand else found


def _from_lookup(flow: Flow, found: Finding, swap: Swap, source: Said, depth: int) -> Finding:
    """A lookup gave the wrong value and none gave the right one. Was it asked the right thing?"""
    words = Phrase(
        "{source} returned {wrong}, and nothing before the call has {right}.",
        source=source.name,
        wrong=show(swap.wrong),
        right=show(swap.rights[0]),
    )
    step = source.step
    if isinstance(step, ToolStep) and depth and (meant := _lookup_meant(flow, source.turn, step)):
        asked = Phrase(
            "{tool} got {args} where {want} was expected.",
            tool=source.name,
            args=show(step.input),
            want=show(meant.arguments),
        )
        clue = Clue(flow.choice(source.turn, step)[0], asked)
        first = replace(found, chain=(clue,), facts={"tool": step.tool})
        first = trace_argument(flow, first, step, meant, depth - 1)
        return replace(
            first, chain=(*first.chain, Clue(flow.place_of(source), words), *found.chain)
        )
    return stale_value(flow, found, source, words, swap.rights)


def _lookup_meant(flow: Flow, number: int, step: ToolStep) -> ExpectedCall | None:
    """A labelled call to the same tool that was never made, if no label has this one."""
    covering = labels_on(flow.case, flow.trace, number)
    labelled = [c for x in covering for c in x.expected_tool_calls or () if c.name == step.tool]
    if not all(differing(call, step.input) for call in labelled):
        return None
    made = [each.input for steps in flow.tools.values() for each in steps if each.tool == step.tool]
    return next((c for c in labelled if all(differing(c, arguments) for arguments in made)), None)
