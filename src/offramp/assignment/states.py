"""What an assigning network sees of a task (eq. 7): size, work, distances and arrival rates."""

import numpy as np

from offramp.arrays import Floats
from offramp.assignment.delay import Cycle, DelayModel
from offramp.compiled import kernel
from offramp.scenario.schema import Scenario

_FURTHEST_RANGES = 3.0  # a unit further off than this many arrival ranges reads as out of reach
# A forecast's count of tasks is a little off, and a network that leant on it would be too.
_ARRIVALS_WEIGHT = 0.5


class States:
    """Scales each input by the scenario's own nominal values, so that all lie near [−1, 1]."""

    def __init__(self, scenario: Scenario, model: DelayModel) -> None:
        kinds = scenario.applications.values()
        self._upload_kb = sum(kind.upload_kb * kind.share_pct / 100 for kind in kinds) or 1.0
        self._work_gi = sum(kind.work_gi * kind.share_pct / 100 for kind in kinds) or 1.0
        self._range_m = float(model.rule.arrival_range_m)
        self._utilisation_per_task = self._work_gi / (model.unit_gips * model.rule.cycle_s)

    def of(self, distance_m: Floats, upload_kb: Floats, work_gi: Floats) -> Floats:
        """(tasks, 2 + 2 × units), for all the tasks of one cycle."""
        size, work = upload_kb / self._upload_kb, work_gi / self._work_gi
        return _states(size, work, distance_m, self._range_m, self._utilisation_per_task)

    def of_cycle(self, cycle: Cycle) -> Floats:
        return self.of(cycle.distance_m, cycle.upload_kb, cycle.work_gi)


@kernel
def _states(
    size: Floats, work: Floats, distance_m: Floats, range_m: float, utilisation_per_task: Floats
) -> Floats:
    tasks, units = distance_m.shape
    states = np.empty((tasks, 2 + 2 * units), np.float32)
    states[:, 0], states[:, 1] = size - 1, work - 1
    for unit in range(units):
        arrivals = 0
        for task in range(tasks):
            arrivals += distance_m[task, unit] <= range_m
            states[task, 2 + unit] = min(distance_m[task, unit] / range_m, _FURTHEST_RANGES) - 1
        utilisation = arrivals * utilisation_per_task[unit]
        states[:, 2 + units + unit] = _ARRIVALS_WEIGHT * (utilisation - 1)
    return states
