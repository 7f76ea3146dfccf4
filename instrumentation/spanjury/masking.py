"""Hide credentials, and on request personal data, in text. JSON stays valid JSON."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

MASK = "[masked]"


@dataclass(frozen=True)
class _Rule:
    """A pattern that runs only on text that holds one of its hints, since most text holds none."""

    hints: tuple[str, ...]  # in lower case
    pattern: str | re.Pattern[str]
    replace: str | Callable[[re.Match[str]], str] = MASK


# Where a word may start: not within another, though it may follow an escape such as \n.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4}))"
_NAMES = (
    r"pass(?:word|wd|phrase)|pwd|(?:api|access|private|secret)[_-]?key(?:[_-]?secret)?|secret"
    r"|(?:access|refresh|auth|api|id|session|bearer|security)[_-]?token|authorization|cookie"
    r"|密码|口令|密钥|\\u5bc6\\u7801"
)
_NAME_HINTS = (
    *("pass", "pwd", "key", "secret", "token", "authorization", "cookie"),
    *("密码", "口令", "密钥", "\\u5bc6"),
)
# A quoted value ends at a quote escaped as deeply as its first, however often it was encoded.
_QUOTED = r"""(?P<quote>(?P<escape>\\*+)["'])(?:(?P=escape)\\(?P=escape).|(?!(?P=quote)).)*+"""
_BARE = r"""(?:(?:basic|bearer)\ )?(?:(?![\s"'\\,;&<>()\[\]{}])[!-~])++"""
_FIELD = (
    rf"""(?isx)(?P<lead>(?:{_NAMES}|(?<![\w-])(?P<token>token))(?P<close>\\*+["'])?"""
    rf"""(?P<sign>\ ?[:=：是为]|\ is\ )\ *+)(?:{_QUOTED}|(?P<bare>{_BARE}))"""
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
    # In prose, "Password: required" and "the password is wrong" give nothing away.
    assigned = found["sign"].strip() == "="
    wordlike = not has_digit and re.fullmatch(r"[A-Z]?[a-z-]*[.!?]?", value)
    return found[0] if wordlike and not assigned else lead + MASK


_CREDENTIALS = (
    _Rule(
        ("private key",),
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w\s+/=:,]|\\+[nr/]|-(?!-))*+"
        r"(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    ),
    _Rule(
        ("bearer ",), r"(?i)(bearer )(?=[a-z]*+[\d._~+/=-]++\w|\w{20})[\w.~+/=-]{8,}", rf"\1{MASK}"
    ),
    _Rule(("sk-", "k_live_", "k_test_"), rf"(?a){_START}(?:sk-|[sr]k_(?:live|test)_)[\w-]{{16,}}"),
    _Rule(("eyj",), rf"(?a){_START}(?<![_-])eyJ[\w-]{{8,}}+\.[\w-]{{8,}}+\.[\w-]*"),
    _Rule(
        ("akia", "ltai", "aiza", "ghp_", "gho_", "ghs_", "_pat_", "xox", "hf_"),
        rf"(?a){_START}(?:AKIA[A-Z0-9]{{16}}|LTAI[A-Za-z0-9]{{12,}}|AIza[\w-]{{35}}"
        r"|(?:gh[pos]|github_pat|hf)_\w{30,}|xox[abprs]-[\w-]{10,})",
    ),
    _Rule(("://",), r"""(://[^\s:/@"'\\]*+:)[^\s/"'\\,]+(?=@)""", rf"\1{MASK}"),
    _Rule(_NAME_HINTS, _FIELD, _hide_field),
)

PERSONAL_DATA = {
    "email": rf"(?a){_START}(?<![\\._%+-])[\w.%+-]++@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)+",
    "phone": r"(?a)\+\d{1,3}(?:[ -]?\d){7,12}(?!\d)|(?<![\d.])1[3-9]\d{9}(?!\d)",
    "china_id": r"(?a)(?<![\d.])\d{6}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx](?!\d)",
    "card": r"(?a)(?<![\d.])[3-6]\d{3}(?:[ -]?\d{4}){3}(?:\d{3})?(?!\d)",
}


def _hide_match(found: re.Match[str]) -> str:
    """A match that is a whole JSON number becomes a string."""
    before = found.string[max(0, found.start() - 12) : found.start()]
    key = re.search(r'(\\*"): ?$', before) if found[0].isdigit() else None
    return key[1] + MASK + key[1] if key else MASK


class Masker:
    """Masks credentials and `patterns`: names from PERSONAL_DATA, or regular expressions."""

    def __init__(self, patterns: Iterable[str] = (), *, credentials: bool = True) -> None:
        extra = (re.compile(PERSONAL_DATA.get(pattern, pattern)) for pattern in patterns)
        self._credentials = credentials
        self._rules = (
            *(_CREDENTIALS if credentials else ()),
            *(_Rule(("",), pattern, _hide_match) for pattern in extra),
        )
        self._hints = tuple(hint for rule in self._rules for hint in rule.hints)

    def may_change(self, text: str) -> bool:
        return any(map(text.lower().__contains__, self._hints))

    def hides(self, name: str) -> bool:
        """Whether a field of this name holds a credential, whatever its value."""
        return self._credentials and _is_secret_name(name)

    def __call__(self, text: str) -> str:
        holds = text.lower().__contains__
        for rule in self._rules:
            if any(map(holds, rule.hints)):
                text = re.sub(rule.pattern, rule.replace, text)
        return text


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    return re.search(rf"(?i)(?:{_NAMES})$", name) is not None


_DEFAULT = Masker()


def mask(text: str) -> str:
    """Hide keys, bearer tokens and the values of password fields."""
    return _DEFAULT(text)
