"""Adam on a small dense network, compiled so that it is quick enough to run between decisions."""

import numpy as np

from offramp.arrays import Floats, Ints
from offramp.arrays.kernels import inline, kernel
from offramp.arrays.products import TILE_COLUMNS, TILE_ROWS, multiply
from offramp.models.networks import Weights, parts

BATCH_ROWS = 64
LEARNING_RATE = 0.001
_MEAN_DECAY, _SQUARE_DECAY, _EPSILON = 0.9, 0.999, 1e-8
_NEGLIGIBLE = 1e-30  # a moment left to decay further turns subnormal, and that is slow


def tune(
    weights: Weights, inputs: Floats, targets: Floats, batches: Ints, *, classify: bool = False
) -> dict[str, Floats]:
    """New weights after a step on each of `batches` (steps, rows), which index the two tables.

    The loss is the mean squared error or, to `classify`, the cross entropy with `targets`.
    """
    names = list(parts(weights, "layer"))
    padded = {key: _padded(table) for key, table in weights.items()}
    padded["layer0.weight"] = padded["layer0.weight"][: _round_up(inputs.shape[1], TILE_ROWS)]
    matrices, biases = (tuple(padded[f"{n}.{part}"] for n in names) for part in ("weight", "bias"))
    inputs, targets = (np.ascontiguousarray(table, np.float32) for table in (inputs, targets))
    _descend(matrices, biases, inputs, targets, batches, classify)
    return {key: padded[key][*map(slice, table.shape)].copy() for key, table in weights.items()}


def _padded(table: Floats) -> Floats:
    """To whole tiles. The zeros get no slope, so they stay zero."""
    padded = np.zeros([_round_up(size, TILE_COLUMNS) for size in table.shape], np.float32)
    padded[*map(slice, table.shape)] = table
    return padded


@inline
def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple


@kernel
def _descend(
    matrices: tuple[Floats, ...],
    biases: tuple[Floats, ...],
    inputs: Floats,
    targets: Floats,
    batches: Ints,
    classify: bool,
) -> None:
    steps, size = batches.shape
    widths = [len(matrices[0])] + [len(bias) for bias in biases]
    signals = [np.zeros((_round_up(size, TILE_ROWS), width), np.float32) for width in widths]
    errors = [np.zeros_like(signal) for signal in signals]
    # For each table of weights: its slope, and Adam's running mean and mean square of that.
    matrix_slopes = [np.zeros((3, *matrix.shape), np.float32) for matrix in matrices]
    bias_slopes = [np.zeros((3, len(bias)), np.float32) for bias in biases]
    transposes = [matrix.T.copy() for matrix in matrices]
    transposes[-1] = transposes[-1][: targets.shape[1]]
    # A vehicle's tasks have equal inputs and lie side by side. Equal rows share one pass.
    twins, slots = np.arange(len(inputs)), np.full(len(inputs), -1)
    for row in range(1, len(inputs)):
        if np.array_equal(inputs[row], inputs[row - 1]):
            twins[row] = twins[row - 1]

    for step, batch in enumerate(batches):
        rows = _round_up(_gather(batch, twins, slots, inputs, signals[0]), TILE_ROWS)
        for depth, bias in enumerate(biases):
            multiply(signals[depth][:rows], matrices[depth], signals[depth + 1])
            _activate(signals[depth + 1][:rows], bias, depth + 1 < len(biases))
        _loss_slope(batch, twins, slots, signals[-1], targets, classify, errors[-1][:rows])
        # The rate falls to zero. At a steady rate the last steps' jitter moves dozens of tasks.
        rate = LEARNING_RATE * (1 - step / steps)
        for depth in range(len(biases) - 1, -1, -1):
            signal, error = signals[depth][:rows], errors[depth + 1][:rows]
            multiply(signal.T, error, matrix_slopes[depth][0])
            _sum_rows(error, bias_slopes[depth][0])
            if depth:
                _transpose(matrices[depth], transposes[depth])
                multiply(error, transposes[depth], errors[depth])
                _mask(errors[depth], signal)
            _adam(matrices[depth], matrix_slopes[depth], rate, step + 1)
            _adam(biases[depth], bias_slopes[depth], rate, step + 1)


@inline
def _gather(batch: Ints, twins: Ints, slots: Ints, inputs: Floats, distinct: Floats) -> int:
    """Copy out a batch's distinct inputs, note the slot of each, and count them."""
    rows = 0
    for row in batch:
        slots[twins[row]] = -1
    for row in batch:
        if slots[twins[row]] < 0:
            for column in range(inputs.shape[1]):
                distinct[rows, column] = inputs[row, column]
            slots[twins[row]], rows = rows, rows + 1
    return rows


@inline
def _loss_slope(
    batch: Ints,
    twins: Ints,
    slots: Ints,
    outputs: Floats,
    targets: Floats,
    classify: bool,
    slope: Floats,
) -> None:
    heads = targets.shape[1]
    scale = np.float32((1 if classify else 2 / heads) / len(batch))
    slope[:] = 0
    for row in batch:
        slot, normaliser = slots[twins[row]], np.float32(-np.inf)
        for head in range(heads if classify else 0):
            normaliser = np.logaddexp(normaliser, outputs[slot, head])
        for head in range(heads):
            guess = np.exp(outputs[slot, head] - normaliser) if classify else outputs[slot, head]
            slope[slot, head] += scale * (guess - targets[row, head])


@inline
def _activate(signal: Floats, bias: Floats, hidden: bool) -> None:
    floor = np.float32(0 if hidden else -np.inf)
    for row in range(len(signal)):
        for column in range(len(bias)):
            signal[row, column] = max(signal[row, column] + bias[column], floor)


@inline
def _mask(error: Floats, signal: Floats) -> None:
    for index in range(signal.size):
        error.flat[index] = error.flat[index] if signal.flat[index] > 0 else np.float32(0)


@inline
def _sum_rows(table: Floats, total: Floats) -> None:
    total[:] = 0
    for row in range(len(table)):
        for column in range(len(total)):
            total[column] += table[row, column]


@inline
def _transpose(table: Floats, into: Floats) -> None:
    for row in range(len(into)):
        for column in range(len(table)):
            into[row, column] = table[column, row]


@inline
def _adam(weights: Floats, history: Floats, rate: float, step: int) -> None:
    single, root = np.float32, (1 - _SQUARE_DECAY**step) ** 0.5
    stride, epsilon = single(rate * root / (1 - _MEAN_DECAY**step)), single(_EPSILON * root)
    slopes, means, squares = history[0].flat, history[1].flat, history[2].flat
    for index in range(weights.size):
        mean, square, slope = means[index], squares[index], slopes[index]
        mean += single(1 - _MEAN_DECAY) * (slope - mean)
        square += single(1 - _SQUARE_DECAY) * (slope * slope - square)
        means[index], squares[index] = (
            mean if abs(mean) > single(_NEGLIGIBLE) else single(0),
            square,
        )
        weights.flat[index] -= stride * mean / (np.sqrt(square) + epsilon)
