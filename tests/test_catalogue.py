"""Every phrase has its Chinese, made of the same facts."""

import re
from string import Formatter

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
    return sorted(name for _, name, _, _ in Formatter().parse(template) if name)


def test_the_catalogue_is_in_line_with_the_code(translations):
    assert translations.keys() == catalogue.phrases_in_code(), "run `make translations`"
    assert catalogue.COMPILED.read_bytes() == catalogue.compiled(catalogue.read())
    assert [english for english, chinese in translations.items() if not chinese] == []


def test_both_templates_take_the_same_facts(translations):
    unlike = [en for en, zh in translations.items() if set(facts_of(en)) != set(facts_of(zh))]
    assert unlike == []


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
