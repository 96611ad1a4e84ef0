"""The modelled delay of a cycle's tasks (eq. 1 of Wu et al.), which planners minimise.

A task's delay is its transmission and computation, which depend on the task and its unit, and two
waits, which depend on how many of the cycle's tasks that unit is given.
"""

import math
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Ints, Records
from offramp.arrays.kernels import inline, kernel
from offramp.engine.tables import build_network
from offramp.engine.wiring import layout_of
from offramp.messages.errors import InputError
from offramp.mobility.coverage import Coverage, map_coverage, nearest_unit, squared_distance
from offramp.models.cycles import Nominal
from offramp.models.estimator import shannon_rate_kb_per_s
from offramp.models.observation import NO_UNIT
from offramp.models.topology import KB_PER_MBIT
from offramp.scenario.crossing import CrowdTasks
from offramp.scenario.schema import Scenario

PARTS = ("transmission_s", "computation_s", "transmission_wait_s", "computation_wait_s")
#: Past this utilisation a queue's wait follows its tangent, and so stays finite and convex.
TANGENT_FROM = 0.8
MOST_UNITS = 128


class Cycle(NamedTuple):
    """The tasks of one instant, each of which has a unit in reach."""

    upload_kb: Floats  # (tasks,)
    work_gi: Floats
    distance_m: Floats  # (tasks, units), infinite where the unit is not an option
    transmission_s: Floats  # (tasks, units), likewise
    computation_s: Floats  # (tasks, units)
    link_s: float  # how long the mean task occupies a unit's radio
    server_s: Floats  # (units,), and its servers
    length_s: float


def unsuitable(scenario: Scenario) -> str | None:
    """Why the scenario has no cycles to assign, if it has none."""
    if not isinstance(scenario.workload, CrowdTasks):
        return f'{scenario.name} has no cycles of tasks to assign. Set workload.kind = "crowd".'
    if "edge" not in scenario.options or scenario.edge.choices < 2:
        return (
            f"{scenario.name} gives tasks no choice of unit."
            ' Set edge.placement = "choice", and edge.choices to 2 or more.'
        )
    if scenario.links.wlan.modelled or scenario.links.wlan.measured:
        return (
            f"{scenario.name}'s radio has a channel, an access or a handover, which the modelled"
            " delay of an assignment leaves out. Use links.wlan.shannon."
        )
    if len(scenario.sites) > MOST_UNITS:
        return (
            f"{scenario.name} has over {MOST_UNITS} units, the most that tasks are assigned among."
        )
    return None


def only_assigns(scenario: Scenario) -> bool:
    """Whether every decision is the choice of a unit for a cycle's task."""
    return scenario.options == ["edge"] and not unsuitable(scenario)


class DelayModel:
    """A scenario's units, radio and servers as they stand before any of its changes."""

    def __init__(self, scenario: Scenario) -> None:
        if reason := unsuitable(scenario):
            raise InputError(reason)
        assert isinstance(scenario.workload, CrowdTasks)
        self.rule, self.coverage = scenario.workload, map_coverage(scenario)
        self.units, self.wrap_m = len(scenario.sites), float(self.coverage.grid[0].wrap_m)
        edge, sites, wlan_mbps = scenario.edge, scenario.sites, scenario.links.wlan.bandwidth_mbps
        self._radio = np.asarray(build_network(layout_of(scenario), self.units).constants)
        self._choices = edge.choices
        self._wlan_kb_per_s = wlan_mbps * KB_PER_MBIT
        self._queue_kb_per_s = min(self.rule.modelled_link_mbps, wlan_mbps) * KB_PER_MBIT
        self._core_gips = np.array([site.core_gips or edge.core_gips for site in sites], float)
        cores = [(site.servers or edge.servers) * (site.cores or edge.cores) for site in sites]
        self.unit_gips = self._core_gips * cores
        kinds = scenario.applications.values()
        upload_kb = sum(kind.upload_kb * kind.share_pct / 100 for kind in kinds) or 1.0
        work_gi = sum(kind.work_gi * kind.share_pct / 100 for kind in kinds) or 1.0
        utilisation = work_gi / (self.unit_gips * self.rule.cycle_s)
        self.nominal = Nominal(upload_kb, work_gi, self.rule.arrival_range_m, utilisation)

    def cycle(
        self, x_m: Floats, y_m: Floats, upload_kb: Floats, work_gi: Floats
    ) -> tuple[Cycle, Ints]:
        """The cycle of the tasks sent from these places, and which rows have a unit in reach."""
        distance_m = self.distances_m(x_m, y_m)
        rows = np.flatnonzero(distance_m.min(axis=1) < math.inf)
        return self.cycle_at(distance_m[rows], upload_kb[rows], work_gi[rows]), rows

    def distances_m(self, x_m: Floats, y_m: Floats) -> Floats:
        """(places, units): to the units that the engine would offer, and infinite to the rest."""
        return _distances_m(self.coverage, self._choices, np.array(x_m), np.array(y_m))

    def cycle_at(self, distance_m: Floats, upload_kb: Floats, work_gi: Floats) -> Cycle:
        upload_kb, work_gi, tasks = np.array(upload_kb), np.array(work_gi), max(len(work_gi), 1)
        return Cycle(
            upload_kb,
            work_gi,
            distance_m,
            transmission_s=_sending_s(self._radio, self._wlan_kb_per_s, distance_m, upload_kb),
            computation_s=work_gi[:, None] / self._core_gips,
            link_s=float(upload_kb.sum()) / tasks / self._queue_kb_per_s,
            server_s=work_gi.sum() / tasks / self.unit_gips,
            length_s=float(self.rule.cycle_s),
        )


@kernel
def _distances_m(coverage: Coverage, choices: int, x_m: Floats, y_m: Floats) -> Floats:
    distance_m = np.full((len(x_m), len(coverage.units)), np.inf)
    for row in range(len(x_m)):
        unit = NO_UNIT
        for _ in range(choices):
            unit = nearest_unit(coverage, x_m[row], y_m[row], unit)
            if unit == NO_UNIT:
                break
            distance_m[row, unit] = math.sqrt(squared_distance(coverage, unit, x_m[row], y_m[row]))
    return distance_m


@kernel
def _sending_s(radio: Records, most_kb_per_s: float, distance_m: Floats, size_kb: Floats) -> Floats:
    sending_s = np.full(distance_m.shape, np.inf)
    for (task, unit), apart_m in np.ndenumerate(distance_m):
        if apart_m < math.inf:
            kb_per_s = most_kb_per_s
            if radio[0].shannon_kb_per_s:
                kb_per_s = min(shannon_rate_kb_per_s(radio[0], float(apart_m)), kb_per_s)
            sending_s[task, unit] = size_kb[task] / kb_per_s
    return sending_s


@inline
def wait_s(service_s: float, tasks: int, cycle_s: float) -> float:
    """The M/M/1 wait of each of `tasks` a cycle."""
    utilisation = tasks * service_s / cycle_s
    curved = min(utilisation, TANGENT_FROM)
    return service_s * (curved / (1 - curved) + (utilisation - curved) / (1 - curved) ** 2)


@inline
def marginal_wait_s(cycle: Cycle, unit: int, tasks: int) -> float:
    """What one more task adds to the total wait at a unit that has `tasks`."""
    added_s = 0.0
    for service_s in (cycle.link_s, cycle.server_s[unit]):
        added_s += (tasks + 1) * wait_s(service_s, tasks + 1, cycle.length_s)
        added_s -= tasks * wait_s(service_s, tasks, cycle.length_s)
    return added_s


@kernel
def delay_parts(cycle: Cycle, units: Ints) -> Floats:
    """(tasks, PARTS), when task i goes to `units[i]`."""
    given = np.bincount(units, minlength=len(cycle.server_s))
    parts = np.empty((len(units), len(PARTS)))
    for task, unit in enumerate(units):
        parts[task, 0] = cycle.transmission_s[task, unit]
        parts[task, 1] = cycle.computation_s[task, unit]
        parts[task, 2] = wait_s(cycle.link_s, given[unit], cycle.length_s)
        parts[task, 3] = wait_s(cycle.server_s[unit], given[unit], cycle.length_s)
    return parts
