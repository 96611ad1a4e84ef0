"""Central planners that assign each cycle's tasks to units by their modelled delay."""

import math
from abc import abstractmethod

import numpy as np

from offramp.arrays import Floats, Ints, Records
from offramp.arrays.kernels import kernel
from offramp.assignment.delay import DelayModel, unsuitable
from offramp.assignment.optimum import optimal_units
from offramp.assignment.qlearning import Sampling, explore
from offramp.models.observation import Route
from offramp.policies.base import BatchedPolicy, UnfitError, never_takes
from offramp.scenario.schema import Scenario


class Planner(BatchedPolicy):
    """Gives a unit to every task that has one in reach. Any other takes its first option."""

    window_s = 0.0
    sees_more: str | None = "all the tasks of a cycle"

    def check(self, scenario: Scenario) -> None:
        if reason := unsuitable(scenario):
            raise UnfitError(reason)

    def cautions(self, scenario: Scenario) -> list[str]:
        fixed = ["It minimises the modelled delay, whatever [objective] says."]
        return never_takes(scenario, ["edge"]) + (fixed if scenario.objective else [])

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self.model, self.rng = DelayModel(scenario), rng

    def choose_many(self, tasks: Records, options: Records) -> Ints:
        distance_m, option_of, rows, choices = _by_unit(np.asarray(options), self.model.units)
        if len(rows):
            tasks = np.asarray(tasks) if len(rows) == len(tasks) else np.asarray(tasks)[rows]
            choices[rows] = option_of[rows, self.assign(tasks, distance_m)]
        return choices

    @abstractmethod
    def assign(self, tasks: Records, distance_m: Floats) -> Ints:
        """A unit for each task. `distance_m` (tasks, units) is infinite for those out of reach."""


class Optimal(Planner):
    """The exact optimum of the modelled delay."""

    def assign(self, tasks: Records, distance_m: Floats) -> Ints:
        return optimal_units(self.model.cycle_at(distance_m, tasks["upload_kb"], tasks["work_gi"]))


class QLearning(Planner):
    """Learns each cycle afresh, from the nearest units, and takes the assignment it ends on."""

    def __init__(self, trials: int = 20_000) -> None:
        self.sampling = Sampling(trials)

    def assign(self, tasks: Records, distance_m: Floats) -> Ints:
        cycle = self.model.cycle_at(distance_m, tasks["upload_kb"], tasks["work_gi"])
        nearest = distance_m == distance_m.min(axis=1, keepdims=True)
        return explore(cycle, nearest, self.sampling, self.rng)[1]


@kernel
def _by_unit(options: Records, units: int) -> tuple[Floats, Ints, Ints, Ints]:
    """Distances for the tasks that reach a unit; options by unit; those tasks; first options."""
    tasks = len(options)
    distance_m, option_of = np.full((tasks, units), math.inf), np.zeros((tasks, units), np.int64)
    reached, first = np.zeros(tasks, np.bool_), np.zeros(tasks, np.int64)
    for task in range(tasks):
        for index in range(options.shape[1] - 1, -1, -1):
            option = options[task, index]
            if option.available:
                first[task] = index
            if option.available and option.route == Route.EDGE:
                distance_m[task, option.unit] = option.distance_m
                option_of[task, option.unit] = index
                reached[task] = True
    return distance_m[reached], option_of, np.flatnonzero(reached), first
