"""What a topology's routes can do when nothing else is going on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from offramp.models.topology import Amount, Resource, Scope, Step, Topology, When


class Nominal(NamedTuple):
    """Of one route."""

    up_s: float  # propagation
    down_s: float
    s_per_kb: float  # over all its links one way
    s_per_gi: float
    s_per_task: float  # between typical tasks when it is full, or 0 if that is not known
    per_slack: float = 0.0  # the inverse of how long tasks can wait on it, which a model knows

    def delay_s(self, upload_kb: float, download_kb: float, work_gi: float) -> float:
        sending_s = (upload_kb + download_kb) * self.s_per_kb
        return self.up_s + self.down_s + sending_s + work_gi * self.s_per_gi


def nominal_routes(topology: Topology, sizes: Sequence[float]) -> dict[str, Nominal]:
    """`sizes` are a typical task's upload, download and work."""
    found = {}
    for route in topology.plans:
        up_s = down_s = s_per_kb = s_per_gi = 0.0
        for step in usual_steps(topology, route):
            used = topology.resources[step.resource]
            if step.amount == Amount.WORK:
                s_per_gi += 1 / used.speed
            elif step.amount == Amount.INPUT:
                up_s += used.propagation_s
                s_per_kb += used.s_per_kb * used.overhead
            else:
                down_s += used.propagation_s
        found[route] = Nominal(
            up_s, down_s, s_per_kb, s_per_gi, 1 / _room(topology, route, sizes, {})
        )
    return found


def usual_steps(topology: Topology, route: str) -> list[Step]:
    """Those that every task takes unless its vehicle moves on."""
    return [one for one in topology.plans[route] if one.when in (When.ALWAYS, When.HELPER_NEAR)]


def holding_s(resource: Resource, step: Step, sizes: Sequence[float]) -> float:
    """How long a task would keep all of one such link or pool to itself."""
    if step.amount == Amount.WORK:
        return sizes[2] / (resource.capacity or resource.speed)
    return sizes[step.amount == Amount.OUTPUT] * resource.s_per_kb * resource.overhead


def total_tasks_per_s(topology: Topology, sizes: Sequence[float]) -> float:
    """About how many typical tasks the shared resources can take, if vehicles spread evenly."""
    taken: dict[str, float] = {}
    total = 0.0
    for route in topology.plans:
        if (room := _room(topology, route, sizes, taken)) < math.inf:
            total += room
            for step in usual_steps(topology, route):
                taken[step.resource] = taken.get(step.resource, 0.0) + room
    return total


def _room(topology: Topology, route: str, sizes: Sequence[float], taken: dict[str, float]) -> float:
    """In tasks a second. What each vehicle has of its own sets no limit."""
    room = math.inf
    for step in usual_steps(topology, route):
        used = topology.resources[step.resource]
        if used.scope <= Scope.UNIT and not used.is_private:
            copies = _units(topology) if used.scope == Scope.UNIT else max(used.cells, 1)
            if held_s := holding_s(used, step, sizes):
                room = min(room, max(copies / held_s - taken.get(step.resource, 0.0), 1e-9))
    return room


def _units(topology: Topology) -> float:
    """Counted by their servers. The first model format did not record those."""
    usual, unusual = topology.resources["servers"], topology.exceptions.get("servers", {})
    others = topology.resources["edge"].servers - sum(one.servers for one in unusual.values())
    return len(unusual) + others / usual.servers if usual.servers else 1.0
