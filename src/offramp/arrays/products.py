"""Products of small float32 matrices. At these sizes BLAS spends much of its time on packing."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from offramp.arrays import Floats
from offramp.arrays.kernels import compile_as

#: A product is taken in tiles that fit the processor's registers, and must be made of whole ones.
TILE_ROWS, TILE_COLUMNS = 4, 32


def multiply(left: Floats, right: Floats, product: Floats) -> None:
    """Only `left` may be transposed. Its columns past the rows of `right` are not read."""
    product[: len(left)] = left[:, : len(right)] @ right


def _multiply_in_tiles(left: Floats, right: Floats, product: Floats) -> None:
    for row in range(0, len(left), TILE_ROWS):
        for column in range(0, right.shape[1], TILE_COLUMNS):
            _tile(left, right, product, row, column)


compile_as(multiply, _multiply_in_tiles)


@intrinsic  # type: ignore[untyped-decorator]
def _tile(_: Any, left: Any, right: Any, product: Any, row: Any, column: Any) -> Any:
    """One tile of a product, with a vector of sums for each row. Numba cannot say that itself."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kinds, (*_, top, first) = signature.args, values
        tables = [context.make_array(kinds[n])(context, builder, values[n]) for n in range(3)]
        vector = ir.VectorType(ir.FloatType(), TILE_COLUMNS)
        lane_zero = ir.VectorType(ir.IntType(32), TILE_COLUMNS)(None)

        def at(table: int, *index: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, kinds[table], tables[table], index)

        rows = [builder.add(top, top.type(n)) for n in range(TILE_ROWS)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, builder.extract_value(tables[1].shape, 0)) as inner:
            stretch = builder.bitcast(at(1, inner.index, first), vector.as_pointer())
            factors = builder.load(stretch, align=4)
            for own, total in zip(rows, sums, strict=True):
                one = builder.load(at(0, own, inner.index))
                spread = builder.insert_element(vector(None), one, top.type(0))
                spread = builder.shuffle_vector(spread, spread, lane_zero)
                term = builder.fmul(spread, factors, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for own, total in zip(rows, sums, strict=True):
            stretch = builder.bitcast(at(2, own, first), vector.as_pointer())
            builder.store(builder.load(total), stretch, align=4)

    return types.void(left, right, product, row, column), generate
