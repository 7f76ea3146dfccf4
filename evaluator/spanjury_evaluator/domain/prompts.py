"""What models were sent. Each prompt repeats the one before it, so a session's share one table."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, Generic, Self, TypeVar

from pydantic import Field, model_validator

from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.values import as_list, as_text, decoded, dig, first, shallow

T = TypeVar("T")

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")


class ToolDefinition(Record):
    name: str
    description: str | None = None
    parameters: Any = None  # a JSON Schema


class SharedLists(Record, Generic[T]):
    """Numbered lists that hold each item, and each common beginning, once.

    List 0 is empty. List N is described by `links[N - 1]`: an earlier list and one more item.
    """

    items: list[T]
    links: list[tuple[int, int]]

    def get(self, number: int) -> tuple[T, ...]:
        found = []
        while number:
            number, item = self.links[number - 1]
            found.append(self.items[item])
        return tuple(reversed(found))

    @model_validator(mode="after")
    def _links_lead_back(self) -> Self:
        for place, (earlier, item) in enumerate(self.links):
            if not (0 <= earlier <= place and 0 <= item < len(self.items)):
                raise ValueError(f"link {place} points outside the table")
        return self


class PromptTable(Record):
    messages: SharedLists[Message]
    tools: SharedLists[ToolDefinition]


class Prompt(Record):
    """The input of a model call."""

    parameters: dict[str, Any] = Field(default_factory=dict)  # such as `temperature`
    partial: bool = False  # the model's server holds earlier messages, which these do not show
    # Numbers of lists in the table. The opening system messages are a list of their own, so that
    # the conversation is still shared when they change.
    system_list: int = 0
    conversation_list: int = 0
    tool_list: int = 0
    table: PromptTable | None = Field(default=None, exclude=True, repr=False)

    @property
    def messages(self) -> tuple[Message, ...] | None:
        """None where the spans do not record them."""
        if not self.table:
            return None
        lists = self.table.messages
        return lists.get(self.system_list) + lists.get(self.conversation_list) or None

    @property
    def tools(self) -> tuple[ToolDefinition, ...] | None:
        """None where the spans record none, which does not show that none was offered."""
        return (self.table.tools.get(self.tool_list) or None) if self.table else None


class _ListWriter(Generic[T]):
    def __init__(self, lists: SharedLists[T], key: Callable[[T], Hashable]) -> None:
        self._key = key  # equal for equal items
        self._items, self._links = lists.items, lists.links
        self._places: dict[Hashable, int] = {}
        self._seen: dict[int, tuple[T, int]] = {}  # by identity, which is quicker than by key
        self._numbers: dict[tuple[int, int], int] = {}

    def add(self, items: Sequence[T]) -> int:
        """The number of the list with these items."""
        number = 0
        for item in items:
            _, place = self._seen.get(id(item)) or self._place(item)
            link = number, place
            number = self._numbers.setdefault(link, len(self._links) + 1)
            if number > len(self._links):
                self._links.append(link)
        return number

    def _place(self, item: T) -> tuple[T, int]:
        place = self._places.setdefault(self._key(item), len(self._items))
        if place == len(self._items):
            self._items.append(item)
        return self._seen.setdefault(id(item), (item, place))


class PromptWriter:
    """Makes the prompts of one session."""

    def __init__(self) -> None:
        empty: dict[str, list[Any]] = {"items": [], "links": []}
        self._table = PromptTable.model_validate({"messages": empty, "tools": empty})
        self._messages = _ListWriter(self._table.messages, Message.key)
        self._tools = _ListWriter(self._table.tools, as_text)
        self._tool_lists: dict[tuple[str, ...], int] = {(): 0}

    def write(
        self,
        messages: Sequence[Message],
        tools: tuple[str, ...],
        parameters: dict[str, Any],
        *,
        partial: bool,
    ) -> Prompt:
        """`tools` are JSON texts, each of one definition or of a list of them."""
        if tools not in self._tool_lists:
            self._tool_lists[tools] = self._tools.add(_definitions(tools))
        messages = [each.without_data() if each.attachments else each for each in messages]
        opening = 0
        while opening < len(messages) and messages[opening].role == "system":
            opening += 1
        return Prompt(
            parameters=parameters,
            partial=partial,
            system_list=self._messages.add(messages[:opening]),
            conversation_list=self._messages.add(messages[opening:]),
            tool_list=self._tool_lists[tools],
            table=self._table,
        )


@lru_cache(maxsize=32)
def _definitions(texts: tuple[str, ...]) -> tuple[ToolDefinition, ...]:
    """An agent offers the same tools in session after session."""
    listed = (decoded(each) for text in texts for each in as_list(decoded(text)))
    return tuple(filter(None, map(_definition, listed)))


def _definition(tool: Any) -> ToolDefinition | None:
    tool = dig(tool, "function") or dig(tool, "toolSpec") or tool
    if not isinstance(tool, dict) or not (name := as_text(first(tool, ("name", "type")))):
        return None
    schema = decoded(first(tool, _SCHEMA_KEYS))
    return ToolDefinition(
        name=name,
        description=as_text(tool.get("description")),
        parameters=shallow(dig(schema, "json") or schema),
    )


def load_prompt(fields: dict[str, Any], tables: Sequence[PromptTable]) -> Prompt:
    """A stored prompt, which names its table by number."""
    number = fields.get("table")
    if not isinstance(number, int) or not 0 <= number < len(tables):
        return Prompt.model_validate(fields)
    table = tables[number]
    prompt = Prompt.model_validate(fields | {"table": table})
    lists = prompt.system_list, prompt.conversation_list
    fits = all(0 <= each <= len(table.messages.links) for each in lists)
    if not fits or not 0 <= prompt.tool_list <= len(table.tools.links):
        raise ValueError("a prompt points outside its table")
    return prompt
