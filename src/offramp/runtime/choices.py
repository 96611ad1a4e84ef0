"""The steps of a choice that need no model."""

import math
from collections.abc import Sequence
from typing import Any


def safe_chances(task: Any, options: Sequence[Any], preferred: int | None) -> list[float]:
    """The preferred option if it is available, and otherwise the one with the best own record."""
    deadline_s = task.deadline_s if task.deadline_s > 0 else 1.0

    def risk(index: int) -> float:
        option = options[index]
        delay_s = max(option.own_delay_s, option.idle_delay_s)  # the first, if the second is NaN
        return -math.inf if index == preferred else option.own_missed_share + delay_s / deadline_s

    safest = min((index for index, option in enumerate(options) if option.available), key=risk)
    return [float(index == safest) for index in range(len(options))]


def with_exploration(chances: list[float], options: Sequence[Any], share: float) -> list[float]:
    each = share / sum(option.available for option in options)
    pairs = zip(chances, options, strict=True)
    return [(1 - share) * chance + each * option.available for chance, option in pairs]


def drawn(chances: Sequence[float], draw: float) -> int:
    """The option in whose part of [0, 1) the draw falls, as in the engine. −1 if none has one."""
    chosen = -1
    for index, chance in enumerate(chances):
        if chance > 0:
            chosen, draw = index, draw - chance
            if draw < 0:
                break
    return chosen
