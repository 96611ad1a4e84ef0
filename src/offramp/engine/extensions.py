"""What only some scenarios use: radios, measured links, time slots, aborts, actions and the like.

The loop is compiled for each kind of world that it meets: basic, extended, or with tasks that have
parts too. What a kind lacks is left out, and costs it nothing.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from numba import types

from offramp.arrays import Record
from offramp.arrays.compiler import register
from offramp.engine.state import World

F = TypeVar("F", bound=Callable[..., Any])

#: A time this many slots past the start of one still counts as its start.
_ROUNDING = 1e-9


def extension(otherwise: Any = None, of: str = "radios") -> Callable[[F], F]:
    """As `inline`, for a function of a world.

    Where its field `of` is None, `otherwise` is run in its place, or is its constant result.
    """
    field = World._fields.index(of)

    def decorate(function: F) -> F:
        @wraps(function)
        def either(world: World, *others: Any) -> Any:
            chosen = otherwise if world[field] is None else function
            return chosen(world, *others) if callable(chosen) else chosen

        def pick(world: Any, *_: Any) -> Any:
            return otherwise if world.members[of] == types.none else function

        register(either, pick)
        return cast(F, either)

    return decorate


@extension(lambda world, time_s: time_s)
def next_slot_s(world: World, time_s: float) -> float:
    """The first time from then on at which anything can happen."""
    slot_s = world.rules[0].slot_s
    return math.ceil(time_s / slot_s - _ROUNDING) * slot_s if slot_s else time_s


@extension(lambda world, outcome: outcome.time_s + outcome.deadline_s)
def expiry_s(world: World, outcome: Record) -> float:
    """The last time at which a task can end on time."""
    time_s, slot_s = outcome.time_s + outcome.deadline_s, world.rules[0].slot_s
    return math.floor(time_s / slot_s + _ROUNDING) * slot_s if slot_s else time_s
