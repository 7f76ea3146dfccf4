"""A case: what to ask an agent, and what should happen."""

from enum import StrEnum
from typing import Any

from pydantic import ConfigDict, SerializerFunctionWrapHandler, model_serializer
from pydantic.alias_generators import to_camel

from spanjury.attributes import Route
from spanjury_evaluator.domain.record import Record

NULL_IS_A_LABEL = ("expected_skill", "expected_route", "expected_intent", "expected_intents")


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
        given = self.model_fields_set | {to_camel(name) for name in self.model_fields_set}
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
    expected_contains: tuple[str, ...] = ()
    expected_not_contains: tuple[str, ...] = ()
    expected_skill: str | None = None
    expected_route: Route | None = None
    expected_intent: str | None = None
    expected_intents: tuple[str, ...] | None = None
    expected_knowledge: tuple[str, ...] | None = None
    expected_document_ids: tuple[str, ...] | None = None
    expected_tool_calls: tuple[ExpectedCall, ...] | None = None  # empty: no call is right
    ordered_tool_calls: bool = False
    ignore_tools: tuple[str, ...] = ()


class ChainTurn(Expectations):
    turn_number: int | None = None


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
    conversation_chain: tuple[ChainTurn, ...] = ()
    session_id: str | None = None
    group: str | None = None  # variants of one case share a group and count once in statistics
    source: str | None = None  # where a generated or recorded case came from
    notes: str | None = None
    metadata: dict[str, Any] = {}  # for the user's own metrics

    @property
    def type(self) -> DatasetType:
        implied = DatasetType.MULTI_TURN if self.conversation_chain else DatasetType.BASIC_FUNCTION
        return self.dataset_type or implied

    @property
    def messages(self) -> list[str]:
        """What the user says, turn by turn."""
        return [turn.user_input for turn in self.conversation_chain] or [self.user_input]

    @property
    def mocked(self) -> bool:
        has_mocks = self.mock_data_id is not None or self.mocks is not None
        return self.eval_mode is EvalMode.MOCK or (self.eval_mode is None and has_mocks)

    @property
    def scene(self) -> str | None:
        return self.scene_name or self.scene_code or self.category
