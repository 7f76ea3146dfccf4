"""What an endpoint's HTTP error means. Providers agree on neither status nor wording."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Literal

Refusal = Literal[
    "key", "quota", "rate", "model", "too_long", "format", "temperature", "passing", "other"
]

_QUOTA = re.compile(
    r"insufficient.(quota|balance|credit)|exceeded your current quota|arrearage|freetieronly"
    r"|quota.{0,20}exhausted|exhausted.{0,20}quota|credit balance|billing.hard.limit|余额不足|欠费"
)
# DashScope and Gemini word their limits by the minute as an exhausted quota.
_BY_THE_MINUTE = re.compile(r"token-limit|allocated quota exceeded|per.?minute|retry in")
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
    if status == 402 or (_QUOTA.search(text) and not _BY_THE_MINUTE.search(text)):
        return "quota"
    if status == 429:  # no wait helps a request that exceeds a whole minute's allowance
        return "too_long" if "request too large" in text else "rate"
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
    return "passing" if status >= 500 or status in (408, 409) else "other"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the endpoint asks us to wait: a number, or the time until a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return seconds if math.isfinite(seconds := float(value)) else None
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return None
