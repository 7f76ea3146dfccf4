import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from opentelemetry import trace

from spanjury.masking import MASK, Masker, mask
from spanjury.values import plain, same_json, to_json, well_formed

KEY = "sk-" + "a1B2" * 6


@pytest.mark.parametrize(
    "template",
    [
        "Authorization: Bearer {}",
        "curl -H 'x-api-key: {}' host",
        "https://host/path?access_token={}&page=2",
        "postgres://app:{}@db/main",
        "DB_PASSWORD={}",
        "GITLAB_TOKEN={}",
        "login(user='li', password='{}')",
        "{{'client_secret': '{}'}}",
        '{{"accessKeySecret": "{}"}}',
        '{{"token": "{}"}}',
        "我的密码是{}，请帮我登录",
        "my password is {}",
    ],
)
def test_secrets_are_known_by_their_place(template):
    text = template.format("x9Kq2mZp7Lw4Rt8v")
    masked = mask(text)
    assert masked in (template.format(MASK), f"Authorization: {MASK}")
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "secret",
    [
        KEY,
        "AKIA" + "A1" * 8,
        "LTAI" + "5t" * 10,
        "ghp_" + "a1" * 18,
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln",
        "-----BEGIN RSA PRIVATE KEY-----\nMIIB+/=\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_secrets_are_known_by_their_shape(secret):
    for text in ("用{}吧", "line\n{}, and on"):
        assert mask(text.format(secret)) == text.format(MASK)
        assert mask(json.dumps(text.format(secret))) == json.dumps(text.format(MASK))


@pytest.mark.parametrize(
    "text",
    [
        '{"max_tokens": 100, "page_token": "abcdefgh12345678abc", "token": "USDT"}',
        '{"password": null, "has_password": true, "secret": ""}',
        '{"prompt": "Enter your password: ", "next": "x"}',
        '{"properties": {"password": {"type": "string"}}}',
        "To reset your password: open Settings. The password is wrong.",
        "The password is 8-20 characters long. 密码为6位数字，密码是8-16位",
        "task-0123456789abcdefghij and the bearer of news, a bearer certificate.",
        "忘记密码：请点击找回。密码是什么？",
        "http://localhost:8080/a@b session.id=abc 1005007651467331",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


texts = st.lists(
    st.sampled_from(
        [
            *"\"'\\:= ,{}[]\n@/",
            "password",
            "token",
            "Bearer ",
            "x9Kq2mZp7Lw4Rt8v",
            KEY,
            "密码",
            "://",
        ]
    )
).map("".join)
documents = st.recursive(
    texts | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.none(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["password", "a", "token"]) | texts, inner, max_size=3)
        | inner.map(json.dumps)
    ),
    max_leaves=8,
)


@given(documents, st.booleans())
@example(["password='a", "it's"], False)
@example({"a": 'password:"', "b": '"'}, False)
@example({"": "/password':", "password": 1}, False)
@example({"\", ,'password": {"a": [None, 'password":']}}, True)
def test_json_stays_json(document, ascii_only):
    json.loads(mask(json.dumps(document, ensure_ascii=ascii_only)))


@given(st.text(min_size=1) | texts.filter(bool) | st.integers(), st.integers(1, 3))
def test_a_password_field_is_masked_however_often_it_is_encoded(secret, depth):
    value = {"password": secret, "id": "A1"}
    for _ in range(depth):
        value = json.dumps(value)
    value = mask(value)
    for _ in range(depth):
        value = json.loads(value)
    assert value == {"password": MASK, "id": "A1"}


def test_all_of_a_cookie_header_is_masked():
    assert mask("Cookie: a=1; sid=x9Kq\nHost: h") == f"Cookie: {MASK}\nHost: h"


def test_personal_data_is_a_setting():
    text = '{"to": "写信给li.wei@example.com", "phone": 13812345678, "all": [13812345678, "T-77"]}'
    assert mask(text) == text
    masked = Masker(["email", "phone", r"T-\d+"])(text)
    assert json.loads(masked) == {"to": f"写信给{MASK}", "phone": MASK, "all": [MASK, MASK]}


def test_every_part_of_another_librarys_span_is_scrubbed(traced):
    attributes = {
        "http.request.header.authorization": ["Basic abc"],
        "nested": {"password": "p", "list": [KEY]},
        "half\ud83d": "ok\ud83d",
        "gen_ai.usage.input_tokens": 5,
    }
    with (
        pytest.raises(ValueError, match=KEY),
        trace.get_tracer("other").start_as_current_span(f"GET {KEY}", attributes=attributes),
    ):
        raise ValueError(f"bad key {KEY}")
    span = traced.one(f"GET {MASK}")
    assert KEY not in span.to_json()
    assert dict(span.attributes) == {
        "http.request.header.authorization": MASK,
        "nested": {"password": MASK, "list": (MASK,)},
        "half\ufffd": "ok\ufffd",
        "gen_ai.usage.input_tokens": 5,
    }


def test_values():
    assert well_formed("a\ud83d\ude00\ud83d") == "a😀\ufffd"
    assert same_json({"a": [2, None]}, {"a": (2.0, None)})
    assert not same_json(9007199254740993, 9007199254740992.0)
    assert not same_json([True], [1])
    assert not same_json("2", 2)
    assert plain({1: {2}, (3, 4): b"xy"}) == {"1": [2], "[3, 4]": "<2 bytes>"}
    assert to_json([float("inf"), "中"]) == '["inf", "中"]'
