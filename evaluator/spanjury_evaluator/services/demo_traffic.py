"""Production traffic for the demo: real turns of the example agent, dated across the last day."""

import asyncio
import itertools
import os
import random
import secrets
from collections.abc import Iterator
from unittest.mock import patch

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import spanjury
from spanjury.attributes import SESSION_ID
from spanjury.testing import redirect
from spanjury_collector.store import Store
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.domain.settings.sampling import AlertRule, Rule, SamplingSettings
from spanjury_evaluator.services.production.alerts import Alert, list_alerts
from spanjury_evaluator.services.production.service import Watch
from spanjury_evaluator.system.targets import load_target

SERVICE = "support-agent"
HEALTHY, FAULTY = 48, 24
# The retrieval fault loses the pages that answer these.
POLICIES = (
    "How long is the warranty on electrical products?",
    "How many days do I have to return an item?",
)
ORDERS = ("Where is my order A1001?", "我的订单 A1001 到哪了？", "Please cancel my order A1002.")


def simulate_production(store: Store, settings: Settings) -> list[Alert]:
    """Play and sample the sessions. Returns the alerts that are firing on them."""
    answer = load_target(settings.agents["support"].target or "", settings.folder)
    minutes_ago: dict[str, float] = {}
    batch, ratings = secrets.token_hex(2), random.Random(1)

    def backdated(signal: str, request: bytes) -> None:
        if signal == "traces":
            store.ingest("traces", _backdate(request, minutes_ago))

    with redirect(backdated):
        for number, (ago, question, faults) in enumerate(_visits(), 1):
            minutes_ago[id := f"shop-{batch}-{number:02}"] = ago
            with patch.dict(os.environ, SUPPORT_AGENT_FAULTS=faults), spanjury.session(id):
                "".join(answer(question, id))
                if ratings.random() < 0.3:
                    spanjury.feedback(ratings.random() < (0.2 if faults else 0.9))
    return _sample(store, settings)


def _visits() -> Iterator[tuple[float, str, str]]:
    """How many minutes ago each was, what was asked, and the faults that were on."""
    mixed = itertools.cycle([*POLICIES, *ORDERS])
    for number in range(HEALTHY):
        yield 1400 - 1330 * number / HEALTHY, next(mixed), ""
    for number in range(FAULTY):
        question = POLICIES[number % 2] if number % 6 else ORDERS[-1]
        yield 50 - 2 * number, question, "retrieval,tool"


def _backdate(request: bytes, minutes_ago: dict[str, float]) -> bytes:
    data = TracesData.FromString(request)
    for resource in data.resource_spans:
        for attribute in resource.resource.attributes:
            if attribute.key == "service.name":
                attribute.value.string_value = SERVICE
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            id = next((a.value.string_value for a in span.attributes if a.key == SESSION_ID), "")
            shift = round(minutes_ago.get(id, 0) * 60e9)
            span.start_time_unix_nano -= shift
            span.end_time_unix_nano -= shift
            for event in span.events:
                event.time_unix_nano -= shift
    return data.SerializeToString()


def _sample(store: Store, settings: Settings) -> list[Alert]:
    """The home may hold real traffic: score only the example's, ask no judge, and end no alert."""
    rules = [AlertRule(agent=SERVICE), *(a.rule for a in list_alerts(store) if a.firing)]
    sampling = SamplingSettings(
        rate=0,
        always=frozenset(),
        agents={SERVICE: Rule(rate=1)},
        quiet_seconds=0,
        alerts=tuple(rules),
    )
    watch = Watch(store, settings.model_copy(update={"sampling": sampling}), judge=None)
    asyncio.run(watch.one_pass(lambda _: None))
    return [alert for alert in list_alerts(store) if alert.firing and alert.agent == SERVICE]
