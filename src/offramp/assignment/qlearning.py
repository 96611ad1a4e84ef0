"""Q-learning over one cycle: a state is a task, and an action sends it to a unit."""

import math
from dataclasses import dataclass

import numpy as np

from offramp.arrays import Floats, Ints
from offramp.arrays.kernels import kernel
from offramp.assignment.delay import Cycle, marginal_wait_s

#: Rewards are delay saved, in these shares of a cycle: milliseconds when it lasts 25 ms.
_REWARD_UNITS_PER_CYCLE = 25.0


@dataclass(frozen=True)
class Sampling:
    trials: int = 1000  # the paper's E
    rate: float = 0.1  # α
    discount: float = 0.9  # γ
    #: The paper updates Q only when a move saves time, so a crowded unit's value never falls.
    learn_from_losses: bool = True


def explore(
    cycle: Cycle, q: Floats, sampling: Sampling, rng: np.random.Generator
) -> tuple[Floats, Ints, Ints]:
    """Start from the best units by `q` (tasks, units), try random moves, and keep those that gain.

    Returns the new table, the assignment reached, and the task of each trial.
    """
    q = np.array(q, float)
    units = best_units(q, cycle.distance_m)
    tasks = rng.integers(len(units), size=sampling.trials + 1)
    rules = float(sampling.rate), float(sampling.discount), sampling.learn_from_losses
    _try_moves(cycle, q, units, tasks, rng.random(sampling.trials), *rules)
    return q, units, tasks[:-1]


def best_units(scores: Floats, distance_m: Floats) -> Ints:
    return np.where(distance_m < math.inf, scores, -math.inf).argmax(axis=1)


@kernel
def _try_moves(
    cycle: Cycle,
    q: Floats,
    units: Ints,
    tasks: Ints,
    draws: Floats,
    rate: float,
    discount: float,
    learn_from_losses: bool,
) -> None:
    own_s = cycle.transmission_s + cycle.computation_s
    given = np.bincount(units, minlength=q.shape[1])
    in_reach, reach = np.empty(q.shape, np.int64), np.zeros(len(q), np.int64)
    for (task, unit), distance_m in np.ndenumerate(cycle.distance_m):
        if distance_m < math.inf:
            in_reach[task, reach[task]] = unit
            reach[task] += 1

    for trial, draw in enumerate(draws):
        task, following = int(tasks[trial]), int(tasks[trial + 1])
        old, new = int(units[task]), in_reach[task, int(draw * reach[task])]
        saved_s = 0.0
        if new != old:
            saved_s += own_s[task, old] + marginal_wait_s(cycle, old, given[old] - 1)
            saved_s -= own_s[task, new] + marginal_wait_s(cycle, new, given[new])
        if saved_s > 0 or learn_from_losses:
            prospect = -math.inf
            for nth in range(reach[following]):
                prospect = max(prospect, q[following, in_reach[following, nth]])
            reward = saved_s * _REWARD_UNITS_PER_CYCLE / cycle.length_s
            q[task, new] += rate * (reward + discount * prospect - q[task, new])
        if saved_s > 0:
            units[task] = new
            given[old] -= 1
            given[new] += 1
