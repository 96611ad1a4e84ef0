"""Schema: a quantity that is a number, or a distribution from which each task draws its own."""

from statistics import fmean
from typing import Any, Self

import numpy as np
from pydantic import PlainSerializer, ValidatorFunctionWrapHandler, WrapValidator

from offramp.arrays import Floats

_FORMS = "Give a number, { between = [low, high] }, { one_of = [a, b] } or { exponential = mean }."


class Distribution(float):
    """As a number it is its mean, so it serves wherever a nominal value is wanted."""

    form: str
    values: tuple[float, ...]

    def __new__(cls, form: str, values: tuple[float, ...]) -> Self:
        self = super().__new__(cls, fmean(values))
        self.form, self.values = form, values
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Distribution, (self.form, self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Distribution) and self.table == other.table

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.form, self.values))

    @property
    def table(self) -> dict[str, Any]:
        """As a scenario writes it."""
        return {self.form: self.values[0] if self.form == "exponential" else list(self.values)}

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        if self.form == "between":
            return rng.uniform(self.values[0], self.values[1], count)
        if self.form == "one_of":
            return rng.choice(self.values, count)
        return rng.exponential(self.values[0], count)


def greatest(quantity: float) -> float:
    """The most that can be drawn. Of an exponential, all but one draw in 20,000 are less."""
    if not isinstance(quantity, Distribution):
        return quantity
    return max(quantity.values) * (10 if quantity.form == "exponential" else 1)


def _read(given: Any, number: ValidatorFunctionWrapHandler) -> float:
    given = _written(given)
    if isinstance(given, list):
        raise ValueError(f"a list could be a range or a set. {_FORMS}")
    if not isinstance(given, dict):
        return float(number(given))
    match list(given.items()):
        case [("between", [low, high])]:
            if number(low) > number(high):
                raise ValueError(f"between runs from {low:g} down to {high:g}. Swap them.")
            return Distribution("between", (number(low), number(high)))
        case [("one_of", [_, *_] as values)]:
            return Distribution("one_of", tuple(map(number, values)))
        case [("exponential", mean)]:
            return Distribution("exponential", (number(mean),))
    raise ValueError(f"{given!r:.60} is no distribution. {_FORMS}")


def _written(quantity: Any) -> Any:
    return quantity.table if isinstance(quantity, Distribution) else quantity


#: Annotations of a number that may be a distribution. Its limits hold for every value given.
READ, WRITE = WrapValidator(_read), PlainSerializer(_written)
