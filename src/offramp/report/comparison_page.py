"""The report of a comparison."""

import math

import polars as pl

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
from offramp.study.comparison import Comparison
from offramp.study.summary import route_key

BOUND_NOTE = "The bound is no policy: none can miss fewer, even one that knows the future."
HEADLINES = {"missed_pct": "Missed (%)", "delay_s": "Mean delay (s)"}
#: Other columns of the main table, where the runs have them.
DETAILS = {
    "late_pct": "Late (%)",
    "dropped_pct": "Dropped (%)",
    "delay_s": "Delay (s)",
    "energy_j": "Energy (J)",
    "optimum_ratio": "× optimum",
    "missed_bound_pct": "Bound (%)",
}


def comparison_page(comparison: Comparison) -> Page:
    parts = [
        _headlines(comparison),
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


def results_table(comparison: Comparison) -> pl.DataFrame:
    rows = []
    for result in comparison.results:
        low, high = result["missed_ci"] or (math.nan, math.nan)
        rows.append(
            point_cells(comparison, result["point"])
            | {"Policy": comparison.label(result["policy"]), "Missed (%)": result["missed_pct"]}
            | {"95% low": max(low, 0.0), "95% high": min(high, 100.0)}
            | {heading: result[key] for key, heading in DETAILS.items() if key in result}
        )
    return pl.DataFrame(rows)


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
        ratio = {"optimum_ratio": "Modelled delay over the optimum"}
        figures["optimum-ratio"] = against_load(comparison, ratio)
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
            {"energy": against_load(comparison, {"energy_j": "Energy for each task (J)"})},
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


def _provenance(comparison: Comparison) -> Part:
    first, last = comparison.seeds[0], comparison.seeds[-1]
    seeds = f"Seed {first}" if first == last else f"Seeds {first} to {last}"
    text = (
        f"{seeds}. The folder of this page holds the scenario (scenario.toml), the study"
        " (study.json) and every run (runs.parquet)."
    )
    paths = {"mobility": {"file"}, "workload": {"file"}}  # which are no business of a reader
    listing = comparison.scenario.model_dump_json(indent=2, exclude=paths)
    return provenance(text, comparison.versions, listing)
