"""The network inside the compiled loop, over one flat array of weights."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.kernels import inline_all, inline_vectorised
from offramp.engine.layout import topology_of
from offramp.engine.state import SHOWN
from offramp.models.foresight import (
    HEADS,
    INPUTS,
    LEAST_SIZE,
    MOST_LOG,
    Network,
    Scales,
    fleet_tasks_per_s,
    inputs,
)
from offramp.models.observation import Option, Route, Task
from offramp.models.topology import Topology
from offramp.policies.base import CompiledPolicy
from offramp.policies.choices import sample
from offramp.scenario.schema import Scenario

inline_all(inputs, fleet_tasks_per_s)

# The array holds the scales, the sharpness, where the prices begin, each route's weights, and any
# units' prices.
_INPUTS, _ROUTE = len(INPUTS), len(HEADS) * len(INPUTS)
_SHARPNESS = len(Scales._fields)
_FIRST_PRICE, _FIRST_ROUTE = _SHARPNESS + 1, _SHARPNESS + 2


def flatten(
    network: Network, topology: Topology, prices_s: Sequence[float] | Floats = ()
) -> Floats:
    network = network.for_topology(topology)
    head = [network.sharpness, _FIRST_ROUTE + network.weights.size]
    parts = (network.scales, head, network.weights.ravel(), prices_s)
    return np.concatenate(parts, dtype=np.float32)


class Frozen(CompiledPolicy):
    """foresight as trained, with neither forecasts nor tuning."""

    reads = (*SHOWN["estimates"], *SHOWN["context"])

    def __init__(self, network: Network) -> None:
        self.network = network

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self.start_in(topology_of(scenario))

    def start_in(self, topology: Topology) -> Self:
        self.topology, self.scratch_size = topology, len(topology.offers)
        self.weights = flatten(self.network, topology)
        return self

    def choose(self, task: Task, options: Sequence[Option]) -> int:
        weigh_options(self.weights, task, options, self.scratch)
        return sample(options, self.scratch, task.draw)


@inline_vectorised
def weigh_options(flat: Floats, task: Task, options: Sequence[Option], odds: Floats) -> None:
    """Fill `odds` with each option's chance, up to a common factor."""
    scales = Scales(flat[0], flat[1], flat[2], flat[3], flat[4], flat[5])
    tasks_per_s, least = fleet_tasks_per_s(options), np.float32(np.inf)
    for index in range(len(options)):
        if options[index].available:
            odds[index] = _cost(flat, scales, tasks_per_s, task, options[index])
            least = min(least, odds[index])
    for index in range(len(options)):
        behind = flat[_SHARPNESS] * (odds[index] - least)
        odds[index] = np.exp(-behind) if options[index].available and behind < MOST_LOG else 0


@inline_vectorised
def _cost(flat: Floats, scales: Scales, tasks_per_s: float, task: Task, option: Option) -> float:
    prices_s = flat[int(flat[_FIRST_PRICE]) :]
    price_s = prices_s[option.unit] if option.route == Route.EDGE and len(prices_s) else 0.0
    # Scaled as the task's own transmission is, so that a size that was not foreseen sways nothing.
    price_s *= max(task.upload_kb / scales.upload_kb, LEAST_SIZE)
    seen = inputs(task, option, scales, tasks_per_s, price_s)
    miss, upload, download, work, delay = _heads(flat[_FIRST_ROUTE + option.route * _ROUTE :], seen)
    miss_odds = _grown(miss)
    return (
        miss_odds / (1 + miss_odds)
        + _grown(upload) * task.upload_kb / scales.upload_kb
        + _grown(download) * task.download_kb / scales.download_kb
        + _grown(work) * task.work_gi / scales.work_gi
        + delay
        + scales.misses_per_j * option.energy_j
    )


@inline_vectorised
def _grown(head: float) -> float:
    return np.exp(np.float32(min(head, MOST_LOG)))


@inline_vectorised
def _heads(weights: Floats, seen: tuple[float, ...]) -> tuple[float, float, float, float, float]:
    """All in one pass, since indexing a tuple by a variable is slow in compiled code."""
    miss = upload = download = work = delay = 0.0
    for index, value in enumerate(seen):
        miss += value * weights[index]
        upload += value * weights[index + _INPUTS]
        download += value * weights[index + 2 * _INPUTS]
        work += value * weights[index + 3 * _INPUTS]
        delay += value * weights[index + 4 * _INPUTS]
    return miss, upload, download, work, delay
