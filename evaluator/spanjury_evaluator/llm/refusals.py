"""What an endpoint's HTTP error means. Providers agree on neither status nor wording."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Literal

Refusal = Literal[
    "key", "quota", "daily", "rate", "model", "too_long", "format", "temperature",
    "parameter", "passing", "other",
]  # fmt: skip

_QUOTA = re.compile(
    r"insufficient.(quota|balance|credit)|balance is insufficient|exceeded.(your.)?current.quota"
    r"|quota.{0,20}exhausted|exhausted.{0,20}quota|credit balance|credits are depleted"
    r"|arrearage|accountoverdue|freetieronly|billing.hard.limit|spending (cap|limit)"
    r"|api usage limits|setlimitexceeded|budget has been exceeded|余额不足|欠费|额度(不足|已用)"
)
# DashScope and Gemini word their passing limits as an exhausted quota.
_PASSING_LIMIT = re.compile(
    r"token-limit|(?<!free )allocated quota exceeded|per.?minute|retry in|e\.g\. check quota"
)
# Gemini asks for a retry in seconds even then, and names the day only in the quota's id.
_DAILY = re.compile(
    r"per.?day|per 86400s|(daily|today's).{0,20}(quota|limit)|\b[rt]pd\b"
    r"|(今|当|每)日.{0,20}(限|额度)"
)
_UNSUPPORTED = re.compile(
    r"unsupported|not support|unrecognized|unknown|unexpected|not permitted|not allowed|不支持"
)
_PARAMETER = re.compile(r"(unsupported|unknown|unrecognized) (parameter|value|field|request arg)")
_WAIT_IN_BODY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')
_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|no such) model|模型不存在"
    r"|model\b[^.]{0,80}(not exist|not found)"
)
_TOO_LONG = re.compile(
    r"context.(length|window|size)|maximum.(context|model).len|too long|too many tokens"
    r"|range of input length|超长"
)
_FORMAT = re.compile(r"response.?format|json.?schema|json.?object|json mode|structured.output")


def classify(status: int, body: str) -> Refusal:
    text = body[:4000].lower()
    if status == 429 and "request too large" in text:
        return "too_long"  # no wait helps a request that exceeds a whole minute's allowance
    if status == 429 and _DAILY.search(text):
        return "daily"
    if status == 402 or (_QUOTA.search(text) and not _PASSING_LIMIT.search(text)):
        return "quota"
    if status == 429:
        return "rate"
    if status == 413 or (status in (400, 422, 500) and _TOO_LONG.search(text)):
        return "too_long"
    if status == 401 or "api key not valid" in text:
        return "key"
    if status in (400, 422, 500, 501) and _FORMAT.search(text):
        return "format"
    if status in (400, 422) and "temperature" in text:
        return "temperature"
    if status in (404, 405) or _MODEL.search(text):
        return "model"
    if status in (400, 422) and _PARAMETER.search(text):
        return "parameter"
    return "passing" if status >= 500 or status in (408, 409) else "other"


def named_option(body: str, options: Iterable[str]) -> str | None:
    """The option that an error names. A plain word such as `stop` counts only where quoted."""
    for name in options:
        before = r"\b" if "_" in name else r"""(['"`]|(supplied|field|parameters?):? )"""
        if re.search(rf"{before}{re.escape(name)}\b", body[:4000]):
            return name
    return None


def is_unsupported(body: str) -> bool:
    """Whether an error is about a field itself, and not about its value."""
    return bool(_UNSUPPORTED.search(body[:4000].lower()))


def retry_after(headers: Mapping[str, str], body: str = "") -> float | None:
    """The seconds that the endpoint asks us to wait: a number, or the time until a date."""
    stated = _WAIT_IN_BODY.search(body)  # Gemini sends no header
    value = headers.get("retry-after", stated[1] if stated else "")
    with suppress(ValueError):
        return seconds if math.isfinite(seconds := float(value)) else None
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return None
