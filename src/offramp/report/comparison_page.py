"""The report of a comparison: the finding over the whole sweep, then why, where and when."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from offramp.checks.objective import describe_objective
from offramp.messages.errors import InputError, suggest
from offramp.report.calibration import calibration_part
from offramp.report.charts import shortened, wrapped
from offramp.report.comparison_figures import against_load, distinct_parts, drawn_looks
from offramp.report.delays import delays_part
from offramp.report.finding import (
    busiest_point,
    by_merit,
    finding,
    paired_differences,
    point_cells,
)
from offramp.report.page import Choices, Page, Part
from offramp.report.point import Point
from offramp.report.reproduction import reproduction_part, toml_value
from offramp.report.scenes import Scenes
from offramp.report.setting import setting_part
from offramp.report.when import when_part
from offramp.report.where import where_part
from offramp.report.why import why_part
from offramp.scenario.loader import plain_value
from offramp.study.comparison import Comparison, interval_key
from offramp.study.statistics import student_t

HEADLINES = {"missed_pct": "Missed (%)", "delay_s": "Mean delay (s)"}
#: The columns of the main table, where the runs have them, and any longer label for an axis.
COLUMNS = {
    "missed_pct": "Missed (%)",
    "late_pct": "Late (%)",
    "dropped_pct": "Dropped (%)",
    "delay_s": "Delay (s)",
    "delay_p95_s": "p95 (s)",
    "delay_p99_s": "p99 (s)",
    "energy_j": "Energy (J)",
    "fairness": "Fairness",
    "cost": "Cost",
    "optimum_ratio": "× optimum",
    "missed_bound_pct": "Bound (%)",
    "missed_planned_pct": "Planned (%)",
}
_LABELS = COLUMNS | {
    **HEADLINES,
    "delay_p95_s": "95th percentile of delay (s)",
    "delay_p99_s": "99th percentile of delay (s)",
    "energy_j": "Energy for each task (J)",
    "fairness": "Jain's index",
    "cost": "Mean cost of a task",
    "optimum_ratio": "Modelled delay over the optimum",
    "modelled_delay_s": "Modelled delay (s)",
}
_NAMES = {"missed_pct": "the share missed", "delay_s": "the mean delay", "cost": "the mean cost"}
_UNITS = {"_pct": " points", "_s": " s", "_j": " J"}
#: A terminal has no room for these.
_SPREAD = ("delay_p95_s", "delay_p99_s", "fairness")
MOST_PANELS = 3
#: A page has room for a close look at this many policies at a point, over all its points.
MOST_CLOSE_UPS = 600
#: With more runs, a pair can be compared by the ranked measure alone.
MANY_RUNS = 20_000


def comparison_page(
    comparison: Comparison, at: Mapping[str, Any] | None = None, pair: Sequence[str] = ()
) -> Page:
    opening, looks = _opening_point(comparison, at or {}), drawn_looks(comparison)
    numbers = _close_ups(comparison, opening)
    points = [Point(comparison, number, looks) for number in numbers]
    scenes = Scenes(comparison)
    parts = [*_ranked(comparison), _headlines(comparison), *_pair(comparison)]
    for point in points:
        parts += [why_part(point), where_part(point, scenes), when_part(point)]
    parts += [scenes.part()] * bool(scenes.scenes)
    parts += map(delays_part, points)
    parts += [*_metrics(comparison), *_spread(comparison), _energy(comparison)]
    parts += [_all_results(comparison), *_differences(comparison)]
    parts += filter(None, [calibration_part(comparison.models, looks)])
    parts += [*map(setting_part, points), reproduction_part(comparison)]
    choices = Choices(
        {number: point_cells(comparison, number) for number in numbers},
        opening,
        {policy: comparison.label(policy) for policy in comparison.policies},
        _opening_pair(comparison, pair),
        {"pair": _pair_data(comparison), "replay": scenes.replay_data(points)},
    )
    title, subtitle = (
        f"Offloading on {comparison.scenario.name}",
        _subtitle(comparison, len(numbers)),
    )
    return Page(title, finding(comparison), parts, comparison.warnings, subtitle, choices)


def results_table(comparison: Comparison, *, brief: bool = False) -> pl.DataFrame:
    """The ranked measure comes first, with its interval."""
    ranked, scenario = comparison.rank_by, comparison.scenario
    hidden = {
        *_SPREAD * brief,
        *["cost"] * (not (scenario.objective or scenario.onboard.misses_per_j)),
    }
    keys = [key for key in (*COLUMNS, *scenario.metrics) if key not in {ranked, *hidden}]
    least, most = (
        (0.0, 100.0) if ranked in COLUMNS and ranked.endswith("_pct") else (-math.inf, math.inf)
    )
    rows = []
    for result in comparison.results:
        low, high = result[interval_key(ranked)] or (math.nan, math.nan)
        rows.append(
            point_cells(comparison, result["point"])
            | {"Policy": comparison.label(result["policy"])}
            | {COLUMNS.get(ranked, ranked): result[ranked]}
            | {"95% low": max(low, least), "95% high": min(high, most)}
            | {COLUMNS.get(key, key): result[key] for key in keys if key in result}
        )
    return pl.DataFrame(rows)


def bound_notes(comparison: Comparison) -> list[str]:
    bound = "The bound is no policy: none can miss fewer, even one that knows the future."
    planned = "The planned figure is of runs that did know it. The optimum lies between the two."
    return [bound] * bool(comparison.bounds_pct) + [planned] * bool(comparison.planned_pct)


def axis_labels(keys: Iterable[str]) -> dict[str, str]:
    return {key: _LABELS.get(key, key) for key in keys}


def _ranked(comparison: Comparison) -> list[Part]:
    """The objective, and any other measure that the policies are ranked by."""
    ranked, stated = comparison.rank_by, comparison.scenario.objective
    keys = [
        key for key in dict.fromkeys([ranked, *["cost"] * bool(stated)]) if key not in HEADLINES
    ]
    if not keys:
        return []
    way = "higher" if comparison.higher_is_better else "lower"
    text = f"Policies are ranked by {ranked}, and {way} is better."
    if "cost" in keys:
        varied = any(key.startswith("objective") for key in comparison.points[0])
        where = f"At {comparison.describe_point(0)}: " if varied else ""
        text += f" {where}{describe_objective(comparison.scenario)}"
    heading = "The objective" if "cost" in keys else "The ranking"
    return [Part(heading, text, {"ranked": against_load(comparison, axis_labels(keys))})]


def _spread(comparison: Comparison) -> list[Part]:
    if "fairness" not in comparison.runs:  # as in results that an earlier release stored
        return []
    text = (
        "Percentiles are of the tasks that finished. Jain's index is of each vehicle's share of"
        " tasks on time: 1 if all fare alike, well or badly, and 1/n if one of n has them all."
    )
    figures = {"tail-and-fairness": against_load(comparison, axis_labels(_SPREAD))}
    return [Part("Tail delay and fairness", text, figures)]


def _metrics(comparison: Comparison) -> list[Part]:
    metrics = comparison.scenario.metrics
    if not (drawn := [name for name in metrics if name in comparison.measures][:MOST_PANELS]):
        return []
    text = " ".join(f"{name} is per {metric.per}." for name, metric in metrics.items())
    text += " The table has them all." * (len(metrics) > len(drawn))
    return [Part("Your metrics", text, {"metrics": against_load(comparison, axis_labels(drawn))})]


def _headlines(comparison: Comparison) -> Part:
    text = (
        "A task is missed if it is late or dropped. Delay is the mean over tasks that finished, so"
        " a policy can look quick by dropping many."
    )
    text = " ".join([text, *bound_notes(comparison)])
    figures = {"missed-and-delay": against_load(comparison, HEADLINES)}
    if "optimum_ratio" in comparison.runs:
        figures["optimum-ratio"] = against_load(comparison, axis_labels(["optimum_ratio"]))
    return Part("Missed tasks and delay", text, figures)


def _energy(comparison: Comparison) -> Part:
    text = "What a vehicle's radio and processor spend on a task, whether or not it is on time."
    return Part("Energy", text, {"energy": against_load(comparison, axis_labels(["energy_j"]))})


def _all_results(comparison: Comparison) -> Part:
    fewest, most = (comparison.runs["active_vehicles"].sort()[end] for end in (0, -1))
    vehicles = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
    text = f"Means over seeds. {vehicles} vehicles sent tasks in each run."
    tables, footnotes = {"results": results_table(comparison)}, bound_notes(comparison)
    return Part("All results", text, tables=tables, footnotes=footnotes)


def _differences(comparison: Comparison) -> list[Part]:
    text = "How far each policy is behind the best one at each point, paired by seed."
    if comparison.sees_more:
        text += " Those that see more are also set against one another, the better one first."
    differences = paired_differences(comparison)
    return [Part("Paired differences", text, tables={"differences": differences})] * bool(
        len(differences)
    )


def _pair(comparison: Comparison) -> list[Part]:
    text = (
        "Each seed gives every policy the same tasks, so any two can be compared seed by seed."
        " Choose them in the bar at the top. The sections below follow that choice."
    )
    return [Part("One policy against another", text, widget="pair")] * (
        len(comparison.policies) > 1
    )


def _pair_data(comparison: Comparison) -> dict[str, Any]:
    """Each measure by policy, point and seed, from which the page pairs any two."""
    runs, policies, seeds = comparison.runs, comparison.policies, comparison.seeds
    others = [*_LABELS, *comparison.scenario.metrics] * (len(runs) <= MANY_RUNS)
    keys = [
        key for key in dict.fromkeys([comparison.rank_by, *others]) if key in comparison.measures
    ]
    places = (
        runs["policy"].replace_strict(policies, range(len(policies))).to_numpy(),
        runs["point"].to_numpy(),
        np.searchsorted(seeds, runs["seed"]),
    )
    measures = []
    for key, label in axis_labels(keys).items():
        values = np.full((len(policies), len(comparison.points), len(seeds)), math.nan)
        values[places] = runs[key].to_numpy()
        unit = next((unit for end, unit in _UNITS.items() if key.endswith(end)), "")
        name = _NAMES.get(key, key)
        whole = np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload]
        measures.append({"label": label, "name": name, "unit": unit, "values": whole})
    points = [comparison.describe_point(point) for point in range(len(comparison.points))]
    columns = zip(*(map(str, point.values()) for point in comparison.shown_points), strict=True)
    rows = [*map(", ".join, zip(*map(distinct_parts, columns), strict=True))] or [""]
    return {
        "measures": measures,
        "policies": policies,
        "points": points,
        "along": ", ".join(comparison.points[0]),
        "rows": [wrapped(row, 26) for row in rows],
        "t": [0, 0, *map(student_t, range(2, len(seeds) + 1))],
    }


def _subtitle(comparison: Comparison, close_ups: int) -> str:
    points, seeds = comparison.points, len(comparison.seeds)
    policies = len(comparison.policies)
    text = f"{policies:,} {'policies' if policies > 1 else 'policy'}"
    text += f" on {seeds:,} seeds" if seeds > 1 else f" on seed {comparison.seeds[0]}"
    text += f", at {len(points):,} points of {' and '.join(points[0])}." if points[1:] else "."
    if settings := comparison.recipe and comparison.recipe["settings"]:
        listed = "; ".join(f"{key} = {toml_value(value)}" for key, value in settings.items())
        text += f" Set: {shortened(listed, 1000)}."
    if close_ups < len(points):
        text += (
            f" This page has room for a close look at {close_ups:,} points."
            " offramp report --at KEY=VALUE opens it at any other."
        )
    return text


def _close_ups(comparison: Comparison, opening: int) -> list[int]:
    """Every point that has results, or of very many the watched ones."""
    every = sorted({row["point"] for row in comparison.results})
    if len(comparison.results) <= MOST_CLOSE_UPS:
        return every
    watched = {run["point"] for run in (comparison.replay or {}).get("runs", ())}
    return sorted({opening, *watched})


def _opening_point(comparison: Comparison, at: Mapping[str, Any]) -> int:
    among = {row["point"] for row in comparison.results}
    for key, value in plain_value(at).items():
        if key not in (keys := comparison.points[0]):
            hint = suggest(key, keys) if keys else "It has one point."
            raise InputError(f"The study does not vary '{key}'. {hint}")
        values = [
            (one[key], shown[key])
            for one, shown in zip(comparison.points, comparison.shown_points, strict=True)
        ]
        if not (among := {point for point in among if value in values[point]}):
            known = dict.fromkeys(str(shown) for _, shown in values)
            raise InputError(
                f"The study has no results at {key} = {value}. {suggest(str(value), known)}"
            )
    return busiest_point(comparison, among)


def _opening_pair(comparison: Comparison, pair: Sequence[str]) -> list[str]:
    given = [pair] if isinstance(pair, str) else list(pair)
    if len(given) > 2:
        raise InputError(f"A report opens on two policies, and {len(given)} are named. Give two.")
    for name in set(given) - set(comparison.policies):
        raise InputError(f"The study has no policy '{name}'. {suggest(name, comparison.policies)}")
    return [*dict.fromkeys([*given, *by_merit(comparison)])][:2]
