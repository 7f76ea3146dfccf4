"""`spanjury --help` and the help of each group of commands."""

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from spanjury_cli.app import app
from spanjury_cli.help import TASKS

COMMANDS = get_command(app).commands
GROUPS = [name for name, command in COMMANDS.items() if hasattr(command, "commands")]


def test_every_command_stands_under_one_task():
    assert sorted(name for names in TASKS.values() for name in names) == sorted(COMMANDS)


@pytest.mark.parametrize("group", ["", *GROUPS])
def test_no_summary_is_cut_off(group):
    shown = CliRunner().invoke(app, [*group.split(), "--help"], terminal_width=60)
    assert shown.exit_code == 0
    assert "..." not in shown.output.partition("Options:")[2]
    assert shown.output.endswith(".\n")
