"""One tracing library's run of `benchmarks.tracing`, in that library's own environment."""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

SESSION = "3f2b8c1e-5d47-4a90-b6e2-7c1d9a0f4e58"
ORDER = {
    "status": "shipped",
    "carrier": "顺丰速运",
    "items": [{"sku": f"SKU-{n}", "title": "Wireless mouse, grey", "count": n} for n in range(4)],
    "note": "Leave the parcel at the front desk, and call before delivery. " * 4,
}
# The traced function, its session, and how to flush.
Setup = tuple[Callable[..., Any], AbstractContextManager[Any], Callable[[], object]]


def get_order(order_id: str, detail: bool) -> dict[str, Any]:
    return ORDER


def _provider() -> TracerProvider:
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider


def spanjury() -> Setup:
    import spanjury

    spanjury.init(instrument=False)
    return spanjury.tool(get_order), spanjury.session(SESSION), spanjury.flush


def bare() -> Setup:
    provider = _provider()
    tracer = provider.get_tracer("bare")
    encode = json.JSONEncoder(ensure_ascii=False).encode

    def traced(order_id: str, detail: bool) -> dict[str, Any]:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "get_order",
            "gen_ai.tool.call.arguments": encode({"order_id": order_id, "detail": detail}),
            "session.id": SESSION,
            "gen_ai.conversation.id": SESSION,
        }
        with tracer.start_as_current_span("execute_tool get_order", attributes=attributes) as span:
            result = get_order(order_id, detail)
            span.set_attribute("gen_ai.tool.call.result", encode(result))
            return result

    return traced, nullcontext(), provider.force_flush


def openinference() -> Setup:
    library, provider = import_module("openinference.instrumentation"), _provider()
    tracer = library.OITracer(provider.get_tracer("peer"), config=library.TraceConfig())
    return tracer.tool(get_order), library.using_session(SESSION), provider.force_flush


def langfuse() -> Setup:
    library, url = import_module("langfuse"), os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"]
    client = library.Langfuse(public_key="none", secret_key="none", base_url=url)
    session = library.propagate_attributes(session_id=SESSION)
    return library.observe(as_type="tool")(get_order), session, client.flush


def microseconds_a_call(name: str, calls: int) -> float:
    setups = {setup.__name__: setup for setup in (spanjury, bare, openinference, langfuse)}
    traced, session, flush = setups[name.split()[0].lower()]()
    with session:
        traced("warm-up", True)
        flush()
        start = time.process_time()
        for number in range(calls):
            traced(f"A{number}", True)
        flush()
        return (time.process_time() - start) / calls * 1e6


if __name__ == "__main__":
    print(microseconds_a_call(sys.argv[1], int(sys.argv[2])))
