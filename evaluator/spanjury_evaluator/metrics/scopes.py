"""The fifteen scopes: which cases a run takes, what it measures and what decides a case."""

from collections.abc import Iterable
from dataclasses import dataclass

from spanjury.attributes import Module
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case, DatasetType
from spanjury_evaluator.domain.text import did_you_mean
from spanjury_evaluator.metrics.catalog import METRICS

PRIMARY = {
    DatasetType.BASIC_FUNCTION: "task_completion",
    DatasetType.KNOWLEDGE_QA: "task_completion",
    DatasetType.MULTI_TURN: "multi_turn_completion",
    DatasetType.TOOL_CALL: "tool_call_accuracy",
    DatasetType.MULTI_INTENT: "multi_intent_recognition",
    DatasetType.AMBIGUOUS_INTENT: "clarification_rate",
    DatasetType.ABNORMAL_INPUT: "abnormal_input_handling",
    DatasetType.LONG_CONVERSATION: "short_term_retention",
}

# What can be scored with no labels.
PRODUCTION = (
    "task_completion",
    "faithfulness",
    "user_satisfaction",
    "grounded_identifiers",
    "short_term_retention",
    "retrieval_precision",
    "retrieval_success",
    "tool_success",
    "loop_free",
)


@dataclass(frozen=True)
class Scope:
    name: str
    title: Phrase
    dataset_types: tuple[DatasetType, ...]
    metrics: tuple[str, ...]
    primary: str | None = None  # None: each dataset type's own
    for_knowledge: str | None = None  # takes its place on knowledge questions

    def includes(self, case: Case) -> bool:
        return case.type in self.dataset_types

    def deciders(self, case: Case) -> tuple[str, ...]:
        """The first of these that applies to the case is its primary metric."""
        mode = (case.type is DatasetType.KNOWLEDGE_QA and self.for_knowledge) or self.primary
        whole = "multi_turn_completion" if case.conversation_chain else "task_completion"
        names = (mode, PRIMARY[case.type], whole, "task_completion")
        return tuple(dict.fromkeys(name for name in names if name))


# With labels, an empty search may be the right one; the rubric is a profile of its own.
_ALL = tuple(n for n in METRICS if n != "retrieval_success" and not n.startswith("rubric"))


def _of(*modules: Module | None) -> tuple[str, ...]:
    return tuple(name for name in _ALL if METRICS[name].module in modules)


def _dataset(kind: DatasetType, title: Phrase, *judged: str) -> Scope:
    """Every rule is free to run; a judge is asked only what bears on the dataset."""
    asked = {PRIMARY[kind], *judged}
    metrics = tuple(name for name in _ALL if name in asked or METRICS[name].by != "judge")
    return Scope(kind.value, title, (kind,), metrics)


(_BASIC, _KNOWLEDGE, _MULTI_TURN, _TOOL_CALL, _MULTI_INTENT, _AMBIGUOUS, _ABNORMAL, _LONG) = PRIMARY

_TABLE = (
    _dataset(_BASIC, Phrase("Basic function"), "instruction_following", "faithfulness"),
    _dataset(
        _KNOWLEDGE,
        Phrase("Knowledge QA"),
        "faithfulness",
        "retrieval_precision",
        "knowledge_coverage",
    ),
    _dataset(_MULTI_TURN, Phrase("Multi-turn"), "faithfulness"),
    _dataset(_TOOL_CALL, Phrase("Tool calling")),
    _dataset(_MULTI_INTENT, Phrase("Multi-intent")),
    _dataset(_AMBIGUOUS, Phrase("Ambiguous intent")),
    _dataset(_ABNORMAL, Phrase("Abnormal input")),
    _dataset(_LONG, Phrase("Long conversation")),
    Scope(
        "END_TO_END", Phrase("End to end"), (_BASIC, _KNOWLEDGE, _MULTI_TURN, _ABNORMAL), _of(None)
    ),
    Scope(
        "PERCEPTION",
        Phrase("Perception module"),
        (_BASIC, _KNOWLEDGE, _MULTI_INTENT, _AMBIGUOUS),
        _of(Module.PERCEPTION),
        "intent_accuracy",
    ),
    Scope(
        "PLANNING",
        Phrase("Planning module"),
        (_BASIC, _KNOWLEDGE, _TOOL_CALL),
        _of(Module.PLANNING),
        "routing_accuracy",
    ),
    Scope(
        "MEMORY",
        Phrase("Memory module"),
        (_KNOWLEDGE, _MULTI_TURN, _LONG),
        (*_of(Module.MEMORY, Module.RETRIEVAL), "knowledge_coverage"),
        "short_term_retention",
        "retrieval_recall",
    ),
    Scope(
        "TOOL", Phrase("Tool module"), (_BASIC, _TOOL_CALL), _of(Module.TOOL), "tool_call_accuracy"
    ),
    Scope("CORE_MODULE", Phrase("Core modules"), tuple(DatasetType), _of(*Module)),
    Scope("FULL", Phrase("Full"), tuple(DatasetType), _ALL),
)

SCOPES: dict[str, Scope] = {scope.name: scope for scope in _TABLE}


def metric_name(typed: str) -> str:
    return typed.strip().lower().replace("-", "_")


def held_to_expectations(only: Iterable[str]) -> bool:
    """Whether, with no judge, written expectations decide a run that `--metric` may narrow."""
    named = set(map(metric_name, only))
    return not named or any(METRICS[n].by != "rule" for n in named.intersection(PRIMARY.values()))


def find_scope(name: str) -> Scope:
    """The scope of this name, in any case and with hyphens or underscores."""
    key = name.strip().upper().replace("-", "_")
    if key not in SCOPES:
        hint = did_you_mean(key, SCOPES)
        raise UserError("There is no scope {name!r}; {hint}", name=name, hint=hint)
    return SCOPES[key]
