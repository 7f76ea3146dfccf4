"""The commands and the pytest fixture, on a real agent and a real store."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from spanjury_evaluator.services.runs.exchange import import_runs
from spanjury_evaluator.storage.archive import Archive
from tests.analysis.builders import failing, result, run

AGENT = """
import os

SLOPPY = os.environ.get("SLOPPY")


def answer(text):
    return "no idea" if SLOPPY and int(text) < 5 else f"item {text}"
"""

SETTINGS = """
agents:
  shop:
    target: agent.py:answer
    datasets: [cases.json]
    variants:
      careful: {}
      sloppy: {env: {SLOPPY: "1"}}
"""


@pytest.fixture
def project(store):
    cases = [{"userInput": str(n), "expectedContains": [f"item {n}"]} for n in range(8)]
    Path("cases.json").write_text(json.dumps(cases))
    Path("agent.py").write_text(AGENT)
    Path("spanjury.yaml").write_text(SETTINGS)


def test_from_variants_to_a_gate_and_a_report(project, cli):
    experiment = json.loads(cli("ab", "--json").stdout)
    careful, sloppy = experiment["variants"]
    assert [(v["label"], v["passed"]) for v in (careful, sloppy)] == [("careful", 8), ("sloppy", 3)]
    assert experiment["against_first"][sloppy["run_id"]]["outcome"] == "worse"

    cli("baseline", "set", "main", careful["run_id"])
    assert careful["run_id"] in cli("baseline", "list").stdout
    assert "Regression in pass_rate" in cli("compare", "main", status=1).stdout
    assert not json.loads(cli("compare", "latest", "main", "--json").stdout)["regression"]
    assert "37.5%" in cli("trend").stdout

    cli("report", "--lang", "zh")
    for suffix in ("md", "html"):
        assert "no idea" in Path(f"report-{sloppy['run_id']}.{suffix}").read_text("utf-8")

    Path("spanjury.yaml").write_text(SETTINGS + "gate: {baseline: main}")
    assert "The gate failed" in cli("run", "--variant", "sloppy", status=1).stderr
    assert "The gate passed" in cli("run", "--variant", "careful").stderr


def test_ci_needs_only_exported_files(cli, home):
    Path("base.json").write_text(failing(20).model_dump_json())
    Path("new.json").write_text(failing(20, range(6)).model_dump_json())
    outputs = "--junit", "out/gate.xml", "--markdown", "gate.md"
    cli("gate", "new.json", "--baseline", "base.json", *outputs, status=1)
    assert ElementTree.parse("out/gate.xml").getroot().get("failures") == "1"
    assert "6 newly failing" in Path("gate.md").read_text()
    assert "14 of 20" in cli("report", "new.json", "-o", "-").stdout
    assert not home.exists()


def test_mistakes_get_one_line_and_status_2(project, store, cli):
    import_runs(Archive(store), [failing(3, name="nightly")])
    import_runs(Archive(store), [failing(3, name="halted", status="cancelled")])
    for arguments, message in [
        (("compare", "gone.json", "nightly"), "gone.json: No such file"),
        (("gate", "nightly"), "nothing to check"),
        (("gate", "nightly", "--baseline", "nightly"), "this very run"),
        (("baseline", "set", "main", "halted"), "only a finished run"),
        (("baseline", "remove", "main"), "no baseline 'main'"),
        (("ab", "--variant", "careful"), "several variants"),
        (("ab", "--variant", "careful", "--variant", "slopy"), "did you mean sloppy"),
        (("report", "-o", "report.pdf"), ".md or .html"),
    ]:
        (line,) = cli(*arguments, status=2).stderr.splitlines()
        assert message in line


TEST_FILE = """
from spanjury_evaluator import evaluate


def test_good(spanjury_gate):
    spanjury_gate(evaluate(lambda text: f"item {text}", "cases.json"), min={"pass_rate": 1})


def test_bad(spanjury_gate):
    spanjury_gate(evaluate(lambda text: "item 1", "cases.json"), min={"pass_rate": 1})
"""


def test_the_pytest_fixture(project):
    Path("test_agent.py").write_text(TEST_FILE)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "1 failed, 1 passed" in done.stdout
    assert "min pass_rate: 12.5%, and must be at least 100%" in done.stdout


def test_the_plugin_costs_other_projects_nothing():
    check = "assert not {'pydantic', 'opentelemetry', 'spanjury_collector'} & set(sys.modules)"
    code = f"import sys, spanjury_evaluator.pytest_plugin; {check}"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_run_with_no_gate_does_not_load_scipy(project, cli):
    imports = cli("run", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "pydantic" in imports and "scipy" not in imports


def test_a_comparison_of_nothing_is_no_pass(cli, home):
    unscored = run(result(number, "unscored") for number in range(5))
    for name, each in (("none.json", unscored), ("all.json", failing(5))):
        Path(name).write_text(each.model_dump_json(), "utf-8")
    assert "nothing to compare" in cli("compare", "none.json", "all.json", status=2).stderr
    assert json.loads(cli("compare", "all.json", "none.json", "--json", status=1).stdout)["notes"]
