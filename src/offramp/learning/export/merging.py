"""Python's scalar semantics on traced values: truth, arithmetic, and choosing between two things.

Every number is a double. Arrays work too, element by element.
"""

from functools import reduce
from numbers import Real
from typing import Any

import numpy as np

from offramp.learning.export.tracing import Value, constant, op

_NUMBERS = (Value, Real, np.ndarray)


class Maybe:
    """An object where `present` holds, and None elsewhere."""

    def __init__(self, present: Any, value: Any) -> None:
        self.present, self.value = present, value


class Either:
    """One of two objects. Each attribute is merged when it is first read."""

    def __init__(self, condition: Value, yes: Any, no: Any) -> None:
        self._sides = condition, yes, no

    def __getattr__(self, name: str) -> Any:
        condition, yes, no = self._sides
        setattr(self, name, merged := merge(condition, getattr(yes, name), getattr(no, name)))
        return merged


def is_traced(*things: Any) -> bool:
    return any(isinstance(thing, Value | Maybe) for thing in things)


def present(thing: Any) -> Any:
    """Whether it is not None."""
    return thing.present if isinstance(thing, Maybe) else thing is not None


def bare(thing: Any) -> Any:
    """For a use that Python would refuse of None, and that can therefore never meet it."""
    return thing.value if isinstance(thing, Maybe) else thing


def number(thing: Any) -> Value:
    thing = bare(thing)
    return thing.astype(np.float64) if isinstance(thing, Value) else constant(thing, np.float64)


def numeric(kind: str, *operands: Any) -> Value:
    return op(kind, *map(number, operands))


def truth(thing: Any) -> Any:
    if isinstance(thing, Maybe):
        return both(thing.present, thing.value)
    if not isinstance(thing, Value):
        return bool(thing)
    return thing if thing.dtype == bool else negation(numeric("Equal", thing, 0))


def negation(thing: Any) -> Any:
    holds = truth(thing)
    return _not(holds) if isinstance(holds, Value) else not holds


def both(*things: Any) -> Any:
    return _joined("And", [*map(truth, things)], decisive=False)


def either(*things: Any) -> Any:
    return _joined("Or", [*map(truth, things)], decisive=True)


def merge(condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no`."""
    if not isinstance(condition := truth(condition), Value):
        return yes if condition else no
    if yes is no or (isinstance(yes, Real) and isinstance(no, Real) and yes == no):
        return yes
    if yes is None or no is None or isinstance(yes, Maybe) or isinstance(no, Maybe):
        there, (yes, no) = merge(condition, present(yes), present(no)), (bare(yes), bare(no))
        return Maybe(there, no if yes is None else yes if no is None else merge(condition, yes, no))
    if _is_truth(yes) and _is_truth(no):  # runtimes have no Where for these
        return either(both(condition, yes), both(negation(condition), no))
    if isinstance(yes, _NUMBERS) and isinstance(no, _NUMBERS):
        return op("Where", condition, number(yes), number(no))
    if isinstance(yes, tuple | list) and isinstance(no, tuple | list) and len(yes) == len(no):
        items = [merge(condition, *pair) for pair in zip(yes, no, strict=True)]
        return getattr(yes, "_make", type(yes))(items)
    return Either(condition, yes, no)


def _is_truth(thing: Any) -> bool:
    return thing.dtype == bool if isinstance(thing, Value) else isinstance(thing, bool)


def _not(holds: Value) -> Value:
    return holds.operands[0] if holds.operator == "Not" else op("Not", holds)


def _joined(kind: str, truths: list[Any], *, decisive: bool) -> Any:
    if any(one is decisive for one in truths):
        return decisive
    traced = [one for one in truths if isinstance(one, Value)]
    return reduce(lambda a, b: op(kind, a, b), traced) if traced else not decisive
