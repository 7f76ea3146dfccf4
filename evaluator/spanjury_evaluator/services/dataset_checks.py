"""Point out cases that are valid, but would not test what their author meant."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.files import fingerprint, locate_cases, mock_files
from spanjury_evaluator.datasets.mock_files import load_mocks, parse_spec
from spanjury_evaluator.domain.case import Case, DatasetType, Expectations
from spanjury_evaluator.domain.text import fold, show
from spanjury_evaluator.metrics.labels import labelled
from spanjury_evaluator.metrics.rules.memory import OUTCOMES


def check_dataset(
    paths: Sequence[Path], notices: list[Phrase] | None = None
) -> tuple[list[Case], list[str]]:
    """The cases, and a line for each warning. Faults raise, as they do before a run."""
    found = locate_cases(paths, notices)
    mock_ids = load_mocks(mock_files(paths)) if any(f.case.mock_data_id for f in found) else {}
    first_with: dict[str, str] = {}
    warnings = []
    for located in found:
        case = located.case
        remarks = [*_keywords(case), *_mocks(case, mock_ids), *_scoring(case)]
        if (twin := first_with.setdefault(fingerprint(case), case.id)) != case.id:
            remarks.append(f"repeats the case {twin}")
        warnings += [f"{located.place}: {case.id}: {remark}" for remark in remarks]
    return [located.case for located in found], warnings


def _keywords(case: Case) -> Iterator[str]:
    for labels in (case, *case.conversation_chain):
        question = fold(labels.user_input)
        for keyword in labels.expected_contains:
            if fold(keyword) in question:
                yield f"the keyword {show(keyword)} is already in the question, so an echo has it"
            for banned in labels.expected_not_contains:
                if fold(banned) in fold(keyword):
                    yield f"no answer can have {show(keyword)} and not have {show(banned)}"


def _mocks(case: Case, known: Collection[str]) -> Iterator[str]:
    if case.mocks is not None:
        try:
            parse_spec(case.mocks)
        except UserError as error:
            yield f"mocks: {error}"
    elif case.mocked and case.mock_data_id is None:
        yield "is in E2E_MOCK mode with no mocks, so every tool call will be refused"
    elif case.mocked and case.mock_data_id not in known:
        yield f"no mock file beside the dataset defines {case.mock_data_id}"


def _scoring(case: Case) -> Iterator[str]:
    parts = (case, *case.conversation_chain)
    if case.user_input not in case.messages:
        yield "its userInput is never sent: with a conversationChain, only the turns are"
    if case.user and len(case.user_turns) >= case.user.max_turns:
        yield "its simulated user never speaks: maxTurns counts the scripted turns too"
    if any(labels.labels("expected_route") and not labels.expected_route for labels in parts):
        yield "expectedRoute is null, which expects no route; leave the key out if it is unlabelled"
    if case.type is DatasetType.TOOL_CALL:
        if all(x.expected_tool_calls is None and not x.forbidden_tools for x in parts):
            yield "is a TOOL_CALL case with no expectedToolCalls"
    elif case.type is DatasetType.MULTI_INTENT and case.expected_intents is not None:
        return
    elif not any(map(_expects_an_outcome, parts)):
        yield "cannot be scored without a judge; add expectedContains or expectedToolCalls"


def _expects_an_outcome(labels: Expectations) -> bool:
    return any(labelled(labels, field) for field in OUTCOMES)
