"""Exclusive time by module."""

from collections import Counter

from spanjury.attributes import Module
from spanjury_collector.sql.keys import DECIDING_MODULES, TIME_ORDER, Role
from spanjury_evaluator.traces.tree import Node

OTHER = "other"

_MODEL_ORDER = (*DECIDING_MODULES, *(m for m in TIME_ORDER if m not in DECIDING_MODULES))
_RANKED: tuple[Module, ...] = (*_MODEL_ORDER, *TIME_ORDER)
_RANKS = {
    (rank < len(_MODEL_ORDER), module): rank for rank, module in enumerate(_RANKED)
}  # by (is a model call, module)


def module_ms(nodes: list[Node], start: int, end: int) -> dict[str, float]:
    """Give each moment of the turn to one module: that of the innermost span running.

    Where spans run side by side, the one that ranks first takes the moment.
    """
    holder: dict[Node | None, Node | None] = {}  # the nearest ancestor that has a module
    rank: dict[Node, int] = {}
    changes: list[tuple[int, int, int, Node]] = []
    for index, node in enumerate(nodes):
        above = node.parent
        holder[node] = above if above in rank else holder.get(above)
        if node.module:
            rank[node] = _RANKS[node.role is Role.MODEL, node.module]
            first, last = max(node.start, start), min(node.end, end)
            if first < last:
                changes += (first, index, 1, node), (last, index, -1, node)
    changes.sort()

    spent = {_RANKED[each].value: 0 for each in rank.values()}
    innermost = [0] * len(_RANKED)  # running spans with no running child, by rank
    running: set[Node] = set()
    busy: Counter[Node] = Counter()  # running children
    now = start
    for moment, _, step, node in changes:
        if moment > now and running:
            winner = next(each for each, count in enumerate(innermost) if count)
            spent[_RANKED[winner]] += moment - now
        now = moment
        (running.add if step > 0 else running.remove)(node)
        if not busy[node]:
            innermost[rank[node]] += step
        if above := holder[node]:
            busy[above] += step
            if above in running and busy[above] == (step > 0):
                innermost[rank[above]] -= step
    spent[OTHER] = end - start - sum(spent.values())
    return {name: nanoseconds / 1e6 for name, nanoseconds in spent.items()}
