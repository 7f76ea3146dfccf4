"""The span attributes that Spanjury writes and reads. Any language can set them."""

from enum import StrEnum


class Module(StrEnum):
    """The parts of an agent, in the order that data flows through them."""

    PERCEPTION = "perception"
    PLANNING = "planning"
    MEMORY = "memory"
    RETRIEVAL = "retrieval"
    TOOL = "tool"
    GENERATION = "generation"


class Route(StrEnum):
    SKILL_HIT = "SKILL_HIT"
    SKILL_MISS = "SKILL_MISS"
    CLARIFY = "CLARIFY"


# How smolagents and pydantic-ai hand over the answer. They are no tools of the agent.
ANSWER_TOOLS = ("final_answer", "final_result")

SESSION_ID = "session.id"
CONVERSATION_ID = "gen_ai.conversation.id"
USER_ID = "user.id"

MODULE = "spanjury.module"
INTENTS = "spanjury.intents"
SKILL = "spanjury.skill"
ROUTE = "spanjury.route"
MEMORY_CONTEXT = "spanjury.memory.context"
MEMORY_TURNS = "spanjury.memory.turns"

# "skill", "mcp" or "hot_reload"; the span's status says whether the load succeeded.
LOAD_KIND = "spanjury.load.kind"
LOAD_NAME = "spanjury.load.name"

# True on a tool span that a mock answered or refused, so that the real tool did not run.
MOCKED = "spanjury.mocked"

# On a span that ended to wait for a person: what they are asked.
PAUSE = "spanjury.pause"
# On the run that goes on after a pause: their answer, as JSON.
RESUME = "spanjury.resume"

# On the span that the evaluator opens around each replayed turn. It marks evaluation traffic.
RUN_ID = "spanjury.run.id"

# On a root span: the instrumentors, between spaces, that the agent's libraries lack.
UNTRACED = "spanjury.untraced"

FIRST_CHUNK_SECONDS = "gen_ai.response.time_to_first_chunk"

# A user's rating is a `gen_ai.evaluation.result` event with this `gen_ai.evaluation.name`.
FEEDBACK_EVENT = "gen_ai.evaluation.result"
FEEDBACK_NAME = "user_feedback"
