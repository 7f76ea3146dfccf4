"""Sampling passes, alerts and drafts in the terminal."""

import shlex
from collections import Counter
from collections.abc import Sequence

from spanjury_cli.output import console, one_line, say
from spanjury_cli.render.layout import status_word
from spanjury_cli.render.run import print_summary
from spanjury_evaluator.domain.alert import Alert
from spanjury_evaluator.domain.run import now
from spanjury_evaluator.domain.settings.sampling import SamplingSettings
from spanjury_evaluator.present.case import FaultView
from spanjury_evaluator.present.names import title
from spanjury_evaluator.present.production import SessionView, sampled_view
from spanjury_evaluator.services.production.browse import SessionPage
from spanjury_evaluator.services.production.drafting import Drafted
from spanjury_evaluator.services.production.ledger import Sampled
from spanjury_evaluator.services.production.service import SampleRun
from spanjury_evaluator.services.production.webhook import headline


def print_pass(run: SampleRun, settings: SamplingSettings) -> None:
    out = console()
    if not run.cases:
        out.print(_nothing_new(settings))
    else:
        print_summary(run, brief=True)
    if run.skipped:
        out.print(f"{run.skipped} skipped: the judge's daily budget has run out.", style="yellow")
    if run.waiting:
        out.print(f"{run.waiting} more are still active, or wait for their root span.")
    if run.summary.issues:
        session = shlex.quote(one_line(run.summary.issues[0].examples[0]))
        out.print(f"Next: spanjury trace {session}, or spanjury issues", soft_wrap=True)


def _nothing_new(settings: SamplingSettings) -> str:
    if settings.rate == 1 and not settings.quiet_seconds:
        return "Nothing new to score. The dashboard shows earlier results; --again redoes them."
    return (
        f"Nothing new to score at a rate of {settings.rate:g}, among sessions that have been silent"
        f" for {settings.quiet_seconds:g} s.\nTo score all that is stored:"
        " spanjury sample --once --rate 1 --quiet-seconds 0"
    )


def say_scored(results: list[Sampled]) -> None:
    if results:
        counts = Counter(
            f"fail ({FaultView.of(result.cause).module})"
            if result.cause
            else status_word(sampled_view(result).status)
            for result in results
        )
        told = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
        say(f"{now().astimezone():%H:%M:%S} scored {len(results)}: {told}")


def print_alerts(alerts: Sequence[Alert]) -> None:
    out = console()
    for alert in alerts:
        state, style = ("firing", "bold red") if alert.firing else ("ended ", "dim")
        began = f"{alert.fired_at.astimezone():%Y-%m-%d %H:%M}"
        out.print(one_line(f"{state} {began} {headline(alert)}"), style=style)
        if alert.firing and alert.issue:
            out.print(f"  spanjury issues show {alert.issue.id}")
        elif alert.firing and alert.examples:
            out.print("  " + one_line(f"spanjury to-case {shlex.join(alert.examples)}"))
        if alert.unposted:
            out.print("  The webhook has not taken it yet.", style="yellow")
    if not alerts:
        out.print("No alerts. They come from `spanjury sample`, or `serve` with `sampling:`.")


def print_disagreements(page: SessionPage) -> None:
    out = console()
    for row in page.items:
        fine = str(title(SessionView(row).status)).lower()
        said = "failed, but the user liked it" if row.liked else f"{fine}, but the user disliked it"
        out.print(one_line(f"{row.id}: {said}"), style="bold")
        texts = {
            "Asked": row.input,
            "Scored": row.result and row.result.reason,
            "User": row.comment,
        }
        for label, text in texts.items():
            if text:
                out.print(f"  {label}: {one_line(str(text))}")
    if page.more or not page.items:
        out.print("--limit shows more." if page.more else "No disagreements.", style="dim")


def print_drafted(drafted: Drafted, *, labelled: bool) -> None:
    out = console()
    for group in drafted.groups:
        name = f"Draft {group.draft.id}" if group.draft else "Already covered"
        others = f" and {len(group.sessions) - 1} like it" if len(group.sessions) > 1 else ""
        out.print(one_line(f"{name}: {group.sessions[0]}{others}"), style="bold")
        out.print(f"  {one_line(group.fault) or 'No fault was found.'}")
    if not drafted.groups:
        out.print("The query returned no sessions.")
    if drafted.drafts:
        first = drafted.drafts[0]
        if not labelled:
            out.print(f"\nSay what a good answer is: spanjury drafts edit {first.id}")
        to = "" if first.dataset else " --to FILE"
        out.print(f"Add it to a dataset: spanjury drafts approve {first.id}{to}")
