"""Libraries that the agent imported and that nothing traces, with the package that each needs."""

from opentelemetry.sdk.trace import ReadableSpan, Span

from spanjury._context import log
from spanjury.attributes import RUN_ID, UNTRACED

_MODEL_KEYS = ("gen_ai.request.model", "llm.model_name")


class Untraced:
    """An import proves no use, so this speaks only until some model call has been traced."""

    def __init__(self) -> None:
        self.packages: list[str] = []
        self._is_settled = self._has_warned = False

    def add(self, package: str, _: object = None) -> None:
        if not self._is_settled:
            self.packages.append(package)

    def started(self, span: Span) -> None:
        if span.parent is None or span.parent.is_remote:
            span.set_attribute(UNTRACED, " ".join(self.packages))

    def ended(self, span: ReadableSpan) -> None:
        attributes = span.attributes or {}
        if any(key in attributes for key in _MODEL_KEYS):
            self._is_settled, self.packages = True, []
        elif RUN_ID in attributes:
            self.warn()

    def warn(self) -> None:
        if self.packages and not self._has_warned:
            self._has_warned = True
            advice = " or ".join(self.packages)
            log.warning("spanjury: no model call was traced; install %s beside the agent", advice)


untraced = Untraced()
