"""Two instructions of the processor that Python cannot name, each beside its plain meaning."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

from offramp.arrays import Records
from offramp.arrays.kernels import compile_as

_CACHE_LINE_BYTES = 64
#: What LLVM is told of a prefetch: it is for reading, into the nearest cache, and of data.
_PREFETCH_FLAGS = (0, 3, 1)


def trailing_zeros(bits: int) -> int:
    bits = int(bits)
    return (bits & -bits).bit_length() - 1


def prefetch(rows: Records, index: int) -> None:
    """Start loading a row that will soon be needed. An index out of bounds does no harm."""


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, rows: Any, index: Any) -> Any:
    size = rows.dtype.size

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        row = builder.gep(context.make_array(rows)(context, builder, values[0]).data, [values[1]])
        for offset in [*range(0, size, _CACHE_LINE_BYTES), size - 1]:
            line = cgutils.pointer_add(builder, row, offset, cgutils.voidptr_t)
            builder.call(hint, [line, *map(cgutils.int32_t, _PREFETCH_FLAGS)])
        return context.get_dummy_value()

    return numba.none(rows, numba.intp), emit


compile_as(trailing_zeros, lambda bits: numbers.trailing_zeros(bits))
compile_as(prefetch, lambda rows, index: _prefetch(rows, index))
