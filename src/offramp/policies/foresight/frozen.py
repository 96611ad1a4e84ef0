"""The network inside the compiled loop, over one flat array of weights."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.kernels import inline_vectorised
from offramp.engine.state import SHOWN
from offramp.engine.wiring import layout_of
from offramp.models import scalars
from offramp.models.costs import MOST_LOG
from offramp.models.foresight import (
    HEADS,
    INPUTS,
    LIMITS,
    Network,
    cost,
    fleet_tasks_per_s,
    inputs,
    scales_from,
)
from offramp.models.layout import Layout
from offramp.models.objective import weights_from
from offramp.models.observation import Option, Route, Task
from offramp.policies.base import CompiledPolicy
from offramp.policies.choices import inline_costs, sample
from offramp.scenario.schema import Scenario

inline_costs(cost, fleet_tasks_per_s, inputs, scales_from)

# The array holds the sharpness, the scales, where the prices start, each option's slopes, each
# application's weights, and any units' prices.
_INPUTS, _OPTION = len(INPUTS), len(HEADS) * len(INPUTS)
_PRICES_AT, _FIRST_OPTION = 6, 7


def flatten(network: Network, layout: Layout, prices_s: Sequence[float] | Floats = ()) -> Floats:
    slopes = network.slopes(layout.topology).ravel()
    weights = np.ravel(network.objective.in_misses().of(layout.applications))
    head = [network.sharpness, *network.scales, _FIRST_OPTION + len(slopes) + len(weights)]
    return np.concatenate([head, slopes, weights, prices_s], dtype=np.float32)


class Frozen(CompiledPolicy):
    """foresight as trained, with neither forecasts nor tuning."""

    _reads = (*SHOWN["estimates"], *SHOWN["context"])

    def __init__(self, network: Network) -> None:
        self.network = network

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self.start_in(layout_of(scenario))

    def start_in(self, layout: Layout) -> Self:
        self.layout, self.scratch_size = layout, len(layout.topology.offers)
        self.weights = flatten(self.network, layout)
        return self

    def choose(self, task: Task, options: Sequence[Option]) -> int:
        weigh_options(self.weights, task, options, self.scratch)
        return sample(options, self.scratch, task.draw)


@inline_vectorised
def weigh_options(flat: Floats, task: Task, options: Sequence[Option], odds: Floats) -> None:
    """Fill `odds` with each option's chance, up to a common factor."""
    scales, tasks_per_s = scales_from(flat[1:]), fleet_tasks_per_s(options)
    weights = weights_from(flat[_FIRST_OPTION + len(options) * _OPTION :], task.application)
    prices_s, least = flat[int(flat[_PRICES_AT]) :], np.float32(np.inf)
    for index in range(len(options)):
        option = options[index]
        if option.available:
            price_s = prices_s[option.unit] if option.route == Route.EDGE and len(prices_s) else 0.0
            seen = inputs(scalars, task, option, scales, tasks_per_s, price_s)
            heads = _heads(flat[_FIRST_OPTION + index * _OPTION :], seen)
            odds[index] = cost(scalars, task, option, scales, heads, weights)
            least = min(least, odds[index])
    for index in range(len(options)):
        behind = flat[0] * (odds[index] - least)
        odds[index] = np.exp(-behind) if options[index].available and behind < MOST_LOG else 0


@inline_vectorised
def _heads(slopes: Floats, seen: tuple[float, ...]) -> tuple[np.float32, ...]:
    """All in one pass, since indexing a tuple by a variable is slow in compiled code."""
    miss = upload = download = work = delay = np.float32(0)
    for index, raw in enumerate(seen):
        value = np.float32(min(raw, LIMITS[index]))
        miss += value * slopes[index]
        upload += value * slopes[index + _INPUTS]
        download += value * slopes[index + 2 * _INPUTS]
        work += value * slopes[index + 3 * _INPUTS]
        delay += value * slopes[index + 4 * _INPUTS]
    return miss, upload, download, work, delay
