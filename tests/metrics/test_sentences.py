"""Every sentence has its Chinese, made of the same facts."""

import ast
import re
from pathlib import Path
from string import Formatter

import spanjury_evaluator
from spanjury.masking import mask
from spanjury_evaluator.metrics.sentences import Said, joined, say, translations
from spanjury_evaluator.metrics.verdict import Cause, Verdict
from tests.metrics.builders import call, case, score, turn, want

PACKAGE = Path(spanjury_evaluator.__file__).parent


def nodes(*folders):
    paths = (path for folder in folders for path in (PACKAGE / folder).rglob("*.py"))
    return [node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))]


def placeholders(template):
    return sorted(name for _, name, _, _ in Formatter().parse(template) if name)


def test_both_templates_take_the_same_facts():
    for english, chinese in translations().items():
        assert placeholders(english) == placeholders(chinese), english


def test_every_sentence_of_the_rules_has_its_chinese():
    place = {"say": 0, "joined": 0, "passed": 0, "unscored": 0, "not_applicable": 0, "failed": 1}
    found = set()
    for made in (node for node in nodes("metrics") if isinstance(node, ast.Call)):
        name = getattr(made.func, "id", "")
        given = [made.args[place[name]]] if name in place and made.args else []
        given += [keyword.value for keyword in made.keywords if keyword.arg == "reason"]
        found |= {text.value for text in given if isinstance(text, ast.Constant)}
    assert len(found) > 100
    assert found - translations().keys() == set()


def test_the_table_has_no_sentence_that_the_code_has_dropped():
    written = {n.value for n in nodes(".") if isinstance(n, ast.Constant)}
    assert translations().keys() - written == set()


def test_recorded_text_stays_literal_even_where_it_reads_as_a_template():
    said = say("{tool} got {wrong}.", tool="none", wrong="{tool} {0} failed")
    assert said == Said("none got {tool} {0} failed.", "none 的参数有误：{tool} {0} failed。")
    assert joined(" or ", ["none", say("none")]) == Said("none or none", "none 或 （无）")


def test_what_was_stored_in_one_language_reads_the_same_in_both():
    assert Cause(module="tool", evidence="It broke.").said == Said("It broke.", "It broke.")
    assert Verdict(status="fail", reason="The answer was empty.").said.zh == "回答为空。"


def test_evidence_has_the_same_facts_in_both_languages():
    labels = case("q", expected_tool_calls=[want("quote", kg=2.5, to="DE")])
    cause = score(labels, turn("q", "a", call("quote", {"kg": 2}))).cause
    assert cause.said == Said(
        'quote got kg=2 where 2.5 was expected, and no to where "DE" was expected.',
        'quote 的参数有误：kg=2，预期为 2.5；缺少 to，预期为 "DE"。',
    )


def test_no_sentence_hides_a_secret_from_masking():
    secret = "sk-" + "a1B2c3D4" * 4
    ours = {"what", "why", "where", "source", "search", "outcome", "settle", "module", "meaning"}
    for english in translations():
        facts = {name: "" if name in ours else secret for name in placeholders(english)}
        assert secret not in mask(say(english, **facts | {"rating": 1}).zh), english


def test_no_chinese_sentence_is_left_in_english():
    for english, chinese in translations().items():
        prose = re.sub(r"\{[\w:]+\}|`[^`]+`|spanjury\.yaml|Agent|Skill|span|ID", "", chinese)
        assert not re.search("[A-Za-z]", prose), english
