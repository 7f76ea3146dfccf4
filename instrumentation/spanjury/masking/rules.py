"""How credentials and personal data are recognised in text."""

import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

Hide = Callable[[str], str]  # from a secret to its mask


def _hide_secret(found: re.Match[str], hide: Hide) -> str:
    """The pattern's group `lead`, if it has one, is context and stays."""
    lead = found.groupdict().get("lead") or ""
    return lead + hide(found[0][len(lead) :])


@dataclass(frozen=True)
class Rule:
    """A pattern that runs only on text that holds one of its hints, since most text holds none."""

    hints: tuple[str, ...]  # in lower case
    pattern: str
    after_hint: str = ""  # what must follow a hint that is also a common word
    replace: Callable[[re.Match[str], Hide], str] = _hide_secret

    def is_hinted(self, lower: str, present: Container[str]) -> bool:
        """`present` are the hints that the text holds, of any rule."""
        found = filter(present.__contains__, self.hints)
        return any(re.search(re.escape(hint) + self.after_hint, lower) for hint in found)

    def apply(self, text: str, hide: Hide) -> str:
        return re.sub(self.pattern, lambda found: self.replace(found, hide), text)


# Where a word may start: not within another, though it may follow an escape such as \n.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4}))"

_NAMES = (
    r"pass(?:word|wd|phrase)|pwd|(?:api|access|private|secret)[\ _-]?key(?:[_-]?secret)?|secret"
    r"|(?:access|refresh|auth|api|id|session|bearer|security)[_-]?token|authorization|cookie"
    r"|密码|口令|密钥|\\u5bc6\\u7801"
)
_NAME_HINTS = (
    *("pass", "pwd", "key", "secret", "token", "authorization", "cookie"),
    *("密码", "口令", "密钥", "\\u5bc6\\u7801"),
)
_NAME_END = "(?:word|wd|phrase)?"
_SIGN = r"\ ?(?:[是为][:：]?|[:=：])|\ is:?\ |\\u(?:(?:662f|4e3a)(?:\\uff1a|:)?|ff1a)"
# A quoted value ends at a quote escaped as deeply as its first, however often it was encoded.
# Without that quote only its first word is taken, since the rest may lie outside its JSON string.
_QUOTED = (
    r"""(?P<quote>(?P<escape>\\*+)["'])(?:"""
    r"""(?:(?P=escape)\\(?P=escape).|(?!(?P=quote))(?:\\++(?!")|[^"\\]))*+(?=(?P=quote))"""
    r"""|[^\s"'\\]*+)"""
)
_BARE = r"""(?:(?![\s"'\\,;&<>()\[\]{}])[!-~])++"""
# "page_token" and its like are positions in a list, which an evaluation needs to see.
_NOT_A_CURSOR = "".join(
    rf"(?<!{word})(?<!{word}[\ _-])" for word in ("page", "next", "continuation", "cursor")
)
_FIELD = (
    r"(?isx)(?=[abciprst密口\\])"  # the names' first letters, to pass over other text quickly
    rf"""(?P<lead>(?:{_NAMES}|{_NOT_A_CURSOR}(?P<token>token))(?P<close>(?:\\(?:\\\\)*)?["'])?"""
    rf"""(?P<sign>{_SIGN})\ *+)(?:{_QUOTED}|(?P<bare>(?:(?:basic|bearer)\ )?{_BARE}))"""
)

# The word before the credential in an Authorization header. Some take a list of parameters.
_SCHEME = (
    r"basic|bearer|token|(?:api|shared)?[_-]?key|appcode|negotiate|ntlm|bot|ssws|jwt"
    r"|(?P<listed>digest|oauth|signature|[\w-]*hmac[\w-]*)"
)
_AUTHORIZATION = (
    rf"(?i)(?P<lead>authorization ?[:=] *+(?:{_SCHEME}|[a-z][\w-]*+(?= [^\s\d]*+\d\S{{6}})) )"
    rf"""(?:(?(listed)\w+=(?:[^\r\n"'\\]|(?<==)\\*+"\w[\w./+=%@-]*+\\*+")++|(?!))|{_BARE})"""
)
_XML_NAME = rf"(?:{_NAMES})(?: [^<>]{{0,200}}+)?"
_ELEMENT = (
    rf"(?i)(?P<lead><[\w:.-]{{0,40}}?{_XML_NAME}>(?:<!\[CDATA\[)?+)"
    r"""(?:(?!\]\]>|"[,:\]}])[^<])++(?=\]\]>|<\\*/)"""
)


def _hide_field(found: re.Match[str], hide: Hide) -> str:
    lead, quote, bare, close = found["lead"], found["quote"], found["bare"], found["close"]
    value, sign = found[0][len(lead) + len(quote or "") :], found["sign"].strip()
    has_digit = any(map(str.isdigit, value))
    if not value or (found["token"] and not (len(value) >= 16 and has_digit)):
        return found[0]  # "token" also names words and coins
    if close and sign != ":":
        return found[0]
    if quote:
        # An unquoted name at the end of a JSON string: the quote closes it and opens no value.
        closes = not close and re.match(r"\s*(?:[,:\]}]|$)", value)
        return found[0] if closes else lead + quote + hide(value)
    if close:
        literal = bare in ("true", "false", "null", "True", "False", "None")
        return found[0] if literal else lead + close + hide(value) + close
    if lead.lower().startswith("authorization") and found.string.startswith(" [mask", found.end()):
        return found[0]  # the scheme before a credential that is already hidden
    secret = value.rstrip(".?") or value  # the rest ends the sentence
    if _is_secret_in_prose(sign, secret):
        return lead + hide(secret) + value[len(secret) :]
    return found[0]


def _is_secret_in_prose(sign: str, value: str) -> bool:
    """Neither "Password: required" nor "the password is 8-20 characters" gives anything away."""
    if sign == "=" or re.fullmatch("[a-z]{20,}", value):
        return True
    if re.fullmatch(r"\W*(?:[A-Z]?[a-z-]*|\d{1,3}(?:[-~]\d+)?)\W*", value):
        return False
    is_label = sign in (":", "：", "\\uff1a")
    return is_label or not re.fullmatch(r"\W*(?:[A-Z_]+|[A-Za-z]?[a-z]+(?:/[a-z]+)+)\W*", value)


CREDENTIALS = (
    Rule(("cookie: ",), r"""(?i)(?P<lead>cookie: )[\w.-]++=[^\r\n"'\\]+"""),
    Rule(("authorization",), _AUTHORIZATION, " ?[:=]"),
    Rule(
        ("private key",),
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w\s+/=:,]|\\+[nr/]|-(?!-))*+"
        r"(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    ),
    Rule(("bearer ",), r"(?i)(?P<lead>bearer )(?=[a-z]*+[\d._~+/=-]++\w|\w{16})[\w.~+/=-]{8,}"),
    Rule(
        ("sk-", "k_live_", "k_test_"),
        rf"(?a){_START}(?:sk-|[sr]k_(?:live|test)_)[\w-]{{16,}}",
        r"[\w-]{16}",
    ),
    Rule(("eyj",), rf"(?a){_START}(?<![_-])eyJ[\w-]{{8,}}+\.[\w-]{{8,}}+\.[\w-]*"),
    Rule(
        ("akia", "asia", "ltai", "aiza", "ghp_", "gho_", "ghs_", "_pat_", "glpat-", "xox", "hf_"),
        rf"(?a){_START}(?:A[KS]IA[A-Z0-9]{{16}}|LTAI[A-Za-z0-9]{{12,}}|AIza[\w-]{{35}}"
        r"|(?:gh[pos]|github_pat|hf)_\w{30,}|(?:glpat|xox[abprs])-[\w-]{10,})",
        r"[\w-]{10}",
    ),
    Rule(("://",), r"""(?P<lead>://[^\s:/@"'\\]*+:)[^\s/"'\\,]+(?=@)""", r"[^\s:/]*+:"),
    Rule(_NAME_HINTS, _ELEMENT, rf"{_NAME_END}(?:>| [^<>]{{0,200}}+>)"),
    Rule(_NAME_HINTS, _FIELD, rf"""{_NAME_END}\\*+["']?(?:{_SIGN})""", _hide_field),
)

# No pattern can find where a JSON list or object ends, so one under a telling name is masked as
# data. One that starts as a JSON Schema does only describes a secret.
SECRET_PARTS = re.compile(rf"""(?i)(?:{_NAMES})\\*": ?(?:\[|\{{(?! ?\\*"type\\*": ?\\*"string))""")

_NUMBER_START = r"(?a)(?<!\d)(?<!\d\.)"  # not the decimals of another number
_PHONES = (
    r"\+\d{1,3}(?:[ .-]?\(\d{1,4}\))?(?:[ .-]?\d){6,12}",  # with a country code
    r"(?:(?:00)?86[ -])?1[3-9]\d[ -]?\d{4}[ -]?\d{4}",  # a Chinese mobile
    r"[(（]\d{2,4}[)）] ?\d{3,4}[ .-]?\d{4}",  # an area code in brackets
    r"(?<![\w-])0\d{2,4}[ -]\d{3,4}[ -]?\d{3,4}",  # an area code with its leading 0
    r"(?<![\w-])(?:1[ .-])?[2-9]\d\d(?P<gap>[ .-])\d{3}(?P=gap)\d{4}",  # North America
)
_CARDS = (r"(?:[3-6]\d{3}|2[2-7]\d\d)(?:[ -]?\d{4}){3}(?:\d{3})?", r"3\d{3}[ -]?\d{6}[ -]?\d{4,5}")

PERSONAL_DATA = {
    "email": r"(?a)(?<![\w.%+-])[\w.%+-]++@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)+",
    "phone": rf"{_NUMBER_START}(?:{'|'.join(_PHONES)})(?!\d)",
    "china_id": rf"{_NUMBER_START}\d{{6}} ?(?:19|20)\d\d[01]\d[0-3]\d ?\d{{3}}[\dXx](?!\d)",
    "card": rf"{_NUMBER_START}(?:{'|'.join(_CARDS)})(?!\d)",
}


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a field of this name holds a credential, whatever its value."""
    return re.search(rf"(?i)(?:{_NAMES})$", name) is not None


def is_secret_field(name: str, value: str) -> bool:
    if is_secret_name(name):
        return True
    is_token = name[-5:].lower() == "token" and re.search(f"(?i){_NOT_A_CURSOR}token$", name)
    return bool(is_token) and len(value) >= 16 and any(map(str.isdigit, value))


def name_for_parts(name: str, parts: Mapping[Any, Any]) -> str:
    """The parts of a secret go by its name, unless they are the JSON Schema that describes it."""
    is_schema = not parts.keys().isdisjoint(("type", "anyOf", "oneOf", "allOf", "$ref", "enum"))
    return name if is_secret_name(name) and not is_schema else ""
