"""Chat with the agent in a terminal: python -m support_agent"""

import sys
import uuid

import spanjury

from .agent import answer

session_id = uuid.uuid4().hex
print(f"Session {session_id}. Ask about order A1001, or press Ctrl-D to leave.", file=sys.stderr)
with spanjury.session(session_id):
    for line in sys.stdin:
        for piece in answer(line.strip(), session_id):
            print(piece, end="", flush=True)
        print()
