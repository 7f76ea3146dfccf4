"""The `agents:` and `replay:` sections of `spanjury.yaml`."""

from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from spanjury_evaluator.domain.record import Section


class HttpSettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    headers: dict[str, str] = {}
    body: Any = None  # JSON, with {{input}}, {{session_id}}, {{history}} and so on in its texts
    answer: str | None = None  # a JMESPath into the reply, or into each event of a stream
    model: str | None = None  # makes the endpoint an OpenAI-compatible one
    traced: bool = True  # False: the agent sends no spans, so none are waited for


class Setup(Section):
    """How to call an agent and what to ask it. A graph or a variant overrides its agent's."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    target: str | None = None
    python: Path | None = None  # its interpreter, or its environment's folder
    biz_code: str | None = None
    datasets: tuple[Path, ...] = ()
    mocks: tuple[Path, ...] = ()
    scopes: tuple[str, ...] = ()  # the first is the default
    metrics: tuple[str, ...] = ()
    mcp_proxies: tuple[str, ...] = ()  # URLs of the proxies that stand in for its MCP servers
    ready: str | None = None  # a function or URL that says when the next turn may be sent
    arguments: dict[str, Any] = {}  # for the function, or for the request template
    env: dict[str, str] = {}
    http: HttpSettings = HttpSettings()

    def overridden_by(self, other: "Setup") -> Self:
        changes = {name: getattr(other, name) for name in other.model_fields_set}
        changes["arguments"] = self.arguments | other.arguments
        changes["env"] = self.env | other.env
        changes["http"] = self.http.model_copy(update=other.http.model_dump(exclude_unset=True))
        return self.model_copy(update=changes)


class AgentSettings(Setup):
    graphs: dict[str, Setup] = {}
    variants: dict[str, Setup] = {}


class ReplaySettings(Section):
    concurrency: PositiveInt = 3
    timeout: PositiveFloat = 120.0  # seconds a case
    retries: NonNegativeInt = 2
    retry_delay: NonNegativeFloat = 3.0
    # Twice the five seconds for which OpenTelemetry's exporters hold a batch.
    trace_wait: NonNegativeFloat = 10.0
