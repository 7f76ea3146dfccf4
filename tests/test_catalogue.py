"""Every phrase has its Chinese, made of the same facts."""

import ast
import re

import pytest

from spanjury.masking import mask
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase, Stored, joined, sentences
from tests import catalogue
from tests.metrics.builders import call, case, score, turn, want


@pytest.fixture(scope="module")
def translations():
    return {message.id: message.string for message in catalogue.read() if message.id}


def both(phrase):
    return str(phrase), phrase.in_language("zh")


def facts_of(template):
    return re.findall(r"\{(\w+)[^{}]*\}", template)


def test_the_catalogue_is_in_line_with_the_code(translations):
    assert translations.keys() == catalogue.phrases_in_code(), "run `make translations`"
    assert catalogue.COMPILED.read_bytes() == catalogue.compiled(catalogue.read())
    assert [english for english, chinese in translations.items() if not chinese] == []


def test_both_templates_take_the_same_facts(translations):
    unlike = [en for en, zh in translations.items() if set(facts_of(en)) != set(facts_of(zh))]
    assert unlike == []


def test_no_template_is_an_f_string():
    """Its facts would be part of the text, which then could not be found in the catalogue."""
    arguments = catalogue.template_arguments()
    assert [f"{file}:{n.lineno}" for file, n in arguments if isinstance(n, ast.JoinedStr)] == []


def test_no_translation_hides_a_secret_from_masking(translations):
    secret = "sk-" + "a1B2c3D4" * 4
    for chinese in translations.values():
        # A template's own letters must not touch a fact: a key is known by where it starts.
        text = re.sub(r"\{[^{}]*\}", f"{secret} ", chinese)
        assert secret not in mask(text), chinese


def test_recorded_text_stays_literal_even_where_it_reads_as_a_template():
    phrase = Phrase("{tool} got {wrong}.", tool="none", wrong="{tool} {0} failed")
    assert both(phrase) == ("none got {tool} {0} failed.", "none 的参数有误：{tool} {0} failed。")
    assert both(joined(" or ", ["none", Phrase("none")])) == ("none or none", "none 或 （无）")
    assert str(UserError("{not} a template")) == "{not} a template"


def test_what_was_stored_in_one_language_is_translated_if_it_is_ours():
    assert both(Stored("It broke.")) == ("It broke.", "It broke.")
    assert both(Stored("")) == ("", "")
    ours = sentences([Stored("The answer was empty."), Stored("It broke.", "坏了。")])
    assert both(ours) == ("The answer was empty. It broke.", "回答为空。坏了。")


def test_evidence_has_the_same_facts_in_both_languages():
    labels = case("q", expected_tool_calls=[want("quote", kg=2.5, to="DE")])
    cause = score(labels, turn("q", "a", call("quote", {"kg": 2}))).cause
    assert (cause.evidence, cause.evidence_zh) == (
        'quote got kg=2 where 2.5 was expected, and no to where "DE" was expected.',
        'quote 的参数有误：kg=2，预期为 2.5；缺少 to，预期为 "DE"。',
    )


def test_an_error_inside_an_error_is_translated_too():
    inner = UserError("the query is empty")
    outer = UserError("cannot fetch {name}: {error}", name="{a}", error=inner)
    assert both(outer.phrase) == ("cannot fetch {a}: the query is empty", "无法获取 {a}：查询为空")
    foreign = UserError("cannot fetch {name}: {error}", name="a", error=OSError("an object"))
    assert foreign.phrase.in_language("zh") == "无法获取 a：an object"


@pytest.mark.parametrize(
    ("variables", "is_chinese"),
    [
        ({"SPANJURY_LANG": "zh"}, True),
        ({"SPANJURY_LANG": "", "LC_ALL": "", "LC_MESSAGES": "", "LANG": "zh_CN.UTF-8"}, True),
        ({"SPANJURY_LANG": "en", "LC_ALL": "zh_CN.UTF-8"}, False),
    ],
)
def test_commands_tell_errors_in_the_users_language(
    cli, tmp_path, monkeypatch, variables, is_chinese
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    (cases := tmp_path / "a.yaml").write_text("- userInput: [a]\n")
    chinese = f"错误：{cases}，第 1 行：userInput：应为文本，实际是：列表；请给文本加引号"
    english = f"error: {cases}, line 1: userInput: expected text, found a list; put text in quotes"
    said = cli("dataset", "check", cases, status=2).stderr
    assert said.strip() == (chinese if is_chinese else english)
