"""The figures of a comparison."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from offramp.engine.tally import TIME_BINS, delay_bin_edges_s
from offramp.report.figures import (
    Direction,
    add_legend,
    draw_series,
    draw_stacks,
    log_scale,
    misses_scale,
    panels,
    series_style,
)
from offramp.scenario.loader import load_scenario
from offramp.study.comparison import Comparison
from offramp.study.statistics import estimate

MOST_ROWS, LONGEST_TICK = 6, 24
#: Means that differ by more than this factor get a logarithmic axis, or the small ones would merge.
WIDEST_LINEAR = 30


def against_load(comparison: Comparison, measures: dict[str, str]) -> Figure:
    """A panel for each measure, along the first varied key, and a row for each of the rest."""
    if len(comparison.points) == 1:
        return _side_by_side(comparison, measures)
    axis = next(key for key in comparison.points[0] if _varies(comparison, key))
    slices = defaultdict(list)
    for point, values in enumerate(comparison.points):
        slices[", ".join(f"{k} = {v}" for k, v in values.items() if k != axis)].append(point)
    shown = list(slices.items())[:MOST_ROWS]
    with panels(len(measures), len(shown), height_in=3.6, sharey="col") as (figure, axes):
        for row, (title, points) in enumerate(shown):
            for column, (key, label) in enumerate(measures.items()):
                panel = axes[row * len(measures) + column]
                _draw_lines(panel, comparison, key, axis, points)
                panel.set(xlabel=axis, ylabel=label, title=title)
        for panel, key in zip(axes, measures, strict=False):
            _scale(panel, comparison, key, "y")
        if len(shown) < len(slices):
            figure.suptitle(f"The first {len(shown)} of {len(slices)}. The tables have them all.")
        add_legend(figure, axes[0])
    return figure


def delay_distribution(comparison: Comparison, point: int) -> Figure:
    edges_s = np.array(delay_bin_edges_s())
    with panels() as (figure, (axes,)):
        used = []
        for number, policy, runs in _runs_at(comparison, point):
            counts = np.sum(runs["delay_counts"].to_list(), axis=0)
            done_pct = 100 * np.cumsum(counts) / runs["tasks"].sum()
            done_pct[-1] = np.nan  # the last bin holds every longer delay too
            axes.plot(edges_s, done_pct, label=f" {policy}", markevery=0.15, **series_style(number))
            used += list(edges_s[counts > 1e-4 * counts.sum()])
        axes.set(xlabel="Delay (s)", ylabel="Tasks finished (%)", ylim=(-2, 102))
        _log_between(axes, min(used, default=edges_s[0]), max(used, default=edges_s[-1]), "x")
        add_legend(figure, axes)
    return figure


def misses_over_time(comparison: Comparison, point: int) -> Figure:
    scenario = load_scenario(comparison.scenario, comparison.points[point])
    time_s = (np.arange(TIME_BINS) + 0.5) * scenario.duration_s / TIME_BINS
    with panels() as (figure, (axes,)):
        for number, policy, runs in _runs_at(comparison, point):
            tasks, missed = (
                np.sum(runs[f"{k}_by_spell"].to_list(), 0) for k in ("tasks", "missed")
            )
            missed_pct = 100 * missed / np.where(tasks, tasks, np.nan)
            axes.plot(time_s, missed_pct, label=f" {policy}", markevery=12, **series_style(number))
        axes.axvspan(0, scenario.warmup_s, color="#f0f0f0", zorder=0)
        for change in scenario.changes:
            axes.axvline(change.at_s, color="black", linewidth=0.8)
        axes.set(xlabel="Time created (s)", ylabel="Missed (%)", xlim=(0, scenario.duration_s))
        misses_scale(axes)
        add_legend(figure, axes)
    return figure


def composition(comparison: Comparison, point: int, parts: dict[str, str], label: str) -> Figure:
    """A bar for each policy, divided into the measures that `parts` names."""
    rows = [row for row in comparison.results if row["point"] == point]
    with panels(height_in=1.2 + 0.27 * len(rows)) as (figure, (axes,)):
        names = [comparison.label(row["policy"]) for row in rows]
        draw_stacks(axes, names, {name: [row[key] for row in rows] for key, name in parts.items()})
        axes.set_xlabel(label)
        add_legend(figure, axes, columns=len(parts))
    return figure


def _draw_lines(
    axes: Axes, comparison: Comparison, key: str, axis: str, points: Sequence[int]
) -> None:
    values = {point: comparison.points[point][axis] for point in points}
    numeric = all(isinstance(value, int | float) for value in values.values())
    places = values if numeric else {point: place for place, point in enumerate(points)}
    ordered = sorted(points, key=places.__getitem__)
    for number, policy in enumerate(comparison.policies):
        estimates = [estimate(comparison.runs_of(policy, point)[key]) for point in ordered]
        draw_series(axes, number, comparison.label(policy), [places[p] for p in ordered], estimates)
    if key == "missed_pct" and comparison.bounds_pct:
        x, bounds = [places[p] for p in ordered], [comparison.bounds_pct[p] for p in ordered]
        axes.fill_between(x, -1, bounds, color="#d8d8d8", label="below the bound")
    if len(points) <= 6 or not numeric:
        axes.set_xticks(list(places.values()), list(map(_tick, values.values())))


def _tick(value: Any) -> str:
    """A file's whole path would leave no room for the panel, and its end tells it apart."""
    text = str(value)
    return text if len(text) <= LONGEST_TICK else f"…{text[-LONGEST_TICK:]}"


def _side_by_side(comparison: Comparison, measures: dict[str, str]) -> Figure:
    height_in = 0.9 + 0.3 * len(comparison.policies)
    with panels(len(measures), height_in=height_in, sharey=True) as (figure, axes):
        for panel, (key, label) in zip(axes, measures.items(), strict=True):
            for number, _, runs in _runs_at(comparison, 0):
                mean, _, high = estimate(runs[key])
                panel.errorbar(mean, number, xerr=high - mean, capsize=2, **series_style(number))
            panel.set_xlabel(label)
            _scale(panel, comparison, key, "x")
        names = [comparison.label(policy) for policy in comparison.policies]
        axes[0].set_yticks(range(len(names)), names)
        axes[0].set_ylim(len(names) - 0.5, -0.5)
    return figure


def _scale(axes: Axes, comparison: Comparison, key: str, direction: Direction) -> None:
    """Limits follow the means: one wild interval would otherwise flatten everything else."""
    means = [row[key] for row in comparison.results if row[key] > 0] or [1]
    if key in comparison.scenario.metrics or any(row[key] < 0 for row in comparison.results):
        return  # their 0 may mean nothing
    if key == "fairness":
        axes.set(**{f"{direction}lim": (min(0.9, 0.9 * min(means)), 1.01)})
    elif key == "missed_pct":
        misses_scale(axes, direction)
    elif key == "optimum_ratio":
        log_scale(axes, (1, 1.2, 1.5, 2, 3, 5), direction)
        axes.set(**{f"{direction}lim": (0.95, 1.25 * max(means))})
    elif max(means) > WIDEST_LINEAR * min(means):
        _log_between(axes, min(means), max(means), direction)
    else:
        axes.set(**{f"{direction}lim": (0, 1.15 * max(means))})


def _log_between(axes: Axes, least: float, most: float, direction: Direction) -> None:
    decades = np.log10(most / least)
    log_scale(axes, (1, 2, 5) if decades < 1.5 else (1, 3) if decades < 3 else (1,), direction)
    axes.set(**{f"{direction}lim": (least / 1.3, most * 1.3)})


def _runs_at(comparison: Comparison, point: int) -> list[tuple[int, str, Any]]:
    """The number, label and runs of each policy that has some at a point."""
    every = [
        (number, comparison.label(policy), comparison.runs_of(policy, point))
        for number, policy in enumerate(comparison.policies)
    ]
    return [(number, label, runs) for number, label, runs in every if len(runs)]


def _varies(comparison: Comparison, key: str) -> bool:
    return any(point[key] != comparison.points[0][key] for point in comparison.points)
