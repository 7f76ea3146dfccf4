"""The parts of a chat completion that a judge reads, and what its calls add up to."""

import json
import re
from dataclasses import dataclass
from typing import Any

from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.llm.errors import BadReply, JudgeError

# No tokenizer joins two words, and none averages three Chinese characters to a token.
_AT_LEAST_A_TOKEN = re.compile(r"[A-Za-z]+|[0-9]+|[\u4e00-\u9fff]{1,3}")
_SMALLEST_WINDOW = 1000
_WINDOWS = {2**power - less for power in range(11, 21) for less in (0, 1)}


@dataclass(frozen=True, slots=True)
class Completion:
    content: str
    refusal: str | None
    finish_reason: str | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None

    @classmethod
    def parse(cls, body: bytes) -> "Completion":
        """Raises the error of whichever step fails, where the body is not a completion."""
        completion = json.loads(body)
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        content = choice["message"].get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        return cls(
            str(content),
            choice["message"].get("refusal"),
            choice.get("finish_reason"),
            _count(usage.get("prompt_tokens")),
            _count(usage.get("completion_tokens")),
            _count((usage.get("prompt_tokens_details") or {}).get("cached_tokens")),
        )

    def text(self, prompt: str) -> str:
        """The reply, provided that the model read the whole prompt and finished."""
        read = self.input_tokens or 0
        # Ollama drops what does not fit its window, and says so only through this count.
        if _SMALLEST_WINDOW <= read < len(prompt) and read < len(_AT_LEAST_A_TOKEN.findall(prompt)):
            raise JudgeError(
                "the endpoint read only {tokens:,} tokens of a prompt of {length:,} characters;"
                " raise its context window",
                tokens=read,
                length=len(prompt),
            )
        # A smaller loss shows as a count that is exactly a window's. The second ask is longer, so
        # its count stays there only if that was no coincidence.
        if read in _WINDOWS and len(prompt.encode()) > 1.5 * read:
            raise BadReply("the prompt filled a context window of {tokens:,} tokens", tokens=read)
        if self.refusal or self.finish_reason == "content_filter":
            raise BadReply("it was a refusal")
        if self.finish_reason == "length":
            raise BadReply("it was cut off at the token limit, so it must be shorter")
        return self.content


def _count(value: Any) -> int | None:
    return value if isinstance(value, int) else None


@dataclass
class Spend:
    """Every call that was answered, usable or not. Money is known only if all had a price."""

    model: str
    prices: Prices
    calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    usd: float | None = 0.0

    def add(self, call: Completion) -> None:
        self.calls += 1
        self.input_tokens = _sum(self.input_tokens, call.input_tokens)
        self.output_tokens = _sum(self.output_tokens, call.output_tokens)
        if self.usd is not None:
            tokens = call.input_tokens, call.output_tokens, call.cached_tokens
            usd = self.prices.usd(self.model, *tokens)
            self.usd = None if usd is None else self.usd + usd


def _sum(total: int | None, more: int | None) -> int | None:
    return None if total is None or more is None else total + more
