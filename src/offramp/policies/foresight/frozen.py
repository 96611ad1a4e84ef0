"""The network inside the compiled loop, over one flat array of weights."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.kernels import inline, inline_vectorised, lean_kernel
from offramp.engine.state import SHOWN
from offramp.engine.wiring import layout_of
from offramp.models import scalars
from offramp.models.actions import BACKLOG_SHARE, BAND_SHARE, FRACTION, SERVER_SHARE, UNSET, Action
from offramp.models.capacities import Nominal
from offramp.models.costs import MOST_LOG
from offramp.models.foresight import (
    HEADS,
    INPUTS,
    Network,
    Scales,
    cost,
    fleet_tasks_per_s,
    inputs,
    softened,
    tolls,
)
from offramp.models.layout import Layout
from offramp.models.objective import Weights, expected_cost, weights_from
from offramp.models.observation import Option, Route, Task
from offramp.policies.base import CompiledPolicy
from offramp.policies.choices import inline_costs, sample
from offramp.policies.foresight.actions import (
    Goal,
    Part,
    best_fraction,
    best_level,
    goal_for,
    split_cost,
)
from offramp.policies.foresight.heads import WIDTH, heads_of, padded
from offramp.policies.levels import HIGHEST, LOWEST, level_table
from offramp.scenario.schema import Scenario

inline_costs(cost, fleet_tasks_per_s, inputs, softened, tolls)

# The array holds the scales, these numbers, each option's slopes and `Nominal`, each application's
# weights, any table of levels, and any units' prices.
_SHARPNESS, _DOUBT, _BATTERY_PRICE, _LEVELS_AT, _PRICES_AT, _FIRST_OPTION = range(5, 11)
_NOMINAL = len(HEADS) * WIDTH
_OPTION, _IDLE = _NOMINAL + len(Nominal._fields), INPUTS.index("idle")


def flatten(
    network: Network, scenario: Scenario, layout: Layout, prices_s: Sequence[float] | Floats = ()
) -> Floats:
    topology = layout.topology
    slopes = padded(network.slopes(topology)).reshape(-1, _NOMINAL)
    by_option = np.hstack([slopes, network.nominal(topology)]).ravel()
    weights = np.ravel(network.objective.in_misses().of(layout.applications))
    levels = level_table(scenario, topology) if network.acts else np.zeros(0)
    levels_at = _FIRST_OPTION + len(by_option) + len(weights)
    numbers = network.sharpness, network.doubt_per_s, network.battery_price
    head = [*network.scales, *numbers, levels_at * network.acts, levels_at + len(levels)]
    return np.concatenate([head, by_option, weights, levels, prices_s], dtype=np.float32)


class Frozen(CompiledPolicy):
    """foresight as trained, with neither forecasts nor tuning."""

    _reads = (*SHOWN["estimates"], *SHOWN["context"])

    def __init__(self, network: Network) -> None:
        self.network = network

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self.start_in(scenario, layout_of(scenario))

    def start_in(self, scenario: Scenario, layout: Layout) -> Self:
        self.scenario, self.layout = scenario, layout
        self.scratch_size = 3 * len(layout.topology.offers)
        self.weights = flatten(self.network, scenario, layout)
        return self

    def choose(self, task: Task, options: Sequence[Option]) -> Action:
        flat, odds, count = self.weights, self.scratch, len(options)
        weigh_options(flat, task, options, odds)
        chosen = sample(options, odds, task.draw)
        if not flat[_LEVELS_AT]:
            return Action(chosen)
        highest, local = (
            flat[int(flat[_LEVELS_AT]) + HIGHEST :],
            options[chosen].route == Route.LOCAL,
        )
        return Action(
            chosen,
            power_w=UNSET if local else odds[count + chosen],
            cpu_gips=odds[count + chosen] if local else UNSET,
            server_share=highest[SERVER_SHARE],
            band_share=highest[BAND_SHARE],
            backlog_share=highest[BACKLOG_SHARE],
            fraction=odds[2 * count + chosen],
        )


@inline_vectorised
def weigh_options(flat: Floats, task: Task, options: Sequence[Option], odds: Floats) -> None:
    """Fill `odds` with each option's chance, up to a common factor."""
    if flat[_LEVELS_AT]:
        _cost_with_actions(flat, task, options, odds)
    else:
        weights, tasks_per_s = _weights(flat, task, options), fleet_tasks_per_s(options)
        for index in range(len(options)):
            option = options[index]
            if option.available:
                heads = _heads(flat, task, option, index, tasks_per_s)
                odds[index] = cost(
                    scalars, task, option, _scales(flat), heads, weights, _later_gi(task)
                )
    least = np.float32(np.inf)
    sharpness = softened(flat[_SHARPNESS] + 0.0, flat[_DOUBT], task.telemetry_age_s)
    for index in range(len(options)):
        least = min(least, odds[index]) if options[index].available else least
    for index in range(len(options)):
        behind = np.float32(sharpness) * (odds[index] - least)
        odds[index] = np.exp(-behind) if options[index].available and behind < MOST_LOG else 0


@lean_kernel
def _cost_with_actions(flat: Floats, task: Task, options: Sequence[Option], costs: Floats) -> None:
    """After the options' costs come their levels, and then their fractions."""
    table, count, tasks_per_s = (
        flat[int(flat[_LEVELS_AT]) :],
        len(options),
        fleet_tasks_per_s(options),
    )
    goal = goal_for(table, task, _weights(flat, task, options), flat[_BATTERY_PRICE])
    splits, home = table[LOWEST + FRACTION] != UNSET, Part(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for turn in range(2):  # the vehicle's own processor first, since a split needs it
        for index in range(count):
            option, local = options[index], options[index].route == Route.LOCAL
            if not option.available or local == (turn == 1):
                continue
            level = fraction = UNSET
            if option.route == Route.DECLINE:
                least = expected_cost(
                    scalars, goal.weights, 1.0, option.delay_s, task.deadline_s, 0.0
                )
            else:
                level, part, nominal = _parts(flat, goal, task, option, index, tasks_per_s)
                least, home = split_cost(goal, task, part, part, 1.0), nominal if local else home
                if splits and not local:
                    fraction, least = best_fraction(table, goal, task, part, home)
            costs[index], costs[count + index], costs[2 * count + index] = least, level, fraction


@inline
def _parts(
    flat: Floats, goal: Goal, task: Task, option: Option, index: int, tasks_per_s: float
) -> tuple[float, Part, Part]:
    """The best level, the option at that level, and the option as it is shown."""
    heads = _heads(flat, task, option, index, tasks_per_s)
    each = tolls(scalars, task, _scales(flat), heads, _later_gi(task))
    miss_per_s = flat[_FIRST_OPTION + index * _OPTION + _IDLE] / task.deadline_s
    toll = each[0] + each[1] + each[2] + heads[4] + 0.0
    known = heads[0] + 0.0, miss_per_s, option.delay_s, option.idle_delay_s, option.energy_j
    table = flat[int(flat[_LEVELS_AT]) :]
    level, part = best_level(table, goal, task, option, index, Part(*known, toll), each)
    return level, part, Part(*known, toll + goal.per_j * option.energy_j)


@inline_vectorised
def _heads(flat: Floats, task: Task, option: Option, index: int, tasks_per_s: float) -> Any:
    own, prices_s = flat[_FIRST_OPTION + index * _OPTION :], flat[int(flat[_PRICES_AT]) :]
    price_s = prices_s[option.unit] if option.route == Route.EDGE and len(prices_s) else 0.0
    known = own[_NOMINAL:]
    nominal = Nominal(known[0], known[1], known[2], known[3], known[4], known[5])
    seen = inputs(
        scalars, task, option, _scales(flat), nominal, tasks_per_s, price_s, _later_gi(task)
    )
    return heads_of(own, seen)


@inline
def _scales(flat: Floats) -> Scales:
    return Scales(flat[0], flat[1], flat[2], flat[3], flat[4])


@inline
def _weights(flat: Floats, task: Task, options: Sequence[Option]) -> Weights:
    return weights_from(flat[_FIRST_OPTION + len(options) * _OPTION :], task.application)


@inline
def _later_gi(task: Task) -> float:
    return task.work_gi - task.subtask_gi if task.subtask else 0.0
