"""The reference page, made from the catalog."""

from collections.abc import Iterable, Sequence

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.advice import KINDS, advice_for
from spanjury_evaluator.domain.case import DatasetType
from spanjury_evaluator.metrics.catalog import METRICS, RUN_FIGURES
from spanjury_evaluator.metrics.scopes import PRIMARY, SCOPES, Scope

_HEAD = f"""\
<!-- python -m {__spec__.name} > docs/metrics.md -->
# Metrics

Every built-in metric, scope and kind of fault. [Scoring](scoring.md) says how they decide a case.
A metric is unscored where the trace lacks what it needs, or where it needs a judge and has none.
"""


def _table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(row)} |\n" for row in (columns, ["---"] * len(columns), *rows))
    return f"## {title}\n\n{''.join(lines)}"


def _metrics(module: Module | None) -> str:
    rows = (
        (f"`{m.name}`", Phrase(m.title).in_language("zh"), m.by, m.description, m.needs or "-")
        for m in (*METRICS.values(), *RUN_FIGURES)
        if m.module is module
    )
    title = str(advice_for(module).title) if module else "End to end"
    return _table(
        title, ("Metric", "中文", "Decided by", "Passes when, or measures", "Needs"), rows
    )


def _scope(scope: Scope) -> tuple[str, ...]:
    kinds = scope.dataset_types
    datasets = "all" if len(kinds) == len(DatasetType) else ", ".join(k.lower() for k in kinds)
    primary = scope.primary or (PRIMARY[kinds[0]] if len(kinds) == 1 else None)
    decides = f"`{primary}`" if primary else "the dataset type's"
    if scope.for_knowledge:
        decides += f"; `{scope.for_knowledge}` for knowledge_qa"
    judged = (f"`{name}`" for name in scope.metrics if METRICS[name].by == "judge")
    asked = "all" if scope.name == "FULL" else ", ".join(judged) or "-"
    return f"`{scope.name}`", scope.title.in_language("zh"), datasets, decides, asked


def page() -> str:
    columns = ("Scope", "中文", "Dataset types", "Primary metric", "Judge-only metrics")
    faults = ((f"`{kind}`", *map(str, advice)) for kind, advice in KINDS.items())
    return "\n".join(
        [
            _HEAD,
            *map(_metrics, (None, *Module)),
            _table("Scopes", columns, map(_scope, SCOPES.values())),
            _table("Kinds of fault", ("Kind", "Meaning", "What to look at"), faults),
        ]
    )


if __name__ == "__main__":
    print(page(), end="")
