"""A case: what to ask an agent, and what should happen."""

from collections.abc import Sequence
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import ConfigDict, SerializerFunctionWrapHandler, model_serializer
from pydantic.alias_generators import to_camel

from spanjury_evaluator.domain.record import Record

NULL_IS_A_LABEL = ("expected_skill", "expected_route", "expected_intent", "expected_intents")

_alias = cache(to_camel)


class DatasetType(StrEnum):
    BASIC_FUNCTION = "BASIC_FUNCTION"
    KNOWLEDGE_QA = "KNOWLEDGE_QA"
    MULTI_TURN = "MULTI_TURN"
    TOOL_CALL = "TOOL_CALL"
    MULTI_INTENT = "MULTI_INTENT"
    AMBIGUOUS_INTENT = "AMBIGUOUS_INTENT"
    ABNORMAL_INPUT = "ABNORMAL_INPUT"
    LONG_CONVERSATION = "LONG_CONVERSATION"


class EvalMode(StrEnum):
    MOCK = "E2E_MOCK"
    REAL = "E2E_REAL"


class Labels(Record):
    """Fields in which null means "none" and an absent key means "not labelled"."""

    model_config = ConfigDict(
        extra="forbid", alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True
    )

    def labels(self, field: str) -> bool:
        return field in self.model_fields_set

    @model_serializer(mode="wrap")
    def _only_what_was_given(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        given = self.model_fields_set | set(map(_alias, self.model_fields_set))
        return {key: value for key, value in dump(self).items() if key in given}


class ExpectedCall(Labels):
    name: str
    arguments: dict[str, Any] = {}
    # Arguments that may take any of several values, and those that may be left out.
    accepted_arguments: dict[str, list[Any]] = {}
    optional_arguments: tuple[str, ...] = ()


class Expectations(Labels):
    """One user message, with what should follow from it."""

    user_input: str
    reference_output: str | None = None
    constraints: str | None = None
    check_facts: bool = False  # the constraints are about what the answer says too
    expected_contains: tuple[str, ...] = ()
    expected_not_contains: tuple[str, ...] = ()
    expected_any_of: tuple[str, ...] = ()
    expected_matches: tuple[str, ...] = ()  # regular expressions
    expected_json: dict[str, Any] | tuple[str, ...] | None = None  # fields, or just their names
    expected_schema: dict[str, Any] | None = None
    expected_skill: str | None = None
    expected_agent: str | None = None
    expected_route: str | None = None  # a `Route`, or the name of a graph's node or an agent
    expected_intent: str | None = None
    expected_intents: tuple[str, ...] | None = None
    expected_knowledge: tuple[str, ...] | None = None
    expected_document_ids: tuple[str, ...] | None = None
    expected_tool_calls: tuple[ExpectedCall, ...] | None = None  # empty: no call is right
    ordered_tool_calls: bool = False
    ignore_tools: tuple[str, ...] = ()
    forbidden_tools: tuple[str, ...] = ()
    arguments: dict[str, Any] = {}  # keywords for the agent
    attachments: tuple[str, ...] = ()  # URLs, or paths as they were written
    approve: Any = None  # the answer to the agent's pause

    @property
    def only_approves(self) -> bool:
        """Whether this is no new message, but the answer to the pause in the turn before."""
        return self.approve is not None and not self.user_input and not self.attachments


class ChainTurn(Expectations):
    turn_number: int | None = None

    @property
    def is_simulated(self) -> bool:
        return False


class SimulatedTurn(ChainTurn):
    """A message that a simulated user wrote in one play. No file has it."""

    @property
    def is_simulated(self) -> bool:
        return True


class SimulatedUser(Labels):
    goal: str  # with every fact that the user knows
    persona: str | None = None
    max_turns: int = 10  # of the whole conversation, scripted turns included


class UserTurn(NamedTuple):
    """All that the agent is given in one turn."""

    text: str
    arguments: dict[str, Any]
    attachments: tuple[str, ...]  # URLs and absolute paths
    approve: Any  # None where the case has no answer to a pause
    only_approves: bool


class Case(Expectations):
    """With a chain, the case's own intent, skill and route label its first turn, and its other
    expectations hold for the conversation as a whole."""

    id: str = ""
    scene_code: str | None = None
    scene_name: str | None = None
    biz_code: str | None = None
    keywords: tuple[str, ...] = ()
    category: str | None = None
    dataset_type: DatasetType | None = None
    eval_mode: EvalMode | None = None
    mock_data_id: str | None = None
    mocks: dict[str, Any] | None = None  # by tool name, in place of a `mockDataId`
    history: tuple[dict[str, Any], ...] = ()  # in OpenAI's shape; given to the agent, not replayed
    conversation_chain: tuple[ChainTurn, ...] = ()
    user: SimulatedUser | None = None  # goes on after the scripted turns, if there are any
    attachments_folder: str | None = None  # the case file's, set when it is read
    session_id: str | None = None
    group: str | None = None  # variants of one case share a group and count once in statistics
    source: str | None = None  # where a generated or recorded case came from
    notes: str | None = None
    metadata: dict[str, Any] = {}  # for the user's own metrics

    @property
    def type(self) -> DatasetType:
        is_conversation = self.conversation_chain or self.user
        implied = DatasetType.MULTI_TURN if is_conversation else DatasetType.BASIC_FUNCTION
        return self.dataset_type or implied

    @property
    def messages(self) -> list[str]:
        """What the user says, turn by turn."""
        return [turn.user_input for turn in self.conversation_chain] or [self.user_input]

    @property
    def user_turns(self) -> list[UserTurn]:
        """The case's own arguments and approval hold for each turn, and its attachments go with
        the first."""
        return [
            UserTurn(
                turn.user_input,
                self.arguments | turn.arguments,
                tuple(map(self.locate, (() if number else self.attachments) + turn.attachments)),
                self.approve if turn.approve is None else turn.approve,
                turn.only_approves,
            )
            for number, turn in enumerate(self._script)
        ]

    @property
    def _script(self) -> tuple[ChainTurn, ...]:
        if self.conversation_chain or (self.user and not (self.user_input or self.attachments)):
            return self.conversation_chain
        return (ChainTurn(user_input=self.user_input),)

    @property
    def outline(self) -> list[str]:
        """What stands for the case in a list: its messages, and its simulated user's goal."""
        return [*filter(None, self.messages), self.user.goal] if self.user else self.messages

    def as_played(self, said: Sequence[str | None]) -> Self:
        """With what its simulated user said as further turns. `said` has every turn's message."""
        if self.user is None or not said:
            return self
        script = self._script
        chain = (*script, *(SimulatedTurn(user_input=text or "") for text in said[len(script) :]))
        opening = self.user_input or chain[0].user_input
        return self.model_copy(update={"user_input": opening, "conversation_chain": chain})

    def locate(self, attachment: str) -> str:
        if is_url(attachment):
            return attachment
        return str(Path(self.attachments_folder or "", attachment))

    @property
    def mocked(self) -> bool:
        has_mocks = self.mock_data_id is not None or self.mocks is not None
        return self.eval_mode is EvalMode.MOCK or (self.eval_mode is None and has_mocks)

    @property
    def scene(self) -> str | None:
        return self.scene_name or self.scene_code or self.category


def is_url(attachment: str) -> bool:
    return attachment.startswith(("http://", "https://", "data:", "gs://", "s3://"))
