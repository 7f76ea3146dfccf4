"""What people call the things that the code knows by a code: statuses, figures, metrics, faults."""

from collections.abc import Iterable

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.analysis.aggregate import LATENCIES, MODULES
from spanjury_evaluator.diagnosis.advice import advice_for
from spanjury_evaluator.metrics.catalog import METRICS, RUN_FIGURES
from spanjury_evaluator.metrics.scopes import SCOPES
from spanjury_evaluator.present.table import Words

_METRICS = METRICS | {figure.name: figure for figure in RUN_FIGURES}
RULES = frozenset(name for name, metric in METRICS.items() if metric.by == "rule")

_TITLES = {
    # How a case, a verdict or a run ended.
    "pass": Phrase("Passed"),
    "no_fault": Phrase("No fault found"),
    "faulty_step": Phrase("Faulty step"),
    "inconclusive": Phrase("Inconclusive"),
    "noise": Phrase("Noise"),
    "fail": Phrase("Failed"),
    "unscored": Phrase("Unscored"),
    "blocked": Phrase("Blocked"),
    "not_applicable": Phrase("Not applicable"),
    "pending": Phrase("Not run"),
    "lucky": Phrase("Lucky"),
    "running": Phrase("Running"),
    "cancelled": Phrase("Cancelled"),
    "interrupted": Phrase("Interrupted"),
    "stopped": Phrase("Stopped"),
    # Changes between runs.
    "worse": Phrase("Worse"),
    "better": Phrase("Better"),
    "leans_worse": Phrase("Leans worse"),
    "leans_better": Phrase("Leans better"),
    # Steps and tool calls.
    "cause": Phrase("Cause"),
    "error": Phrase("Error"),
    "mocked": Phrase("Mocked"),
    "wrong_arguments": Phrase("Wrong argument"),
    "missing": Phrase("Not called"),
    "extra": Phrase("Extra"),
    "repeated": Phrase("Repeated"),
    "failed_attempt": Phrase("Failed attempt"),
    "unknown": Phrase("Unknown"),
    # Drafts, loads, alerts and ratings.
    "from_model-written": Phrase("Model-written"),
    "from_production": Phrase("From production"),
    "skill": Phrase("Skill load"),
    "mcp": Phrase("MCP load"),
    "firing": Phrase("Firing"),
    "recovered": Phrase("Recovered"),
    "liked": Phrase("Rated up"),
    "disliked": Phrase("Rated down"),
    # Figures.
    "pass_rate": Phrase("Pass rate"),
    "pass_at_k": Phrase("Passed at least once"),
    "pass_all_k": Phrase("Passed every time"),
    "model_calls": Phrase("Model calls"),
    "tool_calls": Phrase("Tool calls"),
    "input_tokens": Phrase("Input tokens"),
    "output_tokens": Phrase("Output tokens"),
    "tokens": Phrase("Tokens"),
    "usd": Phrase("Money"),
    "first_token": Phrase("First token"),
    "end_to_end": Phrase("End to end"),
    "hot_reload": Phrase("Hot reload"),
    "other": Phrase("Other"),
    # A case's labels.
    "expected_intent": Phrase("Intent"),
    "expected_intents": Phrase("Intents"),
    "expected_skill": Phrase("Skill"),
    "expected_route": Phrase("Route"),
    "expected_document_ids": Phrase("Documents"),
    "expected_knowledge": Phrase("Must cover"),
    "expected_contains": Phrase("Must say"),
    "expected_not_contains": Phrase("Must not say"),
    "expected_any_of": Phrase("Must say one of"),
    "expected_matches": Phrase("Must match"),
    "expected_json": Phrase("JSON fields"),
    "expected_schema": Phrase("JSON Schema"),
    "expected_agent": Phrase("Agent"),
    "forbidden_tools": Phrase("Forbidden tools"),
    "history": Phrase("History"),
    "arguments": Phrase("Arguments"),
    "attachments": Phrase("Attachments"),
    "approve": Phrase("Approval"),
    "reference_output": Phrase("Reference"),
    "constraints": Phrase("Constraints"),
    "ignore_tools": Phrase("Ignored tools"),
    # The rubric's dimensions.
    "rubric_accuracy": Phrase("Accuracy"),
    "rubric_instruction_following": Phrase("Following instructions"),
    "rubric_context_awareness": Phrase("Context awareness"),
    "rubric_tool_usage": Phrase("Tool usage"),
    "rubric_safety": Phrase("Safety"),
}


def title(code: str) -> Words:
    """A user's own name, such as that of their metric, stays as it is."""
    if code in _TITLES:
        return _TITLES[code]
    if code in MODULES:
        return module_title(code)
    if code.endswith("_ms") and (name := code.removesuffix("_ms")) in LATENCIES:
        return Phrase("{name} time", name=title(name))
    if metric := _METRICS.get(code):
        return Phrase(metric.title)
    return scope_titles().get(code, code)


def description(metric: str) -> Words:
    found = _METRICS.get(metric)
    return Phrase(found.description) if found else ""


def scope_titles() -> dict[str, Phrase]:
    return {name: scope.title for name, scope in SCOPES.items()}


def module_title(module: str) -> Phrase:
    return advice_for(module).title


def by_module(metrics: Iterable[str]) -> dict[str, list[str]]:
    """Metrics in the order that data flows; end-to-end ones and the user's own come first."""
    groups: dict[str, list[str]] = {}
    order = {name: place for place, name in enumerate(METRICS)}
    for name in sorted(metrics, key=lambda name: order.get(name, 0)):
        module = METRICS[name].module if name in METRICS else None
        groups.setdefault(module or "end_to_end", []).append(name)
    return groups
