"""The charts of a comparison that span its sweep, and what those of one point share with them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import Any

import numpy as np

from offramp.models.observation import ROUTE_NAMES
from offramp.report.charts import (
    WIDEST_LINEAR,
    Axis,
    Chart,
    Line,
    Look,
    Mark,
    Panel,
    Points,
    Span,
    log_axis,
    measure_axis,
    misses_axis,
    rows_axis,
    segments,
)
from offramp.report.finding import by_merit
from offramp.report.looks import policy_looks
from offramp.report.tables import cell
from offramp.study.comparison import Comparison
from offramp.study.statistics import Estimate, estimate

MOST_SLICES, MOST_NAMED_VALUES, MOST_POLICIES = 6, 20, 14
_LONGEST_WHOLE = 30
_BRACKET = {
    "lower bound": Look("#8a8f98", "times", (1, 3)),
    "planned": Look("#3d424a", "times", (6, 2, 1, 2)),
}


def drawn_looks(comparison: Comparison) -> dict[str, Look]:
    """By policy. Of very many, the best are drawn."""
    best = by_merit(comparison)[:MOST_POLICIES]
    drawn = [policy for policy in comparison.policies if policy in best]
    return policy_looks(drawn, [*ROUTE_NAMES, *comparison.scenario.tiers])


def labelled(comparison: Comparison, looks: Mapping[str, Look]) -> dict[str, Look]:
    return {comparison.label(policy): look for policy, look in looks.items()}


def against_load(comparison: Comparison, measures: Mapping[str, str]) -> Chart:
    """A panel for each measure, along one varied key, and a row of them for each of the rest."""
    looks, points = drawn_looks(comparison), comparison.shown_points
    caption = "Means over the seeds, with 95% intervals." if comparison.seeds[1:] else "One seed."
    if len(looks) < len(comparison.policies):
        caption += f" These are the best {len(looks)} policies, and the tables have them all."
    axes = {key: _axis(comparison, key, label) for key, label in measures.items()}
    if len(points) == 1:
        panels = [_side_by_side(comparison, looks, key, axis) for key, axis in axes.items()]
        return Chart(caption, panels, columns=len(measures))

    varied = [key for key in points[0] if any(one[key] != points[0][key] for one in points)]
    numeric = [key for key in varied if all(type(one[key]) in (int, float) for one in points)]
    along, slices = (numeric or varied)[0], defaultdict(list)
    for point, values in enumerate(points):
        slices[", ".join(f"{key} = {values[key]}" for key in varied if key != along)].append(point)
    draw = _lines if numeric else _named_values
    panels = [
        replace(draw(comparison, looks, key, axis, along, some), title=title)
        for title, some in [*slices.items()][:MOST_SLICES]
        for key, axis in axes.items()
    ]
    if len(slices) > MOST_SLICES or (not numeric and len(points) > MOST_NAMED_VALUES * len(slices)):
        caption += " Only the first points fit here. The tables have them all."
    keys = labelled(comparison, looks)
    if not numeric:
        keys = {name: look._replace(dashes=None) for name, look in keys.items()}
    for name in _bracket(comparison, *measures):
        look = _BRACKET[name]
        keys[name] = look._replace(symbol="") if numeric else look._replace(dashes=None)
    return Chart(caption, panels, keys, columns=len(measures) if len(measures) > 1 else 2)


def dots(
    axis: Axis, names: Sequence[str], series: Sequence[tuple[Look, Sequence[Estimate]]]
) -> Panel:
    """A row for each name, in which each series has a dot and its interval."""
    rows, height = rows_axis(names, least_px=12 + 8 * len(series))
    marks: list[Mark] = []
    for number, (look, estimates) in enumerate(series):
        y = np.arange(len(names)) + 0.8 * ((number + 0.5) / len(series) - 0.5)
        mean, low, high = _within(axis, estimates)
        marks.append(Line(segments(low, high), segments(y, y), look.colour, width=1.2))
        marks.append(Points(mean, y, look.colour, look.symbol, tips=_tips(estimates)))
    between = np.arange(1, len(names)) - 0.5
    across = segments(np.full_like(between, axis.low), np.full_like(between, axis.high))
    rules = [Line(across, segments(between, between), "#c9ced6", width=0.7)] * (len(series) > 1)
    return Panel(axis, rows, [*rules, *marks], height=height)


def distinct_parts(texts: Sequence[str]) -> list[str]:
    """Long texts without the ends that they share, which would crowd out what tells them apart."""
    if max(map(len, texts)) <= _LONGEST_WHOLE or len(set(texts)) == 1:
        return list(texts)
    for _ in ("start", "end"):
        alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
        shared = len([*alike]) - 4
        texts = [(f"…{text[shared:]}" if shared > 8 else text)[::-1] for text in texts]
    return list(texts)


def _side_by_side(comparison: Comparison, looks: Mapping[str, Look], key: str, axis: Axis) -> Panel:
    rows, height = rows_axis([*map(comparison.label, looks)])
    marks: list[Mark] = []
    for row, (policy, look) in enumerate(looks.items()):
        estimates = _estimates(comparison, policy, key, [0])
        mean, low, high = _within(axis, estimates)
        marks.append(Line(segments(low, high), [row, row, math.nan], look.colour, width=1.2))
        marks.append(Points(mean, [row], look.colour, look.symbol, tips=_tips(estimates)))
    ends = [values[0] for values in _bracket(comparison, key).values()]
    spans = [Span(ends[0], ends[-1], "optimum" if ends[1:] else "lower bound")] if ends else []
    return Panel(axis, rows, marks, height=height, spans=spans)


def _bracket(comparison: Comparison, *measures: str) -> dict[str, list[float]]:
    """Those of its ends that the study has, at each point, if misses are among the measures."""
    ends = zip(_BRACKET, (comparison.bounds_pct, comparison.planned_pct), strict=True)
    return {name: values for name, values in ends if values and "missed_pct" in measures}


def _named_values(
    comparison: Comparison,
    looks: Mapping[str, Look],
    key: str,
    axis: Axis,
    along: str,
    points: Sequence[int],
) -> Panel:
    points = points[:MOST_NAMED_VALUES]
    series = [(look, _estimates(comparison, policy, key, points)) for policy, look in looks.items()]
    for name, values in _bracket(comparison, key).items():
        series.append((_BRACKET[name], [estimate([values[point]]) for point in points]))
    panel = dots(
        axis, distinct_parts([str(comparison.shown_points[p][along]) for p in points]), series
    )
    return replace(panel, y=replace(panel.y, label=along))


def _lines(
    comparison: Comparison,
    looks: Mapping[str, Look],
    key: str,
    axis: Axis,
    along: str,
    points: Sequence[int],
) -> Panel:
    points = sorted(points, key=lambda point: comparison.points[point][along])
    x = np.array([comparison.points[point][along] for point in points], float)
    marks: list[Mark] = []
    for name, values in _bracket(comparison, key).items():
        marks.append(Line(x, np.take(values, points), _BRACKET[name].colour, _BRACKET[name].dashes))
    for policy, look in looks.items():
        estimates = _estimates(comparison, policy, key, points)
        mean, low, high = _within(axis, estimates)
        marks.append(Line(segments(x, x), segments(low, high), look.colour, width=1))
        marks.append(Line(x, mean, look.colour, look.dashes))
        marks.append(Points(x, mean, look.colour, look.symbol, tips=_tips(estimates, policy)))
    return Panel(_sweep_axis(along, x), axis, marks)


def _sweep_axis(label: str, x: Any) -> Axis:
    """Its ticks are the values themselves, if there is room between them."""
    if x[0] > 0 and x[-1] > WIDEST_LINEAR * x[0] and np.median(x) < x[-1] / 4:
        return log_axis(label, x[0], x[-1])
    texts, axis = [f"{value:,g}" for value in x], measure_axis(label, x, from_zero=False)
    gap = min((b - a for a, b in pairwise(x)), default=math.inf) / (axis.high - axis.low)
    fits = gap > 0.032 * (1 + max(map(len, texts)))
    return replace(axis, ticks=[*zip(x.tolist(), texts, strict=True)] if fits else None)


def _axis(comparison: Comparison, key: str, label: str) -> Axis:
    """Intervals widen it only so far: one wild one would otherwise flatten everything else."""
    means = np.array([row[key] for row in comparison.results], float)
    groups = (comparison.runs_of(row["policy"], row["point"]) for row in comparison.results)
    _, lows, highs = np.array([estimate(runs[key]) for runs in groups]).T
    reach = 0.6 * np.abs(np.nan_to_num(means)).max()
    highs = np.fmax(np.minimum(highs, means + reach), means)
    lows = np.fmin(np.maximum(lows, means - reach), means)
    most = np.fmax.reduce(highs)
    if key == "fairness":
        return Axis(label, min(0.99, 0.98 * np.nanmin([*means, 1])), 1.002)
    if key == "missed_pct":
        return misses_axis(label, [*means, most, *comparison.planned_pct])
    # The 0 of a user's metric may mean nothing.
    if key in comparison.scenario.metrics or key == "optimum_ratio" or (means < 0).any():
        return measure_axis(label, [*means, *lows, *highs], from_zero=False)
    return measure_axis(label, [*means, most])


def _estimates(
    comparison: Comparison, policy: str, key: str, points: Sequence[int]
) -> list[Estimate]:
    return [estimate(comparison.runs_of(policy, point)[key]) for point in points]


def _within(axis: Axis, estimates: Sequence[Estimate]) -> Any:
    """The means, the lows and the highs, cut off at the ends of the axis."""
    return np.array(estimates, float).T.clip(axis.low, axis.high)


def _tips(estimates: Sequence[Estimate], name: str = "") -> list[str]:
    return [
        f"{name} {cell(mean)}{'' if math.isnan(low) else f' ({cell(low)} to {cell(high)})'}".strip()
        for mean, low, high in estimates
    ]
