"""What `spanjury doctor` found."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from spanjury_cli.output import console, one_line
from spanjury_evaluator.services.doctor import Checkup

_COLOURS = {"yes": "green", "partly": "yellow", "no": "red"}
_HEADINGS = {"yes": "Supported", "partly": "Partly supported", "no": "Not supported yet"}


def print_checkups(checkups: Sequence[Checkup]) -> None:
    out = console()
    for checkup in checkups:
        name = one_line(checkup.agent or "An unnamed agent")
        dialects = ", ".join(checkup.dialects) or "no GenAI attributes"
        out.print(
            Text.assemble((name, "bold"), f"   Sessions: {len(checkup.sessions)}   {dialects}")
        )
        out.print(_findings(checkup))
        for support, heading in _HEADINGS.items():
            if names := [name for name, each in checkup.metrics.items() if each == support]:
                title = Text(f"\n{heading} ({len(names)}): ", f"bold {_COLOURS[support]}")
                out.print(Text.assemble(title, ", ".join(names)))
        if checkup.unassigned_spans:
            spans = ", ".join(one_line(name, 60) for name in checkup.unassigned_spans)
            out.print(f"\nSpans with no module, for `traces.modules` in spanjury.yaml: {spans}")
        out.print()


def _findings(checkup: Checkup) -> Table:
    grid = Table.grid(padding=(0, 2))
    for finding in checkup.findings:
        detail = Text(finding.found)
        if finding.add:
            detail.append(f". {finding.add}")
            if len(finding.metrics) <= 4:
                detail.append(f" For: {', '.join(finding.metrics)}.", "dim")
        grid.add_row(Text(finding.support, _COLOURS[finding.support]), finding.name, detail)
    return grid
