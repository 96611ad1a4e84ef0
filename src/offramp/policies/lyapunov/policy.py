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
from offramp.models.actions import (
    BACKLOG_SHARE,
    BAND_SHARE,
    CPU_GIPS,
    POWER_W,
    QUANTITIES,
    SERVER_SHARE,
    UNSET,
    Action,
)
from offramp.models.costs import chance
from offramp.models.objective import Objective, expected_cost, weights_from
from offramp.models.observation import Option, Route, Task
from offramp.models.topology import KB_PER_MBIT, Amount, Topology, When
from offramp.policies.base import CompiledPolicy
from offramp.policies.choices import sample
from offramp.policies.objectives import objective_cautions
from offramp.policies.rules import idle_estimates
from offramp.policies.training_range import TrainingRange
from offramp.scenario.schema import Scenario

#: A power or a speed is the best of this many, which lie closer together at the low end.
LEVELS = 16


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


# `weights` holds the constants, these, a row for each option, and each application's objective.
_LINKS, _PROCESSOR, _BATTERY, _VIRTUAL, _TARGET, _EVEN, _SHARPNESS, _TEMPERATURE = range(8)
_DEADLINE_S, _CAPACITY_J, _NOMINAL_W, _LOWEST = range(8, 12)
_HIGHEST = _LOWEST + len(QUANTITIES)
_ROWS = _HIGHEST + len(QUANTITIES)
_WEIGHT, _GIPS, _PROPAGATION_S, _CELLULAR, _SEND_W, _WIDTH_MHZ, _TOP_MBPS, _ROW = range(8)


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
        if scenario.actions and scenario.actions.backlog_share:
            unlike.append("It always takes the highest backlog_share, and so does not use it.")
        return idle_estimates(scenario) + unlike

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self.start_with(scenario, topology_of(scenario))

    def start_with(self, scenario: Scenario, topology: Topology) -> "Lyapunov":
        kinds, battery = scenario.applications, scenario.onboard.battery
        deadline_s = sum(kind.deadline_s * kind.share_pct for kind in kinds.values()) / 100
        rows = [
            (self._route_weights.get(route, 1.0), *_nominal(scenario, topology, route))
            for route in scenario.option_routes
        ]
        self.weights = np.concatenate(
            [
                self._constants,
                (
                    deadline_s,
                    battery.capacity_j if battery else 0,
                    scenario.nominal_action[POWER_W],
                ),
                np.fmax(scenario.action_ranges, UNSET).ravel(),
                np.ravel(rows),
                np.ravel(self._objective.in_misses().of(kinds)),
            ]
        )
        self.scratch_size = 2 * len(rows)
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
        return Action(
            chosen,
            power_w=UNSET if local else level,
            cpu_gips=level if local else UNSET,
            server_share=numbers[_HIGHEST + SERVER_SHARE],
            band_share=numbers[_HIGHEST + BAND_SHARE],
            backlog_share=numbers[_HIGHEST + BACKLOG_SHARE],
        )


@inline
def _best_level(
    numbers: Floats, task: Task, options: Sequence[Option], index: int
) -> tuple[float, float]:
    """An option's least score, and the power or speed that gives it."""
    option, row = options[index], numbers[_ROWS + index * _ROW :]
    objective = weights_from(numbers[_ROWS + len(options) * _ROW :], task.application)
    if option.route == Route.DECLINE:
        return expected_cost(scalars, objective, 1.0, 0.0, task.deadline_s, 0.0), UNSET
    local, unit_s = option.route == Route.LOCAL, numbers[_DEADLINE_S]
    computing_s = task.work_gi / row[_GIPS]
    sending_s = max(option.idle_delay_s - computing_s - row[_PROPAGATION_S], 0.0)

    going_up = task.upload_kb / max(task.upload_kb + task.download_kb, 1e-9)
    links = max(option.upload_s + option.download_s - sending_s - row[_PROPAGATION_S], 0.0) / unit_s
    links += going_up * _virtual(numbers, option.upload_share)
    links += (1 - going_up) * _virtual(numbers, option.download_share)
    processor = max(option.compute_s - computing_s, 0.0) / unit_s
    processor += _virtual(numbers, max(option.work_share, option.utilisation_pct / 100))
    per_sending_s = row[_WEIGHT] * numbers[_LINKS] * links / unit_s
    per_computing_s = row[_WEIGHT] * numbers[_PROCESSOR] * processor / unit_s
    capacity_j, per_j = numbers[_CAPACITY_J], 0.0
    if capacity_j:
        per_j = numbers[_BATTERY] * (capacity_j - task.battery_j) / capacity_j**2

    quantity = CPU_GIPS if local else POWER_W
    lowest, highest = numbers[_LOWEST + quantity], numbers[_HIGHEST + quantity]
    best, best_level = math.inf, UNSET
    for step in range(1 if lowest == UNSET else LEVELS):
        level, more_s, more_j = UNSET, 0.0, 0.0
        if lowest != UNSET:
            level = min(lowest + (highest - lowest) * (step / (LEVELS - 1)) ** 2, highest)
            if local:
                more_s = task.work_gi / level - computing_s
                more_j = option.energy_j * ((level / row[_GIPS]) ** 2 - 1)
            else:
                more_s, more_j = _at_power(row, task, option, level / numbers[_NOMINAL_W])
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


@inline
def _at_power(row: Floats, task: Task, option: Option, boost: float) -> tuple[float, float]:
    """The further seconds and joules of an upload at a multiple of the nominal power."""
    mbps = max(task.cell_up_mbps if row[_CELLULAR] else option.wlan_up_mbps, 1e-6)
    snr = 2 ** (mbps / row[_WIDTH_MHZ]) - 1  # as if the rate were Shannon's
    boosted_mbps = min(row[_WIDTH_MHZ] * math.log2(1 + boost * snr), row[_TOP_MBPS])
    mbit = task.upload_kb / KB_PER_MBIT
    nominal_s, boosted_s = mbit / mbps, mbit / max(boosted_mbps, 1e-6)
    return boosted_s - nominal_s, row[_SEND_W] * (boost * boosted_s - nominal_s)


def _nominal(scenario: Scenario, topology: Topology, route: str) -> tuple[float, ...]:
    """An option's row, after its weight."""
    plan = topology.plans[route]
    gips, propagation_s = 1.0, 0.0
    for step in plan:
        resource = topology.resources[step.resource]
        gips = resource.speed if step.amount == Amount.WORK else gips
        propagation_s += resource.propagation_s * (step.when == When.ALWAYS)
    first = topology.resources[plan[0].resource] if plan else None
    if not first or not (radio := scenario.radios.get(first.link)) or not radio.budget:
        return gips, propagation_s, 0, 0, 0, 0
    channel = first.link == "cell", first.vehicle_w, radio.budget.width_mhz, radio.bandwidth_mbps
    return gips, propagation_s, *channel
