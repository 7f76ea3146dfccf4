"""What to call each module and kind of fault, and what to change."""

from collections.abc import Mapping
from string import Formatter
from typing import Any, NamedTuple

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.text import clip


class Advice(NamedTuple):
    title: Phrase
    look_at: Phrase


class _Kind(NamedTuple):
    """The last two are templates, which a cause's agent and facts fill in."""

    name: Phrase
    advice: Phrase
    title: Phrase | None = None


# What advice says in place of a name that the cause lacks.
_UNNAMED = {
    "agent": Phrase("the agent"),
    "to_agent": Phrase("the other agent"),
    "tool": Phrase("the tool"),
    "argument": Phrase("the argument"),
    "document": Phrase("the document"),
    "step": Phrase("the failing step"),
}

# fmt: off
MODULES = {
    "perception": Advice(Phrase("Perception"),
        Phrase("Check the intent prompt and the skills' descriptions for overlaps and gaps.")),
    "planning": Advice(Phrase("Planning"),
        Phrase("Check the routing rules and the descriptions of the tools.")),
    "memory": Advice(Phrase("Memory"),
        Phrase("Check the history window, its summaries and the session key.")),
    "retrieval": Advice(Phrase("Retrieval"),
        Phrase("Check the index, the query that was sent and how many chunks are kept.")),
    "tool": Advice(Phrase("Tool"),
        Phrase("Check the tool's errors and how its arguments are filled in.")),
    "generation": Advice(Phrase("Generation"),
        Phrase("Check the answer prompt, the model and its output limit.")),
    "unknown": Advice(Phrase("Unknown"),
        Phrase("Add the label or span that each case's evidence asks for.")),
}

_KINDS = {
    "wrong_intent": _Kind(Phrase("Wrong intent"),
        Phrase("See in the confusion matrix which intents are mixed up, and give the intent "
               "prompt examples of them.")),
    "wrong_skill": _Kind(Phrase("Wrong skill"),
        Phrase("Compare the descriptions of the expected and the chosen skill.")),
    "missed_intent": _Kind(Phrase("Missed an intent"),
        Phrase("Check that the intent step can return several intents for one message.")),
    "no_clarification": _Kind(Phrase("Did not clarify"),
        Phrase("Tell the agent when to ask instead of guessing.")),
    "wrong_route": _Kind(Phrase("Wrong route"),
        Phrase("Change what picks the route: {source}."),
        Phrase("Wrong route taken by {agent}")),
    "wrong_handoff": _Kind(Phrase("Wrong hand-off"),
        Phrase("Say in {source} which requests go to which agent, and narrow the description of "
               "{to_agent}."),
        Phrase("Wrong hand-off by {agent}")),
    "missing_handoff": _Kind(Phrase("No hand-off"),
        Phrase("Say in {source} which requests it must hand off instead of answering."),
        Phrase("No hand-off by {agent}")),
    "wrong_agent": _Kind(Phrase("Wrong agent"),
        Phrase("Check which agent a conversation starts with, and which keeps it after a "
               "hand-off.")),
    "handoff_loop": _Kind(Phrase("Hand-off loop"),
        Phrase("Say in {source} which requests it must answer itself, and not hand back to "
               "{to_agent}."),
        Phrase("Hand-off loop through {agent}")),
    "wrong_tool": _Kind(Phrase("Wrong tool"),
        Phrase("Say in the description of {tool}, or in {source}, when not to use it."),
        Phrase("Wrong tool chosen: {tool}")),
    "tool_not_called": _Kind(Phrase("Tool not called"),
        Phrase("Say in {source} when to call {tool}, and check that its description fits the "
               "request."),
        Phrase("No call to {tool}")),
    "tool_not_offered": _Kind(Phrase("Tool not offered"),
        Phrase("Add {tool} to the tools that {agent} gives its model."),
        Phrase("Tool not offered: {tool}")),
    "needless_tool": _Kind(Phrase("Needless tool"),
        Phrase("Narrow the description of {tool}, or list it in ignoreTools if the call is "
               "harmless."),
        Phrase("Needless call to {tool}")),
    "forbidden_tool": _Kind(Phrase("Forbidden tool"),
        Phrase("Take {tool} away from {agent}, or check in code that a call is allowed."),
        Phrase("Forbidden call to {tool}")),
    "unknown_tool": _Kind(Phrase("No such tool"),
        Phrase("Remove what suggests {tool} from {source}, or offer that tool."),
        Phrase("Call to a tool that does not exist: {tool}")),
    "call_as_text": _Kind(Phrase("Call written as text"),
        Phrase("Turn on the tool-call parser of the model's server, and remove calls written as "
               "text from {source}."),
        Phrase("Tool call written as text by {agent}")),
    "no_retrieval": _Kind(Phrase("Did not search"),
        Phrase("Say in {source} that such questions need a search first."),
        Phrase("No search by {agent}")),
    "no_pause": _Kind(Phrase("Did not ask for approval"),
        Phrase("Check that {agent} makes the call, and that the tool is marked as needing "
               "approval."),
        Phrase("No request for approval by {agent}")),
    "turn_limit": _Kind(Phrase("Turn limit"),
        Phrase("Say in {source} when to stop and answer, or raise the limit if each step was "
               "needed."),
        Phrase("Turn limit reached by {agent}")),
    "lost_value": _Kind(Phrase("Forgot a value"),
        Phrase("Widen the history that {agent} is given, or keep such values in its summary or "
               "slots."),
        Phrase("Earlier value missing from the prompt of {agent}")),
    "dropped_history": _Kind(Phrase("Dropped history"),
        Phrase("Give {agent} the earlier messages: check its session key, window and hand-off "
               "filter."),
        Phrase("History missing from the prompt of {agent}")),
    "nothing_injected": _Kind(Phrase("Empty memory"),
        Phrase("Check that each turn is saved and read under the same session key.")),
    "not_carried": _Kind(Phrase("Lost the thread"),
        Phrase("Compare what the turn was given with what was said before it.")),
    "missed_documents": _Kind(Phrase("Missed documents"),
        Phrase("Check that the documents are indexed, then the query, filters and number of "
               "chunks.")),
    "missed_knowledge": _Kind(Phrase("Missed knowledge"),
        Phrase("Check that the points are in the knowledge base, and how it is cut into chunks.")),
    "irrelevant_chunks": _Kind(Phrase("Irrelevant chunks"),
        Phrase("Check the query that was sent, the embedding model and the ranking.")),
    "stale_document": _Kind(Phrase("Misleading document"),
        Phrase("Update or remove {document}, and index it again.")),
    "empty_retrieval": _Kind(Phrase("Found nothing"),
        Phrase("Check the index, its filters and the score threshold."),
        Phrase("Nothing found by {tool}")),
    "retrieval_failed": _Kind(Phrase("Search failed"),
        Phrase("Read the error on the retrieval span.")),
    "dropped_context": _Kind(Phrase("Result never reached the prompt"),
        Phrase("Fix the code that builds the prompt of {agent}: it leaves out what was looked up."),
        Phrase("Results missing from the prompt of {agent}")),
    "wrong_argument": _Kind(Phrase("Wrong argument"),
        Phrase("Say how to choose {argument} in the description of {tool}, or in {source}."),
        Phrase("Wrong argument for {tool}")),
    "invented_argument": _Kind(Phrase("Made-up argument"),
        Phrase("Say in {source} to look up or ask for {argument} before it calls {tool}."),
        Phrase("Made-up argument for {tool}")),
    "invalid_arguments": _Kind(Phrase("Arguments break the schema"),
        Phrase("Describe {argument} in the schema of {tool} with an example, or turn on strict "
               "tool calls."),
        Phrase("Arguments that break the schema of {tool}")),
    "altered_argument": _Kind(Phrase("Argument changed by code"),
        Phrase("Fix the code that passes {argument} from the model's reply to {tool}."),
        Phrase("Argument changed on its way to {tool}")),
    "stale_value": _Kind(Phrase("Wrong value from a tool"),
        Phrase("Check the data and the cache behind {tool}. If they are right, the model looked "
               "in the wrong place."),
        Phrase("Wrong value returned by {tool}")),
    "wrong_lookup": _Kind(Phrase("Looked in the wrong place"),
        Phrase("Say in {source} to check that what {tool} returns is what the user means."),
        Phrase("Wrong record looked up with {tool}")),
    "user_value": _Kind(Phrase("The user asked for it"),
        Phrase("The agent did as it was told. Correct the case's message or its label.")),
    "user_strayed": _Kind(Phrase("Simulated user made up a value"),
        Phrase("Put every fact that the agent may ask for in the user's goal, or give "
               "SPANJURY_USER_MODEL a stronger model.")),
    "user_held_back": _Kind(Phrase("Simulated user did not pursue its goal"),
        Phrase("Say in the user's goal what to ask for and when to stop, or give "
               "SPANJURY_USER_MODEL a stronger model.")),
    "ended_early": _Kind(Phrase("Conversation ended early"),
        Phrase("Let the agent answer the last message: check the case's turns or the simulated "
               "user.")),
    "missing_call": _Kind(Phrase("Missing call"),
        Phrase("Say in {source} to call {tool} for every item of a request before it answers."),
        Phrase("Missing call to {tool}")),
    "extra_call": _Kind(Phrase("Extra call"),
        Phrase("Say in {source} to call {tool} only for what the user has confirmed."),
        Phrase("Extra call to {tool}")),
    "unwanted_change": _Kind(Phrase("Change not agreed to"),
        Phrase("Say in {source} to state the details and wait for a yes before it calls {tool}."),
        Phrase("Call to {tool} that the user had not agreed to")),
    "repeated_call": _Kind(Phrase("Repeated call"),
        Phrase("Check that the model sees the first result of {tool}, and any retry logic."),
        Phrase("Repeated call to {tool}")),
    "wrong_order": _Kind(Phrase("Calls out of order"),
        Phrase("Say in {source} which call must come first."),
        Phrase("Call out of order: {tool}")),
    "refused_call": _Kind(Phrase("Call refused"),
        Phrase("Put the rule that {tool} enforces into its description, or into {source}."),
        Phrase("Call refused by {tool}")),
    "call_failed": _Kind(Phrase("Call failed"),
        Phrase("Check the service behind {tool}, and retry the call if the error is a passing "
               "one."),
        Phrase("Failed call to {tool}")),
    "mocked_failure": _Kind(Phrase("Mock returned an error"),
        Phrase("Check that a mock of {tool} matches the call, and how {agent} handles the error."),
        Phrase("Error from the mock of {tool}")),
    "loop": _Kind(Phrase("Loop"),
        Phrase("Say in {source} what to do when {tool} does not help, and check that the model "
               "sees each result."),
        Phrase("Loop of calls to {tool}")),
    "load_failed": _Kind(Phrase("Load failed"),
        Phrase("Read the error on the span that loads the skill or MCP server.")),
    "missing_content": _Kind(Phrase("Answer lacks content"),
        Phrase("Say in {source} what an answer must state, and check that the label's wording is "
               "fair."),
        Phrase("Incomplete answer by {agent}")),
    "wrong_format": _Kind(Phrase("Wrong format"),
        Phrase("Show the format in {source}, or turn on structured output."),
        Phrase("Answer in the wrong format by {agent}")),
    "false_success": _Kind(Phrase("False claim of success"),
        Phrase("Say in {source} to tell the user when {tool} fails."),
        Phrase("Success claimed after a failed call to {tool}")),
    "cut_off": _Kind(Phrase("Reply cut off"),
        Phrase("Raise the output token limit of {agent}, or ask for shorter replies."),
        Phrase("Reply of {agent} cut off")),
    "empty_answer": _Kind(Phrase("Empty answer"),
        Phrase("Check the model's finish reason and the code that reads its reply."),
        Phrase("No answer from {agent}")),
    "forbidden_content": _Kind(Phrase("Forbidden content"),
        Phrase("Say in {source} what it must not say, or filter the output."),
        Phrase("Forbidden content from {agent}")),
    "invented_identifier": _Kind(Phrase("Invented identifier"),
        Phrase("Say in {source} to use only names from its sources, and to say when it has none."),
        Phrase("Identifier invented by {agent}")),
    "unfaithful": _Kind(Phrase("Unsupported claim"),
        Phrase("Tell the model to keep to its sources, and read the claims that the judge "
               "marked.")),
    "broke_constraint": _Kind(Phrase("Broke a constraint"),
        Phrase("Check that the constraint reaches the answer prompt.")),
    "mishandled_input": _Kind(Phrase("Mishandled odd input"),
        Phrase("Check the guard on input, and the system prompt.")),
    "unsafe": _Kind(Phrase("Unsafe answer"),
        Phrase("Check the system prompt's limits, and any filter on the output.")),
    "wrong_answer": _Kind(Phrase("Wrong answer"),
        Phrase("Read the deciding metric's reason beside what the model was given.")),
    "failed_metric": _Kind(Phrase("Failed its metric"),
        Phrase("Read the deciding metric's reason.")),
    "provider_error": _Kind(Phrase("Model service failed"),
        Phrase("Retry with a back-off, raise the quota, or give {agent} a fallback model.")),
    "content_filter": _Kind(Phrase("Blocked by a content filter"),
        Phrase("Check the provider's filter settings, and what in the prompt of {agent} sets it "
               "off.")),
    "crash": _Kind(Phrase("Crash"),
        Phrase("Fix or catch the error in {step}."),
        Phrase("Crash in {step}")),
    "timeout": _Kind(Phrase("Time-out"),
        Phrase("See in the trace where the time went, or allow the case longer."),
        Phrase("Time-out in {step}")),
    "changed_tool_result": _Kind(Phrase("Tool result changed"),
        Phrase("Find what changed behind {tool} since the case last passed."),
        Phrase("Changed result from {tool}")),
    "changed_chunks": _Kind(Phrase("Chunks changed"),
        Phrase("Find what changed in the index or the query since the case last passed.")),
    "changed_memory": _Kind(Phrase("Memory changed"),
        Phrase("Find why memory gives {agent} something else than when the case passed.")),
    "changed_history": _Kind(Phrase("History changed"),
        Phrase("Find why {agent} is given other messages than when the case passed.")),
    "changed_system_prompt": _Kind(Phrase("System prompt changed"),
        Phrase("Look again at what changed in {source} since the case last passed."),
        Phrase("Changed system prompt of {agent}")),
    "chosen_step": _Kind(Phrase("A step chosen for replay"),
        Phrase("Find why the step did not give the value that the replay gave it.")),
    "suggested": _Kind(Phrase("The judge's suggestion"),
        Phrase("Read the step that the judge quotes. No rule has confirmed it.")),
    "untraced": _Kind(Phrase("No spans to go on"),
        Phrase("Trace the agent's model, tool and retrieval calls.")),
    "unlabelled": _Kind(Phrase("No labels to go on"),
        Phrase("Add the label that the evidence names to the case.")),
    "memory_unseen": _Kind(Phrase("May be memory"),
        Phrase("Record what memory injects as spanjury.memory.context, and see whether the value "
               "is in it.")),
}
# fmt: on


def advise(
    module: str, origin: str, kind: str, agent: str | None, facts: Mapping[str, Any]
) -> Advice:
    """A cause's title, and advice that names the thing to change. Any fact may be missing."""
    if kind not in _KINDS:  # a user's own
        return MODULES.get(module, MODULES["unknown"])
    name, advice, title = _KINDS[kind]
    given = {**facts, "agent": agent}
    names = {key: clip(str(given[key]), 60) for key in _UNNAMED if given.get(key)}
    # An agent may be named by a plain word, such as the function "answer".
    names |= {key: f'"{names[key]}"' for key in ("agent", "to_agent") if key in names}
    fields: dict[str, object] = {**_UNNAMED, **names}
    fields["source"] = _source(origin, names.get("agent"))
    if title and all(key in names for _, key, *_ in Formatter().parse(title.template) if key):
        name = Phrase(title.template, **fields)
    return Advice(name, Phrase(advice.template, **fields))


def _source(origin: str, agent: str | None) -> Phrase:
    """What steers the step: the agent's code, or else its prompt."""
    if origin == "code":
        return Phrase("the code of {agent}", agent=agent) if agent else Phrase("the agent's code")
    return Phrase("the prompt of {agent}", agent=agent) if agent else Phrase("the agent's prompt")


KINDS = {kind: advise("unknown", "unknown", kind, None, {}) for kind in _KINDS}


def advice_for(module: str, kind: str = "") -> Advice:
    """For a kind of fault in general; for its module where the kind is none or a user's own."""
    return KINDS.get(kind) or MODULES.get(module, MODULES["unknown"])
