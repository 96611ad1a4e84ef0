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
from offramp.engine.replication import Replication
from offramp.engine.tables import build_network
from offramp.messages.errors import InputError
from offramp.mobility.coverage import serving_units
from offramp.mobility.motion import locate_many
from offramp.models.actions import CPU_GIPS
from offramp.models.observation import NO_UNIT
from offramp.models.topology import NONE, Access, Amount, Discipline, Gateway, Offer, Select, When
from offramp.scenario.changes import BandwidthChange
from offramp.scenario.loader import ScenarioLike, load_scenario
from offramp.workload.requests import BLOCK_S

#: Longer stretches gain less from the extra deadline, but average the busy times away.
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
    if world.actions and world.actions.backlog_share:
        raise InputError(f"{world.name}: the bound does not cover backlog_share. Leave it out.")
    if world.divided:
        raise InputError(f"{world.name}: the bound does not cover tasks with parts. Leave it out.")
    replication, units = Replication(world, seed), len(world.sites)
    rows, workload = replication.layout.topology.rows(units), replication.workload
    resources = build_network(replication.layout, units).resources[:rows]
    blocks = range(int(world.warmup_s // BLOCK_S), math.ceil(world.duration_s / BLOCK_S))
    tasks = on_time = 0.0
    for first in range(0, len(blocks), BLOCKS_PER_STRETCH):
        some = np.concatenate([workload.block(n) for n in blocks[first:][:BLOCKS_PER_STRETCH]])
        some = some[(some["time_s"] >= world.warmup_s) & (some["time_s"] < world.duration_s)]
        if len(some):
            span_s = np.ptp(some["time_s"]) + some["deadline_s"].max()
            on_time += _most_on_time(
                _ways(replication, resources, some.view(np.recarray)), rows, span_s
            )
            tasks += len(some)
    return 100 * (1 - on_time / tasks) if tasks else math.nan


def _ways(replication: Replication, resources: Records, tasks: Records) -> list[_Way]:
    scenario, traffic, topology = (
        replication.scenario,
        replication.traffic,
        replication.layout.topology,
    )
    place, _ = locate_many(traffic.vehicles, tasks.vehicle, tasks.time_s)
    serving = serving_units(traffic.coverage, place.x_m, place.y_m)
    units, sizes = len(traffic.coverage.units), (tasks.upload_kb, tasks.work_gi, tasks.download_kb)
    gains = math.prod(max(c.factor, 1) for c in scenario.changes if isinstance(c, BandwidthChange))
    # The formula lets a window carry any amount if the one before was quiet, so it limits nothing.
    s_per_kb = resources.s_per_kb / gains * (resources.discipline != Discipline.FORMULA)
    s_per_kb[resources.replay != NONE] = 0  # a measured link may beat its bandwidth
    top_gips = np.nan_to_num(scenario.action_ranges[1, CPU_GIPS])
    # How many transfers a link carries at its full rate at once.
    abreast = np.maximum(resources.cells, 1.0)
    for name, kind in topology.resources.items():
        if kind.access == Access.DEDICATED:
            abreast[topology.rows_of(name, units)] = math.inf

    def way(offer: Offer) -> _Way:
        idle_s, uses = 0.0, []
        for step in topology.steps[offer.first_step : offer.end_step]:
            row, amount = step.row + serving.clip(0) * step.stride, sizes[step.amount]
            if step.amount == Amount.WORK:
                chosen_gips = top_gips if step.select == Select.OWN else 0.0
                idle_s += amount / max(topology.fastest(step.resource), chosen_gips)
                if step.select == Select.NEXT_SERVER:
                    uses.append(
                        (row, amount / (resources.servers * resources.slots * resources.speed)[row])
                    )
            elif step.when == When.ALWAYS:
                used_s = amount * s_per_kb[row]
                idle_s += used_s + resources.propagation_s[row]
                # A result may come down at any unit, so all their radios count as one.
                anywhere = step.stride and step.amount == Amount.OUTPUT
                used_s = used_s / abreast[row]
                uses.append((step.row, used_s / units) if anywhere else (row, used_s))
        reached = (serving != NO_UNIT) | (offer.gateway in (Gateway.NOT_NEEDED, Gateway.HELPER))
        return _Way(reached & (idle_s <= tasks.deadline_s), uses)

    return [way(offer) for offer in topology.numbered_offers if topology.plans[offer.route]]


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
