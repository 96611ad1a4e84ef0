"""EdgeCloudSim's discipline for links: an M/M/1 delay, from the load of the last window."""

import math

import numpy as np

from offramp.arrays import Record, Records
from offramp.arrays.intrinsics import rarely
from offramp.arrays.kernels import inline
from offramp.engine.state import WINDOW_S, World
from offramp.models.topology import Discipline, Topology
from offramp.scenario.schema import Scenario

#: A transfer that would take longer is dropped.
LONGEST_S = 7.5
#: The share of all tasks that each link expects before it has seen any. A tier's is as the WAN's.
EXPECTED_SHARE = {"wlan": 0.40, "backhaul": 0.35, "wan": 0.15, "cell": 0.10}
#: In each window the backhaul also carries this much control traffic for each vehicle.
CONTROL_MESSAGES, CONTROL_KB = 5, 25


def set_first_estimates(
    resources: Records, topology: Topology, scenario: Scenario, fleet: int
) -> None:
    kinds, units = scenario.applications.values(), len(scenario.sites)
    shares = np.array([kind.share_pct / 100 for kind in kinds])
    up_kb, down_kb = shares @ [(kind.upload_kb, kind.download_kb) for kind in kinds]
    tasks_per_s = scenario.load * fleet * shares @ [1 / (kind.interval_s or 1) for kind in kinds]
    for name, kind in topology.resources.items():
        if kind.discipline == Discipline.FORMULA:
            links = resources[topology.rows_of(name, units)]
            share = EXPECTED_SHARE.get(kind.link, EXPECTED_SHARE["wan"])
            links.gap_s = links.usable_gap_s = len(links) / (tasks_per_s * share)
            links.mean_kb = links.usable_mean_kb = up_kb if name.endswith("uplink") else down_kb
            links.formula_stale, links.carries_control = True, kind.link == "backhaul"


@inline
def formula_times_s(link: Record) -> tuple[float, float]:
    """1/(μ − λ) as a wait and 1/μ. The wait is infinite if the transfer would be dropped."""
    if rarely(link.formula_stale):
        service_s = link.mean_kb * link.s_per_kb * link.slowdown
        wait_s = service_s**2 / (link.gap_s - service_s) if service_s < link.gap_s else math.inf
        link.formula_wait_s = wait_s if wait_s + service_s <= LONGEST_S else math.inf
        link.formula_service_s, link.formula_stale = service_s, False
    return link.formula_wait_s, link.formula_service_s


@inline
def count_attempt(link: Record, size_kb: float, accepted: bool) -> None:
    link.window_transfers += 1
    link.window_kb += size_kb
    if accepted:
        link.usable_gap_s, link.usable_mean_kb = link.gap_s, link.mean_kb


@inline
def close_windows(world: World) -> None:
    rules, resources = world.rules[0], world.network.resources
    smoothed = world.clock[0].now_s > rules.warmup_s
    for row in range(world.broadcasts.shape[1] if rules.formula else 0):
        if resources[row].discipline == Discipline.FORMULA:
            _close_window(resources[row], world.frames[0].vehicles, smoothed)
            formula_times_s(resources[row])  # now, while the processor can foresee it


@inline
def _close_window(link: Record, vehicles: float, smoothed: bool) -> None:
    """Make the window that has just ended the estimate of the link's load."""
    link.formula_stale = True
    if link.carries_control:
        link.window_transfers += CONTROL_MESSAGES * vehicles
        link.window_kb += CONTROL_KB * vehicles
    if link.window_transfers == 0:
        link.gap_s, link.mean_kb = link.usable_gap_s, link.usable_mean_kb
        return
    gap_s = WINDOW_S / link.window_transfers
    if smoothed and gap_s > link.gap_s:
        gap_s = link.gap_s + (gap_s - link.gap_s) / 4
    link.gap_s, link.mean_kb = gap_s, link.window_kb / link.window_transfers
    link.window_transfers = link.window_kb = 0
