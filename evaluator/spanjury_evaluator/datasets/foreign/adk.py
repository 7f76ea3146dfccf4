"""Google ADK's evalsets, in today's form and in the one before 1.0."""

from typing import Any

from spanjury_evaluator.datasets import values
from spanjury_evaluator.datasets.foreign.record import (
    Fields,
    cannot_honour,
    has,
    is_empty,
    key_of,
    object_in,
    objects_in,
    refuse,
    take,
)
from spanjury_evaluator.domain.values import dig


def is_eval_case(record: Fields) -> bool:
    if has(record, "evalId", "evalCaseId"):  # which may also be a table's own column
        return not isinstance(record.get(key_of(record, "user_input") or ""), str)
    return has(record, "expectedToolUse") or is_old_session(record)


def is_old_session(record: Fields) -> bool:
    turns = record.get("data")
    first = turns[0] if isinstance(turns, list) and turns else None
    return isinstance(first, dict) and "query" in first and "name" in record


def from_eval_case(record: Fields) -> Fields:
    if has(record, "expectedToolUse"):
        return _old_turn(record)
    refuse(record, "finalSessionState")
    take(record, "creationTimestamp")
    turns = [_old_turn(turn) for turn in objects_in(take(record, "data"), "data")]
    turns += map(_turn, objects_in(take(record, "conversation"), "conversation"))
    if prompt := take(record, "prompt"):  # as Vertex AI's evaluation service takes a case
        reference = dig(take(record, "reference"), "response")
        turns.append(_turn({"user_content": prompt, "final_response": reference}))
    fields = {"id": take(record, "evalId", "evalCaseId") or take(record, "name")}
    fields |= turns[0] if len(turns) == 1 else {"conversationChain": turns}
    if scenario := object_in(take(record, "conversationScenario"), "conversation_scenario"):
        fields |= _simulated(scenario)
    if rubrics := _rubrics(record):
        fields |= {"constraints": [*fields.get("constraints", ()), *rubrics], "checkFacts": True}
    session = object_in(take(record, "sessionInput", "initialSession"), "session_input")
    refuse(session, "events")
    if state := take(session, "state"):
        fields["arguments"] = {"state": state}
    return fields | record


def _simulated(scenario: Fields) -> Fields:
    persona = take(scenario, "userPersona")
    if isinstance(persona, dict):
        behaviours = objects_in(take(persona, "behaviors"), "behaviors")
        ways = [way for each in behaviours for way in take(each, "behaviorInstructions") or ()]
        persona = [text for text in (persona.get("description"), *ways) if text]
    user = {"goal": take(scenario, "conversationPlan"), "persona": persona}
    return {"userInput": take(scenario, "startingPrompt"), "user": user}


def _turn(invocation: Fields) -> Fields:
    said = _parts(take(invocation, "userContent"))
    turn: Fields = {"userInput": _text(said)}
    if files := [file for part in said if (file := _file(part))]:
        turn["attachments"] = files
    turn["referenceOutput"] = _text(_parts(take(invocation, "finalResponse")))
    if rubrics := _rubrics(invocation):
        turn |= {"constraints": rubrics, "checkFacts": True}
    if (between := take(invocation, "intermediateData")) is None:
        return turn
    between = object_in(between, "intermediate_data")
    events = objects_in(take(between, "invocationEvents"), "invocation_events")
    in_events = (take(p, "functionCall") for event in events for p in _parts(event.get("content")))
    uses = objects_in(take(between, "toolUses") or list(filter(None, in_events)), "tool_uses")
    return turn | _calls([(use.get("name"), use.get("args")) for use in uses])


def _old_turn(turn: Fields) -> Fields:
    take(turn, "expectedIntermediateAgentResponses")  # recorded, but ADK scores none of them
    if (listed := take(turn, "expectedToolUse")) is None:
        return turn
    uses = objects_in(listed, "expected_tool_use")
    return turn | _calls([(use.get("tool_name"), use.get("tool_input")) for use in uses])


def _calls(uses: list[tuple[Any, Any]]) -> Fields:
    """A transfer is a hand-off here, and no tool call. ADK holds calls to their order."""
    calls = [{"name": n, "arguments": args or {}} for n, args in uses if n != "transfer_to_agent"]
    fields: Fields = {"expectedToolCalls": calls}
    if len(calls) > 1:
        fields["orderedToolCalls"] = True
    if agents := [dig(args, "agent_name") for name, args in uses if name == "transfer_to_agent"]:
        fields["expectedAgent"] = agents[-1]
    return fields


def _parts(content: Any) -> list[Fields]:
    return objects_in(object_in(content, "content").get("parts"), "parts")


def _text(parts: list[Fields]) -> str:
    return "\n".join(
        values.text(p["text"]) for p in parts if p.get("text") and not p.get("thought")
    )


def _file(part: Fields) -> str | None:
    if inline := object_in(take(part, "inlineData"), "inline_data"):
        data = values.text(inline.get("data")).replace("-", "+").replace("_", "/")  # from URL-safe
        return f"data:{take(inline, 'mimeType')};base64,{data}"
    if linked := object_in(take(part, "fileData"), "file_data"):
        return values.text(take(linked, "fileUri"))
    if not is_empty(take(part, "functionResponse")):
        raise cannot_honour("user_content: function_response")
    return None


def _rubrics(record: Fields) -> list[str]:
    rubrics = objects_in(take(record, "rubrics"), "rubrics")
    contents = (object_in(take(rubric, "rubricContent"), "rubric_content") for rubric in rubrics)
    return [values.text(take(content, "textProperty")) for content in contents]
