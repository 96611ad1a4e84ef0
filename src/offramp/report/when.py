"""When tasks were missed at one point, and how busy each resource was meanwhile."""

from typing import Any

import numpy as np

from offramp.report.charts import (
    Axis,
    Cells,
    Chart,
    Line,
    Look,
    Mark,
    Panel,
    Points,
    Span,
    Texts,
    misses_axis,
    rows_axis,
)
from offramp.report.looks import LOADS, site_name
from offramp.report.page import Part
from offramp.report.point import Point
from offramp.report.tables import cell
from offramp.scenario.changes import Outage

#: The worst stretch is this many time bins long, here and in the replay.
STRETCH_BINS = 4
MOST_NAMED, MOST_SHADED = 5, 200
_MARKED_EVERY = 15


def when_part(point: Point) -> Part:
    figures = {"misses-over-time": misses_over_time(point)}
    if panels := [_utilisation(point, run) for run in point.watched.values() if run["resources"]]:
        caption = (
            "How busy each resource was on the first seed, with its mean after the warm-up on the"
            " right. A row that names no site is the mean of all; of many sites, those that matter"
            " most have a row. Resources that stayed idle are left out."
        )
        keys = {
            load.label: Look(load.colour)
            for load in LOADS[not any(isinstance(c, Outage) for c in point.scenario.changes) :]
        }
        figures["utilisation"] = Chart(caption, [one for one in panels if one], keys)
    said = {policy: text for policy in point.results if (text := _in_words(point, policy))}
    return Part("When", figures=figures, point=point.number, said=said)


def misses_over_time(point: Point) -> Chart:
    marks: list[Mark] = []
    curves = []
    for number, (policy, look) in enumerate(point.looks.items()):
        tasks, missed = _by_bin(point, policy)
        time_s = ((np.arange(len(tasks)) + 0.5) * point.scenario.duration_s / len(tasks))[tasks > 0]
        curves.append(missed_pct := 100 * missed[tasks > 0] / tasks[tasks > 0])
        some = slice(4 * number % min(_MARKED_EVERY, len(time_s)), None, _MARKED_EVERY)
        marks.append(Line(time_s, missed_pct, look.colour, look.dashes, width=1.4))
        marks.append(Points(time_s[some], missed_pct[some], look.colour, look.symbol, size=6))
    caption = "The share missed among the tasks created at each time, over all seeds."
    caption += " The warm-up counts in no other figure." * bool(point.scenario.warmup_s)
    axis = misses_axis("Missed (%)", np.concatenate(curves or [[]]))
    panel = Panel(_time_axis(point, "Time created (s)"), axis, marks, spans=_spans(point))
    return Chart(caption, [panel], point.keys)


def _by_bin(point: Point, policy: str) -> tuple[Any, Any]:
    return point.total(policy, "tasks_by_spell"), point.total(policy, "missed_by_spell")


def _time_axis(point: Point, label: str) -> Axis:
    return Axis(label, 0, point.scenario.duration_s)


def _spans(point: Point) -> list[Span]:
    warmup = [Span(0, point.scenario.warmup_s, "warm-up", "#566170")] * bool(
        point.scenario.warmup_s
    )
    unnamed = [span._replace(label="") for span in point.changes[MOST_NAMED:MOST_SHADED]]
    return [*warmup, *point.changes[:MOST_NAMED], *unnamed]


def _mean_pct(point: Point, resource: dict[str, Any]) -> float:
    """After the warm-up. A resource that is down counts as idle."""
    busy_pct = np.maximum(resource["busy_pct"], 0)
    first = int(len(busy_pct) * point.scenario.warmup_s / point.scenario.duration_s)
    return float(busy_pct[first:].mean())


def _name(point: Point, resource: dict[str, Any]) -> str:
    site = "" if resource["site"] is None else f" at {site_name(resource)}"
    zone = " (busiest zone)" * resource["name"].startswith("v2v.")
    return point.resource_name(resource["name"]) + site + zone


def _utilisation(point: Point, run: dict[str, Any]) -> Panel | None:
    if not (used := [one for one in run["resources"] if any(one["busy_pct"])]):
        return None
    rows, height = rows_axis([_name(point, one) for one in used], least_px=17, width=28)
    classes = np.digitize([one["busy_pct"] for one in used], [load.from_pct for load in LOADS]) - 1
    end_s, means = point.scenario.duration_s, [f"{_mean_pct(point, one):.0f}%" for one in used]
    marks: list[Mark] = [
        Cells(0, end_s, classes, [load.colour for load in LOADS]),
        Texts([end_s] * len(used), np.arange(len(used)), means, "start", dx=4),
    ]
    title, axis = point.comparison.label(run["policy"]), _time_axis(point, "Time (s)")
    # A tint would change the cells' colours, so lines mark the ends of each span.
    ends = [Span(span.end, span.end, "", span.colour) for span in _spans(point)]
    spans = [*(span._replace(end=span.start) for span in _spans(point)), *ends]
    return Panel(axis, rows, marks, title, height, spans, room=38, policy=run["policy"])


def _in_words(point: Point, policy: str) -> str:
    scenario, (tasks, missed) = point.scenario, _by_bin(point, policy)
    bin_s, sentences = scenario.duration_s / len(tasks), []
    first = min(int(np.ceil(scenario.warmup_s / bin_s - 1e-9)), len(tasks) - STRETCH_BINS)
    changes = _during_changes(
        point, tasks[first:], missed[first:], (np.arange(len(tasks))[first:] + 0.5) * bin_s
    )
    tasks, missed = (
        np.convolve(n[first:], np.ones(STRETCH_BINS), "valid") for n in (tasks, missed)
    )
    if point.results[policy]["missed_pct"] and missed.any():
        worst = int((missed / np.maximum(tasks, tasks.mean())).argmax())  # a lull proves little
        from_s, to_s = (first + worst) * bin_s, (first + worst + STRETCH_BINS) * bin_s
        during = [one.label for one in point.changes if one.start < to_s and one.end > from_s]
        sentences.append(
            f"missed most from {from_s:.4g} s to {to_s:.4g} s"
            + (f" ({', '.join(during[:MOST_NAMED])})" if during else "")
            + f": {cell(100 * missed[worst] / tasks[worst])}% of tasks, against"
            f" {cell(point.results[policy]['missed_pct'])}% over the run."
        )
        sentences += changes
    if resources := point.watched.get(policy, {}).get("resources"):
        busiest = max(resources, key=lambda one: _mean_pct(point, one))
        if (mean_pct := _mean_pct(point, busiest)) >= 1:
            start = "Its busiest resource was" if sentences else "put most load on"
            sentences.append(
                f"{start} the {_name(point, busiest)}, {mean_pct:.0f}% busy on average."
            )
    return " ".join(sentences)


def _during_changes(point: Point, tasks: Any, missed: Any, time_s: Any) -> list[str]:
    """The arrays are by time bin, after the warm-up."""
    during = [(span.start <= time_s) & (time_s < span.end) for span in point.changes]
    if not (during and tasks[calm := ~np.any(during, axis=0)].any()):
        return []
    shares = [
        f"{cell(100 * missed[bins].sum() / tasks[bins].sum())}% during the {span.label}"
        for span, bins in zip(point.changes[:MOST_NAMED], during, strict=False)
        if tasks[bins].any()
    ]
    otherwise = cell(100 * missed[calm].sum() / tasks[calm].sum())
    return [f"It missed {', '.join(shares)}, and {otherwise}% otherwise."] * bool(shares)
