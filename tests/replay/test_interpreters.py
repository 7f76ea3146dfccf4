"""An agent runs in its own environment, which needs only the SDK."""

import json
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import spanjury
from spanjury_evaluator import UserError

AGENT = """
import importlib.util, shutil, sys
import spanjury

@spanjury.tool
def whereabouts():
    return f"{sys.prefix} {shutil.which('python')} {importlib.util.find_spec('chdb')}"

def answer(text):
    return whereabouts()
"""
CASE = {"userInput": "where?", "expectedToolCalls": [{"name": "whereabouts"}]}
SDK = Path(spanjury.__file__).parent


def environment(folder, *, sdk=True):
    """A real virtual environment, into which the SDK and what it requires are linked."""
    folder = Path(folder).absolute()
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    if sdk:
        (site / "spanjury").symlink_to(SDK)
        project = tomllib.loads((SDK.parent / "pyproject.toml").read_text())["project"]
        for name, source in dict(installed_files(project["dependencies"], set())).items():
            (site / name).symlink_to(source)
    return folder


def installed_files(requirements, seen):
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if requirement.name not in seen and (not marker or marker.evaluate({"extra": ""})):
            seen.add(requirement.name)
            found = distribution(requirement.name)
            for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                yield top, found.locate_file(top)
            yield from installed_files(found.requires or (), seen)


@pytest.fixture(autouse=True)
def project(write, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    Path("shop/src").mkdir(parents=True)
    write("shop/src/agent.py", AGENT)


def where(run):
    [result] = run.cases
    assert result.status == "pass"
    return result.trace.turns[0].output.split()


def test_the_projects_environment_is_found_above_the_agent(replay, monkeypatch):
    own = environment("shop/.venv")
    monkeypatch.setenv("VIRTUAL_ENV", str(active := environment("active")))
    run = replay("shop/src/agent.py:answer", CASE)
    assert where(run) == [str(own), str(own / "bin/python"), "None"]
    own.rename("moved")
    assert where(replay("shop/src/agent.py:answer", CASE))[0] == str(active)


def test_the_option_overrides_the_settings(cli, replay):
    first, second = environment("first"), environment("second")
    agents = {"agents": {"a": {"target": "shop/src/agent.py:answer", "python": "first"}}}
    assert where(replay("a", CASE, settings=agents))[0] == str(first)
    printed = cli("run", "--dataset", "cases.json", "--python", "second/bin/python", "--json")
    assert json.loads(printed.stdout)["cases"][0]["trace"]["turns"][0]["output"].startswith(
        str(second)
    )


def test_a_found_environment_that_cannot_load_the_agent_gives_way_to_ours(replay, write, caplog):
    environment(".venv", sdk=False)
    environment("shop/venv")
    write("shop/src/agent.py", "import yaml" + AGENT)
    assert where(replay("shop/src/agent.py:answer", CASE))[0] == sys.prefix
    assert "No module named 'yaml'" in caplog.text


def test_a_named_interpreter_is_never_passed_over(replay):
    bare = environment("bare", sdk=False)
    with pytest.raises(UserError, match=rf"uv pip install --python {bare}/bin/python /.*/instrum"):
        replay("shop/src/agent.py:answer", CASE, python=bare)
    with pytest.raises(UserError, match="no interpreter at"):
        replay("shop/src/agent.py:answer", CASE, python="nowhere/python")
