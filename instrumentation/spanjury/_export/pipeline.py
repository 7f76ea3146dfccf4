"""The one processor of spans and logs: it stamps the session, scrubs, and queues."""

import atexit
import os
import sys
from collections.abc import Callable
from functools import cache, cached_property
from typing import NoReturn

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from spanjury._context import log, session_attributes
from spanjury._export.logs import sdk
from spanjury._export.outbox import Outbox, Outlet
from spanjury._export.scrub import Scrubber
from spanjury._untraced import untraced
from spanjury.mocks import halt_real_tool, note_real_tool

EXIT_SECONDS = 3.0


class Pipeline(SpanProcessor, sdk.LogRecordProcessor):
    def __init__(self) -> None:
        self.outbox: Outbox | None = None
        self.redirects: list[Outlet] = []
        self._after_span: Callable[[], None] | None = self._prepare_process
        self._forked = self._exited = False
        atexit.register(self._exit)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    @cached_property
    def scrubber(self) -> Scrubber:
        """As the environment says, unless `init` sets another."""
        return Scrubber.configured()

    @property
    def current(self) -> Outlet | None:
        return self.redirects[-1] if self.redirects else self.outbox

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if attributes := session_attributes(parent_context):
            span.set_attributes(attributes)
        if untraced.packages:
            untraced.started(span)
        if self.redirects and span.context.trace_flags.sampled:
            self.redirects[-1].started(span)
        halt_real_tool(span)

    def on_end(self, span: ReadableSpan) -> None:
        try:
            note_real_tool(span)
            if untraced.packages:
                untraced.ended(span)
            span = self.scrubber.span(span)
            if (outbox := self.current) and span.context.trace_flags.sampled:
                outbox.put(span)
                if self._after_span:
                    self._after_span()
        except Exception:
            log.warning("spanjury: a span could not be scrubbed and was dropped", exc_info=True)

    def on_emit(self, log_record: sdk.ReadWriteLogRecord) -> None:
        """Some instrumentors put a model call's messages in logs. Other logs are left alone."""
        record = log_record.log_record
        if not (record.event_name or "").startswith("gen_ai."):
            return
        try:
            record.body = self.scrubber.value(record.body) if self.scrubber.content else None
            record.attributes = self.scrubber.attributes(record.attributes)
            if (outbox := self.current) and log_record.resource:
                scope = log_record.instrumentation_scope
                outbox.put(sdk.ReadableLogRecord(record, log_record.resource, scope))
        except Exception:
            log.warning("spanjury: a log could not be scrubbed and was dropped", exc_info=True)

    def force_flush(self, timeout_millis: float = 30_000, **_: object) -> bool:
        return self.flush(timeout_millis / 1000)

    def flush(self, timeout: float | None) -> bool:
        return outbox.flush(timeout) if (outbox := self.current) else True

    def shutdown(self, timeout_millis: float = 30_000, **_: object) -> None:
        """One of our providers is closing, often at exit. Others may carry on."""
        if not self._exited and not self.flush(EXIT_SECONDS):
            self._exit(wait=0)

    def _exit(self, wait: float = EXIT_SECONDS) -> None:
        if self._exited:
            return
        self._exited = True
        untraced.warn()
        self.flush(wait)
        if (outbox := self.current) and outbox.unsent:
            log.warning("spanjury: %d spans were not sent; is the collector up?", outbox.unsent)

    def _after_fork(self) -> None:
        self._forked, self._exited, self._after_span = True, False, self._prepare_process
        # A redirect's receiver belongs to the parent: an embedded store does not survive a fork.
        if self.redirects:
            self.outbox, self.redirects = None, []
        if self.outbox:
            self.outbox.reset()

    def _prepare_process(self) -> None:
        """Child processes end without running `atexit`, so they need other ways to flush."""
        self._after_span = None
        multiprocessing = sys.modules.get("multiprocessing")
        if self._forked or (multiprocessing and multiprocessing.parent_process()):
            real_exit = os._exit

            def flush_and_exit(status: int) -> NoReturn:
                try:
                    self._exit()
                finally:
                    real_exit(status)

            os._exit = flush_and_exit
        if multiprocessing and "PoolWorker" in multiprocessing.current_process().name:
            self._after_span = self._flush_now
            self._flush_now()

    def _flush_now(self) -> None:
        """A `multiprocessing.Pool` kills its workers without notice, so they hold nothing back."""
        if not self.flush(EXIT_SECONDS):
            self._after_span = None


@cache
def pipeline() -> Pipeline:
    return Pipeline()
