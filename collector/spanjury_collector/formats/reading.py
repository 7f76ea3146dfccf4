"""Recognising each record of a file, and passing it to the reader of its format."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from spanjury_collector.errors import BadRequest, BadValue, phrase_of
from spanjury_collector.formats import chat_logs, jaeger, langfuse, otlp_json, phoenix, transcripts
from spanjury_collector.formats.records import Numbered
from spanjury_collector.formats.spans import ImportedSpan, as_request
from spanjury_collector.formats.values import Record
from spanjury_collector.otlp import from_json, messages
from spanjury_collector.phrases import Phrase, at
from spanjury_collector.records import Signal

WHAT_IS_READ = Phrase(
    "Spanjury reads OTLP as protobuf or JSON, exports of Tempo, Jaeger, Langfuse and Phoenix, and "
    "chat transcripts with a `messages` list on each line"
)

# APIs and scripts put their records under one of these.
_ENVELOPES = ("data", "result", "trace", "traces", "spans", "observations", "conversations")

_UNDATED_SIZE = 16_000_000  # characters of transcripts that share one look in the store

# Gives transcripts' spans the start that an earlier import gave them.
Redate = Callable[[list[ImportedSpan]], Iterable[ImportedSpan]]


@dataclass
class Reading:
    """The reading of one file, and what it had to leave out."""

    redate: Redate = iter
    errors: list[Phrase] = field(default_factory=list)  # one for each record that is broken
    unknown: list[int | None] = field(default_factory=list)  # lines in no format of ours
    chats: transcripts.Transcripts = field(default_factory=transcripts.Transcripts)
    # A log with a message on each row, as a transcript for each session, after its first line.
    _rows: dict[str, tuple[int | None, Record]] = field(default_factory=dict)

    def requests(self, records: Iterable[Numbered]) -> Iterator[tuple[Signal, bytes]]:
        undated: list[ImportedSpan] = []
        size = 0
        for line, value in self._with_rows(records):
            for record in self._opened(value, line):
                try:
                    if otlp_json.recognises(record):
                        document = otlp_json.as_otlp(record)
                        for signal in messages.LEVELS:
                            yield signal, from_json.to_protobuf(signal, document)
                    elif tool := _tool_of(record):
                        yield from [("traces", as_request(span)) for span in tool.spans(record)]
                    else:
                        chat = list(self.chats.spans(record))
                        undated += chat
                        size += sum(len(text) for s in chat for text in s.attributes.values())
                except (BadValue, BadRequest) as error:
                    self._refuse(line, phrase_of(error))
                except KeyError as error:
                    self._refuse(line, Phrase("a record has no {field}", field=str(error)))
                except (TypeError, ValueError, AttributeError, OverflowError, RecursionError) as e:
                    self._refuse(line, Phrase("a record is malformed: {error}", error=str(e)[:200]))
                if size > _UNDATED_SIZE:
                    yield from (("traces", as_request(span)) for span in self.redate(undated))
                    undated, size = [], 0
        yield from (("traces", as_request(span)) for span in self.redate(undated))

    def _with_rows(self, records: Iterable[Numbered]) -> Iterator[Numbered]:
        yield from records
        yield from self._rows.values()

    def _add_row(self, message: Record, line: int | None) -> None:
        session = chat_logs.session_of(message)
        about = {"session_id": session, "user_id": message.get("user_id")}
        _, chat = self._rows.setdefault(str(session), (line, about | {"messages": []}))
        chat["messages"].append(message)

    def _opened(self, value: Any, line: int | None) -> Iterator[Record]:
        """The records of our formats in a value, out of their lists and envelopes."""
        pending = [value]
        while pending:
            value = pending.pop()
            if isinstance(value, BadValue):
                self._refuse(line, value.phrase)
            elif isinstance(value, list):
                is_chat = value and chat_logs.is_message(value[0])
                is_chat = is_chat and chat_logs.session_of(chat_logs.as_row(value[0])) is None
                pending += [{"messages": value}] if is_chat else reversed(value)
            elif not isinstance(value, dict):
                self.unknown.append(line)
            elif otlp_json.recognises(value) or _tool_of(value) or chat_logs.holds_messages(value):
                yield value
            elif chat_logs.is_message(row := chat_logs.as_row(value)):
                self._add_row(row, line)
            elif inside := [value[k] for k in _ENVELOPES if isinstance(value.get(k), list | dict)]:
                pending += reversed(inside)
            elif value and "resourceMetrics" not in value:  # metrics are dropped, as when sent
                self.unknown.append(line)

    def _refuse(self, line: int | None, problem: Phrase) -> None:
        self.errors.append(at(Phrase("line {line}", line=line), problem) if line else problem)


def _tool_of(record: Record) -> Any:
    return next((tool for tool in (jaeger, phoenix, langfuse) if tool.recognises(record)), None)
