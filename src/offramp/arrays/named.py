"""Rows of a record array as named tuples, in a third of the time that NumPy and Python take."""

import ctypes
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.misc import PyObject
from numba.extending import intrinsic, models, register_model

from offramp.arrays import Records
from offramp.arrays.kernels import compile_as

#: From Python 3.14 a tuple keeps its hash, between its length and its items.
_HASH_OFFSETS = range(
    object.__basicsize__ + tuple.__itemsize__, tuple.__basicsize__, tuple.__itemsize__
)


def named(kind_id: int, rows: Records) -> Any:
    """A list of the named tuples whose class has this `id`. A `holding_kernel` may return it."""
    kind = ctypes.cast(kind_id, ctypes.py_object).value
    return [tuple.__new__(kind, row) for row in rows.tolist()]


class _Object(PyObject):  # type: ignore[misc]
    def is_precise(self) -> bool:
        return True


@intrinsic  # type: ignore[untyped-decorator]
def _named(_: Any, kind_id: Any, rows: Any) -> Any:
    record = rows.dtype

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        table = context.make_array(rows)(context, builder, values[1])
        allocating = ir.FunctionType(python.pyobj, [python.pyobj, python.py_ssize_t])
        allocate = python._get_function(allocating, "PyType_GenericAlloc")
        shape = builder.inttoptr(values[0], python.pyobj), python.py_ssize_t(len(record))

        def made(pointer: Any) -> Any:
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, pointer)):
                context.call_conv.return_exc(builder)
            return pointer

        def fill(item: Any, kind: Any, value: Any) -> None:
            # The fields that a scenario does not use are many, and can all be one object.
            unused = cgutils.false_bit
            if kind == types.float64:
                unused = cgutils.is_null(builder, builder.bitcast(value, ir.IntType(64)))
            with builder.if_else(unused) as (then, otherwise):
                with then:
                    python.incref(zero)
                    builder.store(zero, item)
                with otherwise:
                    builder.store(made(python.from_native_value(kind, value)), item)

        zero = made(python.float_from_double(python.double(0)))
        found = made(python.list_new(table.nitems))
        with cgutils.for_range(builder, table.nitems) as loop:
            row, one = builder.gep(table.data, [loop.index]), made(builder.call(allocate, shape))
            for offset in _HASH_OFFSETS:
                unknown = python.py_hash_t(-1)
                builder.store(
                    unknown, cgutils.pointer_add(builder, one, offset, unknown.type.as_pointer())
                )
            for place, (name, kind) in enumerate(record.members):
                offset = tuple.__basicsize__ + place * tuple.__itemsize__
                item = cgutils.pointer_add(builder, one, offset, python.pyobj.as_pointer())
                fill(
                    item,
                    kind,
                    context.get_getattr(record, name)(context, builder, record, row, name),
                )
            python.list_setitem(found, loop.index, one)
        python.decref(zero)
        return found

    return _Object("object")(kind_id, rows), emit


register_model(_Object)(models.OpaqueModel)
compile_as(named, lambda kind_id, rows: _named(kind_id, rows))
