"""An agent behind an HTTP endpoint: any JSON API, server-sent events, or OpenAI's chat API."""

import json
import re
import socket
from collections.abc import AsyncIterator, Collection, Mapping
from typing import Any
from urllib.parse import quote
from urllib.request import getproxies

import httpx2
import jmespath
from jmespath.exceptions import JMESPathError

from spanjury._replay.agent import Message
from spanjury._replay.wire import SetupError
from spanjury.masking import mask
from spanjury.mock_wire import ERROR_HEADER
from spanjury.values import to_text
from spanjury_evaluator.domain.settings.agents import HttpSettings
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.system.http_client import client_for
from spanjury_evaluator.system.variables import with_variables

PLAIN_BODY = {"input": "{{input}}", "session_id": "{{session_id}}", "history": "{{history}}"}
ANSWER_PATHS = (
    "choices[0].delta.content",
    "choices[0].message.content",
    "output",
    "answer",
    "response",
    "reply",
    "delta",
    "content",
    "text",
)
PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
MAX_REPLY_BYTES = 16 * 2**20
PASSING_STATUSES = {408, 429, 502, 503, 504}
SETUP_STATUSES = {301, 302, 401, 403, 404, 405, 415}


class HttpAgent:
    def __init__(
        self,
        url: str,
        settings: HttpSettings,
        arguments: Mapping[str, Any],
        env: Mapping[str, str],
        case_arguments: Collection[str] = (),
    ) -> None:
        self._env = env
        self._url, self._settings, self._arguments = url, settings, arguments
        self._body = PLAIN_BODY if settings.body is None else settings.body
        if settings.model or url.rstrip("/").endswith(("/chat/completions", "/v1")):
            self._url = re.sub(r"/v1/?$", "/v1/chat/completions", url)
            chat = {"model": settings.model or "default", "messages": "{{messages}}"}
            self._body = {**chat, "stream": True, **(settings.body or {})}
        try:
            self._answer = jmespath.compile(
                settings.answer or f"not_null({', '.join(ANSWER_PATHS)})"
            )
        except JMESPathError:
            raise SetupError(f"http.answer is not a JMESPath: {settings.answer}") from None
        # An unknown placeholder fails here, before any case.
        blank = dict.fromkeys(case_arguments) | dict(arguments)
        _, self.headers, _ = self._request(Message("", "", [], arguments=blank))
        templates = json.dumps(
            [self._url, settings.headers, self._body], default=str, ensure_ascii=False
        )
        self._placeholders = set(PLACEHOLDER.findall(templates))
        self._client = client_for(url, timeout=None, limits=httpx2.Limits(max_connections=None))
        self._has_answered = False

    def check_listening(self) -> None:
        try:
            url = httpx2.URL(self._url)
            if not (self._client.trust_env and getproxies()):
                port = url.port or (443 if url.scheme == "https" else 80)
                socket.create_connection((url.host, port), timeout=10).close()
        except OSError as error:
            raise SetupError(f"cannot reach the agent at {mask(self._url)}: {error}") from None

    def check(self, message: Message) -> None:
        """The plain body carries every field of a case. A template must have a place for each."""
        self._request(message)
        if self._body is PLAIN_BODY:
            return
        placed = set(self._placeholders)
        placed |= {"history", "attachments"} if "messages" in placed else set()
        placed |= set(message.arguments) if "arguments" in placed else set()
        for name in (*message.case_fields, *message.arguments):
            if name not in placed:
                raise SetupError(
                    f"the request has no place for `{name}`: put {{{{{name}}}}} in the agent's "
                    "`http.body` in spanjury.yaml"
                )

    async def reply(self, message: Message) -> str | AsyncIterator[str]:
        url, headers, body = self._request(message)
        request = self._client.build_request("POST", url, headers=headers, json=body)
        response = await self._client.send(request, stream=True)
        kind = response.headers.get("content-type", "")
        if response.is_success and "text/event-stream" in kind:
            return self._events(response)
        text = await _read(response)
        if refusal := response.headers.get(ERROR_HEADER):
            raise SetupError(f"the agent refused its mocks: {refusal}")
        if not response.is_success:
            raise self._refusal(response.status_code, text)
        answer = self._pick(text) if "json" in kind or self._settings.answer else text
        if message.expects_json and not self._settings.answer and _is_the_answer(text, answer):
            answer = text
        if answer is None:
            raise self._no_answer(text)
        self._has_answered = True
        return answer

    def _request(self, message: Message) -> tuple[str, dict[str, str], Any]:
        arguments = {**self._arguments, **message.arguments}
        parts = [attachment.part for attachment in message.attachments]
        content = [{"type": "text", "text": message.text}, *parts] if parts else message.text
        extras = {
            "arguments": dict(message.arguments),
            "attachments": [
                {"name": each.name, "mime_type": each.mime_type, "url": each.url}
                for each in message.attachments
            ],
            "approve": message.approve,
        }
        values = {
            **extras,
            "input": message.text,
            "session_id": message.session_id,
            "history": message.history,
            "messages": [*message.history, {"role": "user", "content": content}],
            "biz_code": message.biz_code,
            **arguments,
        }
        try:
            url = PLACEHOLDER.sub(lambda name: quote(_as_text(values[name[1]]), safe=""), self._url)
            ids = {**arguments, "session_id": message.session_id}
            headers = {
                key: str(fill(with_variables(text, "http.headers", self._env), ids))
                for key, text in self._settings.headers.items()
            }
            body = fill(self._body, values)
        except KeyError as error:
            raise SetupError(f"the request template cannot use {{{{{error.args[0]}}}}}") from None
        if self._body is PLAIN_BODY:
            body |= {name: given for name, given in extras.items() if given not in (None, [], {})}
        return url, headers | dict(message.headers), body

    async def _events(self, response: httpx2.Response) -> AsyncIterator[str]:
        last, answered = "", False
        try:
            async for event in httpx2.EventSource(response):
                if event.data == "[DONE]":
                    continue
                _check_size(response)
                if event.event == "error" or event.data.startswith('{"error"'):
                    raise RuntimeError(f"the stream reported an error: {clip(event.data, 300)}")
                last = event.data
                is_json = event.data.startswith(("{", '"'))
                if (chunk := self._pick(event.data) if is_json else event.data) is not None:
                    self._has_answered = answered = True
                    yield chunk
        finally:
            await response.aclose()
        if not answered:
            raise self._no_answer(last)

    def _pick(self, text: str) -> str | None:
        try:
            document = json.loads(text)
        except ValueError:
            return None if self._settings.answer else text
        answer = document if isinstance(document, str) else self._answer.search(document)
        return None if answer is None else to_text(answer)

    def _refusal(self, status: int, text: str) -> Exception:
        said = f"HTTP {status} {clip(text, 300)}".strip()
        if status in PASSING_STATUSES:
            return ConnectionError(said)
        if status in SETUP_STATUSES and not self._has_answered:
            return SetupError(f"the agent at {mask(self._url)} refused the request: {said}")
        return RuntimeError(said)

    def _no_answer(self, text: str) -> Exception:
        said = f"no answer in the agent's reply {clip(text, 300)}"
        if self._has_answered:
            return RuntimeError(said)
        return SetupError(f"{said}; set http.answer in spanjury.yaml to the answer's path")


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """Put values into a JSON template. A text that is one placeholder takes the value's type."""
    if isinstance(template, dict):
        return {key: fill(value, values) for key, value in template.items()}
    if isinstance(template, list):
        return [fill(value, values) for value in template]
    if not isinstance(template, str):
        return template
    if whole := PLACEHOLDER.fullmatch(template):
        return values[whole[1]]
    return PLACEHOLDER.sub(lambda name: _as_text(values[name[1]]), template)


def _is_the_answer(reply: str, picked: str | None) -> bool:
    """Whether a reply is itself a structured answer, and not an envelope that holds one."""
    is_object = reply.lstrip().startswith("{") and '"choices"' not in reply
    return is_object and not (picked or "").lstrip().startswith(("{", "[", "```"))


def _as_text(value: object) -> str:
    return "" if value is None else to_text(value)


async def _read(response: httpx2.Response) -> str:
    parts = []
    try:
        async for part in response.aiter_text():
            _check_size(response)
            parts.append(part)
    finally:
        await response.aclose()
    return "".join(parts)


def _check_size(response: httpx2.Response) -> None:
    if response.num_bytes_downloaded > MAX_REPLY_BYTES:
        raise RuntimeError(f"the agent's reply is over {MAX_REPLY_BYTES // 2**20} MiB")
