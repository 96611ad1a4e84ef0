"""What a scenario's tasks ask of its servers and links, on average."""

from dataclasses import dataclass

import numpy as np

from offramp.scenario.infrastructure import Link
from offramp.scenario.replayed import ReplayedTasks
from offramp.scenario.schema import Scenario
from offramp.workload.requests import BLOCK_S, Workload

_BLOCKS = 30  # of a longer run, this many are drawn, evenly spread


@dataclass(frozen=True)
class Demand:
    tasks_per_s: float
    work_gips: float
    upload_mbps: float


def measure_demand(scenario: Scenario, workload: Workload) -> Demand:
    """The rates after the warm-up."""
    first, last = scenario.warmup_s // BLOCK_S, np.ceil(scenario.duration_s / BLOCK_S) - 1
    totals, span_s = np.zeros(3), 0.0
    for number in np.unique(np.linspace(first, last, _BLOCKS).round().astype(int)).tolist():
        from_s = max(number * BLOCK_S, scenario.warmup_s)
        until_s = min((number + 1) * BLOCK_S, scenario.duration_s)
        tasks = workload.block(number)
        tasks = tasks[(tasks.time_s >= from_s) & (tasks.time_s < until_s)]
        totals += len(tasks), tasks.work_gi.sum(), tasks.upload_kb.sum() * 8 / 1000
        span_s += until_s - from_s
    return Demand(*(totals / span_s).tolist())


def edge_gips(scenario: Scenario) -> float:
    edge = scenario.edge
    return sum(
        (site.servers or edge.servers)
        * (site.cores or edge.cores)
        * (site.core_gips or edge.core_gips)
        for site in scenario.sites
    )


def cloud_gips(scenario: Scenario) -> float:
    cloud = scenario.cloud
    reachable = any(option.startswith("cloud") for option in scenario.options)
    return cloud.servers * cloud.cores * cloud.core_gips if cloud and reachable else 0.0


def demand_warnings(scenario: Scenario, demand: Demand) -> list[str]:
    warnings = []
    if not demand.tasks_per_s:
        warnings.append(
            "Few tasks or none are created after the warm-up. Raise load or duration_s."
        )
    supply_gips = cloud_gips(scenario) + edge_gips(scenario) * ("edge" in scenario.options)
    if demand.work_gips > supply_gips and "local" not in scenario.options:
        warnings.append(
            f"Tasks bring {demand.work_gips:,.0f} GIPS of work and the servers can do "
            f"{supply_gips:,.0f}, so every policy will miss many."
        )
    nominal = {} if isinstance(scenario.workload, ReplayedTasks) else scenario.applications
    for name, application in nominal.items():
        if (least_s := _least_delay_s(scenario, name)) > application.deadline_s:
            warnings.append(
                f"A typical {name} task needs {least_s:.3g} s by its quickest route with nothing "
                f"in its way, and its deadline is {application.deadline_s:g} s."
            )
    return warnings


def _least_delay_s(scenario: Scenario, name: str) -> float:
    task, links = scenario.applications[name], scenario.links
    megabits = (task.upload_kb + task.download_kb) * 8 / 1000
    cloud = scenario.cloud.core_gips if scenario.cloud else 0.0
    routes: dict[str, tuple[float, list[Link | None]]] = {
        "edge": (max(s.core_gips or scenario.edge.core_gips for s in scenario.sites), [links.wlan]),
        "cloud-rsu": (cloud, [links.wlan, links.wan]),
        "cloud-cell": (cloud, [links.cell]),
        "local": (scenario.onboard.core_gips, []),
    }
    return min(
        task.work_gi / core_gips
        + sum(megabits / link.bandwidth_mbps + 2 * link.propagation_s for link in path if link)
        for core_gips, path in map(routes.__getitem__, scenario.options)
    )
