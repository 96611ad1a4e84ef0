"""Small steps that compiled policies have in common."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offramp.arrays import Floats, Index
from offramp.arrays.intrinsics import either
from offramp.arrays.kernels import compile_as, inline, inline_vectorised
from offramp.models import scalars
from offramp.models.costs import bounded_exp, chance, ranked
from offramp.models.objective import counts_only_misses, expected_cost, task_cost, weights_from
from offramp.models.observation import Option, Route


def inline_costs(*functions: Callable[..., Any]) -> None:
    """Let kernels call these functions of a model, and the parts that all costs are made of."""
    for function in functions:
        inline_vectorised(function)


inline_costs(scalars.minimum, scalars.maximum, scalars.where)
# Weights have single precision, in which exp is quicker.
compile_as(scalars.exp, lambda power: np.exp(np.float32(power)))
inline_costs(
    counts_only_misses, expected_cost, task_cost, weights_from, ranked, bounded_exp, chance
)


@inline
def least(options: Sequence[Option], costs: Floats) -> int:
    """The cheapest available option: of equal routes the first, of equal units the nearest."""
    best, lowest = -1, math.inf
    for index in range(len(options)):
        option = options[index]
        if not option.available:
            continue
        cost = float(costs[Index(index)])
        better = (best < 0) | (cost < lowest)
        if best >= 0 and cost == lowest and option.route == options[best].route:
            better = option.distance_m < options[best].distance_m
        best, lowest = either(better, index, best), either(better, cost, lowest)
    return best


@inline
def sample(options: Sequence[Option], odds: Floats, draw: float) -> int:
    """An available option, with chances in proportion to `odds`, by a uniform `draw`."""
    total = 0.0
    for index in range(len(options)):
        total += odds[index] if options[index].available else 0.0
    chosen, left = -1, draw * total
    for index in range(len(options)):
        if options[index].available:  # once nothing is left, that stays so
            chosen = either((chosen < 0) | (left >= 0), index, chosen)
            left -= odds[index]
    return chosen


@inline
def balanced_split(
    options: Sequence[Option], index: int, lowest: float, highest: float
) -> tuple[float, float]:
    """The fraction to send by an option so that both parts would end together, and that time."""
    away = options[index]
    for place in range(len(options) if lowest < 1 else 0):
        own = options[place]
        if own.route == Route.LOCAL and away.route not in (Route.LOCAL, Route.DECLINE):
            wait_s, both_s = away.delay_s - away.idle_delay_s, own.idle_delay_s + away.idle_delay_s
            fraction = min(max((own.delay_s - wait_s) / max(both_s, 1e-12), lowest), highest)
            kept_s = own.delay_s - fraction * own.idle_delay_s if fraction < 1 else 0.0
            return fraction, max(kept_s, wait_s + fraction * away.idle_delay_s)
    return highest, away.delay_s
