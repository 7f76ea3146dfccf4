"""One of Spanjury's own models: its endpoint, any cassette in front of that, and its spend."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.run import JudgeRecord
from spanjury_evaluator.domain.settings.judge import JudgeSettings
from spanjury_evaluator.llm.completions import Completion, Spend

if TYPE_CHECKING:
    from spanjury_evaluator.llm.endpoint import Endpoint

Chat = list[dict[str, str]]


class Role(NamedTuple):
    """What errors call a model, and the variable that named it."""

    name: Phrase
    variable: str


JUDGE = Role(Phrase("judge"), "SPANJURY_JUDGE_MODEL")


class Recorder(Protocol):
    """A cassette, as a model sees it."""

    is_offline: bool

    async def complete(
        self, request: dict[str, Any], live: Callable[[], Awaitable[Completion]]
    ) -> tuple[Completion, bool]:
        """The reply, and whether it is a recorded one."""


class Model:
    def __init__(
        self,
        endpoint: "Endpoint",
        settings: JudgeSettings,
        prices: Prices,
        recorder: Recorder | None,
    ) -> None:
        self.endpoint, self._settings, self._recorder = endpoint, settings, recorder
        self._spend = Spend(endpoint.model, prices)
        self.cache_hits = 0  # a cassette's too

    async def complete(self, chat: Chat, schema: dict[str, Any] | None = None) -> Completion:
        live = partial(self.endpoint.complete, chat, schema or {})
        if self._recorder:
            asked = {"model": self.endpoint.model, "messages": chat}
            chosen = {"temperature": self._settings.temperature, **self._settings.options}
            completion, was_recorded = await self._recorder.complete(chosen | asked, live)
        else:
            completion, was_recorded = await live(), False
        if was_recorded:
            self.cache_hits += 1
        else:
            self._spend.add(completion)
        return completion

    def record(self) -> JudgeRecord:
        spend, accepted = self._spend, self.endpoint.accepted
        return JudgeRecord(
            model=spend.model,
            settings={n: v for n, v in accepted.items() if v is not None or n == "temperature"},
            calls=spend.calls,
            cache_hits=self.cache_hits,
            input_tokens=spend.input_tokens,
            output_tokens=spend.output_tokens,
            usd=spend.usd,
        )


@asynccontextmanager
async def open_model(
    name: str,
    settings: JudgeSettings,
    prices: Prices,
    recorder: Recorder | None,
    role: Role = JUDGE,
) -> AsyncIterator[Model]:
    from spanjury_evaluator.llm.endpoint import Endpoint  # slow to import

    if recorder and recorder.is_offline:  # it is never called, so it needs no address or key
        settings = settings.model_copy(update={"base_url": "http://localhost"})
    endpoint = Endpoint(name, settings, role)
    try:
        yield Model(endpoint, settings, prices, recorder)
    finally:
        await endpoint.close()
