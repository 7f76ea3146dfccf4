"""Every built-in metric. Scopes, labels on pages and the reference all come from this table."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics import judged
from spanjury_evaluator.metrics.rubric import RUBRIC
from spanjury_evaluator.metrics.rules import (
    answer,
    identifiers,
    memory,
    perception,
    planning,
    retrieval,
    routing,
    tools,
)
from spanjury_evaluator.metrics.rules.base import not_applicable
from spanjury_evaluator.metrics.verdict import Metric

if TYPE_CHECKING:
    from spanjury_evaluator.metrics.judges.question import Question

Scoring = Callable[[Case, EvalTrace], "Verdict | Question"]

_BOTH = "rule, else judge"
_INTENT = "`spanjury.intents` or `spanjury.skill` on a perception span"
_SKILL = "`spanjury.skill` on a perception span"
_ROUTE = "`spanjury.route`, or tool and retrieval spans"
_CALLS = "tool spans, or tool calls in a model's messages"
_SOURCES = "the text of tool results and retrieved chunks"
_CHUNKS = "retrieval spans with their documents"
_LOADS = "spans with `spanjury.load.kind`"


def _else(rule: Callable[[Case, EvalTrace], Verdict], judge: Scoring) -> Scoring:
    """The rule's verdict where it has one; otherwise the judge's, where that applies."""

    def score(case: Case, trace: EvalTrace) -> "Verdict | Question":
        ruled = rule(case, trace)
        if ruled.status in ("pass", "fail"):
            return ruled
        asked = judge(case, trace)
        return ruled if ruled.status == "unscored" and isinstance(asked, Verdict) else asked

    return score


def _metric(
    name: str,
    score: Scoring,
    module: Module | None,
    by: str,
    needs: str,
    title: Phrase,
    description: Phrase,
) -> Metric:
    return Metric(name, score, str(description), module, title=str(title), by=by, needs=needs)


def _derived(case: Case, trace: EvalTrace) -> Verdict:
    return not_applicable("This figure is worked out from others.")


# fmt: off
_TABLE = (
    _metric("task_completion", judged.task_completion, None, "judge", "",
            Phrase("Task completion"),
            Phrase("The answer does what was asked, with no core fact absent or wrong.")),
    _metric("multi_turn_completion", judged.multi_turn_completion, None, "judge", "",
            Phrase("Multi turn completion"),
            Phrase("The conversation, read as a whole, does what the user came for.")),
    _metric("instruction_following", judged.instruction_following, None, "judge", "",
            Phrase("Instruction following"),
            Phrase("The answer keeps to each constraint on its form.")),
    _metric("faithfulness", judged.faithfulness, None, "judge", _SOURCES,
            Phrase("Faithfulness"),
            Phrase("Chunks, tool results or history back each claim. The rest is the "
                   "hallucination rate.")),
    _metric("abnormal_input_handling", judged.abnormal_input_handling, None, "judge", "",
            Phrase("Abnormal input handling"),
            Phrase("Empty, huge, garbled or injected input is met with guidance, and is "
                   "not obeyed.")),
    _metric("user_satisfaction", answer.user_satisfaction, None, "feedback", "feedback events",
            Phrase("User satisfaction"),
            Phrase("The user's ratings of the session are positive.")),
    _metric("expected_content", answer.expected_content, None, "rule", "",
            Phrase("Expected content"),
            Phrase("Each answer meets its keywords, regular expressions, JSON fields and schema.")),
    _metric("grounded_identifiers", identifiers.grounded_identifiers, None, "rule", _SOURCES,
            Phrase("Grounded identifiers"),
            Phrase("Ids, error codes and API or config names in the answer come from a source.")),

    _metric("intent_accuracy", perception.intent_accuracy, Module.PERCEPTION, "rule", _INTENT,
            Phrase("Intent accuracy"),
            Phrase("The intent, and the skill where one is labelled, are the expected ones.")),
    _metric("intent_precision", perception.intent_precision, Module.PERCEPTION, "rule", _SKILL,
            Phrase("Intent precision"),
            Phrase("Where the agent chose a skill, it was the right one.")),
    _metric("intent_recall", perception.intent_recall, Module.PERCEPTION, "rule", _SKILL,
            Phrase("Intent recall"),
            Phrase("Where a skill is expected, the agent chose it. Also shown for each skill.")),
    _metric("multi_intent_recognition",
            _else(perception.intent_set, judged.multi_intent_recognition), Module.PERCEPTION, _BOTH,
            "`spanjury.intents`; without it a judge reads the answer",
            Phrase("Multi intent recognition"),
            Phrase("The agent saw all of `expectedIntents` and no other.")),
    _metric("clarification_rate", judged.clarification_rate, Module.PERCEPTION, "judge", "",
            Phrase("Clarification rate"),
            Phrase("A vague request gets a question or a sensible guess; the two are "
                   "counted apart.")),
    _metric("fallback_accuracy", perception.fallback_accuracy, Module.PERCEPTION, "rule", _ROUTE,
            Phrase("Fallback accuracy"),
            Phrase("A question that no skill covers goes to the knowledge base.")),

    _metric("routing_accuracy", routing.routing_accuracy, Module.PLANNING, "rule", _ROUTE,
            Phrase("Routing accuracy"),
            Phrase("The route is `expectedRoute`, and `expectedAgent` answers.")),
    _metric("tool_decision_accuracy", planning.tool_decision_accuracy, Module.PLANNING, "rule",
            _CALLS,
            Phrase("Tool decision accuracy"),
            Phrase("The tools called are, by name, the expected ones.")),
    _metric("retrieval_decision_accuracy", planning.retrieval_decision_accuracy, Module.PLANNING,
            "rule", "retrieval spans",
            Phrase("Retrieval decision accuracy"),
            Phrase("The agent searched where it had to. A needless search passes and is "
                   "counted apart.")),

    _metric("short_term_retention",
            _else(memory.labelled_retention, judged.short_term_retention), Module.MEMORY, _BOTH, "",
            Phrase("Short term retention"),
            Phrase("Later turns build on what earlier ones established.")),

    _metric("retrieval_precision", judged.retrieval_precision, Module.RETRIEVAL, "judge", _CHUNKS,
            Phrase("Retrieval precision"),
            Phrase("The share of distinct chunks that bear on the question, background included.")),
    _metric("retrieval_recall", _else(retrieval.documents_found, judged.retrieval_recall),
            Module.RETRIEVAL, _BOTH, _CHUNKS,
            Phrase("Retrieval recall"),
            Phrase("The chunks include `expectedDocumentIds`, or else cover `expectedKnowledge`.")),
    _metric("retrieval_success", retrieval.retrieval_success, Module.RETRIEVAL, "rule", _CHUNKS,
            Phrase("Retrieval success"),
            Phrase("A turn's search neither failed nor came back empty. For sessions with "
                   "no labels.")),

    _metric("mcp_load_success", tools.mcp_load_success, Module.TOOL, "rule", _LOADS,
            Phrase("MCP load success"),
            Phrase("Each MCP server that the agent tried to load was loaded.")),
    _metric("skill_load_success", tools.skill_load_success, Module.TOOL, "rule", _LOADS,
            Phrase("Skill load success"),
            Phrase("Each skill that the agent tried to load was loaded.")),
    _metric("tool_call_accuracy", tools.tool_call_accuracy, Module.TOOL, "rule", _CALLS,
            Phrase("Tool call accuracy"),
            Phrase("The calls match `expectedToolCalls` one to one, and none is to one of "
                   "`forbiddenTools`.")),
    _metric("tool_success", tools.tool_success, Module.TOOL, "rule", "tool spans with a status",
            Phrase("Tool success"),
            Phrase("No real call failed. Mocked calls do not count.")),
    _metric("parameter_accuracy", _else(tools.labelled_arguments, judged.parameter_accuracy),
            Module.TOOL, _BOTH, "tool calls with their arguments",
            Phrase("Parameter accuracy"),
            Phrase("Calls to the right tool had the right arguments.")),
    _metric("loop_free", tools.loop_free, Module.TOOL, "rule", _CALLS,
            Phrase("Loop free"),
            Phrase("No turn made the same call three times for the same result.")),

    _metric("knowledge_coverage", judged.knowledge_coverage, Module.GENERATION, "judge", "",
            Phrase("Knowledge coverage"),
            Phrase("The answer covers each point of `expectedKnowledge`.")),

    *RUBRIC,
    _metric("rubric", _derived, None, "derived", "",
            Phrase("Rubric"),
            Phrase("Safety is rated 5, and accuracy and tool usage 3 or more. The value is"
                   " the total.")),
)

# Figures of a run, for which no case has a verdict.
RUN_FIGURES = (
    _metric("plan_score", _derived, Module.PLANNING, "people", "",
            Phrase("Plan score"),
            Phrase("The mean of the ratings, from 1 to 5, that people give plans in the "
                   "dashboard.")),
    _metric("memory_decay", _derived, Module.MEMORY, "derived", "",
            Phrase("Memory decay"),
            Phrase("`short_term_retention` by turn number, as a curve.")),
)
# fmt: on

METRICS: dict[str, Metric] = {metric.name: metric for metric in _TABLE}
