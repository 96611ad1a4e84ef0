"""A dense layer in whole numbers: 8 bits for a weight and 16 for an input.

Each row of inputs and each column of weights has a step of its own, which also bounds its length.
By Cauchy and Schwarz no sum can then overflow 32 bits.
"""

import math
from itertools import product
from typing import Any, TypeAlias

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
_CACHE_LINE_BYTES = 64
#: How far ahead weights are asked for. The processor does not guess it from such short rows.
_PREFETCH_BYTES = 8192

#: The weights as (outputs, inputs), padded to whole tiles and lanes; their steps; the biases.
Layer: TypeAlias = tuple[Ints, Floats, Floats]


def quantised(weight: Floats, bias: Floats) -> Layer:
    steps = np.maximum(np.abs(weight).max(axis=0) / 127, np.linalg.norm(weight, axis=0) / _LENGTH)
    levels = np.rint(weight / np.where(steps > 0, steps, 1)).astype(np.int8).T
    padded = np.pad(levels, ((0, -len(levels) % _TILE), (0, -len(weight) % _LANES)))
    return np.ascontiguousarray(padded), steps.astype(np.float32), bias.astype(np.float32)


@kernel
def affine(inputs: Floats, layer: Layer) -> Floats:
    """`inputs @ weight + bias`. A tile of weights serves all the rows while it is in the cache."""
    (weights, weight_steps, bias), rows = layer, len(inputs)
    shape = (rows + -rows % _TILE, weights.shape[1])
    room = np.zeros(shape[0] * shape[1] + _LANES, np.int16)
    # A vector that straddles two cache lines takes twice as long to load.
    first = -np.int64(room.ctypes.data) % _CACHE_LINE_BYTES // room.itemsize
    levels, steps = (
        room[first : first + shape[0] * shape[1]].reshape(shape),
        np.empty(rows, np.float32),
    )
    for row in range(rows):
        steps[row] = _round(inputs[row], levels[row])

    sums = np.empty((len(levels), len(weights)), np.int32)
    for column in range(0, len(weights), _TILE):
        for row in range(0, rows, _TILE):
            tile = _tile(levels, row, weights, column)
            for place in range(_TILE * _TILE):
                sums[np.uint64(row + place // _TILE), np.uint64(column + place % _TILE)] = tile[
                    place
                ]
    outputs = np.empty((rows, len(bias)), np.float32)
    for row in range(rows):
        for unit in range(len(bias)):
            outputs[row, unit] = (
                np.float32(sums[row, unit]) * steps[row] * weight_steps[unit] + bias[unit]
            )
    return outputs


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
    wide = ir.VectorType(cgutils.int32_t, _LANES)
    pairs = ir.VectorType(cgutils.int32_t, _LANES // 2)
    halves = [pairs(list(range(first, _LANES, 2))) for first in (0, 1)]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = [context.make_array(types[n])(context, builder, values[n]) for n in (0, 2)]
        width = builder.extract_value(arrays[0].shape, 1)
        sums = [cgutils.alloca_once_value(builder, pairs(None)) for _ in range(_TILE**2)]

        hint = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        prefetch = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
        start = builder.gep(arrays[1].data, [builder.mul(values[3], width)])

        def load(array: Any, first: Any, offset: int, lane: Any) -> Any:
            place = builder.add(builder.mul(builder.add(first, first.type(offset)), width), lane)
            narrow = ir.VectorType(array.data.type.pointee, _LANES)
            address = builder.bitcast(builder.gep(array.data, [place]), narrow.as_pointer())
            return builder.sext(builder.load(address, align=1), wide)

        with cgutils.for_range_slice(builder, width.type(0), width, width.type(_LANES)) as (at, _):
            reached = builder.gep(start, [builder.mul(at, at.type(_TILE))])
            for ahead in range(0, _TILE * _LANES, _CACHE_LINE_BYTES):
                line = builder.gep(reached, [at.type(_PREFETCH_BYTES + ahead)])
                builder.call(prefetch, [line, *map(cgutils.int32_t, (0, 3, 1))])  # data, to read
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
