"""What the metrics need from spans, and how an agent can supply it."""

from collections.abc import Callable
from dataclasses import dataclass

from spanjury_collector.records import Span
from spanjury_evaluator.domain.trace import EvalTrace, ModelCall, Retrieval, ToolCall, Turn
from spanjury_evaluator.traces.settings_advice import (
    CONTENT,
    SESSION,
    TOKENS,
    advice_for,
    packages_to_install,
)


@dataclass(frozen=True)
class Seen:
    traces: list[EvalTrace]
    spans: list[Span]
    named: list[bool]  # whether each session has an id of its own

    @property
    def turns(self) -> list[Turn]:
        return [turn for trace in self.traces for turn in trace.turns]

    @property
    def calls(self) -> list[ModelCall]:
        return [call for trace in self.traces for call in trace.calls if call.ok]

    @property
    def tools(self) -> list[ToolCall]:
        return [call for trace in self.traces for call in trace.tool_calls]

    @property
    def searches(self) -> list[Retrieval]:
        return [
            search for turn in self.turns for search in turn.retrievals if search.ok is not False
        ]

    def loaded(self, kind: str) -> list[bool]:
        return [any(load.kind == kind for load in trace.loads) for trace in self.traces]


@dataclass(frozen=True)
class Need:
    name: str
    unit: str
    signs: Callable[[Seen], list[bool]]  # for each unit, whether it has what is needed
    metrics: tuple[str, ...]  # empty: all those that need only the conversation
    add: str
    once_is_enough: bool = False  # not every turn has a reason to show it

    def advice(self, seen: Seen) -> str:
        """What to add, after the exact settings for the tracers that made these spans."""
        exact = []
        if self.name == "Session id":
            exact = advice_for(seen.spans, SESSION)
        elif not seen.calls and self.name in ("Tokens", "Question and answer"):
            exact = packages_to_install(seen.spans)
        elif self.name == "Tokens":
            exact = advice_for(seen.spans, TOKENS)
        if self.add.startswith(_CONTENT) and self.signs(seen):
            exact = exact or advice_for(seen.spans, CONTENT)
        return " ".join([*exact, self.add])


_CONTENT = "Turn on your instrumentor's capture of message content"
_FRAMEWORK = "Call `spanjury.init()` or turn on your framework's instrumentor"

# fmt: off
NEEDS = (
    Need("Session id", "sessions", lambda seen: seen.named,
         ("multi_turn_completion", "short_term_retention"),
         "Wrap each conversation in `spanjury.session(id)`, set `session.id` on a span, or list "
         "your own key under `traces.session_keys`."),
    Need("Whole traces", "sessions", lambda seen: [trace.complete for trace in seen.traces],
         ("sampling",),
         "A span's parent has not arrived. Flush before exit, and export from every service."),
    Need("No lost attributes", "spans", lambda seen: [not s.dropped_attributes for s in seen.spans],
         ("cost",), "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT: the SDK dropped attributes."),
    Need("Question and answer", "turns",
         lambda seen: [None not in (t.input, t.output) for t in seen.turns if not t.error], (),
         f"{_CONTENT}, or decorate the agent's entry with `@spanjury.turn`. "
         "A replay records both by itself."),
    Need("Tokens", "model calls", lambda seen: [c.input_tokens is not None for c in seen.calls],
         ("cost",),
         "Trace the model client (`spanjury.init()` does). A streamed OpenAI call needs "
         '`stream_options={"include_usage": True}`.'),
    Need("First token", "model calls",
         lambda seen: [c.first_token_ms is not None for c in seen.calls],
         ("first-token latency",),
         "Stream, with an instrumentor that sets `gen_ai.response.time_to_first_chunk`.", True),
    Need("Intent", "turns", lambda seen: [turn.perception is not None for turn in seen.turns],
         ("intent_accuracy", "intent_precision", "intent_recall", "multi_intent_recognition"),
         "Name it `intent` in the classifier's JSON reply or the graph's state, decorate the "
         "classifier with `@spanjury.perception`, or say where it is under `traces.intent`."),
    Need("Skill", "turns",
         lambda seen: [bool(turn.perception and turn.perception.skill) for turn in seen.turns],
         ("intent_precision", "intent_recall"),
         "Set `spanjury.skill`, or say where it is under `traces.skill`.", True),
    Need("Route", "turns", lambda seen: [bool(t.plan and t.plan.route) for t in seen.turns],
         ("routing_accuracy", "fallback_accuracy"),
         "Decorate the router with `@spanjury.planning`, set `spanjury.route`, or add "
         "`traces.route` or `traces.routes`."),
    Need("Memory", "later turns",
         lambda seen: [bool(turn.history) or bool(turn.memory and turn.memory.context is not None)
                       for trace in seen.traces for turn in trace.turns[1:]],
         ("memory as a cause",),
         f"{_CONTENT}, or decorate what injects history with `@spanjury.memory`."),
    Need("Retrieval", "turns", lambda seen: [bool(turn.retrievals) for turn in seen.turns],
         ("retrieval_decision_accuracy", "retrieval_success"),
         f"{_FRAMEWORK}, decorate the search with `@spanjury.retrieval`, or name its span or tool "
         "under `traces.modules.retrieval`.", True),
    Need("Retrieved text", "searches",
         lambda seen: [s.chunks is not None and all(c.text for c in s.chunks)
                       for s in seen.searches],
         ("retrieval_precision", "retrieval_recall"),
         "Put each chunk's `id` and `content` in `gen_ai.retrieval.documents`, as "
         "`@spanjury.retrieval` does. For LangChain, OpenInference's instrumentor records them."),
    Need("Tool calls", "turns", lambda seen: [bool(turn.tool_calls) for turn in seen.turns],
         ("tool_decision_accuracy", "tool_call_accuracy", "loop_free"),
         "If the agent has tools, decorate them with `@spanjury.tool`.", True),
    Need("Tool arguments", "tool calls", lambda seen: [c.arguments is not None for c in seen.tools],
         ("tool_call_accuracy", "parameter_accuracy"),
         f"{_CONTENT}, or set `gen_ai.tool.call.arguments`."),
    Need("Tool outcomes", "tool calls", lambda seen: [call.ok is not None for call in seen.tools],
         ("tool_success", "tool latency"),
         f"{_FRAMEWORK}, or decorate each tool with `@spanjury.tool`."),
    Need("Sources' text", "tool results and chunks",
         lambda seen: [c.result is not None for c in seen.tools if c.ok is not False]
         + [c.text is not None for search in seen.searches for c in search.chunks or ()],
         ("faithfulness", "grounded_identifiers"),
         f"{_CONTENT}, so that an answer can be checked against its sources."),
    Need("Skill loads", "sessions", lambda seen: seen.loaded("skill"), ("skill_load_success",),
         'Load skills inside `with spanjury.load("skill", name)`.', True),
    Need("MCP loads", "sessions", lambda seen: seen.loaded("mcp"), ("mcp_load_success",),
         'Connect to MCP servers inside `with spanjury.load("mcp", name)`.', True),
    Need("Feedback", "sessions", lambda seen: [bool(trace.feedback) for trace in seen.traces],
         ("user_satisfaction",), "Pass users' ratings to `spanjury.feedback()`.", True),
)
# fmt: on
