import json
from pathlib import Path

import yaml

from spanjury_cli.render.trace import print_trace
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.traces.needs import NEEDS
from tests.traces.spans import agent, read


def test_trace(spanjury):
    shown = json.loads(spanjury("trace", "mcp-client", "--json").stdout)
    assert (shown["complete"], shown["model_calls"], shown["input_tokens"]) == (True, 2, 20)
    assert [call["ok"] for call in shown["tool_calls"]] == [True, False]
    text = spanjury("trace", "mcp-client").stdout
    assert text.index("Reserve 9") < text.index('check_stock {"sku":"K-7"}') < text.index("Only 4")


def test_an_unknown_session_is_one_line(spanjury):
    (line,) = spanjury("trace", "no\nsuch'\\", status=2).stderr.splitlines()
    assert line.startswith("error: no session")


def test_recorded_text_is_printed_as_text(capsys):
    print_trace(read(agent(0, 1, None, "[red]x[/red] :smile: \x1b[2J", "from $5 to **$9**")))
    text = capsys.readouterr().out
    assert "[red]x[/red] :smile:" in text and "from $5 to **$9**" in text and "\x1b" not in text


def test_sql(spanjury):
    query = "SELECT 9007199254740993 AS n, '=A1' AS t"
    assert json.loads(spanjury("sql", query, "--format", "json").stdout) == [
        {"n": 9007199254740993, "t": "=A1"}
    ]
    assert spanjury("sql", query, "--format", "csv").stdout == "n,t\n9007199254740993,'=A1\n"
    assert spanjury("sql", "recent-sessions").stdout.split()[:3] == [
        "Latest",
        "SessionId",
        "Service",
    ]


def test_doctor_follows_the_rules(spanjury):
    (before,) = json.loads(spanjury("doctor", "graph", "--json").stdout)["agents"]
    assert [before["metrics"][name] for name in ("retrieval_recall", "tool_success")] == [
        "no",
        "yes",
    ]
    assert "classify" in before["unassigned_spans"]
    Path("spanjury.yaml").write_text("traces:\n  modules: {retrieval: policy}\n")
    (after,) = json.loads(spanjury("doctor", "graph", "--json").stdout)["agents"]
    assert after["metrics"]["retrieval_recall"] == "yes"
    assert "spanjury.feedback()" in spanjury("doctor").stdout


def test_doctor_knows_what_every_metric_needs():
    covered = {name for need in NEEDS for name in need.metrics}
    assert {name for name, metric in METRICS.items() if metric.needs} <= covered


def test_the_documented_rules_load():
    page = (Path(__file__).parents[2] / "docs" / "traces.md").read_text("utf-8")
    examples = [yaml.safe_load(block.split("```")[0]) for block in page.split("```yaml")[1:]]
    results, modules = (TraceRules.model_validate(each["traces"]) for each in examples)
    assert results.is_error("legacy_stock", "NOK 7")
    assert modules.module_of("search_faq", {}) == "retrieval"
