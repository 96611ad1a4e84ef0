"""The charts of `plan`."""

from collections.abc import Sequence
from itertools import groupby
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from offramp.arrays import Bools, Records
from offramp.graphs.graph import Graph
from offramp.models.topology import NONE
from offramp.report.figures import COLOURS, panels, series_style

LANES = ("vehicle", "uplink", "server", "downlink")
#: About how many letters of a bar's label fit across the whole chart.
_LETTERS = 120


def draw_gantt(title: str, graph: Graph, on_server: Bools, spans: Records) -> Figure:
    """A transfer is named after the subtask that made its data, or that reads an input."""
    end_s, away = spans.end_s.max(initial=0) or 1.0, on_server[spans.subtask]
    lanes = np.where(spans.edge == NONE, 2 * away, np.where(away, 1, 3))
    makers = np.where(spans.edge == NONE, 0, graph.edges.source[spans.edge])
    scale, unit = (1000, "ms") if end_s < 1 else (1, "s")
    with panels(height_in=2.8) as (figure, (axes,)):
        for lane in range(len(LANES)):
            own = spans[lanes == lane]
            bars = scale * np.column_stack([own.start_s, own.end_s - own.start_s])
            edge: Any = {"edgecolor": "white", "linewidth": 0.6 if len(bars) < 100 else 0}
            axes.broken_barh(bars.tolist(), (lane - 0.35, 0.7), color=COLOURS[lane], **edge)
        for span, lane, maker in zip(spans, lanes, makers, strict=True):
            name, room = graph.names[maker or span.subtask], (span.end_s - span.start_s) / end_s
            name = f"input of {name}" if lane % 2 and not maker else name
            if len(name) + 0.5 <= room * _LETTERS:
                middle = scale * (span.start_s + span.end_s) / 2
                axes.text(middle, lane, name, ha="center", va="center", color="white", size=7)
        axes.set_yticks(range(len(LANES)), LANES)
        axes.set(xlim=(0, scale * end_s), ylim=(3.6, -0.6), xlabel=f"time ({unit})", title=title)
        axes.grid(axis="y", visible=False)
    return figure


def draw_cuts(
    title: str,
    rates_mbps: Sequence[float],
    makespans_s: Sequence[Sequence[float]],
    cuts: Sequence[str],
) -> Figure:
    """`makespans_s` has, for each rate: all on the vehicle, all on the server, and the best cut."""
    labels = ("all on the vehicle", "all on the server", "best cut")
    with panels(height_in=4) as (figure, (axes,)):
        for number, (label, times_s) in enumerate(
            zip(labels, np.transpose(makespans_s), strict=True)
        ):
            axes.loglog(rates_mbps, times_s, label=label, **series_style(number))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
        runs = groupby(zip(cuts, rates_mbps, strict=True), key=lambda pair: pair[0])
        for number, (cut, run) in enumerate(runs):
            rates = [mbps for _, mbps in run]
            low, high = rates[0] / 2**0.5, rates[-1] * 2**0.5
            axes.axvspan(low, high, color="black", alpha=0.05 * (number % 2), linewidth=0)
            place: Any = {"transform": axes.get_xaxis_transform(), "ha": "center", "va": "bottom"}
            axes.text((low * high) ** 0.5, 1.01, fill(cut, 11 * len(rates)), size=7, **place)
        axes.set(xlim=(rates_mbps[0] / 2**0.5, rates_mbps[-1] * 2**0.5))
        axes.set(xlabel="link rate (Mbit/s, logarithmic)", ylabel="makespan (s, logarithmic)")
        axes.legend()
        figure.suptitle(title, size=10)
    return figure
