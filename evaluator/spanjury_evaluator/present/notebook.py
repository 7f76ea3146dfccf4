"""A run in a notebook: as rows for a DataFrame, and as HTML."""

from html import escape
from typing import Any

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.run import CaseResult, FullRun
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.present.names import title
from spanjury_evaluator.present.run import RunView

MOST_SHOWN = 20

_CAUSE = ("module", "origin", "certainty", "kind", "agent", "evidence")
_COSTS = ("model_calls", "tool_calls", "input_tokens", "output_tokens", "usd")
_STATUS_ORDER = ("fail", "unscored", "pending", "pass")


def rows(run: FullRun) -> list[dict[str, Any]]:
    """One for each result. What is unknown is None."""
    metrics = dict.fromkeys(name for result in run.cases for name in result.verdicts)
    own = dict.fromkeys(key for result in run.cases for key in result.case.metadata)
    return [
        {
            "id": result.id,
            "repeat": result.repeat,
            "status": result.status,
            "reason": result.reason,
            "input": result.case.outline[-1],
            "output": _answer(result.trace),
            **{name: result.cause and getattr(result.cause, name) for name in _CAUSE},
            **{name: _total(result.measures.cost, name) for name in _COSTS},
            "duration_ms": _total(result.measures.latency, "end_to_end"),
            "session_id": result.session_id,
            "category": result.case.scene,
            **{_column(name): _status(result, name) for name in metrics},
            **{f"metadata.{key}": result.case.metadata.get(key) for key in own},
        }
        for result in run.cases
    ]


def _column(metric: str) -> str:
    """A user's metric may have the name of another column."""
    taken = ("id", "repeat", "status", "reason", "input", "output", "category", *_CAUSE, *_COSTS)
    return f"metric.{metric}" if metric in taken else metric


def _status(result: CaseResult, metric: str) -> str | None:
    return result.verdicts[metric].status if metric in result.verdicts else None


def _answer(trace: EvalTrace | None) -> str | None:
    return trace.turns[-1].output if trace and trace.turns else None


def _total(requests: tuple[dict[str, float], ...], name: str) -> float | None:
    """None unless each request has it: a part would pass for the whole."""
    known = [request[name] for request in requests if name in request]
    return sum(known) if known and len(known) == len(requests) else None


def as_html(run: FullRun) -> str:
    view = RunView(run)
    shown = sorted(run.cases, key=lambda result: _STATUS_ORDER.index(result.status))[:MOST_SHOWN]
    head = ("Case", "Status", "Input", "Module", "Why")
    notes = list(view.caveats)
    if more := len(run.cases) - len(shown):
        notes.append(Phrase("{n} more are in `to_pandas()`.", n=more))
    # The classes keep MathJax from reading the text between two dollar signs as a formula.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{_text(view.headline)}</b> · {_text(view.subject)} · {_text(run.id)}</p>"
        f"<table>{_row('th', head)}{''.join(_row('td', _cells(each, view)) for each in shown)}"
        f"</table>{''.join(f'<p>{_text(note)}</p>' for note in notes)}</div>"
    )


def _cells(result: CaseResult, view: RunView) -> tuple[object, ...]:
    cause, status = result.cause, title(view.case(result).status)
    why = (cause.module, cause.evidence) if cause else ("", result.reason)
    return result.id, status, " / ".join(result.case.outline), *why


def _row(tag: str, cells: tuple[object, ...]) -> str:
    inner = (f'<{tag} style="text-align:left">{_text(cell)}</{tag}>' for cell in cells)
    return f"<tr>{''.join(inner)}</tr>"


def _text(value: object) -> str:
    return escape(clip(str(value), 300))
