"""Drift plus penalty (Neely). Each task takes the option and action with the least

    expected cost + Σ weight × backlog × what the task adds to it,

summed over the route's links, its processor and the vehicle's battery. A weight is the usual 1 / V.
A backlog is the wait in the telemetry, plus a virtual one for recent load above a target. The
battery's is the charge that it lacks.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.kernels import inline
from offramp.engine.wiring import topology_of
from offramp.models import scalars
from offramp.models.actions import BACKLOG_SHARE, BAND_SHARE, SERVER_SHARE, UNSET, Action
from offramp.models.costs import chance
from offramp.models.objective import Objective, expected_cost, weights_from
from offramp.models.observation import Option, Route, Task
from offramp.models.topology import Topology
from offramp.policies.base import CompiledPolicy
from offramp.policies.choices import sample
from offramp.policies.levels import (
    CAPACITY_J,
    GIPS,
    HIGHEST,
    PROPAGATION_S,
    at_level,
    level_count,
    level_table,
    row_at,
    unused_backlog,
)
from offramp.policies.objectives import objective_cautions
from offramp.policies.rules import idle_estimates
from offramp.policies.training_range import TrainingRange
from offramp.scenario.schema import Scenario


class Constants(NamedTuple):
    """Costs are in missed tasks, and times in the applications' mean deadline."""

    link_weight: float = 3.0
    processor_weight: float = 1.0
    battery_weight: float = 10.0
    virtual_backlog: float = 1.0  # for each whole capacity of recent load above the target
    target_load: float = 0.6
    even_odds_at: float = 1.0  # the share of its deadline at which a miss is as likely as not
    sharpness: float = 15.0  # of the risk round that point
    temperature: float = 0.01  # scores this close are drawn, so that a fleet does not herd


# `weights` holds the constants, the mean deadline, each option's weight, a table of levels, and
# each application's objective.
_LINKS, _PROCESSOR, _BATTERY, _VIRTUAL, _TARGET, _EVEN, _SHARPNESS, _TEMPERATURE = range(8)
_DEADLINE_S, _WEIGHTS = range(8, 10)


class Lyapunov(CompiledPolicy):
    def __init__(
        self,
        constants: Constants,
        route_weights: Mapping[str, float],
        objective: Objective,
        trained: TrainingRange | None = None,
    ) -> None:
        self._constants, self._route_weights = constants, route_weights
        self._objective, self._trained = objective, trained or TrainingRange()

    def cautions(self, scenario: Scenario) -> list[str]:
        unlike = self._trained.cautions(scenario) + objective_cautions(self._objective, scenario)
        return idle_estimates(scenario) + unlike + unused_backlog(scenario)

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self.start_with(scenario, topology_of(scenario))

    def start_with(self, scenario: Scenario, topology: Topology) -> "Lyapunov":
        kinds, deadline_s = scenario.applications, scenario.mean_deadline_s
        weights = [self._route_weights.get(route, 1.0) for route in scenario.option_routes]
        objective = np.ravel(self._objective.in_misses().of(kinds))
        levels = level_table(scenario, topology)
        self.weights = np.concatenate([self._constants, [deadline_s], weights, levels, objective])
        self.scratch_size = 2 * len(weights)
        return self

    def choose(self, task: Task, options: Sequence[Option]) -> Action:
        numbers, scores, count = self.weights, self.scratch, len(options)
        least = math.inf
        for index in range(count):
            scores[index], scores[count + index] = _best_level(numbers, task, options, index)
            least = min(least, scores[index]) if options[index].available else least
        for index in range(count):
            scores[index] = math.exp(min(least - scores[index], 0.0) / numbers[_TEMPERATURE])
        chosen = sample(options, scores, task.draw)
        level, local = float(scores[count + chosen]), options[chosen].route == Route.LOCAL
        highest = numbers[_WEIGHTS + count + HIGHEST :]
        return Action(
            chosen,
            power_w=UNSET if local else level,
            cpu_gips=level if local else UNSET,
            server_share=highest[SERVER_SHARE],
            band_share=highest[BAND_SHARE],
            backlog_share=highest[BACKLOG_SHARE],
        )


@inline
def _best_level(
    numbers: Floats, task: Task, options: Sequence[Option], index: int
) -> tuple[float, float]:
    """An option's least score, and the power or speed that gives it."""
    option, table = options[index], numbers[_WEIGHTS + len(options) :]
    row, weight = table[row_at(index) :], numbers[_WEIGHTS + index]
    objective = weights_from(table[row_at(len(options)) :], task.application)
    if option.route == Route.DECLINE:
        return expected_cost(scalars, objective, 1.0, 0.0, task.deadline_s, 0.0), UNSET
    local, unit_s = option.route == Route.LOCAL, numbers[_DEADLINE_S]
    computing_s = task.work_gi / row[GIPS]
    sending_s = max(option.idle_delay_s - computing_s - row[PROPAGATION_S], 0.0)

    going_up = task.upload_kb / max(task.upload_kb + task.download_kb, 1e-9)
    links = max(option.upload_s + option.download_s - sending_s - row[PROPAGATION_S], 0.0) / unit_s
    links += going_up * _virtual(numbers, option.upload_share)
    links += (1 - going_up) * _virtual(numbers, option.download_share)
    processor = max(option.compute_s - computing_s, 0.0) / unit_s
    processor += _virtual(numbers, max(option.work_share, option.utilisation_pct / 100))
    per_sending_s = weight * numbers[_LINKS] * links / unit_s
    per_computing_s = weight * numbers[_PROCESSOR] * processor / unit_s
    capacity_j, per_j = table[CAPACITY_J], 0.0
    if capacity_j:
        per_j = numbers[_BATTERY] * (capacity_j - task.battery_j) / capacity_j**2

    best, best_level = math.inf, UNSET
    for step in range(level_count(table, option)):
        level, more_s, more_j = at_level(table, task, option, index, step)
        delay_s, energy_j = option.delay_s + more_s, option.energy_j + more_j
        risk = chance(scalars, numbers[_SHARPNESS] * (delay_s / task.deadline_s - numbers[_EVEN]))
        risk = 1.0 if capacity_j and energy_j > task.battery_j else risk
        score = expected_cost(scalars, objective, risk, delay_s, task.deadline_s, energy_j)
        score += per_sending_s * sending_s + per_computing_s * computing_s + per_j * energy_j
        score += (per_computing_s if local else per_sending_s) * more_s
        if score < best:
            best, best_level = score, level
    return best, best_level


@inline
def _virtual(numbers: Floats, load: float) -> float:
    return numbers[_VIRTUAL] * max(load - numbers[_TARGET], 0.0)
