"""Named tuples of arrays that compiled code takes by reference.

Numba passes a tuple by value, with seven words for each array. For a world's forty arrays, that
would be most of the code that it compiles, and microseconds on each entry from Python.
"""

import ctypes
import struct
from collections.abc import Hashable
from functools import cached_property, reduce
from hashlib import sha256
from itertools import accumulate, chain
from typing import Any, Self, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
)
from numba.extending import unbox as unboxing

from offramp.arrays.kernels import compile_as

T = TypeVar("T")

_WORD = ir.IntType(64)
_KINDS: dict[Hashable, "Reference"] = {}


def referenced(fields: type[T]) -> type[T]:
    """For a named tuple of contiguous arrays, numbers, None and named tuples of those."""
    namespace = {"__module__": fields.__module__, "__doc__": fields.__doc__}
    return type(fields.__name__, (_Referenced, fields), namespace)


class _Referenced(tuple[Any, ...]):
    """Kernels read its fields from a table of words, at its `address`."""

    _fields: tuple[str, ...]

    @cached_property
    def address(self) -> int:
        if numba.config.DISABLE_JIT:
            return id(self)
        self._table = np.array([*chain.from_iterable(self._words)], np.int64)
        return self._table.ctypes.data

    @cached_property
    def kind(self) -> "Reference":
        """Its Numba type. Finding one takes milliseconds, so each is kept."""
        if (outline := _outline(self)) not in _KINDS:
            _KINDS[outline] = _kind_of(self)
        return _KINDS[outline]

    @cached_property
    def _words(self) -> list[list[int]]:
        return list(map(_words_of, self))

    def _replace(self, **changes: Any) -> Self:
        """Only the words of the changed fields are worked out again."""
        values, words = list(self), self._words.copy()
        alike = "kind" in vars(self)
        for name, value in changes.items():
            place = self._fields.index(name)
            alike = alike and _outline(value) == _outline(values[place])
            values[place], words[place] = value, _words_of(value)
        changed = tuple.__new__(type(self), values)
        vars(changed).update({"kind": self.kind} if alike else {}, _words=words)
        return changed

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self)  # a copy's arrays are at other addresses


def address_of(value: Any) -> int:
    """It holds for as long as the value lives."""
    return int(value.address)


def found_at(address: int, like: T) -> T:
    """What lies at an address. Nothing checks that it is of the same kind as `like`."""
    return cast(T, ctypes.cast(int(address), ctypes.py_object).value)


class Reference(types.Type):
    """In its table, an array is its address and its shape, and a tuple is its members in turn."""

    def __init__(self, name: str, members: dict[str, Any]) -> None:
        *starts, self.size = accumulate(map(_size, members.values()), initial=0)
        self.members, self.starts = members, dict(zip(members, starts, strict=True))
        super().__init__(f"{name}_{sha256(repr(members).encode()).hexdigest()[:16]}")


def _words_of(value: Any) -> list[int]:
    if isinstance(value, np.ndarray):
        array = np.asarray(value)  # a record array's attributes are slow
        return [array.ctypes.data, *array.shape]
    if isinstance(value, tuple):
        parts = value._words if isinstance(value, _Referenced) else map(_words_of, value)
        return [*chain.from_iterable(parts)]
    if isinstance(value, float):
        return [*struct.unpack("q", struct.pack("d", value))]
    return [] if value is None else [value]


def _size(kind: Any) -> int:
    if isinstance(kind, types.Array):
        return int(1 + kind.ndim)
    return kind.size if isinstance(kind, Reference) else int(kind != types.none)


def _outline(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        flags = (array := np.asarray(value)).flags
        return array.dtype, array.ndim, flags.writeable, flags.c_contiguous
    return (type(value), *map(_outline, value)) if isinstance(value, tuple) else type(value)


def _kind_of(value: Any) -> Any:
    if isinstance(value, tuple):
        members = zip(getattr(value, "_fields", ()), map(_kind_of, value), strict=True)
        return Reference(type(value).__name__, dict(members))
    kind = numba.typeof(value)
    if kind not in (types.none, types.int64, types.float64) and getattr(kind, "layout", "") != "C":
        raise TypeError(f"A {kind} cannot be passed by reference.")
    return kind


typeof_impl.register(_Referenced)(lambda value, _: value.kind)


@register_model(Reference)
class _Pointer(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@unboxing(Reference)  # type: ignore[untyped-decorator]
def _unbox(_: Reference, value: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(value, "address")
    failed = cgutils.is_null(c.builder, address)
    pointer = cgutils.alloca_once(c.builder, cgutils.voidptr_t)
    with c.builder.if_then(c.builder.not_(failed)):
        c.builder.store(c.pyapi.long_as_voidptr(address), pointer)
        c.pyapi.decref(address)
    return NativeValue(c.builder.bitcast(c.builder.load(pointer), _WORD.as_pointer()), failed)


@infer_getattr
class _Members(AttributeTemplate):  # type: ignore[misc]
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        return kind.members.get(name)


@lower_getattr_generic(Reference)  # type: ignore[untyped-decorator]
def _member(context: Any, builder: Any, kind: Reference, table: Any, name: str) -> Any:
    member, start = kind.members[name], kind.starts[name]

    def word(nth: int, read_as: Any) -> Any:
        place = builder.gep(table, [_WORD(start + nth)], inbounds=True)
        value = builder.load(builder.bitcast(place, read_as.as_pointer()))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(member, Reference):
        return builder.gep(table, [_WORD(start)], inbounds=True)
    if member == types.none:
        return context.get_dummy_value()
    if not isinstance(member, types.Array):
        return word(0, context.get_value_type(member))
    item, model = context.get_data_type(member.dtype), context.data_model_manager[member]
    size = _WORD(getattr(member.dtype, "size", 0) or context.get_abi_sizeof(item))
    shape = [word(1 + axis, _WORD) for axis in range(member.ndim)]
    strides = [*accumulate(shape[:0:-1], builder.mul, initial=size)][::-1]
    fields = {
        "data": word(0, item.as_pointer()),
        "itemsize": size,
        "nitems": reduce(builder.mul, shape),
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    array = model.get_value_type()(None)  # which nobody owns
    for field, value in fields.items():
        array = model.set(builder, array, value, field)
    return array


@intrinsic  # type: ignore[untyped-decorator]
def _found_at(_: Any, address: Any, like: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], _WORD.as_pointer())

    return like(address, like), emit


compile_as(found_at, lambda address, like: _found_at(address, like))
