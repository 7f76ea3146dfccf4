"""The examples on the pages about judging and comparing."""

import json
import re
import shlex
from pathlib import Path

import pytest
import typer

from spanjury_cli.app import app
from spanjury_evaluator import evaluate
from spanjury_evaluator.services.settings import load_settings

ROOT = Path(__file__).parents[2]
PAGES = ("judges", "generating-cases", "comparing", "gates", "reports", "cost-and-latency")


def blocks(language, pages=PAGES):
    text = "".join((ROOT / "docs" / f"{page}.md").read_text("utf-8") for page in pages)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("text", blocks("yaml"), ids=lambda text: text.partition(":")[0])
def test_settings_are_accepted(text, home):
    Path("spanjury.yaml").write_text(text, "utf-8")
    assert text.partition(":")[0] in load_settings().model_fields_set


def test_commands_and_their_options_exist():
    text = "".join([*blocks("sh"), (ROOT / "examples/ci/github-actions.yml").read_text()])
    lines = re.findall(r"\bspanjury ([a-z][^\n#&|]*)", text)
    assert len(lines) > 20
    for line in lines:
        command, words = typer.main.get_command(app), shlex.split(re.sub(r"[][]", "", line))
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= known, line


def test_the_python_examples_run(store, monkeypatch, capsys, spanjury_gate):
    Path("shop.py").write_text("def answer(text):\n    return text\n")
    monkeypatch.syspath_prepend(".")
    Path("evals").mkdir()
    Path("evals/cases.yaml").write_text(json.dumps([{"userInput": "a", "expectedContains": "a"}]))
    baseline = evaluate(lambda text: text, "evals/cases.yaml", name="main")
    Path("evals/baseline.json").write_text(baseline.model_dump_json(), "utf-8")

    names = {}
    exec(*blocks("python", ["gates"]), names)
    names["test_the_agent_is_not_worse"](spanjury_gate)
    exec(*blocks("python", ["comparing"]), {})
    assert capsys.readouterr().out.endswith("False 0.0 []\n")
