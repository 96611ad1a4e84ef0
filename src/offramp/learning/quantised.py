"""A dense layer in 16-bit integers, which halves the bytes read and doubles the sums per cycle.

Each row of inputs and each column of weights is scaled to the same length and rounded. By Cauchy
and Schwarz no sum can then overflow 32 bits.
"""

import math
from itertools import product
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from offramp.arrays import Floats, Ints
from offramp.arrays.kernels import compile_as, inline_vectorised, kernel

#: The product is worked out in tiles of this many rows and columns, whose sums stay in registers.
_TILE = 4
#: Numbers multiplied by one instruction.
_LANES = 32
_LENGTH = 32_000.0


class QuantisedLayer:
    def __init__(self, weight: Floats, bias: Floats | None = None) -> None:
        self._levels, self._steps = _quantise(np.ascontiguousarray(weight.T, np.float32))
        self._bias = np.zeros(weight.shape[1], np.float32) if bias is None else np.array(bias)

    def __call__(self, inputs: Floats) -> Floats:
        """`inputs @ weight + bias`."""
        return _affine(inputs, self._levels, self._steps, self._bias)


@kernel
def _affine(inputs: Floats, weights: Ints, weight_steps: Floats, bias: Floats) -> Floats:
    """Each tile of weights serves all the rows while it is in the nearest cache."""
    levels, steps = _quantise(inputs)
    outputs = np.empty((len(inputs), len(bias)), np.float32)
    for column in range(0, len(bias), _TILE):
        for row in range(0, len(inputs), _TILE):
            sums = _tile(levels, row, weights, column)
            for i in range(row, min(row + _TILE, len(inputs))):
                for j in range(column, min(column + _TILE, len(bias))):
                    total = np.float32(sums[(i - row) * _TILE + j - column])
                    outputs[i, j] = total * steps[i] * weight_steps[j] + bias[j]
    return outputs


@kernel
def _quantise(rows: Floats) -> tuple[Ints, Floats]:
    """Whole numbers, padded with zeros to whole tiles and lanes, and each row's step."""
    count, width = rows.shape
    shape = (count + -count % _TILE, width + -width % _LANES)
    room = np.zeros(shape[0] * shape[1] + _LANES, np.int16)
    # A vector that straddles two cache lines takes twice as long to load.
    first = -np.int64(room.ctypes.data) // room.itemsize % _LANES
    levels = room[first : first + shape[0] * shape[1]].reshape(shape)
    steps = np.empty(count, np.float32)
    for row in range(count):
        steps[row] = _round(rows[row], levels[row])
    return levels, steps


@inline_vectorised
def _round(values: Floats, levels: Ints) -> float:
    squares = np.float32(0)
    for index in range(len(values)):
        squares += values[index] * values[index]
    step = math.sqrt(squares) / _LENGTH
    per_step = np.float32(1 / step if step > 0 else 0)
    for index in range(len(values)):
        levels[index] = np.int32(np.rint(values[index] * per_step))
    return step


def _tile(inputs: Ints, row: int, weights: Ints, column: int) -> Any:
    """The dot product of each of a tile's rows with each of its columns."""
    return (inputs[row:][:_TILE].astype(np.int32) @ weights[column:][:_TILE].T).ravel()


@intrinsic  # type: ignore[untyped-decorator]
def _tile_in_vectors(_: Any, inputs: Any, row: Any, weights: Any, column: Any) -> Any:
    """Written as a plain loop, this is compiled for narrower vectors, a number to each lane."""
    types = (inputs, numba.intp, weights, numba.intp)
    short, wide = (ir.VectorType(ir.IntType(bits), _LANES) for bits in (16, 32))
    pairs = ir.VectorType(cgutils.int32_t, _LANES // 2)
    halves = [pairs(list(range(first, _LANES, 2))) for first in (0, 1)]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = [context.make_array(types[n])(context, builder, values[n]) for n in (0, 2)]
        width = builder.extract_value(arrays[0].shape, 1)
        sums = [cgutils.alloca_once_value(builder, pairs(None)) for _ in range(_TILE**2)]

        def load(array: Any, first: Any, offset: int, lane: Any) -> Any:
            place = builder.add(builder.mul(builder.add(first, first.type(offset)), width), lane)
            address = builder.bitcast(builder.gep(array.data, [place]), short.as_pointer())
            return builder.sext(builder.load(address, align=2), wide)

        with cgutils.for_range_slice(builder, width.type(0), width, width.type(_LANES)) as (at, _):
            sides = [
                [load(array, first, offset, at) for offset in range(_TILE)]
                for array, first in zip(arrays, values[1::2], strict=True)
            ]
            for total, factors in zip(sums, product(*sides), strict=True):
                terms = builder.mul(*factors)
                paired = builder.add(*(builder.shuffle_vector(terms, terms, h) for h in halves))
                builder.store(builder.add(builder.load(total), paired), total)
        kind, name = ir.FunctionType(cgutils.int32_t, [pairs]), f"v{pairs.count}i32"
        add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.add.{name}")
        totals = [builder.call(add, [builder.load(total)]) for total in sums]
        return context.make_tuple(builder, signature.return_type, totals)

    return numba.types.UniTuple(numba.int32, _TILE**2)(*types), emit


compile_as(
    _tile, lambda inputs, row, weights, column: _tile_in_vectors(inputs, row, weights, column)
)
