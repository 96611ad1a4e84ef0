"""One look for every figure: legible in print and to the colour-blind."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import StringIO
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import ArrayLike

Direction = Literal["x", "y"]

#: Okabe and Ito's palette. Markers, dashes and hatching repeat what colour says.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")
_MARKERS = "osD^vP*X<>p"
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (2, 2)))
#: The axis of misses is linear up to here and logarithmic beyond, so that 0 and 0.1% both show.
_LINEAR_MISSES_PCT = 0.1

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # users' names stay text, dollar signs and all
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "figure.constrained_layout.hspace": 0.06,
    "figure.constrained_layout.wspace": 0.06,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",  # text stays text, which a viewer shows in any script
    "svg.hashsalt": "offramp",
}


def as_svg(figure: Figure) -> str:
    with mpl.rc_context(STYLE):
        figure.savefig(text := StringIO(), format="svg", metadata={"Date": None})
    return text.getvalue()


class _ShownFigure(Figure):
    """A notebook draws a plain one only once pyplot has been used."""

    _repr_svg_ = as_svg


@contextmanager
def panels(
    columns: int = 1, rows: int = 1, *, height_in: float = 3.2, **sharing: Any
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A page-wide figure and its axes, row by row. Draw inside the block, where the style holds."""
    with mpl.rc_context(STYLE):
        figure = _ShownFigure(figsize=(7.5, height_in * rows), layout="constrained")
        yield figure, list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            label = axis.get_label_text()
            if label and axis.get_scale() in ("log", "symlog") and "logarithmic" not in label:
                axis.set_label_text(f"{label}, logarithmic")


def series_style(number: int) -> dict[str, Any]:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _DASHES[number % len(_DASHES)],
    }


def draw_series(
    axes: Axes, number: int, label: str, x: ArrayLike, estimates: Sequence[Sequence[float]]
) -> None:
    """A line through (mean, low, high) estimates, with their intervals as whiskers."""
    mean, low, high = np.array(estimates, float).T
    whiskers = np.nan_to_num([mean - low, high - mean]).clip(0)
    axes.errorbar(x, mean, whiskers, capsize=2, elinewidth=0.8, **series_style(number))
    axes.containers[-1].set_label(f" {label}")  # Matplotlib hides labels that start with _


def add_legend(figure: Figure, axes: Axes, columns: int = 4) -> None:
    """The legend of `axes`, under the whole figure."""
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=columns)


def misses_scale(axes: Axes, direction: Direction = "y") -> None:
    getattr(axes, f"set_{direction}scale")("symlog", linthresh=_LINEAR_MISSES_PCT, linscale=0.4)
    axes.set(**{f"{direction}lim": (-0.01, 125)})
    plain_numbers(getattr(axes, f"{direction}axis"))


def log_scale(axes: Axes, ticks: Sequence[float], direction: Direction = "y") -> None:
    """`ticks` are those that each decade gets."""
    axes.set(**{f"{direction}scale": "log"})
    axis = getattr(axes, f"{direction}axis")
    axis.set_major_locator(LogLocator(subs=ticks))
    plain_numbers(axis)


def plain_numbers(axis: Axis) -> None:
    """For a logarithmic axis, whose own labels need the mathematics that the style turns off."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
