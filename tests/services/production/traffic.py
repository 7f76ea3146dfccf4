"""Production sessions as plain OpenTelemetry spans, and sampling passes over them."""

import asyncio
import json
import time
from datetime import timedelta

from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.production.service import sample_once
from spanjury_evaluator.services.production.window import Window
from tests.collector.helpers import pairs, span, traces

SECOND = 10**9


def messages(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def turn(session, said="Hello", *, found=True, error=False, seconds=1, ago=0, root=None, tool=None):
    """The root of one turn, then its search and its tool call. Only the root names the session."""
    start = time.time_ns() - int((ago + seconds + 1) * SECOND)
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.input.messages": messages("user", said),
        "gen_ai.output.messages": messages("assistant", "Here you are."),
    }
    times = {"start_time_unix_nano": start, "end_time_unix_nano": start + seconds * SECOND}
    top = span(session, attributes | (root or {}), **times)
    inside = {"trace_id": top.trace_id, "parent_span_id": top.span_id}
    documents = json.dumps([{"id": "d", "content": "A page."}] if found else [])
    search = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": documents}
    call = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "look_up",
        "gen_ai.tool.call.arguments": json.dumps(tool or {"id": 1}),
        "gen_ai.tool.call.result": '{"state": "sent"}',
    }
    status = {"code": 2, "message": "timed out" if error is True else error} if error else {}
    return [
        top,
        span(None, search, start_time_unix_nano=start + 1000, **inside),
        span(None, call, start_time_unix_nano=start + 9000, status=status, **inside),
    ]


def rating(session, label):
    stated = {"gen_ai.evaluation.name": "user_feedback", "gen_ai.evaluation.score.label": label}
    event = {"name": "gen_ai.evaluation.result", "attributes": pairs(stated)}
    return [span(session, events=[event])]


def send(store, *groups, service="shop", version=None):
    spans = [each for group in groups for each in group]
    resource = {"service.name": service} | ({"service.version": version} if version else {})
    store.ingest("traces", traces(*spans, resource=resource))


def sample(store, settings=None, again=False, **sampling):
    sampling = {"rate": 1, "quiet_seconds": 0} | sampling
    whole = Settings.model_validate({"sampling": sampling, **(settings or {})})
    return asyncio.run(sample_once(store, whole, again=again))


def ids(run):
    return sorted(result.id for result in run.cases)


def today(agent=None):
    return Window.last(timedelta(days=1), agent)
