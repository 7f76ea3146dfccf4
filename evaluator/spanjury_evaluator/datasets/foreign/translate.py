"""Tell whose record this is, and put it into our fields. Our own pass through."""

from itertools import starmap
from pathlib import Path
from typing import Any

from spanjury_collector.errors import BadValue
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets import values
from spanjury_evaluator.datasets.foreign import adk, conversations, examples, promptfoo
from spanjury_evaluator.datasets.foreign.record import (
    Fields,
    Notices,
    has,
    is_empty,
    key_of,
    metadata_in,
    object_in,
    refuse,
    structured,
    take,
)
from spanjury_evaluator.datasets.names import (
    GOALS,
    INPUTS,
    field_named,
    fold,
    is_answer,
    is_users_own,
)
from spanjury_evaluator.domain.case import Case

_MESSAGES = ("messages", "conversations")


def translate(value: Any, folder: Path, notices: Notices) -> list[Any]:
    """The cases that a record stands for, as `check_case` takes them."""
    if not isinstance(value, dict) or all(starmap(_is_plainly_ours, value.items())):
        return [value]
    # OpenAI's evals wrap each record.
    record = object_in(value["item"], "item") if list(value) == ["item"] else dict(value)
    try:
        if promptfoo.is_test(record):
            cases = list(promptfoo.from_test(record, folder, notices))
        elif adk.is_eval_case(record):
            cases = [adk.from_eval_case(record)]
        elif examples.is_example(record):
            cases = examples.from_example(record, notices)
        else:
            cases = [_with_messages(_golden(record), notices)]
    except conversations.NoQuestion:
        notices.say(Phrase("conversations with no message from the user are left out"))
        return []
    return [_without_own(case, notices) for case in cases]


def _is_plainly_ours(key: str, value: Any) -> bool:
    """A quick test, which spares most cases the search for whose they are."""
    field = field_named(Case, key)
    if field in ("user_input", "reference_output"):
        return isinstance(value, str) and not value.startswith(("[", "{"))
    return field not in (None, "conversation_chain", "metadata")


def _golden(record: Fields) -> Fields:
    """DeepEval's goldens and Ragas's samples. Most of their names are aliases of ours."""
    refuse(record, "expectedLabels", "rubrics", "referenceTopics", "imagesMapping")
    for key in [key for key in record if fold(key) == "groundtruths"]:
        record[key] = structured(record[key])  # a list, which a table holds as text
    demands = object_in(take(record, "expectations"), "expectations")
    constraints = values.texts(take(demands, "must"))
    constraints += [f"Must not: {text}" for text in values.texts(take(demands, "mustNot"))]
    if constraints:
        record |= {"constraints": constraints, "checkFacts": True}
    return _with_user(record)


def _with_user(record: Fields) -> Fields:
    """A table's `user.goal` columns, or a goal with no message, such as DeepEval's scenario."""
    dotted = [key for key in record if key.lower().startswith("user.")]
    user = {key[len("user.") :]: value for key in dotted if (value := record.pop(key)) is not None}
    asked = (record.get(key_of(record, field) or "") for field in INPUTS)
    is_silent = not user and not any(structured(value) for value in asked)
    if is_silent and (goal := take(record, *GOALS)):
        persona = take(record, "userDescription", "persona", "userPersona", "用户画像")
        if isinstance(persona := structured(persona), dict):
            persona = [f"{name}: {value}" for name, value in persona.items() if value]
        user = {"goal": goal, "persona": persona, "maxTurns": take(record, "maxTurns", "最大轮数")}
        record.pop(key_of(record, "conversation_chain") or "", None)
    return record | {"user": user} if user else record


def _with_messages(record: Fields, notices: Notices) -> Fields:
    chain, asked = key_of(record, "conversation_chain"), key_of(record, "user_input")
    key = chain or asked or next((k for k in record if k.lower() in _MESSAGES and record[k]), None)
    if key is None:
        return record
    # A message may be text that only looks like a conversation. Ragas's is Python's `repr` of one.
    if key == asked and isinstance(record[key], str) and not record[key].startswith("[{'"):
        return record
    if (messages := conversations.messages_in(record[key])) is None:
        if key not in (chain, asked):
            raise BadValue("{name}: expected a list of messages", name=key)
        return record
    del record[key]
    # In DeepEval and Ragas the replies are what an agent once said, and labels are for the whole.
    is_recording = has(record, "scenario") or key == "user_input"
    if chain or is_recording:
        turns = conversations.each_turn(messages, replies_are_right=not is_recording)
        return record | (turns[0] if len(turns) == 1 else {"conversationChain": turns})
    fields = conversations.last_turn(messages, notices)
    offered = {name: take(record, name) for name in ("tools", "functions", "parallel_tool_calls")}
    notices.keep(record, fields.pop("metadata", {}) | offered)
    if record.get(key_of(record, "reference_output") or ""):
        notices.keep(record, {"reply": fields.pop("referenceOutput", None)})
    return fields | {key: value for key, value in record.items() if value != ""}


def _without_own(case: Fields, notices: Notices) -> Fields:
    """Whatever is plainly the user's own becomes metadata. Any other unknown key is an error."""
    if (chain := key_of(case, "conversation_chain")) and isinstance(case[chain], list):
        turns = (dict(turn) if isinstance(turn, dict) else turn for turn in case[chain])
        case[chain] = [_with_reference(turn, notices) for turn in turns]
    _with_reference(case, notices)
    if key := key_of(case, "metadata"):
        is_broken = isinstance(case[key], str) and isinstance(structured(case[key]), str)
        if not (is_broken and case[key].startswith("{")) and not is_empty(given := case.pop(key)):
            case["metadata"] = metadata_in(given)
    notices.keep(case, {key: case.pop(key) for key in list(case) if is_users_own(key)})
    return case


def _with_reference(turn: Any, notices: Notices) -> Any:
    """An `answer` is the right one, unless it stands beside that or beside what was retrieved."""
    if not isinstance(turn, dict):
        return turn
    # `A` is the answer beside `Q`, and otherwise the first of several choices.
    is_pair = has(turn, "Q") and not has(turn, "B")
    key = next((key for key in turn if is_answer(key) or (is_pair and fold(key) == "a")), None)
    if key and not key_of(turn, "reference_output") and not has(turn, "contexts"):
        notices.say(Phrase("{name} is read as the reference answer", name=key))
        turn["referenceOutput"] = turn.pop(key)
    return turn
