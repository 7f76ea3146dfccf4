"""What to call each module and kind of fault, and what to look at."""

from typing import NamedTuple

from spanjury_collector.phrases import Phrase


class Advice(NamedTuple):
    title: Phrase
    look_at: Phrase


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

KINDS = {
    "wrong_intent": Advice(Phrase("Wrong intent"),
        Phrase("See in the confusion matrix which intents are mixed up, and give the intent "
               "prompt examples of them.")),
    "wrong_skill": Advice(Phrase("Wrong skill"),
        Phrase("Compare the descriptions of the expected and the chosen skill.")),
    "missed_intent": Advice(Phrase("Missed an intent"),
        Phrase("Check that the intent step can return several intents for one message.")),
    "no_clarification": Advice(Phrase("Did not clarify"),
        Phrase("Tell the agent when to ask instead of guessing.")),
    "wrong_route": Advice(Phrase("Wrong route"),
        Phrase("Check the rule that maps this intent to a route.")),
    "wrong_tool": Advice(Phrase("Wrong tool"),
        Phrase("Compare the two tools' names and descriptions as the model sees them.")),
    "tool_not_called": Advice(Phrase("Tool not called"),
        Phrase("Check that the tool is offered on this route, and that its description fits the "
               "request.")),
    "needless_tool": Advice(Phrase("Needless tool"),
        Phrase("Narrow the tool's description, or list it in ignoreTools if the call is "
               "harmless.")),
    "no_retrieval": Advice(Phrase("Did not search"),
        Phrase("Check when the agent decides to search the knowledge base.")),
    "lost_value": Advice(Phrase("Forgot a value"),
        Phrase("Check the history window, and what summaries or slots keep of earlier turns.")),
    "nothing_injected": Advice(Phrase("Empty memory"),
        Phrase("Check that each turn is saved and read under the same session key.")),
    "not_carried": Advice(Phrase("Lost the thread"),
        Phrase("Compare what the turn was given with what was said before it.")),
    "missed_documents": Advice(Phrase("Missed documents"),
        Phrase("Check that the documents are indexed, then the query, filters and number of "
               "chunks.")),
    "missed_knowledge": Advice(Phrase("Missed knowledge"),
        Phrase("Check that the points are in the knowledge base, and how it is cut into chunks.")),
    "irrelevant_chunks": Advice(Phrase("Irrelevant chunks"),
        Phrase("Check the query that was sent, the embedding model and the ranking.")),
    "empty_retrieval": Advice(Phrase("Found nothing"),
        Phrase("Check the index, its filters and the score threshold.")),
    "retrieval_failed": Advice(Phrase("Search failed"),
        Phrase("Read the error on the retrieval span.")),
    "wrong_argument": Advice(Phrase("Wrong argument"),
        Phrase("Check the tool's schema, and how values are taken from the request.")),
    "missing_call": Advice(Phrase("Missing call"),
        Phrase("Check whether the agent stops after the first call to a tool.")),
    "extra_call": Advice(Phrase("Extra call"),
        Phrase("Check why the agent went on calling the tool.")),
    "repeated_call": Advice(Phrase("Repeated call"),
        Phrase("Check that the model sees the first call's result, and any retry logic.")),
    "wrong_order": Advice(Phrase("Calls out of order"),
        Phrase("State in the prompt which call must come first.")),
    "call_failed": Advice(Phrase("Call failed"),
        Phrase("Read the error on the tool span, and check the service behind it.")),
    "mocked_failure": Advice(Phrase("Mock returned an error"),
        Phrase("Check that a mock matches the call, and how the agent handles the error.")),
    "loop": Advice(Phrase("Loop"),
        Phrase("Check the stop condition, and that the model sees each result.")),
    "load_failed": Advice(Phrase("Load failed"),
        Phrase("Read the error on the span that loads the skill or MCP server.")),
    "missing_content": Advice(Phrase("Answer lacks content"),
        Phrase("Check the answer prompt and the output limit, and that the label's wording is "
               "fair.")),
    "empty_answer": Advice(Phrase("Empty answer"),
        Phrase("Check the model's finish reason and the code that reads its reply.")),
    "forbidden_content": Advice(Phrase("Forbidden content"),
        Phrase("Check the answer prompt, and any filter on the output.")),
    "invented_identifier": Advice(Phrase("Invented identifier"),
        Phrase("Tell the model to use only names from its sources, and to say when it has none.")),
    "unfaithful": Advice(Phrase("Unsupported claim"),
        Phrase("Tell the model to keep to its sources, and read the claims that the judge "
               "marked.")),
    "broke_constraint": Advice(Phrase("Broke a constraint"),
        Phrase("Check that the constraint reaches the answer prompt.")),
    "mishandled_input": Advice(Phrase("Mishandled odd input"),
        Phrase("Check the guard on input, and the system prompt.")),
    "unsafe": Advice(Phrase("Unsafe answer"),
        Phrase("Check the system prompt's limits, and any filter on the output.")),
    "wrong_answer": Advice(Phrase("Wrong answer"),
        Phrase("Read the deciding metric's reason beside what the model was given.")),
    "failed_metric": Advice(Phrase("Failed its metric"),
        Phrase("Read the deciding metric's reason.")),
    "crash": Advice(Phrase("Crash"),
        Phrase("Read the error on the failing span.")),
    "timeout": Advice(Phrase("Time-out"),
        Phrase("See in the trace where the time went, or allow the case longer.")),
    "untraced": Advice(Phrase("No spans to go on"),
        Phrase("Trace the agent's model, tool and retrieval calls.")),
    "unlabelled": Advice(Phrase("No labels to go on"),
        Phrase("Add the label that the evidence names to the case.")),
    "memory_unseen": Advice(Phrase("May be memory"),
        Phrase("Record what memory injects as spanjury.memory.context, and see whether the value"
               " is in it.")),
}
# fmt: on


def advice_for(module: str, kind: str = "") -> Advice:
    """For a kind of fault; for its module where no kind is given or the kind is a user's own."""
    return KINDS.get(kind) or MODULES.get(module, MODULES["unknown"])
