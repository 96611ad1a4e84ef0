"""Small steps that compiled policies have in common."""

import math
from collections.abc import Sequence

from offramp.arrays import Floats
from offramp.compiled import inline
from offramp.models.observation import Option


@inline
def least(options: Sequence[Option], costs: Floats, draw: float) -> int:
    """The available option that costs least, which overwrites `costs`.

    Of equal routes it takes the first. Of a route's equal units it draws one, since their order
    means nothing and every vehicle would crowd the first.
    """
    best, lowest = -1, math.inf
    for index in range(len(options)):
        if options[index].available and (best < 0 or costs[index] < lowest):
            best, lowest = index, costs[index]
    route = options[best].route
    if best + 1 == len(options) or options[best + 1].route != route:
        return best
    for index in range(len(options)):
        costs[index] = options[index].route == route and costs[index] == lowest
    return sample(options, costs, draw)


@inline
def sample(options: Sequence[Option], odds: Floats, draw: float) -> int:
    """An available option, with chances in proportion to `odds`, by a uniform `draw`."""
    total = 0.0
    for index in range(len(options)):
        total += odds[index] if options[index].available else 0.0
    chosen, left = -1, draw * total
    for index in range(len(options)):
        if options[index].available and (chosen < 0 or left >= 0):
            chosen, left = index, left - odds[index]
    return chosen
