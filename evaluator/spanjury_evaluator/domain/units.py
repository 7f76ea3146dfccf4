"""How a figure is written in each unit."""

from typing import Literal

Unit = Literal["share", "number", "usd", "ms"]


def show(value: float | None, unit: Unit) -> str:
    if value is None:
        return "n/a"
    if unit == "share":
        # Rounding must not hide the last failure or the only pass.
        percent = value * 100 if value in (0, 1) else min(max(value * 100, 0.1), 99.9)
        return f"{percent:.1f}".removesuffix(".0") + "%"
    if unit == "ms":
        return f"{value / 1000:,.2f} s" if value >= 1000 else f"{_digits(value)} ms"
    return f"${_digits(value, 8)}" if unit == "usd" else _digits(value)


def show_change(change: float | None, unit: Unit) -> str:
    """With its sign. A change in a share is in percentage points."""
    if change is None:
        return "n/a"
    size = abs(change)
    text = f"{size * 100:.1f}".removesuffix(".0") + " pt" if unit == "share" else show(size, unit)
    return ("" if not text.strip("$0. mspt") else "-" if change < 0 else "+") + text


def _digits(value: float, places: int = 3) -> str:
    """Three significant digits or all the whole ones, never with an exponent."""
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{float(f'{value:.3g}'):.{places}f}".rstrip("0").rstrip(".")
