"""How `--help` lists commands: by task, each with the whole first sentence of its description."""

import re
from typing import TYPE_CHECKING

from typer.core import TyperGroup

if TYPE_CHECKING:
    from typer._click import Context, HelpFormatter

TASKS = {
    "Get started": ("demo", "init", "run", "dashboard"),
    "Read results": ("issues", "runs", "report", "compare", "ab", "trend", "baseline", "gate"),
    "Test a cause": ("prove", "ask"),
    "Look at traces": ("trace", "doctor", "sql", "index", "mcp"),
    "Cases and mocks": ("dataset", "generate", "drafts", "mcp-proxy", "model-proxy"),
    "The judge": ("judge", "calibrate"),
    "Production": ("serve", "sample", "alerts", "disagreements", "to-case"),
    "The store": ("import", "delete", "backup", "restore", "move"),
}


class Commands(TyperGroup):
    """A summary that is too long for its line is wrapped, where Typer would cut it off."""

    def sections(self) -> dict[str, tuple[str, ...]]:
        return {"Commands": tuple(self.commands)}

    def format_commands(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        width = max(map(len, self.commands))
        for title, names in self.sections().items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), self._summary(name)) for name in names])

    def _summary(self, name: str) -> str:
        return re.split(r"(?<=\.)\s", self.commands[name].help or "")[0]


class CommandsByTask(Commands):
    def sections(self) -> dict[str, tuple[str, ...]]:
        return TASKS
