"""Exclusive time: each moment of a turn goes to one span."""

from heapq import heappop, heappush

from spanjury_evaluator.traces.keys import DECIDING_MODULES, TIME_ORDER
from spanjury_evaluator.traces.tree import Node

_MODEL_ORDER = (*DECIDING_MODULES, *(m for m in TIME_ORDER if m not in DECIDING_MODULES))
_MODEL_RANKS = {module: rank for rank, module in enumerate(_MODEL_ORDER)}
_RANKS = {module: rank for rank, module in enumerate(TIME_ORDER, len(_MODEL_ORDER))}
_NO_MODULE = len(_MODEL_RANKS) + len(_RANKS)


def exclusive_ns(nodes: list[Node], start: int, end: int) -> list[int]:
    """For each node, the time in which it was the innermost span running.

    Where spans run side by side, the one whose module ranks first takes the moment.
    """
    places: dict[Node | None, int] = {}
    parents: list[int | None] = []
    ranks: list[int] = []
    bounds: list[tuple[int, int]] = []  # of the nearest span that has a module
    changes: list[tuple[int, int, int]] = []
    for place, node in enumerate(nodes):
        places[node] = place
        parents.append(parent := places.get(node.parent))
        rank, (first, last) = _NO_MODULE, (start, end)
        if node.module:
            rank = (_MODEL_RANKS if node.role == "model" else _RANKS)[node.module]
        elif parent is not None:
            rank, (first, last) = ranks[parent], bounds[parent]
        begins = node.start if node.start > first else first
        ends = node.end if node.end < last else last
        ranks.append(rank)
        bounds.append((begins, ends) if node.module else (first, last))
        if begins < ends:
            changes += (begins, 1, place), (ends, -1, place)
    changes.sort()

    spent = [0] * len(nodes)
    running = [False] * len(nodes)
    busy = [0] * len(nodes)  # running children
    # A heap of the spans that have been innermost. Stale entries go when they reach its top.
    innermost: list[tuple[int, int]] = []
    now = start
    for moment, change, place in changes:
        while innermost and moment > now:
            winner = -innermost[0][1]
            if running[winner] and not busy[winner]:
                spent[winner] += moment - now
                break
            heappop(innermost)
        now = moment
        running[place] = change > 0
        if change > 0:
            heappush(innermost, (ranks[place], -place))
        if (parent := parents[place]) is not None:
            busy[parent] += change
            if not busy[parent]:
                heappush(innermost, (ranks[parent], -parent))
    return spent
