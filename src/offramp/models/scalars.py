"""NumPy's functions for single numbers: the `xp` of a decision that is called or compiled.

NumPy's own take a microsecond in Python, and its `where` allocates in a kernel. The first argument
of `minimum` and `maximum` may be NaN.
"""

import math


def exp(power: float) -> float:
    return math.exp(power)


def minimum(value: float, most: float) -> float:
    return most if value > most else value


def maximum(value: float, least: float) -> float:
    return least if value < least else value


def where(condition: bool, yes: float, no: float) -> float:
    return yes if condition else no
