"""Record arrays, which all the code passes around. Its modules compile loops and draw numbers."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
#: One row of a record array, and such an array. Fields are attributes, compiled or not.
Record: TypeAlias = Any
Records: TypeAlias = Any

#: For what indexes an array. Compiled code then need not ask if it counts from the end.
Index = np.uint32
#: Turns one back into a number that mixes with others, which compiled `int` does not.
Signed: Any = np.int64


def record_type(**fields: Any) -> np.dtype[Any]:
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)), align=True)


def settled(table: Records, **values: float) -> Records:
    """The same rows, whose kernels are compiled with these fields as constants, which they must be.

    The values go into the fields' titles, where `fields.py` finds them.
    """
    layout = _titled(table.dtype, tuple(values.items()))
    return np.asarray(table).view(layout).view(np.recarray)


@cache
def _titled(dtype: np.dtype[Any], values: tuple[tuple[str, float], ...]) -> np.dtype[Any]:
    keys = {name: (f"{name}={value!r}", name) for name, value in values}
    fields: Any = [(keys.get(name, name), dtype[name]) for name in dtype.names or ()]
    return np.dtype((np.record, np.dtype(fields, align=True)), align=True)


def records(shape: int | tuple[int, ...], dtype: np.dtype[Any], **columns: Any) -> Records:
    """A record array holding `columns`, and zero in its other fields."""
    table = np.zeros(shape, dtype)
    for name, values in columns.items():
        table[name] = values
    return table.view(np.recarray)


def unfilled(rows: int, dtype: np.dtype[Any]) -> Records:
    """For a kernel to fill. In Python its fields go only by key, as with `plain`."""
    return np.empty(rows, dtype)


def read_only(array: Floats) -> Floats:
    view = array.view()
    view.flags.writeable = False
    return view


def copied(rows: Records) -> Records:
    """A copy, byte for byte. NumPy's own goes field by field, which is several times slower."""
    return np.ascontiguousarray(rows).view(np.uint8).copy().view(rows.dtype).view(np.recarray)


def plain(rows: Records) -> Records:
    """The same rows, with fields only by key. In Python that is far quicker than by attribute."""
    return np.asarray(rows).view((np.void, rows.dtype))
