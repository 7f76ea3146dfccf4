import json
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from opentelemetry import trace

from spanjury.masking import MASK, Masker, could_be, mask, mask_values, unmask, without_digests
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
        '{{"user": "ann", "password": ["{}"]}}',
        "我的密码是{}，请帮我登录",
        "my password is {}",
        "my password is: {}.",
        "My API key is {}, use it",
        "密码是：{}",
        "Authorization: Token {}",
        "authorization: Custom-Scheme {}",
        "Proxy-Authorization: Basic {}\nHost: h",
        "<password>{}</password>",
        '<wsse:Password Type="text">{}</wsse:Password>',
        "<apiKey><![CDATA[{}]]></apiKey>",
    ],
)
def test_secrets_are_known_by_their_place(template):
    text = template.format("x9Kq2mZp7Lw4Rt8v")
    masked = mask(text)
    assert without_digests(masked) == template.format(MASK)
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "secret",
    [
        KEY,
        "AKIA" + "A1" * 8,
        "ASIA" + "A1" * 8,
        "LTAI" + "5t" * 10,
        "ghp_" + "a1" * 18,
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln",
        "-----BEGIN RSA PRIVATE KEY-----\nMIIB+/=\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_secrets_are_known_by_their_shape(secret):
    for text in ("用{}吧", "line\n{}, and on"):
        masked = mask(text.format(secret))
        assert without_digests(masked) == text.format(MASK)
        assert mask(json.dumps(text.format(secret))) == json.dumps(masked)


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
        "Authorization: required for refunds over 90. The API key is INVALID. Visit Asia in 2027.",
        "<password></password> <passenger>Li</passenger> the secret is out",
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
            "<password>",
            "</password>",
            "Authorization: Digest a=",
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
    assert value == json.loads(mask(json.dumps({"password": secret, "id": "A1"})))
    assert without_digests(value["password"]) == MASK


def test_all_of_a_cookie_header_is_masked():
    assert without_digests(mask("Cookie: a=1; sid=x9Kq\nHost: h")) == f"Cookie: {MASK}\nHost: h"


@pytest.mark.parametrize(
    ("scheme", "credential"),
    [("ApiKey", "abcd"), ("Digest", 'username="li", response="6629fae4"'), ("Token", "abcd")],
)
def test_an_authorization_header_keeps_its_scheme_and_loses_its_credential(scheme, credential):
    masked = mask(f"Authorization: {scheme} {credential}\nHost: h")
    assert without_digests(masked) == f"Authorization: {scheme} {MASK}\nHost: h"
    assert mask(masked) == masked


def test_a_secret_beside_another_is_masked_too():
    for text in (f"password=hunter2 {KEY}", f'{{"password": "hunter2 {KEY}"}}'):
        assert "hunter2" not in mask(text)


words = st.text("abc12 '\"中", min_size=1, max_size=4)


@given(words, words)
def test_masks_are_equal_exactly_where_their_values_are(left, right):
    in_text = json.loads(mask(json.dumps({"cookie": left})))
    in_data = mask_values({"cookie": right})
    assert (in_text == in_data) == could_be(in_text, in_data) == (left == right)
    assert unmask([{"cookie": left}, in_text]) == [{"cookie": left}] * 2


def test_a_mask_depends_on_a_private_key_that_a_users_processes_share(tmp_path):
    def masked(**env):
        code = "from spanjury.masking import mask; print(mask('password=hunter2'))"
        return subprocess.check_output([sys.executable, "-c", code], env=env, text=True)

    one, other = str(tmp_path / "one"), str(tmp_path / "other")
    assert masked(HOME=one) == masked(HOME=one) != masked(HOME=other)
    assert masked(HOME=one, SPANJURY_MASK_KEY="k") == masked(HOME=other, SPANJURY_MASK_KEY="k")
    assert (tmp_path / "one/.config/spanjury/mask-key").stat().st_mode & 0o077 == 0
    assert could_be(masked(HOME=other), "password=anything\n")
    assert not could_be(masked(HOME=other), "user=anything\n")
    assert without_digests(masked(HOME="/dev/null")) == f"password={MASK}\n"


def test_a_secret_that_is_known_in_one_place_is_hidden_in_all():
    call = json.dumps({"pw": "hunter22", "note": "好\nhunter22"})
    record = ["My password is hunter22.", call, {"forbidden": ["hunter22"]}, "hunter223 peanut"]
    for known in (record, [mask(record[0]), *record[1:]]):
        said, called, label, other = mask_values([*known, {"cookie": "peanut"}])[:4]
        [hidden] = label["forbidden"]
        assert (said, other) == (f"My password is {hidden}.", "hunter223 peanut")
        assert json.loads(called) == {"pw": hidden, "note": f"好\n{hidden}"}


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *(("phone", n) for n in ("138 1234 5678", "138-1234-5678", "+86 138 1234 5678")),
        *(("phone", n) for n in ("(415) 555-2671", "415-555-2671", "+1 (415) 555-2671")),
        *(("phone", n) for n in ("010-12345678", "（010）1234 5678", "020 7946 0958")),
        *(("card", n) for n in ("3782 822463 10005", "378282246310005", "2223-0031-2200-3222")),
        ("china_id", "11010519491231002X"),
    ],
)
def test_personal_data_is_found_as_people_write_it(kind, value):
    for text in ("No.{}.", "号码{}，谢谢"):
        assert without_digests(Masker([kind])(text.format(value))) == text.format(MASK)


def test_the_parts_of_a_secret_are_masked_and_its_schema_is_not():
    for secret in (["hunter22"], {"sid": "hunter22"}, {"old": ["hunter22"]}):
        text = json.dumps({"cookie": secret})
        assert "hunter22" not in mask(text) + mask(json.dumps({"body": text}))
    for schema in ('{"type":"string"}', '{"title":"Password","anyOf":[{"type":"null"}]}'):
        assert mask(text := f'{{"password":{schema}}}') == text


def test_other_numbers_are_not_personal_data():
    text = "On 2027-01-02 09:30, order A-100-200-3000 for 1,299.13812345678 or 100 200 3000 units"
    assert Masker(["phone", "card", "china_id"])(text) == text


def test_personal_data_is_a_setting():
    text = '{"to": "写信给li.wei@example.com", "phone": 13812345678, "all": [13812345678, "T-77"]}'
    assert mask(text) == text
    masked = without_digests(Masker(["email", "phone", r"T-\d+"])(text))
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
    span = traced.one(mask(f"GET {KEY}"))
    assert KEY not in span.to_json()
    assert json.loads(without_digests(json.dumps(dict(span.attributes)))) == {
        "http.request.header.authorization": MASK,
        "nested": {"password": MASK, "list": [MASK]},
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


@pytest.mark.parametrize("number", ["4111 1111 1111 1111", "+44 20 7946 0958", "138 1234 5678"])
def test_a_number_that_a_span_masked_is_hidden_in_the_rest_of_a_result(number):
    answer = f"It is {number}, thanks."
    in_span = Masker(["card", "phone"])(answer)
    assert number not in in_span
    assert mask_values([in_span, answer]) == [in_span, in_span]
