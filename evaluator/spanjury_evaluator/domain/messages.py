"""A chat message, in one shape for every library."""

from collections.abc import Hashable
from typing import Any

from pydantic import Field, model_serializer

from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.values import as_text, shallow


class Request(Record):
    """A model's request to run a tool."""

    id: str | None
    name: str
    arguments: Any

    @property
    def names_a_class(self) -> bool:
        """LangChain asks for structured output as a call to a tool named after the schema."""
        return self.name[0].isupper()


class Attachment(Record):
    """A file that goes with a message."""

    kind: str  # image, audio, video or file
    name: str | None = None  # its address, file name or id
    media_type: str | None = None
    # Its bytes in base64. Only a turn's own attachments keep them: prompts would repeat them.
    data: str | None = Field(default=None, repr=False)


class Message(Record):
    role: str  # system, user, assistant or tool
    content: str | None = ""  # None for a tool's result that was not recorded
    tool_calls: tuple[Request, ...] = ()
    tool_call_id: str | None = None  # the request that a tool's result answers
    is_error: bool = False  # the result is marked as an error
    attachments: tuple[Attachment, ...] = ()

    def key(self) -> Hashable:
        """Equal for equal messages."""
        calls = self.tool_calls and as_text([(c.id, c.name, c.arguments) for c in self.tool_calls])
        return self.role, self.content, calls, self.tool_call_id, self.is_error, self.attachments

    def without_data(self) -> "Message":
        """The message with its attachments' names alone."""
        if not self.attachments:
            return self
        named = tuple(file.model_copy(update={"data": None}) for file in self.attachments)
        return self.model_copy(update={"attachments": named})

    def as_dict(self) -> dict[str, Any]:
        """The role, the content, and whichever other fields it has."""
        others = {
            "tool_calls": [
                {"id": call.id, "name": call.name, "arguments": shallow(call.arguments)}
                for call in self.tool_calls
            ],
            "tool_call_id": self.tool_call_id,
            "is_error": self.is_error,
            "attachments": [file.model_dump(exclude={"data"}) for file in self.attachments],
        }
        given = {name: value for name, value in others.items() if value}
        return {"role": self.role, "content": self.content, **given}

    @model_serializer
    def _serialize(self) -> dict[str, Any]:
        return self.as_dict()
