"""The actor in compiled code, over one flat array of weights.

One network reads each option in turn, with the task and the option's route. Its outputs are the
option's logit, and for each quantity a place in its range, from 0 to 1. `learning/ppo.py` has the
same arithmetic for JAX.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offramp.arrays import Floats, Ints
from offramp.arrays.kernels import inline, inline_vectorised
from offramp.arrays.products import TILE_COLUMNS, TILE_ROWS, multiply
from offramp.models.actions import QUANTITIES
from offramp.models.agent_view import View
from offramp.models.networks import Weights

KIND, WIDTH = "ppo", TILE_COLUMNS
#: The array starts with the numbers of a task's fields, of an option's, and of the outputs.
_HEADS = 3
_ZERO = np.float32(0)


def flatten(actor: Weights, routes: Sequence[int] | Ints) -> Floats:
    """`routes` has each option's row of `route.bias`."""
    sizes = [len(actor[name]) for name in ("task.weight", "option.weight", "head.bias")]
    heads = np.column_stack([actor["head.weight"].T, actor["head.bias"]])
    first = actor["task.weight"], actor["option.weight"], actor["route.bias"][routes]
    parts = sizes, heads, actor["hidden.weight"], actor["hidden.bias"], *first
    return np.concatenate(parts, axis=None, dtype=np.float32)


def range_table(ranges: Mapping[str, Sequence[float]]) -> Floats:
    """For each quantity that the actor chooses: its place in `QUANTITIES`, and its two ends."""
    return np.array([(QUANTITIES.index(name), *ends) for name, ends in ranges.items()]).ravel()


def flat_size(view: View, options: int, quantities: int) -> int:
    rows = WIDTH + 1 + len(view.of_task) + len(view.of_option) + options
    return _HEADS + (1 + quantities) * (WIDTH + 1) + rows * WIDTH


def scratch_size(view: View) -> int:
    inputs = len(view.of_task) + len(view.of_option)
    return (view.options + 2 * TILE_ROWS) * WIDTH + TILE_ROWS * inputs


@inline_vectorised
def encode(flat: Floats, observation: Floats, options: int, scratch: Floats) -> None:
    """Leave each option's last hidden layer at the start of `scratch`, for `output`."""
    of_task, of_option = int(flat[0]), int(flat[1])
    second, rest = _matrix(flat[_HEADS + int(flat[2]) * (WIDTH + 1) :], WIDTH + 1, WIDTH)
    first, biases = _matrix(rest, of_task + of_option, WIDTH)
    hidden, spare = _matrix(scratch, options + TILE_ROWS, WIDTH)
    rows, spare = _matrix(spare, TILE_ROWS, of_task + of_option)
    signal, spare = _matrix(spare, TILE_ROWS, WIDTH)
    for top in range(0, options, TILE_ROWS):
        count = min(TILE_ROWS, options - top)
        for row in range(count):
            start = of_task + (top + row) * of_option
            for column in range(of_task):
                rows[row, column] = observation[column]
            for column in range(of_option):
                rows[row, of_task + column] = observation[start + column]
        multiply(rows, first, signal)
        for row in range(count):
            _rectify(signal[row], biases[(top + row) * WIDTH :])
        multiply(signal, second[:WIDTH], hidden[top:])
        for row in range(count):
            _rectify(hidden[top + row], second[WIDTH])


@inline_vectorised
def output(flat: Floats, scratch: Floats, option: int, head: int) -> float:
    weights, hidden = flat[_HEADS + head * (WIDTH + 1) :], scratch[option * WIDTH :]
    total = weights[WIDTH]
    for column in range(WIDTH):
        total += hidden[column] * weights[column]
    return total


@inline
def weigh(flat: Floats, scratch: Floats, mask: Any, odds: Floats) -> float:
    """Fill `odds` with each option's, which is 0 if it is masked, and return their sum."""
    highest, total = -math.inf, 0.0
    for index in range(len(odds)):
        odds[index] = output(flat, scratch, index, 0) if mask[index] else -math.inf
        highest = max(highest, odds[index])
    for index in range(len(odds)):
        odds[index] = np.exp(np.float32(odds[index] - highest))
        total += odds[index]
    return total


@inline
def set_quantity(ranges: Floats, nth: int, place: float, quantities: Floats) -> None:
    """To a place in the `nth` range of a `range_table`, unless that is NaN."""
    lowest, highest = ranges[3 * nth + 1], ranges[3 * nth + 2]
    if lowest <= highest:
        value = lowest + (highest - lowest) * max(place, 0.0)
        quantities[int(ranges[3 * nth])] = min(value, highest)


@inline_vectorised
def _rectify(signal: Floats, biases: Floats) -> None:
    for column in range(WIDTH):
        signal[column] = max(signal[column] + biases[column], _ZERO)


@inline
def _matrix(flat: Floats, rows: int, columns: int) -> tuple[Floats, Floats]:
    return flat[: rows * columns].reshape(rows, columns), flat[rows * columns :]
