"""What the processor does quickly and Python cannot ask for, each beside its plain meaning."""

from typing import Any, SupportsInt, TypeVar

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

from offramp.arrays import Records
from offramp.arrays.kernels import compile_as

T = TypeVar("T")

_CACHE_LINE_BYTES = 64
#: What LLVM is told of a prefetch: it is for reading, into the nearest cache, and of data.
_PREFETCH_FLAGS = (0, 3, 1)


def trailing_zeros(word: SupportsInt) -> int:
    bits = int(word)
    return (bits & -bits).bit_length() - 1


def prefetch(rows: Records, index: int) -> None:
    """Start loading a row that will soon be needed. An index out of bounds does no harm."""


def rarely(condition: bool) -> bool:
    """The condition. Code that depends on it is put out of the way."""
    return condition


def either(condition: bool, yes: T, no: T) -> T:
    """Without a branch. For a condition that the processor could not guess, that is quicker."""
    return yes if condition else no


@intrinsic  # type: ignore[untyped-decorator]
def _rarely(_: Any, condition: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kind = ir.FunctionType(cgutils.bool_t, [cgutils.bool_t] * 2)
        expect = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
        return builder.call(expect, [values[0], cgutils.false_bit])

    return numba.boolean(numba.boolean), emit


@intrinsic  # type: ignore[untyped-decorator]
def _either(context: Any, _: Any, yes: Any, no: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        condition, *both = values
        # As integers, since between floats x86 would branch after all.
        word = ir.IntType(getattr(kind, "bitwidth", 1))
        chosen = builder.select(condition, *(builder.bitcast(one, word) for one in both))
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return builder.bitcast(chosen, both[0].type)

    kind = context.unify_pairs(yes, no)
    return kind(numba.boolean, kind, kind), emit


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
compile_as(rarely, lambda condition: _rarely(condition))
compile_as(either, lambda condition, yes, no: _either(condition, yes, no))
compile_as(prefetch, lambda rows, index: _prefetch(rows, index))
