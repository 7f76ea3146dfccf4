"""What a model call costs: the user's own prices first, then those that genai-prices bundles."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated

from pydantic import ConfigDict, Field, RootModel

from spanjury_evaluator.domain.record import Section

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

PerMillion = Annotated[float, Field(ge=0, allow_inf_nan=False)]

# Ollama's models, which no maker sells: by its prefix, or its tag for a size.
_LOCAL = re.compile(r"^ollama|:[\d.]+b\b|:latest$")
_CLIENT_PREFIX = re.compile(r"^(?!arn:|ft:)([a-z_-]+):(?=[a-z])")  # as in `openai:gpt-4o`
# A region, the maker, the model and a version: `us.anthropic.claude-sonnet-4-5-20250929-v1:0`.
_BEDROCK = re.compile(r"(?:[a-z-]{2,6}\.)??([a-z0-9]{2,}\.([a-z].+?)(?:-v\d+)?(?::\d+)?)")
# Lists that genai-prices does not try by itself: (start of a name, its prefix there, the list).
_OTHER_LISTS = (
    ("qwen", "qwen/", "openrouter"),
    ("qwq", "qwen/", "openrouter"),
    ("deepseek-v", "deepseek/", "openrouter"),
    ("glm", "", "zai"),
    ("glm", "", "zhipuai"),
)


class Price(Section):
    """US dollars for a million tokens. Cache reads and writes default to the input price."""

    input: PerMillion
    output: PerMillion
    cached_input: PerMillion | None = None
    cache_write: PerMillion | None = None


class Prices(RootModel[dict[str, Price]]):
    """The `prices:` section, by model name or pattern (`qwen-plus*`)."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    root: dict[str, Price] = {}

    def usd(
        self,
        model: str | None,
        input_tokens: int | None,
        output_tokens: int | None,
        cached_tokens: int | None = None,
        cache_write_tokens: int | None = None,
    ) -> float | None:
        """The cost of one call; None where its model has no price or its usage is unknown."""
        if input_tokens == output_tokens == 0:  # a reply from a local cache, whatever its model
            return 0.0
        if not model or input_tokens is None or output_tokens is None:
            return None
        read, written = cached_tokens or 0, cache_write_tokens or 0
        fresh = input_tokens - read - written
        if min(fresh, read, written, output_tokens) < 0:
            return None
        name = model.lower()
        price: Price | ModelPrice | None = self._own(name) if self.root else None
        if price is None and (tiers := _list_price(name, datetime.now(UTC).date())):
            price = next(tier for start, tier in tiers if input_tokens > start)
        if price is None:
            return None
        if isinstance(price, Price):
            cost = fresh * price.input + output_tokens * price.output
            cost += read * (price.input if price.cached_input is None else price.cached_input)
            cost += written * (price.input if price.cache_write is None else price.cache_write)
            return cost / 1e6
        from genai_prices import Usage

        usage = Usage(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        return float(price.calc_price(usage)["total_price"])

    def _own(self, model: str) -> Price | None:
        """An exact name wins over a pattern, and a longer pattern over a shorter one."""
        matches = [name for name in self.root if fnmatchcase(model, name.lower())]
        best = max(matches, key=lambda name: (name.lower() == model, len(name)), default=None)
        return None if best is None else self.root[best]


@lru_cache(maxsize=1024)
def _list_price(model: str, day: date) -> "list[tuple[int, Price | ModelPrice]] | None":
    """The prices above so many input tokens, the highest tier first.

    They are the day's dearest, or an unchanged agent would cost more by day than by night.
    """
    from genai_prices import Usage

    if (listed := _listed(model)) is None:
        return None
    rates = (listed.get_prices(datetime.combine(day, time(hour), UTC)) for hour in range(24))
    usage = Usage(input_tokens=1000, output_tokens=1000)
    return _simplified(max(rates, key=lambda rate: rate.calc_price(usage)["total_price"]))


def _simplified(listed: "ModelPrice") -> "list[tuple[int, Price | ModelPrice]]":
    """Each tier as our own kind of price, which is far quicker to apply."""
    from genai_prices.types import TieredPrices

    kinds = "input", "output", "cache_read", "cache_write"
    rates = [getattr(listed, f"{kind}_mtok") for kind in kinds]
    if listed.requests_kcount or None in rates[:2]:
        return [(-1, listed)]

    def above(start: int, rate: "Decimal | TieredPrices | None") -> Decimal | None:
        if not isinstance(rate, TieredPrices):
            return rate
        return [rate.base, *(tier.price for tier in rate.tiers if tier.start <= start)][-1]

    def price(start: int) -> Price:
        named = zip(Price.model_fields, rates, strict=True)
        return Price.model_validate({name: above(start, rate) for name, rate in named})

    starts = {t.start for rate in rates if isinstance(rate, TieredPrices) for t in rate.tiers}
    return [(start, price(start)) for start in sorted({-1, *starts}, reverse=True)]


def _listed(model: str) -> "ModelInfo | None":
    """Found by name alone: spans say `openai` for any model behind an OpenAI-compatible client."""
    from genai_prices import Usage, calc_price

    if _LOCAL.search(model):
        return None
    model = _CLIENT_PREFIX.sub(r"\1/", model)
    prefix, _, rest = model.partition("/")
    name = model.rpartition("/")[2]
    places = [(model, None), (rest, prefix), (name, None)]
    if found := _BEDROCK.fullmatch(name):
        places = [(name, "aws"), (found[1], "aws"), *places, (found[2], None)]
    places += [
        (maker + name.removesuffix("-latest"), provider)
        for start, maker, provider in _OTHER_LISTS
        if name.startswith(start)
    ]
    for reference, provider in places:
        with suppress(LookupError):
            return calc_price(Usage(), reference, provider_id=provider).model
    return None
