"""Hide credentials, and on request personal data, in text. JSON stays valid JSON."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from spanjury.values import well_formed

MASK = "[masked]"


@dataclass(frozen=True)
class _Rule:
    """A pattern that runs only on text that holds one of its hints, since most text holds none."""

    hints: tuple[str, ...]  # in lower case
    pattern: str
    replace: str | Callable[[re.Match[str]], str] = MASK
    after_hint: str = ""  # what must follow a hint that is also a common word

    def is_hinted(self, lower: str) -> bool:
        found = filter(lower.__contains__, self.hints)
        return any(re.search(re.escape(hint) + self.after_hint, lower) for hint in found)


# Where a word may start: not within another, though it may follow an escape such as \n.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4}))"
_NAMES = (
    r"pass(?:word|wd|phrase)|pwd|(?:api|access|private|secret)[_-]?key(?:[_-]?secret)?|secret"
    r"|(?:access|refresh|auth|api|id|session|bearer|security)[_-]?token|authorization|cookie"
    r"|密码|口令|密钥|\\u5bc6\\u7801"
)
_SIGN = r"\ ?[:=：是为]|\ is\ |\\u(?:ff1a|662f|4e3a)"
_NAME_HINTS = (
    *("pass", "pwd", "key", "secret", "token", "authorization", "cookie"),
    *("密码", "口令", "密钥", "\\u5bc6\\u7801"),
)
# A quoted value ends at a quote escaped as deeply as its first, however often it was encoded.
# Without that quote only its first word is taken, since the rest may lie outside its JSON string.
_QUOTED = (
    r"""(?P<quote>(?P<escape>\\*+)["'])(?:"""
    r"""(?:(?P=escape)\\(?P=escape).|(?!(?P=quote))(?:\\++(?!")|[^"\\]))*+(?=(?P=quote))"""
    r"""|[^\s"'\\]*+)"""
)
_BARE = r"""(?:(?:basic|bearer)\ )?(?:(?![\s"'\\,;&<>()\[\]{}])[!-~])++"""
# "page_token" and its like are positions in a list, which an evaluation needs to see.
_NOT_A_CURSOR = "".join(
    rf"(?<!{word})(?<!{word}[_-])" for word in ("page", "next", "continuation", "cursor")
)
_FIELD = (
    r"(?isx)(?=[abciprst密口\\])"  # the names' first letters, to pass over other text quickly
    rf"""(?P<lead>(?:{_NAMES}|{_NOT_A_CURSOR}(?P<token>token))(?P<close>(?:\\(?:\\\\)*)?["'])?"""
    rf"""(?P<sign>{_SIGN})\ *+)(?:{_QUOTED}|(?P<bare>{_BARE}))"""
)


def _hide_field(found: re.Match[str]) -> str:
    lead, quote, bare = found["lead"], found["quote"], found["bare"]
    value = found[0][len(lead) + len(quote or "") :]
    has_digit = any(map(str.isdigit, value))
    if not value or (found["token"] and not (len(value) >= 16 and has_digit)):
        return found[0]  # "token" also names words and coins
    if found["close"] and found["sign"].strip() != ":":
        return found[0]
    if quote:
        # An unquoted name at the end of a JSON string: the quote closes it and opens no value.
        closes = not found["close"] and re.match(r"\s*(?:[,:\]}]|$)", value)
        return found[0] if closes else lead + quote + MASK
    if found["close"]:
        literal = bare in ("true", "false", "null", "True", "False", "None")
        return found[0] if literal else lead + found["close"] + MASK + found["close"]
    return lead + MASK if _is_secret_in_prose(found["sign"].strip(), value) else found[0]


def _is_secret_in_prose(sign: str, value: str) -> bool:
    """Neither "Password: required" nor "the password is 8-20 characters" gives anything away."""
    if sign == "=":
        return True
    if re.fullmatch(r"\W*(?:[A-Z]?[a-z-]*|\d{1,3}(?:[-~]\d+)?)\W*", value):
        return False
    return sign in (":", "：", "\\uff1a") or any(map(str.isdigit, value))


_CREDENTIALS = (
    _Rule(("cookie: ",), r"""(?i)(cookie: )[\w.-]++=[^\r\n"'\\]+""", rf"\1{MASK}"),
    _Rule(
        ("private key",),
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w\s+/=:,]|\\+[nr/]|-(?!-))*+"
        r"(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    ),
    _Rule(
        ("bearer ",), r"(?i)(bearer )(?=[a-z]*+[\d._~+/=-]++\w|\w{16})[\w.~+/=-]{8,}", rf"\1{MASK}"
    ),
    _Rule(
        ("sk-", "k_live_", "k_test_"),
        rf"(?a){_START}(?:sk-|[sr]k_(?:live|test)_)[\w-]{{16,}}",
        after_hint=r"[\w-]{16}",
    ),
    _Rule(("eyj",), rf"(?a){_START}(?<![_-])eyJ[\w-]{{8,}}+\.[\w-]{{8,}}+\.[\w-]*"),
    _Rule(
        ("akia", "ltai", "aiza", "ghp_", "gho_", "ghs_", "_pat_", "xox", "hf_"),
        rf"(?a){_START}(?:AKIA[A-Z0-9]{{16}}|LTAI[A-Za-z0-9]{{12,}}|AIza[\w-]{{35}}"
        r"|(?:gh[pos]|github_pat|hf)_\w{30,}|xox[abprs]-[\w-]{10,})",
    ),
    _Rule(("://",), r"""(://[^\s:/@"'\\]*+:)[^\s/"'\\,]+(?=@)""", rf"\1{MASK}", r"[^\s:/]*+:"),
    _Rule(_NAME_HINTS, _FIELD, _hide_field, rf"""(?:word|wd|phrase)?\\*+["']?(?:{_SIGN})"""),
)

PERSONAL_DATA = {
    "email": r"(?a)(?<![\w.%+-])[\w.%+-]++@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)+",
    "phone": r"(?a)\+\d{1,3}(?:[ -]?\d){7,12}(?!\d)|(?<![\d.])1[3-9]\d{9}(?!\d)",
    "china_id": r"(?a)(?<![\d.])\d{6}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx](?!\d)",
    "card": r"(?a)(?<![\d.])[3-6]\d{3}(?:[ -]?\d{4}){3}(?:\d{3})?(?!\d)",
}


class Masker:
    """Masks credentials and `patterns`: names from PERSONAL_DATA, or regular expressions."""

    def __init__(self, patterns: Iterable[str] = (), *, credentials: bool = True) -> None:
        self._patterns = [re.compile(PERSONAL_DATA.get(pattern, pattern)) for pattern in patterns]
        self._rules = _CREDENTIALS if credentials else ()
        self._hints = [_folded(hint) for rule in self._rules for hint in rule.hints]

    def may_change(self, text: str) -> bool:
        return bool(self._patterns) or any(map(_folded(text).__contains__, self._hints))

    def hides(self, name: str) -> bool:
        """Whether a field of this name holds a credential, whatever its value."""
        return bool(self._rules) and _is_secret_name(name)

    def __call__(self, text: str) -> str:
        if not self.may_change(text):
            return text
        text = self._hide_credentials(text)
        return self._hide_patterns(text) if self._patterns else text

    def _hide_credentials(self, text: str) -> str:
        hidden, lower = text, text.lower()
        for rule in self._rules:
            if rule.is_hinted(lower):
                hidden = re.sub(rule.pattern, rule.replace, hidden)
        if hidden == text or _parsed(hidden) is not None or (value := _parsed(text)) is None:
            return hidden
        # Stray quotes in a key can lead a rule out of its JSON string. Value by value, they cannot.
        hidden_value = _hide_within(value, self._hide_credentials, _may_name_a_secret)
        return json.dumps(hidden_value, ensure_ascii=False)

    def _hide_patterns(self, text: str) -> str:
        """A user's pattern knows nothing of JSON's escapes and numbers, so it gets the values."""
        if (value := _parsed(text)) is not None:
            hidden = _hide_within(value, self._hide_patterns, lambda _: False)
            return text if hidden == value else json.dumps(hidden, ensure_ascii=False)
        for pattern in self._patterns:
            text = pattern.sub(MASK, text)
        return text


def _parsed(text: str) -> object:
    """The JSON object, list or string that the text holds, if any."""
    if text.startswith(("[", "{", '"')):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return None


def _hide_within(
    value: object, hide: Callable[[str], str], is_secret: Callable[[str], bool]
) -> object:
    if isinstance(value, dict):
        return {
            hide(key): MASK if item and is_secret(key) else _hide_within(item, hide, is_secret)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_hide_within(item, hide, is_secret) for item in value]
    if type(value) not in (str, int):
        return value
    hidden = hide(str(value))
    return value if hidden == str(value) else well_formed(hidden)


def _may_name_a_secret(name: str) -> bool:
    return _is_secret_name(name) or name.lower().endswith("token")


def _folded(text: str) -> str:
    """Lower case at a byte a character, which is several times faster to make and to search."""
    return text.encode(errors="replace").lower().decode("latin-1")


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    return re.search(rf"(?i)(?:{_NAMES})$", name) is not None


_DEFAULT = Masker()


def mask(text: str) -> str:
    """Hide keys, bearer tokens and the values of password fields."""
    return _DEFAULT(text)


def mask_values(value: Any) -> Any:
    """JSON data with credentials hidden, in its texts and under names such as `password`."""
    if isinstance(value, str):
        return _DEFAULT(value)
    if isinstance(value, Mapping):
        return {
            key: MASK if item and _is_secret_name(str(key)) else mask_values(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [mask_values(item) for item in value]
    return value
