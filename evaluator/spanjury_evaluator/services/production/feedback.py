"""A user's rating from the HTTP API. It is stored as the event that any OTLP sender would use."""

import time
from typing import Self

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, LogsData, ResourceLogs, ScopeLogs
from pydantic import ConfigDict, Field, FiniteFloat, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from spanjury.attributes import FEEDBACK_EVENT, FEEDBACK_NAME, SESSION_ID
from spanjury.masking import mask
from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.domain.record import Section, describe


class Rating(Section):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, coerce_numbers_to_str=True
    )

    session_id: str = Field(min_length=1, max_length=1000)
    positive: bool | None = None
    score: FiniteFloat | None = None
    comment: str | None = None

    @model_validator(mode="after")
    def _says_which_way(self) -> Self:
        if self.positive is None and (self.score is None or not 0 <= self.score <= 1):
            raise ValueError("give `positive` (true or false), or a `score` from 0 to 1")
        return self


def parse_rating(body: bytes) -> Rating:
    try:
        return Rating.model_validate_json(body)
    except ValidationError as error:
        raise UserError(describe(error)) from None


def record_rating(store: Store, rating: Rating) -> None:
    """The session's own spans may come before or after it."""
    label = {True: "positive", False: "negative", None: None}[rating.positive]
    stated = {
        SESSION_ID: rating.session_id,
        "gen_ai.evaluation.name": FEEDBACK_NAME,
        "gen_ai.evaluation.score.label": label,
        "gen_ai.evaluation.score.value": None if rating.score is None else str(rating.score),
        "gen_ai.evaluation.explanation": mask(rating.comment or ""),
    }
    attributes = [KeyValue(key=k, value=AnyValue(string_value=v)) for k, v in stated.items() if v]
    record = LogRecord(
        time_unix_nano=time.time_ns(), event_name=FEEDBACK_EVENT, attributes=attributes
    )
    logs = ResourceLogs(scope_logs=[ScopeLogs(log_records=[record])])
    store.ingest("logs", LogsData(resource_logs=[logs]).SerializeToString())
