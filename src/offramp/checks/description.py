"""A scenario in plain words."""

from collections.abc import Iterable
from textwrap import fill
from typing import SupportsInt

import numpy as np

from offramp.checks.loads import Demand, pools_gips
from offramp.checks.mechanisms import mechanism_topics
from offramp.checks.objective import describe_objective
from offramp.checks.parts import describe_parts
from offramp.engine.wiring import topology_of
from offramp.mobility.traffic import Traffic
from offramp.scenario.replayed import ReplayedTasks
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import ReplayedTrace, StaticDevices, Town

_PLACEMENTS = {
    "serving": "Each unit serves its own vehicles.",
    "pool": "All units take tasks in turn.",
    "choice": "A task chooses among the nearest {choices}, listed {order}.",
}


def describe(
    scenario: Scenario,
    traffic: Traffic,
    covered_pct: float,
    demand: Demand,
    on_links: dict[str, str],
) -> list[str]:
    """`on_links` has further paragraphs, by topic."""
    age_s, edge = scenario.telemetry_age_s, scenario.edge
    ranges_m = _span(site.range_m or scenario.rsus.range_m for site in scenario.sites)
    at_edge, others = (topology := topology_of(scenario)).resources["edge"], pools_gips(topology)
    names = {"cloud": "the cloud"} | {f"tiers.{name}.servers": name for name in scenario.tiers}
    cloud = "".join(f", and {names[key]} {others[key]:,.0f} GIPS" for key in names if key in others)
    order = "by unit" if scenario.edge_order == "unit" else "nearest first"
    topics = {
        "Traffic": _traffic(scenario, traffic),
        "Units": f"{count(len(scenario.sites), 'roadside unit')} with a range of {ranges_m} m. "
        f"Vehicles are in range {covered_pct:.1f}% of the time.",
        "Tasks": f"About {demand.tasks_per_s:,.1f} a second, bringing {demand.work_gips:,.0f} GIPS "
        f"of work and {demand.upload_mbps:,.1f} Mbit/s of uploads. " + _source(scenario),
        "Servers": f"The edge has {at_edge.capacity:,.0f} GIPS in "
        f"{count(at_edge.servers, 'server')}{cloud}. "
        f"{_PLACEMENTS[edge.placement].format(choices=edge.choices, order=order)}",
        "Links": _links(scenario),
        **on_links,
        **mechanism_topics(scenario),
        **describe_parts(scenario),
        "Run": f"{scenario.duration_s:g} s, of which the first {scenario.warmup_s:g} s are not "
        f"counted. Options: {', '.join(scenario.options)}. "
        f"Telemetry is {f'{age_s:g} s old when sent' if age_s else 'live'}.",
    } | ({"Cost": describe_objective(scenario)} if scenario.objective else {})
    return [
        fill(text, 100, initial_indent=f"{topic:9}", subsequent_indent=9 * " ")
        for topic, text in topics.items()
    ]


def count(number: SupportsInt, noun: str) -> str:
    return f"{int(number):,} {noun}{'s' * (int(number) != 1)}"


def some_of(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:5]) + (f" and {len(listed) - 5:,} more" if len(listed) > 5 else "")


def _span(values: Iterable[float]) -> str:
    ordered = sorted(set(values))
    return f"{ordered[0]:g}" + (f" to {ordered[-1]:g}" if len(ordered) > 1 else "")


def _traffic(scenario: Scenario, traffic: Traffic) -> str:
    who = count(len(traffic.vehicles.movers), "vehicle")
    if walkers := len(traffic.pedestrians.movers):
        who += f" and {count(walkers, 'pedestrian')}"
    road, trace = scenario.mobility, traffic.trace
    if isinstance(road, StaticDevices):
        width_m, height_m = (np.ptp(traffic.vehicles.legs[axis]) for axis in ("x_m", "y_m"))
        return f"{who} standing still, within {width_m:,.0f} m by {height_m:,.0f} m."
    if isinstance(road, Town):
        return (
            f"{who} in a town of {road.blocks[0]} by {road.blocks[1]} blocks of {road.block_m:g} m."
        )
    if not (isinstance(road, ReplayedTrace) and trace):
        return f"{who} on a {road.kind} road {traffic.coverage.grid[0].wrap_m:,.0f} m long."
    width_m, height_m = np.ptp(trace.vehicles.x_m), np.ptp(trace.vehicles.y_m)
    periods_s = _span(
        float(f"{own_s:.3g}") for own_s in np.unique(trace.vehicles.periods_s(trace.period_s))
    )
    return (
        f"{who} in {road.file.name}, from {trace.start_s:.12g} s to {trace.end_s:.12g} s, sampled "
        f"every {periods_s} s. Up to {traffic.census.vehicles.max():,} drive at a time, "
        f"within {width_m:,.0f} m by {height_m:,.0f} m."
    )


def _source(scenario: Scenario) -> str:
    if isinstance(scenario.workload, ReplayedTasks):
        return f"They are replayed from {scenario.workload.file.name}."
    return f"Applications: {some_of(scenario.applications)}."


def _links(scenario: Scenario) -> str:
    links = scenario.links
    names = {"each unit's radio": links.wlan, "backhaul": links.backhaul}
    tiers = [(name, tier.link) for name, tier in scenario.tiers.items()]
    rates = [
        f"{name} as measured" if link.measured else f"{name} {link.bandwidth_mbps:,g}"
        for name, link in [*names.items(), ("WAN", links.wan), ("cellular", links.cell), *tiers]
        if link
    ]
    model = "Real queues" if links.model == "queue" else "EdgeCloudSim's windowed formula"
    if any(link.modelled for link in scenario.radios.values()):
        model += ", and radios whose top rates are given"
    latencies = [
        f" Propagation to {name} takes {1000 * seconds:,g} ms each way, {tier.access} included."
        for name, tier in scenario.tiers.items()
        if (seconds := getattr(links, tier.access).propagation_s + tier.link.propagation_s)
    ]
    return f"{model}. In Mbit/s: {', '.join(rates)}." + "".join(latencies)
