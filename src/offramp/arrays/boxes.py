"""Tuples of arrays that a kernel finds by address, since Numba has no cheap list of them."""

import ctypes
from collections.abc import Hashable
from typing import Any

import numba
import numpy as np
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from offramp.arrays import Ints
from offramp.arrays.kernels import compile_as, lean_kernel, specialise

_KINDS: dict[Hashable, tuple[Any, int]] = {}


class Box:
    """Holds a value of a Numba type, its `kind`, at an `address`. Its arrays are not copied."""

    def __init__(self, value: Any) -> None:
        #: Equal for values of one kind, which itself takes milliseconds to find.
        self.variant = _outline(value)
        if self.variant not in _KINDS:
            context, kind = cpu_target.target_context, numba.typeof(value)
            _KINDS[self.variant] = kind, context.get_abi_sizeof(context.get_value_type(kind))
        self.kind, size = _KINDS[self.variant]
        self._words = np.zeros(size // 8 + 1, np.int64)
        self._write = specialise(_write, self.variant, value, self._words)
        self.put(value)

    def put(self, value: Any) -> None:
        """Replace the value by another of the same type."""
        self.value, self.address = value, id(value)
        if not numba.config.DISABLE_JIT:
            self._write(value, self._words)
            self.address = self._words.ctypes.data


def unbox(address: int, kind: Any) -> Any:
    """The value in a `Box`. Nothing checks that it is of that `kind`."""
    return ctypes.cast(int(address), ctypes.py_object).value


def _outline(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.writeable, value.flags.c_contiguous
    return (type(value), *map(_outline, value)) if isinstance(value, tuple) else type(value)


@intrinsic  # type: ignore[untyped-decorator]
def _store(_: Any, value: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = context.make_array(words)(context, builder, values[1]).data
        builder.store(values[0], builder.bitcast(start, values[0].type.as_pointer()))
        return context.get_dummy_value()

    return numba.none(value, words), emit


@intrinsic  # type: ignore[untyped-decorator]
def _load(_: Any, address: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = context.get_value_type(kind.instance_type).as_pointer()
        return builder.load(builder.inttoptr(values[0], pointer))

    return kind.instance_type(address, kind), emit


@lean_kernel
def _write(value: Any, words: Ints) -> None:
    _store(value, words)


compile_as(unbox, lambda address, kind: _load(address, kind))
