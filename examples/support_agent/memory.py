"""Short-term memory: a sliding window over each session's last turns."""

from collections import deque
from functools import lru_cache

import spanjury

from .faults import breakable
from .model import Message

WINDOW = 10  # turns


@lru_cache(maxsize=10_000)  # the sessions that have been quiet for longest are forgotten
def window(session_id: str) -> deque[Message]:
    return deque(maxlen=2 * WINDOW)


@spanjury.memory
@breakable
def recall(session_id: str) -> list[Message]:
    return list(window(session_id))


def remember(session_id: str, question: str, reply: str) -> None:
    turn = [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]
    window(session_id).extend(turn)
