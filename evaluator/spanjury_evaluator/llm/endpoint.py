"""One OpenAI-compatible endpoint: what it accepts, when to try again and when to give up."""

import asyncio
import time
from contextlib import suppress
from typing import Any, NoReturn
from urllib.parse import SplitResult, urlsplit

import aiohttp
import httpx2
import openai
import orjson
from opentelemetry.instrumentation.utils import suppress_instrumentation

from spanjury_collector.errors import PhrasedError, UserError
from spanjury_collector.hosts import is_loopback
from spanjury_collector.phrases import Phrase, at
from spanjury_evaluator.domain.settings.judge import JudgeSettings, variable
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.domain.values import as_list, dig
from spanjury_evaluator.llm.completions import Completion
from spanjury_evaluator.llm.errors import JudgeError, JudgeStopped
from spanjury_evaluator.llm.model import Chat, Role
from spanjury_evaluator.llm.refusals import classify, is_unsupported, named_option, retry_after
from spanjury_evaluator.llm.throttle import Throttle

RETRY_DELAYS = (0.5, 1.5)  # after a time-out, a lost connection or a server error
LONGEST_WAIT = 300.0  # seconds of rate limiting with no success
MOST_REFUSED, MOST_UNANSWERED = 30, 5  # questions in a row, before the run is stopped

_PATH = "/chat/completions"
_KEYS = ("SPANJURY_JUDGE_API_KEY", "OPENAI_API_KEY")
_SIMPLER = {"json_schema": "json_object", "json_object": "text"}
# OpenAI's reasoning models take only the second name, and many other servers only the first.
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
# The client describes the machine in these. No endpoint needs them, and its work on a request
# grows with the square of the number of headers.
_NO_TELEMETRY = {
    f"X-Stainless-{name}": openai.omit
    for name in ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async")
} | {"x-stainless-retry-count": openai.omit}


class _Again(PhrasedError):
    """The same request may yet succeed."""

    def __init__(self, why: Phrase, *, answered: bool) -> None:
        super().__init__(why)
        self.answered = answered


class _RateLimited(Exception):
    pass


class Endpoint:
    def __init__(self, model: str, settings: JudgeSettings, role: Role) -> None:
        self.model, self._settings, self._role = model, settings, role
        # What requests carry. It steps down as the endpoint refuses things. None is not sent.
        ours = settings.model_dump(include={"temperature", "response_format"})
        self.accepted: dict[str, Any] = settings.options | ours
        base = _base_url(settings, role)
        self.address = base._replace(path=base.path + _PATH).geturl()
        self._shown = f"{base.scheme}://{base.netloc.rpartition('@')[2]}{base.path}"  # no secret
        self._client = _client(
            self._shown, direct=base.scheme == "http" and is_loopback(base.hostname or "")
        )
        self._throttle = Throttle(settings.concurrency)
        self._stopped: Phrase | None = None
        self._heard = self._worked = False
        self._refused = self._unanswered = 0
        self._limited_since: float | None = None

    def request(self, chat: Chat, schema: dict[str, Any]) -> bytes:
        body: dict[str, Any] = {"model": self.model, "messages": chat}
        body |= {name: value for name, value in self.accepted.items() if value is not None}
        if (form := body.pop("response_format")) != "text":
            body["response_format"] = {"type": form}
        if form == "json_schema":
            body["response_format"][form] = {"name": "reply", "strict": True, "schema": schema}
        return orjson.dumps(body)

    async def complete(self, chat: Chat, schema: dict[str, Any]) -> Completion:
        while True:
            async with self._throttle.slot():
                try:
                    return await self._with_retries(chat, schema)
                except _RateLimited:
                    continue  # out of the slot, so that a smaller limit takes hold

    def check(self) -> None:
        if self._stopped:
            raise JudgeStopped(self._stopped)

    async def close(self) -> None:
        await self._client.close()

    async def _with_retries(self, chat: Chat, schema: dict[str, Any]) -> Completion:
        delays = list(RETRY_DELAYS)
        while True:
            self.check()
            sent = dict(self.accepted)
            try:
                try:
                    return self._read(await self._post(self.request(chat, schema)))
                except openai.APIStatusError as error:
                    self._handle(error, sent)
            except _Again as trouble:
                if not delays:
                    self._give_up(trouble.phrase, answered=trouble.answered)
                await asyncio.sleep(delays.pop(0))

    async def _post(self, body: bytes) -> bytes:
        # `post` skips the client's request transform and response models, and instrumentors do
        # not wrap it. Those of the HTTP libraries beneath it honour the suppression.
        try:
            with suppress_instrumentation():
                async with asyncio.timeout(self._settings.timeout):
                    return await self._client.post(
                        self.address,
                        cast_to=bytes,
                        content=body,
                        options={"headers": _NO_TELEMETRY},
                    )
        except (openai.APIConnectionError, aiohttp.ClientError) as error:
            reason = self._safe(str(error.__cause__ or error))
            raise _Again(
                Phrase("no connection ({reason})", reason=reason), answered=False
            ) from None
        except TimeoutError:
            why = Phrase(
                "no reply in {seconds:g} s (see `judge.timeout`)", seconds=self._settings.timeout
            )
            if not self._heard:
                self._give_up(why, answered=False)
            raise _Again(why, answered=False) from None

    def _read(self, body: bytes) -> Completion:
        self._heard = True
        try:
            completion = Completion.parse(body)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            start = self._safe(body[:4000].decode(errors="replace"))
            self._give_up(
                Phrase("the endpoint's reply is not a chat completion: {start}", start=start),
                answered=True,
            )
        self._worked, self._limited_since = True, None
        self._refused = self._unanswered = 0
        self._throttle.succeeded()
        return completion

    def _handle(self, error: openai.APIStatusError, sent: dict[str, Any]) -> None:
        """Returns only where the request should be sent again at once, in a simpler form."""
        self._heard = True
        text = error.response.text
        body = next(iter(as_list(error.body)), None)  # Gemini puts its error in a list
        said = dig(body, "message") or dig(body, "error", "message")
        why = at(f"HTTP {error.status_code}", self._safe(str(said or text)))
        refusal = classify(error.status_code, text)
        options = [
            n for n in sent.keys() - {"temperature", "response_format"} if sent[n] is not None
        ]
        if refusal == "format" and sent["response_format"] in _SIMPLER:
            if self.accepted["response_format"] == sent["response_format"]:
                self.accepted["response_format"] = _SIMPLER[sent["response_format"]]
        elif refusal == "temperature" and sent["temperature"] is not None:
            self.accepted["temperature"] = None
        elif refusal == "rate":
            self._wait(retry_after(error.response.headers, text), why)
        elif refusal == "daily":
            self._stop(Phrase("has used up its quota for the day ({reason})", reason=why))
        elif refusal == "quota":
            self._stop(Phrase("has used up its quota ({reason})", reason=why))
        elif refusal == "key" or (error.status_code == 403 and not self._worked):
            self._stop(Phrase("refused {key} ({reason})", key=_key_source(), reason=why))
        elif refusal == "model":
            self._stop(
                Phrase(
                    "does not serve the model {model!r}; check {variable} and "
                    "SPANJURY_JUDGE_BASE_URL ({reason})",
                    model=self.model,
                    variable=self._role.variable,
                    reason=why,
                )
            )
        elif refusal == "too_long":
            raise JudgeError(
                "the evidence is longer than its window, and is never cut ({reason})", reason=why
            )
        elif refusal == "passing":
            raise _Again(why, answered=True)
        elif option := named_option(f"{said or text} {dig(body, 'param')!r}", sorted(options)):
            self._refuse_option(option, why, may_rename=is_unsupported(text))
        elif refusal == "parameter" and not self._worked:
            self._stop(Phrase("refuses a parameter of the request ({reason})", reason=why))
        else:
            self._give_up(why, answered=True)

    def _refuse_option(self, name: str, why: Phrase, *, may_rename: bool) -> None:
        """An option is never just left out, since it may cap the cost or keep data private."""
        other = _OTHER_NAME.get(name, "")
        is_first_name = name in self._settings.options and self.accepted.get(other, 0) is not None
        if other and may_rename and is_first_name:
            self.accepted |= {name: None, other: self._settings.options[name]}
        elif self._worked and not may_rename:  # the fault is this question's, as others passed
            self._give_up(why, answered=True)
        else:
            self._stop(
                Phrase(
                    "refuses `{name}`; change `judge.options` in spanjury.yaml ({reason})",
                    name=name,
                    reason=why,
                )
            )

    def _wait(self, asked: float | None, why: Phrase) -> NoReturn:
        now = time.monotonic()
        self._limited_since = self._limited_since or now
        waited = now - self._limited_since
        seconds = min(max(waited, 0.5), 30) if asked is None else max(asked, 0.1)
        if waited + seconds > LONGEST_WAIT:
            self._stop(
                Phrase(
                    "is rate limited for more than {seconds:g} s ({reason})",
                    seconds=LONGEST_WAIT,
                    reason=why,
                )
            )
        self._throttle.back_off(seconds)
        raise _RateLimited

    def _give_up(self, why: Phrase, *, answered: bool) -> NoReturn:
        """On this question; and on the run, where the endpoint seems to be dead."""
        self._refused += answered
        self._unanswered += not answered
        if not self._heard or self._unanswered >= MOST_UNANSWERED:
            self._stop(Phrase("does not answer: {reason}", reason=why))
        if self._refused >= MOST_REFUSED:
            self._stop(
                Phrase(
                    "failed {count} questions in a row ({reason})", count=MOST_REFUSED, reason=why
                )
            )
        raise JudgeError(why)

    def _stop(self, what: Phrase) -> NoReturn:
        self._stopped = self._stopped or Phrase(
            "the {role} at {url} {what}", role=self._role.name, url=self._shown, what=what
        )
        raise JudgeStopped(self._stopped)

    def _safe(self, said: str) -> str:
        """Endpoints echo keys in their errors, and errors are stored with the run."""
        key = self._client.api_key
        return clip(said.replace(key, "***") if len(key) >= 8 else said, 240)


def _base_url(settings: JudgeSettings, role: Role) -> SplitResult:
    url = variable("SPANJURY_JUDGE_BASE_URL") or settings.base_url or variable("OPENAI_BASE_URL")
    if not url and not variable(*_KEYS):
        raise UserError(
            "the {role} needs SPANJURY_JUDGE_API_KEY, or SPANJURY_JUDGE_BASE_URL for a local model",
            role=role.name,
        )
    with suppress(ValueError, httpx2.InvalidURL):
        parts = urlsplit(str(httpx2.URL(url or "https://api.openai.com/v1")))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts._replace(path=parts.path.rstrip("/").removesuffix(_PATH))
    raise UserError("the judge's base URL must look like https://HOST/v1 or http://HOST:PORT/v1")


def _client(base_url: str, *, direct: bool) -> openai.AsyncOpenAI:
    """`direct`: past any proxy in the environment, which could not reach this machine."""
    key = variable(*_KEYS) or "none"  # local servers need none, but the client insists
    if not (key.isascii() and key.isprintable()):
        raise UserError("{key} holds a character that no key has", key=_key_source())
    http = openai.DefaultAioHttpClient(trust_env=not direct)
    http.headers = httpx2.Headers({"Accept-Encoding": "gzip"})  # the client sets the rest
    return openai.AsyncOpenAI(
        base_url=base_url,
        api_key=key,
        max_retries=0,
        timeout=openai.Timeout(None, connect=10),
        http_client=http,
    )


def _key_source() -> Phrase:
    if variable("SPANJURY_JUDGE_API_KEY"):
        return Phrase("the key in SPANJURY_JUDGE_API_KEY")
    if variable("OPENAI_API_KEY"):
        return Phrase("the key in OPENAI_API_KEY (SPANJURY_JUDGE_API_KEY is not set)")
    return Phrase("a call with no key; set SPANJURY_JUDGE_API_KEY")
