"""Users' SQL: what runs, what is refused, and how results are written."""

import pytest

from spanjury_collector.errors import UserError
from spanjury_collector.sql import COOKBOOK, describe, run_sql
from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.run import CaseResult, Run
from spanjury_evaluator.domain.verdict import Cause, Verdict
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.storage.archive import Archive


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("\ufeffselect 1; -- done", [[1]]),
        ("SELECT 'file(''x''); %s {a:String}' AS file", [["file('x'); %s {a:String}"]]),
        ("SELECT 9007199254740993, toInt128(2e19)", [[9007199254740993, 2 * 10**19]]),
        ("SELECT '`\\n`' AS `a\\\\n`", [["`\n`"]]),
        ("WITH `会话` AS (SELECT 1) SELECT * FROM `会话`", [[1]]),
        ("SELECT sumIf(number, number > 1), COUNT(*), Max(number) FROM numbers(4)", [[5, 4, 3]]),
        ("SELECT row_number() OVER (ORDER BY 1), arrayMap(x -> -x, [1])", [[1, [-1]]]),
        ("SELECT CASE 1 WHEN 1 THEN 2 END, 1 BETWEEN 0 AND 2, trim(' a'), map('k', 1)['k']",
         [[2, 1, "a", 1]]),
        ("SELECT 1 WHERE EXISTS (SELECT 1 FROM spans s WHERE s.SpanName LIKE 'chat%')", [[1]]),
        ("SELECT 1 UNION ALL SELECT 1 EXCEPT SELECT 2", [[1], [1]]),
        ("SELECT count() - uniqExact(TraceId, SpanId), 0 / 0 FROM spans", [[0, None]]),
    ],
)  # fmt: skip
def test_ordinary_queries_run(recorded, query, rows):
    assert run_sql(recorded, query).rows == rows


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("SELECT file('{secret}')", "function file cannot"),
        ("SELECT `file` /* */ ('{secret}') AS `a (children 1)`", "function file cannot"),
        ("SELECT * FROM file('{secret}', LineAsString)", "function file cannot"),
        ("SELECT 1 IN (SELECT * FROM FILE('{secret}'))", "function FILE cannot"),
        ("SELECT arrayMap(file, ['{secret}'])", "function file cannot"),
        ("SELECT arrayMap(file, ['{secret}']) AS `a\nLiteral b`", "line break"),
        ("SELECT '`', arrayMap(file, ['{secret}']) AS \"\\x0aLiteral b\"", "line break"),
        ("SELECT * FROM bar(a = toInt8(file('{secret}')))", "cannot be used"),
        ("SELECT sipHash64Keyed((toUInt64(file('{secret}')), 1), 'a')", "cannot be used"),
        ("SELECT * APPLY file FROM (SELECT '{secret}')", "APPLY cannot"),
        ("SELECT * FROM '{secret}'", "cannot be read"),
        ("SELECT * FROM `{bare}`", "cannot be read"),
        ("SELECT 1 IN `{bare}`", "Unknown"),
        ("SELECT 1 IN default.`{secret}`", "cannot be read"),
        ("SELECT * FROM url('http://127.0.0.1:{port}/', CSV)", "function url cannot"),
        ("SELECT * FROM remote('127.0.0.1:{port}', a, b)", "function remote cannot"),
        ("SELECT * FROM merge('system', 'one')", "function merge cannot"),
        ("SELECT getSetting('readonly')", "function getSetting cannot"),
        ("SELECT * FROM (EXPLAIN SELECT 1)", "cannot be used"),
        ("SELECT 1 INTO OUTFILE '{out}'", "no INTO OUTFILE"),
        ("(SELECT 1) INTO OUTFILE '{out}' FORMAT CSV", "no INTO OUTFILE"),
        ("SELECT 1)) INTO OUTFILE '{out}' --", "Syntax error"),
        ("SELECT 1; SELECT 1 INTO OUTFILE '{out}'", "one statement"),
        ("SELECT * FROM (SELECT 1 SETTINGS max_execution_time = 0)", "SETTINGS"),
        ("SELECT * FROM system.one", "system.one cannot be read"),
        ("SELECT 1 IN system.one", "system.one cannot be read"),
        ("SELECT * FROM eval_records", "eval_records cannot be read"),
        ("INSERT INTO FUNCTION file('{out}', CSV) SELECT 1", "only SELECT"),
        ("WITH 1 AS a INSERT INTO eval_runs (RunId) SELECT a", "SELECT"),
        ("DROP TABLE otel_traces", "only SELECT"),
        ("DESCRIBE file('{secret}')", "only SELECT"),
        ("SELECT nosuch(1)", "no function nosuch"),
        ("SELECT Modl FROM model_calls", "Maybe you meant.*Model"),
        (" ", "empty"),
        ("SELECT " + "1 + " * 9000 + "1", "longer than"),
        ("SELECT " + "(" * 3000 + "1" + ")" * 3000, "depth"),
    ],
    ids=lambda value: value[:40],
)
def test_the_rest_is_refused_in_one_line(recorded, tmp_path, free_port, query, reason):
    secret, bare, out = tmp_path / "secret.csv", tmp_path / "secret", tmp_path / "out.csv"
    for file in (secret, bare):
        file.write_text("private")
    with pytest.raises(UserError, match=reason) as refusal:
        run_sql(recorded, query.format(secret=secret, bare=bare, out=out, port=free_port()))
    assert "\n" not in str(refusal.value)
    assert not out.exists()


def test_limits_refuse_and_never_cut(recorded):
    assert len(run_sql(recorded, "SELECT * FROM numbers(5)", max_rows=5).rows) == 5
    with pytest.raises(UserError, match="more than 5 rows"):
        run_sql(recorded, "SELECT * FROM numbers(6)", max_rows=5)
    with pytest.raises(UserError, match=r"more than 0\.2 s"):
        run_sql(recorded, "SELECT sum(sipHash64(number)) FROM numbers(1e12)", max_seconds=0.2)


def test_memory_is_limited(recorded, monkeypatch):
    monkeypatch.setattr("spanjury_collector.sql.query.MAX_MEMORY", 20_000_000)
    with pytest.raises(UserError, match="of memory"):
        run_sql(recorded, "SELECT length(groupArray(number)) FROM numbers(50000000)")


def test_csv_keeps_formulas_as_text(recorded):
    table = run_sql(
        recorded, "SELECT '=1+1' AS `@a`, -1 AS b, NULL AS c, ['订单'] AS d, 'x\ny' AS e"
    )
    assert table.to_csv() == '\'@a,b,c,d,e\r\n\'=1+1,-1,,"[""订单""]","x\ny"\r\n'


def test_views_are_described(recorded):
    views = {view.name: view.columns for view in describe(recorded)}
    assert views["model_calls"]["InputTokens"] == "Nullable(UInt64)"
    assert dict(run_sql(recorded, "desc verdicts").rows) == views["verdicts"]
    assert [row[0] for row in run_sql(recorded, "show tables").rows] == list(views)


def test_every_recipe_finds_something(recorded):
    verdicts = {"tool_success": Verdict(status="fail", reason="It timed out.")}
    cause = Cause(module="tool", evidence="It timed out.")
    case = Case(user_input="Hi")
    results = [
        CaseResult(id="a", position=0, status="fail", cause=cause, verdicts=verdicts, case=case),
        CaseResult(id="b", position=1, status="pass", case=case),
    ]
    archive, run = Archive(recorded), Run(status="done", summary=summarize(results))
    archive.save(run)
    archive.save_results(run.id, results)

    # The recordings have the date that they were made on, and no tool call in them repeats.
    made = "(SELECT min(Timestamp) FROM spans)"
    found = {}
    for recipe in COOKBOOK:
        Index(recorded).run_sql(recipe.sql)
        sql = recipe.sql.replace("now()", made).replace("= today()", f">= toDate({made})")
        found[recipe.name] = run_sql(recorded, sql.replace("Times > 1", "Times > 0")).records()
    assert len(found) == 12 and all(found.values())
    assert found["run-history"][0].items() >= {"Cases": 2, "Passed": 1, "PassRate": 0.5}.items()
    assert found["failure-causes"] == [{"Cause": "tool", "Cases": 1, "Example": "It timed out."}]
    assert found["weakest-metrics"] == [
        {"Metric": "tool_success", "Passed": 0, "Scored": 1, "Rate": 0}
    ]
    health = {row["Tool"]: row for row in found["tool-health"]}
    assert (health["reserve"]["Calls"], health["reserve"]["SuccessRate"]) == (5, 0.2)
