"""An option's heads from its inputs, in the processor's vector registers."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from offramp.arrays import Floats
from offramp.arrays.kernels import compile_as
from offramp.models.foresight import HEADS, HIGHS, INPUTS, LOWS

_LANES = 8
#: A head's slopes are padded with zeros to whole vectors.
WIDTH = -(-len(INPUTS) // _LANES) * _LANES


def padded(slopes: Floats) -> Floats:
    wide = np.zeros((*slopes.shape[:-1], WIDTH), np.float32)
    wide[..., : len(INPUTS)] = slopes
    return wide


def heads_of(slopes: Floats, seen: tuple[float, ...]) -> tuple[float, ...]:
    """`slopes` starts with an option's, `padded` and flat."""
    rows = slopes[: len(HEADS) * WIDTH].reshape(-1, WIDTH)[:, : len(INPUTS)]
    return tuple(rows @ np.clip(seen, LOWS, HIGHS))


@intrinsic  # type: ignore[untyped-decorator]
def _heads_of(_: Any, slopes: Any, seen: Any) -> Any:
    """Numba would keep a tuple's items apart, and multiply them one at a time."""
    single, returned = ir.FloatType(), numba.types.UniTuple(numba.float32, len(HEADS))
    vector, free = ir.VectorType(single, _LANES), ("reassoc", "contract", "nsz")
    ends = [padded(end).reshape(-1, _LANES).tolist() for end in (LOWS, HIGHS)]

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, values[1]), seen, strict=True)
        items = [context.cast(builder, item, kind, numba.float64) for item, kind in given]
        pieces = []
        for start, low, high in zip(range(0, WIDTH, _LANES), *ends, strict=True):
            piece = ir.Constant(ir.VectorType(ir.DoubleType(), _LANES), None)
            for lane, item in enumerate(items[start : start + _LANES]):
                piece = builder.insert_element(piece, item, cgutils.int32_t(lane))
            piece = builder.fptrunc(piece, vector)
            for within, end in ((">", ir.Constant(vector, low)), ("<", ir.Constant(vector, high))):
                piece = builder.select(builder.fcmp_ordered(within, piece, end), piece, end)
            pieces.append(piece)

        data = context.make_array(slopes)(context, builder, values[0]).data
        kind = ir.FunctionType(single, [single, vector])
        add_up = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.fadd.v{_LANES}f32"
        )
        heads = []
        for head in range(len(HEADS)):
            total = ir.Constant(vector, None)
            for number, piece in enumerate(pieces):
                at = builder.gep(data, [cgutils.int32_t(head * WIDTH + number * _LANES)])
                row = builder.load(builder.bitcast(at, vector.as_pointer()), align=4)
                total = builder.fadd(total, builder.fmul(row, piece, flags=free), flags=free)
            heads.append(builder.call(add_up, [single(0), total], fastmath=free))
        return context.make_tuple(builder, returned, heads)

    return returned(slopes, seen), emit


compile_as(heads_of, lambda slopes, seen: _heads_of(slopes, seen))
