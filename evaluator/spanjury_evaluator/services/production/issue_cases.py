"""Choosing the few sessions of an issue that are worth keeping as regression cases."""

from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.drafting import words_of
from spanjury_evaluator.services.production.issues import sessions_with

CASES, MOST_READ = 3, 100


def unlike_sessions(index: Index, issue: str) -> list[str]:
    """The shortest of its latest sessions, then each time the one least like those chosen."""
    ids = sessions_with(index, issue, MOST_READ)
    usable = sorted(
        (len(trace.turns), trace.session_id, words_of(" ".join(t.input or "" for t in trace.turns)))
        for batch in index.read(ids)
        for trace in batch
        if trace.complete and trace.turns and all(turn.input for turn in trace.turns)
    )
    if not usable:
        return ids[:CASES]  # drafting says what they lack
    words = {id: said for _, id, said in usable}
    chosen = [next(iter(words))]

    def likeness(id: str) -> float:
        pairs = ((words[id], words[other]) for other in chosen)
        return max(
            len(one & other) / len(one | other) if one != other else 1 for one, other in pairs
        )

    while len(chosen) < CASES and (rest := [id for id in words if id not in chosen]):
        chosen.append(min(rest, key=likeness))
    return chosen
