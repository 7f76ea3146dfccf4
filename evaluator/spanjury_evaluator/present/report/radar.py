"""A radar chart as inline SVG. It takes its text colour from the page."""

import math
from collections.abc import Sequence
from html import escape
from textwrap import wrap

from spanjury_evaluator.present.literal import one_line

WIDTH, HEIGHT, RADIUS = 440, 320, 108
LABEL_WIDTH = 12  # characters that fit beside the chart
COLOUR = "#6366f1"


def radar_svg(axes: Sequence[tuple[str, str, float]]) -> str:
    """Each axis is a title, its value as text and that value from 0 to 1. Three are needed."""
    if len(axes) < 3:
        return ""

    def point(axis: int, reach: float) -> tuple[float, float]:
        angle = 2 * math.pi * axis / len(axes)
        x, y = math.sin(angle) * RADIUS * reach, -math.cos(angle) * RADIUS * reach
        return round(WIDTH / 2 + x, 1), round(HEIGHT / 2 + y, 1)

    def outline(reaches: Sequence[float]) -> str:
        return " ".join("{},{}".format(*point(axis, reach)) for axis, reach in enumerate(reaches))

    grid = [f'<polygon points="{outline([ring / 4] * len(axes))}"/>' for ring in (1, 2, 3, 4)]
    marks = []
    for axis, (title, text, value) in enumerate(axes):
        grid.append('<path d="M{} {}L{} {}"/>'.format(*point(axis, 0), *point(axis, 1)))
        marks.append(
            '<circle cx="{}" cy="{}" r="3.5" fill="{}"/>'.format(*point(axis, value), COLOUR)
        )
        marks.append(_label(point(axis, 1.12)[0], point(axis, 1.24)[1], title, text))
    summary = escape(one_line(", ".join(f"{title} {text}" for title, text, _ in axes)))
    return (
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{summary}" font-size="13">'
        f'<g fill="none" stroke="currentColor" stroke-opacity=".16">{"".join(grid)}</g>'
        f'<polygon points="{outline([value for *_, value in axes])}" fill="{COLOUR}"'
        f' fill-opacity=".2" stroke="{COLOUR}" stroke-width="2" stroke-linejoin="round"/>'
        f"{''.join(marks)}</svg>"
    )


def _label(x: float, y: float, title: str, text: str) -> str:
    anchor = "middle" if abs(x - WIDTH / 2) < 1 else "start" if x > WIDTH / 2 else "end"
    lines = [one_line(title)] if anchor == "middle" else wrap(one_line(title), LABEL_WIDTH)
    spans = (f'<tspan x="{x}" dy="15" fill-opacity=".7">{escape(line)}</tspan>' for line in lines)
    return (
        f'<text y="{y - 10 - 8 * len(lines):.1f}" text-anchor="{anchor}" fill="currentColor">'
        f'{"".join(spans)}<tspan x="{x}" dy="16" font-weight="600">{escape(text)}</tspan></text>'
    )
