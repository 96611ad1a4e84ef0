"""A chart as plain data. `templates/charts.js` draws it in the page, and `drawing` for print.

Both know only these few marks, so what a chart shows is written once. Sizes are in pixels.
"""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias
from unicodedata import east_asian_width

import numpy as np

#: Numbers along an axis. NaN is a gap.
Values: TypeAlias = Any

INK = "#1c2430"
#: A symlog axis is linear near 0 and logarithmic from about here, so that 0 and 0.1% both show.
LINEAR_BELOW = 0.1
#: Values that differ by more than this factor get a logarithmic axis, or small ones would merge.
WIDEST_LINEAR = 30
_LETTER_PX, _LEAST_PLOT_PX = 6.5, 185
LINE_PX, _LABEL_WIDTH, _LABEL_LINES = 13, 20, 3


class Look(NamedTuple):
    """Symbols and dashes repeat what colour says, for print and for the colour-blind."""

    colour: str
    symbol: str = "square"  # as D3 names them, or "ring", or none
    dashes: tuple[float, ...] | None = None  # of a line; () is solid, and None is no line


@dataclass(frozen=True)
class Line:
    x: Values
    y: Values
    colour: str
    dashes: tuple[float, ...] | None = ()
    width: float = 1.8
    fill: str | None = None  # each closed piece is filled with a tint of it


@dataclass(frozen=True)
class Points:
    x: Values
    y: Values
    colour: str
    symbol: str = "circle"
    size: float = 7
    tips: Sequence[str] = ()


@dataclass(frozen=True)
class Boxes:
    x: Values
    x_end: Values
    y: Values
    y_end: Values
    colour: str
    tips: Sequence[str] = ()


@dataclass(frozen=True)
class Texts:
    x: Values
    y: Values
    texts: Sequence[str]
    anchor: Literal["start", "middle", "end"] = "middle"
    dx: float = 0
    dy: float = 0
    colour: str = INK
    halo: bool = False


@dataclass(frozen=True)
class Cells:
    """A row of equal cells from `x` to `x_end` at each of y = 0, 1 and so on."""

    x: float
    x_end: float
    classes: Values  # (rows, cells), each a place in `colours`
    colours: Sequence[str]


Mark: TypeAlias = Line | Points | Boxes | Texts | Cells


class Span(NamedTuple):
    """A stretch of the x axis, or one place on it, named above the panel."""

    start: float
    end: float
    label: str
    colour: str = INK


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    scale: Literal["linear", "log", "symlog"] = "linear"
    ticks: Sequence[tuple[float, str]] | None = None  # None leaves them to the library
    names: bool = False  # its ticks name rows, and it has no grid


@dataclass(frozen=True)
class Panel:
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    title: str = ""
    height: float | None = 220  # within the axes. None is a map, which has its own shape and none.
    spans: Sequence[Span] = ()
    room: float = 14  # on the right
    policy: str | None = None  # it is shown only when the reader has chosen this one

    @property
    def margins_px(self) -> float:
        """About what its two sides take."""
        lines = (line for _, text in self.y.ticks or () for line in text.splitlines())
        return self.room + _LETTER_PX * max(map(width_of, lines), default=4)


@dataclass(frozen=True)
class Chart:
    caption: str
    panels: Sequence[Panel]
    keys: dict[str, Look] = field(default_factory=dict)
    columns: int = 1

    @property
    def least_px(self) -> float:
        """With less for each column, the panels go one under another."""
        return _LEAST_PLOT_PX + max((panel.margins_px for panel in self.panels), default=0)

    def of_pair(self, pair: Sequence[str]) -> "Chart":
        chosen = [one for policy in (None, *pair) for one in self.panels if one.policy == policy]
        return replace(self, panels=chosen)


def rows_axis(
    names: Sequence[str], least_px: float = 22, width: int = _LABEL_WIDTH
) -> tuple[Axis, float]:
    """Names down the side, where long ones cannot run into each other; and the height it needs."""
    labels = [wrapped(name, width) for name in names]
    row_px = max(least_px, 5 + LINE_PX * max((1 + text.count("\n") for text in labels), default=1))
    return Axis("", len(names) - 0.5, -0.5, ticks=[*enumerate(labels)], names=True), row_px * len(
        names
    )


def measure_axis(label: str, values: Values, *, from_zero: bool = True) -> Axis:
    """Logarithmic if the values differ widely, and then the label says so."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    low, high, positive = float(values.min()), float(values.max()), values[values > 0]
    if low < 0 or not from_zero:
        margin = 0.08 * (high - low) or 0.05 * abs(high) or 1
        return Axis(label, low - margin, high + margin)
    if high and high > WIDEST_LINEAR * positive.min() and low > 0:
        return log_axis(label, low, high)
    return Axis(label, 0, 1.08 * high or 1)


def misses_axis(label: str, values_pct: Values) -> Axis:
    """As `measure_axis`, for shares that may be 0."""
    values = np.nan_to_num(np.asarray(values_pct, float))
    most, positive = values.max(initial=0), values[values > 0]
    if most <= WIDEST_LINEAR * max(positive.min(initial=100), LINEAR_BELOW):
        return Axis(label, 0, min(1.08 * most or 1, 104))
    ticks = [(tick, f"{tick:g}") for tick in (0, 0.1, 1, 10, 100) if tick <= 1.4 * most]
    return Axis(f"{label}, logarithmic above {LINEAR_BELOW}", 0, 1.4 * most, "symlog", ticks)


def log_axis(label: str, least: float, most: float) -> Axis:
    low, high = least / 1.3, most * 1.3
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 1.2, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [t for n in decades for step in steps if low <= (t := step * 10.0**n) <= high]
        if len(ticks) <= 6:
            break
    ticks = ticks[:: math.ceil(len(ticks) / 6) or 1]
    return Axis(f"{label}, logarithmic", low, high, "log", [(t, f"{t:g}") for t in ticks])


def segments(starts: Values, ends: Values) -> Values:
    """One coordinate of a `Line` of separate strokes."""
    return np.column_stack([starts, ends, np.full(len(starts), math.nan)]).ravel()


def width_of(text: str) -> int:
    """In Latin letters. A Chinese one takes the room of two."""
    return sum(1 + (east_asian_width(char) in "WF") for char in text)


def shortened(text: str, width: int) -> str:
    """Without its middle, since names often differ only at one end."""
    kept = width * len(text) // max(width_of(text), 1)
    return text if kept >= len(text) else f"{text[: kept // 2]}…{text[-((kept - 1) // 2) :]}"


def wrapped(text: str, width: int = _LABEL_WIDTH, lines: int = _LABEL_LINES) -> str:
    text = shortened(text, (width - 3) * lines)
    return "\n".join(textwrap.wrap(text, max(width * len(text) // max(width_of(text), 1), 1)))
