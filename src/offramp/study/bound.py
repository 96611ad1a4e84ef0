"""A lower bound on the share of tasks that any policy misses, even one that knows the future.

A task that is on time took a route that is quick enough when idle, and used its links and servers
before its deadline. So the tasks of a stretch of time that are on time fit into the capacity of
that stretch and one deadline. Put any prices on those capacities: no policy has more tasks on time
than the capacities' worth plus what each task could gain at those prices. The prices are chosen
to make that small, and the bound holds whether or not they are the best.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from offramp.arrays import Bools, Floats, Ints, Records
from offramp.engine.building import build_world
from offramp.engine.state import ALL_EDGE, CELL, CLOUD, DOWN, FIRST_UNIT_POOL, FIRST_WLAN, LIVE, WAN
from offramp.errors import InputError
from offramp.mobility.coverage import serving_units
from offramp.mobility.motion import locate_many
from offramp.mobility.traffic import Traffic, build_traffic
from offramp.models.observation import NO_UNIT
from offramp.scenario.changes import BandwidthChange
from offramp.scenario.loading import ScenarioLike, load_scenario
from offramp.scenario.schema import Scenario
from offramp.workload.build import build_workload
from offramp.workload.requests import BLOCK_S

#: Longer stretches gain less from the extra deadline, but average the busy spells away.
BLOCKS_PER_STRETCH = 5
#: How softly a task's best route is taken while prices are sought.
SOFTNESS = 0.02


class _Way(NamedTuple):
    """One route, for every task of a stretch."""

    possible: Bools
    uses: list[tuple[Ints | int, Floats]]  # a resource, and the seconds of it that the task takes


def miss_bound_pct(
    scenario: ScenarioLike, *, settings: Mapping[str, Any] | None = None, seed: int = 0
) -> float:
    """No policy misses a smaller share of this seed's tasks."""
    world = load_scenario(scenario, settings)
    if world.edge.placement == "choice":
        raise InputError(f"{world.name}: the bound does not cover a choice of unit. Leave it out.")
    traffic = build_traffic(world, seed)
    workload = build_workload(world, traffic, seed)
    blocks = range(int(world.warmup_s // BLOCK_S), math.ceil(world.duration_s / BLOCK_S))
    tasks = on_time = 0.0
    for first in range(0, len(blocks), BLOCKS_PER_STRETCH):
        some = np.concatenate([workload.block(n) for n in blocks[first:][:BLOCKS_PER_STRETCH]])
        some = some[(some["time_s"] >= world.warmup_s) & (some["time_s"] < world.duration_s)]
        if len(some):
            span_s = np.ptp(some["time_s"]) + some["deadline_s"].max()
            on_time += _most_on_time(*_ways(world, traffic, some.view(np.recarray)), span_s)
            tasks += len(some)
    return 100 * (1 - on_time / tasks) if tasks else math.nan


def _ways(scenario: Scenario, traffic: Traffic, tasks: Records) -> tuple[list[_Way], int]:
    """Resources are numbered as the engine's links, then its pools."""
    world = build_world(scenario, traffic, room=1)
    links, pools = world.links[LIVE], world.pools[LIVE]
    place, _ = locate_many(traffic.vehicles, tasks.vehicle, tasks.time_s)
    serving = serving_units(traffic.coverage, place.x_m, place.y_m)
    covered, unit = serving != NO_UNIT, serving.clip(0)
    gains = (max(c.factor, 1) for c in scenario.changes if isinstance(c, BandwidthChange))
    # The formula lets a window carry any amount if the one before was quiet, so it limits nothing.
    s_per_kb = links.s_per_kb / math.prod(gains) * (scenario.links.model == "queue")

    def way(reached: Any, pool: Any, ups: list[Any], downs: list[Any]) -> _Way:
        hops = [(link, tasks.upload_kb) for link in ups] + [(n, tasks.download_kb) for n in downs]
        uses = [(link, size_kb * s_per_kb[link]) for link, size_kb in hops]
        idle_s = sum(used_s + links.propagation_s[link] for link, used_s in uses)
        at_edge = np.any(pool != CLOUD)
        fastest_gips = world.servers.core_gips[(world.servers.pool != CLOUD) == at_edge].max()
        if ups[0] is not CELL:
            # A result may come down at any unit, so all their radios count as one.
            uses[-1] = (FIRST_WLAN + DOWN, uses[-1][1] / len(scenario.sites))
        pool_gips = pools.servers[pool] * pools.cores[pool] * pools.core_gips[pool]
        uses.append((len(links) + pool, tasks.work_gi / pool_gips))
        return _Way(reached & (idle_s + tasks.work_gi / fastest_gips <= tasks.deadline_s), uses)

    radio, pooled = FIRST_WLAN + 2 * unit, scenario.edge.placement == "pool"
    ways = {
        "edge": way(
            covered, ALL_EDGE if pooled else FIRST_UNIT_POOL + unit, [radio], [radio + DOWN]
        ),
        "cloud-rsu": way(covered, CLOUD, [radio, WAN], [WAN + DOWN, radio + DOWN]),
        "cloud-cell": way(True, CLOUD, [CELL], [CELL + DOWN]),
        "local": _Way(tasks.work_gi / scenario.onboard.core_gips <= tasks.deadline_s, []),
    }
    return [ways[route] for route in scenario.options], len(links) + len(pools)


def _most_on_time(ways: list[_Way], resources: int, span_s: float) -> float:
    tasks = len(ways[0].possible)
    per_s = tasks / span_s  # so that prices are near 1

    def gains(prices: Floats) -> Floats:
        """(ways + 1, tasks). The last row is giving up."""
        paid = (per_s * sum(prices[what] * used_s for what, used_s in way.uses) for way in ways)
        kept = (
            np.where(way.possible, 1 - cost, -np.inf) for way, cost in zip(ways, paid, strict=True)
        )
        return np.array([*kept, np.zeros(tasks)])

    def softened(prices: Floats) -> tuple[float, Floats]:
        scaled = gains(prices) / SOFTNESS
        best = logsumexp(scaled, axis=0)
        slope = np.ones(resources)
        for way, chance in zip(ways, np.exp(scaled - best), strict=False):
            for what, used_s in way.uses:
                slope -= (
                    np.bincount(np.broadcast_to(what, tasks), chance * used_s, resources) / span_s
                )
        return prices.sum() + SOFTNESS * best.mean(), slope

    free = np.zeros(resources)
    found = minimize(
        softened, free, jac=True, bounds=[(0, None)] * resources, options={"maxiter": 40}
    )
    return min(tasks * prices.sum() + gains(prices).max(axis=0).sum() for prices in (free, found.x))
