"""What never got to the model: a search that came to nothing, chunks or history left out."""

from collections.abc import Iterator
from dataclasses import replace

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis import cues
from spanjury_evaluator.diagnosis.detectors.calls import error_fact
from spanjury_evaluator.diagnosis.flow import Flow, continues, has, texts_of, whole_prompt
from spanjury_evaluator.diagnosis.values import echoes
from spanjury_evaluator.domain.finding import Clue, Finding
from spanjury_evaluator.domain.steps import ModelStep, Step, ToolStep
from spanjury_evaluator.domain.text import fold, searchable, show
from spanjury_evaluator.metrics.labels import labels_on
from spanjury_evaluator.metrics.rules.identifiers import identifiers
from spanjury_evaluator.metrics.rules.retrieval import search_outcome

_OPENING = 40  # characters of a chunk, which most prompts quote as they are
_MOST_CUTS = 10  # Each reads a whole prompt.


def nothing_to_find(flow: Flow, number: int) -> bool:
    covering = labels_on(flow.case, flow.trace, number)
    return any(() in (x.expected_knowledge, x.expected_document_ids) for x in covering)


def failed_searches(flow: Flow) -> Iterator[Finding]:
    """A search that finds nothing may be right, so it is only a suspect."""
    for number, turn in flow.turns.items():
        steps, searches = flow.tools[number], flow.searches[number]
        if not (steps or searches) or any(search.output for search in searches):
            continue
        if searches and (verdict := search_outcome(turn)).kind:
            step = flow.step(number, verdict.span_id) or searches[-1]
            first = step if verdict.kind == "retrieval_failed" else searches[0]
            clue = Clue(flow.place(number, first), verdict.phrase)
            found = Finding(
                verdict.kind, Module.RETRIEVAL, "retrieval", (clue,), _facts(flow, number, step)
            )
            found = replace(found, subject=first.span_id)
        elif steps and all(map(_found_nothing, steps)):
            words = Phrase(
                "{tool} found nothing for {args}.", tool=steps[0].tool, args=show(steps[0].input)
            )
            clue, facts = Clue(flow.place(number, steps[0]), words), {"tool": steps[0].tool}
            found = Finding("empty_retrieval", Module.RETRIEVAL, "retrieval", (clue,), facts)
        else:
            continue
        if found.kind == "retrieval_failed":
            yield found
        elif not nothing_to_find(flow, number) and not any(map(_is_an_answer, steps)):
            yield replace(found, is_suspect=True)


def _facts(flow: Flow, number: int, search: Step) -> dict[str, str]:
    around = (search, *flow.turns[number].ancestors(search))
    tool = next((step.tool for step in around if isinstance(step, ToolStep)), None)
    return error_fact(search.error) | ({"tool": tool} if tool else {})


def _found_nothing(step: ToolStep) -> bool:
    is_empty = step.output is not None and cues.is_nothing(step.output)
    return is_empty and cues.searches_documents(step.tool)


def _is_an_answer(step: ToolStep) -> bool:
    is_search = cues.searches_documents(step.tool) or cues.is_nothing(step.output or "?")
    return step.ok is not False and not is_search


def dropped_chunks(flow: Flow) -> Iterator[Finding]:
    """No prompt has any chunk, and the answer shows no sign of one."""
    for number, searches in flow.searches.items():
        texts = [chunk.text for search in searches for chunk in search.output or () if chunk.text]
        if not texts or not (writer := flow.writer(number)):
            continue
        search = next(search for search in searches if search.output)
        later = [call for call in flow.models[number] if call.start_ms > search.start_ms]
        if later and not _may_quote(later, flow.turns[number].output, texts):
            words = Phrase("No chunk that the search returned is in the model's input.")
            own = [call for call in later if call.agent == search.agent] or [writer]
            clue = Clue(flow.place(number, own[-1]), words)
            yield Finding(
                "dropped_context", Module.RETRIEVAL, "code", (clue,), subject=own[-1].span_id
            )


def _may_quote(calls: list[ModelStep], answer: str | None, texts: list[str]) -> bool:
    prompts = []
    for call in reversed(calls):
        if not (messages := whole_prompt(call)):
            return True
        contents = [message.content or "" for message in reversed(messages)]
        if any(text[:_OPENING] in content for content in contents for text in texts[:3]):
            return True
        prompts.append(contents)
    return echoes(map(searchable, [[answer or ""], *prompts]), map(fold, texts))


def dropped_history(flow: Flow) -> Iterator[Finding]:
    """Many agents keep only a window, so it is a fault only where the loss shows."""
    last: ModelStep | None = None
    cuts = 0
    for number in flow.turns if len(flow.turns) > 1 else ():
        if (call := flow.writer(number)) is None or not (call.input and call.input.table):
            continue
        if last and not continues(call, last) and not _quotes(call, flow.turns[number - 1].input):
            if found := _history_lost(flow, number, call, last):
                yield found
            if (cuts := cuts + 1) == _MOST_CUTS:
                return
        last = call


def _quotes(call: ModelStep, message: str | None) -> bool:
    messages = (call.input.messages if call.input else None) or ()
    return any((message or "") in (each.content or "") for each in reversed(messages))


def _history_lost(flow: Flow, number: int, call: ModelStep, last: ModelStep) -> Finding | None:
    if not (messages := call.input and call.input.messages):
        return None
    prompt, turn = searchable(texts_of(messages)), flow.turns[number]
    previous = flow.turns[number - 1]
    if any(fold(said) in prompt for said in (previous.input, previous.output) if said):
        return None
    words = Phrase(
        "The message of turn {turn} is missing from {source}.",
        turn=number - 1,
        source=Phrase("the model's input"),
    )
    clue = Clue(flow.place(number, call), words)
    found = Finding("dropped_history", Module.MEMORY, "memory", (clue,), certainty="inferred")
    ids = identifiers(f"{previous.input or ''}\n{previous.output or ''}")
    is_summed_up = any(has(prompt, each) for each in ids) or (turn.memory and turn.memory.context)
    if not is_summed_up and not flow.tools[number] and cues.asks_again(turn.output or ""):
        return found.noting(Phrase("The agent then had to ask: {answer}", answer=show(turn.output)))
    # Unless the loss shows, the history may be on the model's server.
    return replace(found, is_suspect=not _is_sudden(call, last)) if whole_prompt(call) else None


def _is_sudden(call: ModelStep, last: ModelStep) -> bool:
    """Whether the same instructions came with history last time, and now with none."""
    if not (call.input and last.input and call.input.system_list == last.input.system_list):
        return False
    asked = [[m for m in whole_prompt(each) or () if m.role == "user"] for each in (call, last)]
    return call.agent == last.agent and len(asked[0]) == 1 < len(asked[1])
