"""Rebuilding an EvalTrace from spans that are already in memory."""

import time
from itertools import islice

from benchmarks.harness import Row, main
from benchmarks.otlp_load import SPANS_PER_TRACE, agent_spans
from spanjury_collector.records import Span, Telemetry
from spanjury_evaluator.traces.rebuild import rebuild


def _spans(count: int) -> list[Span]:
    return [
        Span(
            trace_id=span.trace_id.hex(),
            span_id=span.span_id.hex(),
            parent_id=span.parent_span_id.hex(),
            name=span.name,
            start_ns=span.start_time_unix_nano,
            duration_ns=span.end_time_unix_nano - span.start_time_unix_nano,
            attributes={
                pair.key: str(getattr(pair.value, pair.value.WhichOneof("value") or ""))
                for pair in span.attributes
            },
        )
        for span in islice(agent_spans(seed=1, start_ns=0), count)
    ]


def _ms_per_turn(spans: list[Span], session_size: int, rounds: int) -> float:
    """The median over `rounds` passes, with the spans cut into sessions of that size."""
    sessions = [
        Telemetry(spans[at : at + session_size]) for at in range(0, len(spans), session_size)
    ]
    seconds = []
    for _ in range(rounds):
        began = time.process_time()
        turns = sum(len(rebuild("session", session).turns) for session in sessions)
        seconds.append(time.process_time() - began)
        assert turns * SPANS_PER_TRACE == len(spans)
    return sorted(seconds)[rounds // 2] * 1000 / turns


def measure(quick: bool) -> list[Row]:
    spans = _spans(5000)
    jobs = {
        SPANS_PER_TRACE: "Rebuild a ten-span turn",
        500: "The same in a 500-span session",
        5000: "The same in a 5,000-span session",
    }
    rounds = 1 if quick else 9
    return [
        Row(job, "CPU ms a turn", _ms_per_turn(spans, size, rounds)) for size, job in jobs.items()
    ]


if __name__ == "__main__":
    main(measure)
