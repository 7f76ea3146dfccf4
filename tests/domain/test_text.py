"""The helpers that quote text and suggest names."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanjury_evaluator.domain.text import clip, clip_lines, did_you_mean, listing, normalized

SECRET = "sk-" + "a1B2c3D4" * 4


@pytest.mark.parametrize("cut", [clip, clip_lines])
def test_no_cut_leaves_the_start_of_a_secret(cut):
    for most in range(1, 60):
        assert "a1B2" not in str(cut(f"the key {SECRET} was refused", most))


@settings(derandomize=True)
@given(st.text(st.characters() | st.sampled_from("e，Ａ①ﬁ㈱ｶﾞ\u0301\u0323\u1100\u1161\u11a8")))
def test_normalising_in_two_steps_gives_nfkc(text):
    assert normalized(text) == unicodedata.normalize("NFKC", text)


def test_a_clipped_line_cannot_steer_a_terminal():
    assert clip("one\n\ttwo\x1b[2J\x9bthree") == "one two [2J three"
    assert clip("abcdef", 4) == "abc…"


def test_clipped_lines_say_how_much_is_missing():
    assert str(clip_lines("a\n{b}", 5)) == "a\n{b}"
    assert str(clip_lines("a\n" + "b " * 1000, 3)) == "a\nb… (1,999 more characters)"


def test_a_long_list_is_counted():
    assert str(listing("abcd", 2)) == "a, b and 2 more"


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("loop_fre", "did you mean loop_free?"),
        ("tool", "did you mean tool_call_accuracy or tool_success?"),
        ("zzz", "there are: loop_free, tool_call_accuracy, tool_success"),
    ],
)
def test_an_unknown_name_gets_the_closest_or_else_all(typed, hint):
    assert str(did_you_mean(typed, ["loop_free", "tool_call_accuracy", "tool_success"])) == hint
