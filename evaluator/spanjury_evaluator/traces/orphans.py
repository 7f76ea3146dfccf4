"""Spans whose parent never arrives, such as those behind a gateway that exports elsewhere."""

from bisect import bisect_right, insort

from spanjury_evaluator.traces.split import is_replayed, is_whole
from spanjury_evaluator.traces.tree import Node, in_order, inherit, walk


def adopt_orphans(tops: list[Node]) -> list[Node]:
    """Put a tree under the innermost span of its trace that was running when it began."""
    kept: list[Node] = []
    latest: dict[str, Node] = {}  # by trace
    for top in tops:
        outer = latest.get(top.span.trace_id)
        if not outer or not _is_called_by(top, outer):
            kept.append(top)
            latest[top.span.trace_id] = top
            continue
        while (inner := _running_child(outer, top.start)) and not _is_peer(inner, top):
            outer = inner
        top.parent = outer
        insort(outer.children, top, key=in_order)
    if len(kept) < len(tops):
        inherit(list(walk(kept)))
    return kept


def _is_called_by(top: Node, outer: Node) -> bool:
    is_orphan = top.parent is None and top.span.parent_id and not is_replayed(top)
    is_inside = outer.start <= top.start <= outer.end and not _is_peer(outer, top)
    return bool(is_orphan) and is_inside and is_whole(top)


def _is_peer(one: Node, other: Node) -> bool:
    """Two requests that came in at once do not call one another."""
    is_same_entry = bool(one.span.parent_id) and one.span.name == other.span.name
    return is_same_entry or one.span.parent_id == other.span.parent_id


def _running_child(node: Node, moment: int) -> Node | None:
    before = bisect_right(node.children, moment, key=lambda child: child.start)
    return node.children[before - 1] if before and moment < node.children[before - 1].end else None
