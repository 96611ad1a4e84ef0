"""The report of a comparison."""

import json
import math
from collections.abc import Iterable
from typing import Any

import polars as pl

from offramp.checks.objective import describe_objective
from offramp.models.observation import DELAY_PARTS, FATE_NAMES, Fate
from offramp.report.calibration import calibration_part
from offramp.report.comparison_figures import (
    against_load,
    composition,
    delay_distribution,
    misses_over_time,
)
from offramp.report.finding import busiest_point, finding, paired_differences, point_cells
from offramp.report.page import Page, Part, provenance
from offramp.scenario.loader import load_scenario
from offramp.study.comparison import Comparison, interval_key
from offramp.study.summary import route_key

BOUND_NOTE = "The bound is no policy: none can miss fewer, even one that knows the future."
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
}
_LABELS = COLUMNS | {
    **HEADLINES,
    "delay_p95_s": "95th percentile of delay (s)",
    "delay_p99_s": "99th percentile of delay (s)",
    "energy_j": "Energy for each task (J)",
    "fairness": "Jain's index",
    "cost": "Mean cost of a task",
    "optimum_ratio": "Modelled delay over the optimum",
}
#: A terminal has no room for these.
_SPREAD = ("delay_p95_s", "delay_p99_s", "fairness")
MOST_PANELS = 3


def comparison_page(comparison: Comparison) -> Page:
    parts = [
        *_ranked(comparison),
        _headlines(comparison),
        *_metrics(comparison),
        *_spread(comparison),
        *_replay(comparison),
        *_close_up(comparison),
        _all_results(comparison),
    ]
    if len(differences := paired_differences(comparison)):
        text = "Each seed gives every policy the same tasks, so policies are compared seed by seed."
        parts.append(Part("Paired differences", text, tables={"differences": differences}))
    if calibration := calibration_part(comparison.models):
        parts.append(calibration)
    parts.append(_provenance(comparison))
    return Page(
        f"Offloading on {comparison.scenario.name}", finding(comparison), parts, comparison.warnings
    )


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
    if len(comparison.seeds) > 1:
        text += f" Whiskers are 95% intervals over {len(comparison.seeds)} seeds."
    if comparison.bounds_pct:
        text += f" {BOUND_NOTE}"
    figures = {"missed-and-delay": against_load(comparison, HEADLINES)}
    if "optimum_ratio" in comparison.runs:
        figures["optimum-ratio"] = against_load(comparison, axis_labels(["optimum_ratio"]))
    return Part("Missed tasks and delay", text, figures)


def _replay(comparison: Comparison) -> list[Part]:
    text = (
        "The same vehicles and tasks at the busiest point. Where they are many, a sample is drawn."
    )
    return [Part("Replay", text, replay=comparison.replay)] if comparison.replay else []


def _close_up(comparison: Comparison) -> list[Part]:
    point = busiest_point(comparison)
    where = f", at {comparison.describe_point(point)}" if comparison.points[point] else ""
    scenario = load_scenario(comparison.scenario, comparison.points[point])
    causes = {"late_pct": "late"} | {
        key: cause.replace("_", " ")
        for cause in FATE_NAMES[Fate.NETWORK :]
        if (key := f"dropped_{cause}_pct") in comparison.runs and comparison.runs[key].max()
    }
    delays = {part: part.removesuffix("_s").replace("_", " ") for part in DELAY_PARTS}
    over_time = f"The share missed among the tasks created at each time{where}."
    if scenario.warmup_s:
        over_time += " The warm-up is shaded, and counts in no other figure."
    if scenario.changes:
        over_time += " A vertical line marks the start of each change."
    parts = [
        Part(
            "Why tasks were missed",
            f"Late, or dropped for some cause{where}.",
            {"causes": composition(comparison, point, causes, "Share of tasks (%)")},
        ),
        Part(
            "How long tasks took",
            f"Delays and their parts{where}. A curve ends below 100% by the share that was dropped"
            " or took over 100 s.",
            {
                "delay-distribution": delay_distribution(comparison, point),
                "delay-parts": composition(comparison, point, delays, "Mean delay (s)"),
            },
        ),
        Part(
            "Misses through the run",
            over_time,
            {"misses-over-time": misses_over_time(comparison, point)},
        ),
        Part(
            "Energy",
            "What a vehicle's radio and processor spend on a task, whether or not it is on time.",
            {"energy": against_load(comparison, axis_labels(["energy_j"]))},
        ),
    ]
    if len(scenario.options) == 1:
        return parts
    routes = {route_key(route): str(route) for route in scenario.options}
    figures = {"routes": composition(comparison, point, routes, "Share of tasks (%)")}
    return [Part("Where tasks went", f"Each route's share{where}.", figures), *parts]


def _all_results(comparison: Comparison) -> Part:
    fewest, most = (comparison.runs["active_vehicles"].sort()[end] for end in (0, -1))
    vehicles = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
    text = f"Means over seeds. {vehicles} vehicles sent tasks in each run."
    return Part("All results", text, tables={"results": results_table(comparison)})


def _without_file(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key != "file" or isinstance(value, dict)}


def _provenance(comparison: Comparison) -> Part:
    first, last = comparison.seeds[0], comparison.seeds[-1]
    seeds = f"Seed {first}" if first == last else f"Seeds {first} to {last}"
    text = (
        f"{seeds}. The folder of this page holds the scenario (scenario.toml), the study"
        " (study.json) and every run (runs.parquet)."
    )
    # Paths are no business of a reader.
    keys = json.loads(comparison.scenario.model_dump_json(), object_hook=_without_file)
    listing = json.dumps(keys, indent=2, ensure_ascii=False)
    return provenance(text, comparison.versions, listing)
