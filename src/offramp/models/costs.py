"""Every model decides by giving each option a cost, of which the least is best.

A cost is one function without branches, over the functions of a module `xp`. The engine compiles
it and the runtime calls it with `scalars`, batches use NumPy, and an export traces it.
"""

from typing import Any

#: The costs of an available option that cannot be judged, and of one that is not available.
UNJUDGED, MASKED = 1e30, 3e38
#: Keeps exp finite.
MOST_LOG = 30.0


def ranked(xp: Any, cost: Any, available: Any) -> Any:
    """A NaN comes after every number, and a masked option after that."""
    return xp.where(available, xp.where(cost < UNJUDGED, cost, UNJUDGED), MASKED)


def bounded_exp(xp: Any, power: Any) -> Any:
    return xp.exp(xp.minimum(power, MOST_LOG))


def chance(xp: Any, log_odds: Any) -> Any:
    odds = bounded_exp(xp, log_odds)
    return odds / (1 + odds)
