"""Which cells neighbour each other, and which is near a place."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Index, Ints, Records, Signed, records
from offramp.arrays.kernels import inline
from offramp.radio.state import RASTER, Radios

_CANDIDATES = 12
_SQUARES_PER_CELL = 256


class CellMap(NamedTuple):
    """As in `Radios`. Cell i has `neighbours[starts[i]:starts[i + 1]]`."""

    starts: Ints
    neighbours: Ints
    raster: Records
    nearest: Ints


@lru_cache(maxsize=1)
def map_cells(places: tuple[tuple[float, float], ...], wrap_m: float) -> CellMap:
    """`wrap_m` is the length of a ring, or 0."""
    if len(places) < 2:
        zero = np.zeros(1, Index)
        return CellMap(np.arange(2), zero, records(1, RASTER, columns=1, rows=1), zero)
    from scipy.spatial import KDTree  # slow to import

    # A ring is laid out three times over, so that its ends have neighbours.
    laps_m = [0, -wrap_m, wrap_m] if wrap_m else [0]
    own = np.array(places)
    own[:, 0] = own[:, 0] % wrap_m if wrap_m else own[:, 0]
    tree = KDTree(np.concatenate([own + np.array([lap_m, 0]) for lap_m in laps_m]))
    near = tree.query(own, min(1 + _CANDIDATES, tree.n))[1]
    faces = _facing(tree.data[near] - own[:, None])
    lists = [
        [*dict.fromkeys([cell, *near[cell, faces[cell]] % len(own)])] for cell in range(len(own))
    ]
    raster, squares = _lay_raster(own, wrap_m)
    return CellMap(
        np.cumsum([0, *map(len, lists)]),
        np.concatenate(lists).astype(Index),
        raster,
        (tree.query(squares)[1] % len(own)).astype(Index),
    )


def _facing(offsets_m: Floats) -> np.ndarray:
    """Gabriel's rule: two sites are neighbours unless a third lies in the circle between them."""
    along = offsets_m @ offsets_m.swapaxes(1, 2)
    squared = (offsets_m**2).sum(axis=2)
    return ~(squared[:, None, :] < along * (1 - 1e-9)).any(axis=2)


def _lay_raster(places: Floats, wrap_m: float) -> tuple[Records, Floats]:
    corner, sides_m = places.min(axis=0), np.ptp(places, axis=0)
    if wrap_m:
        corner[0], sides_m[0] = 0, wrap_m
    squares = _SQUARES_PER_CELL * len(places)
    square_m = max(math.sqrt(sides_m.prod() / squares), sides_m.max() / squares, 1.0)
    columns, rows = (sides_m // square_m).astype(int) + 1
    row, column = np.divmod(np.arange(rows * columns), columns)
    raster = records(
        1, RASTER, x_m=corner[0], y_m=corner[1], per_m=1 / square_m, columns=columns, rows=rows
    )
    return raster, corner + square_m * (np.column_stack([column, row]) + 0.5)


@inline
def cell_near(radios: Radios, x_m: float, y_m: float) -> int:
    raster = radios.raster[0]
    column = min(max((x_m - raster.x_m) * raster.per_m, 0), raster.columns - 1)
    row = min(max((y_m - raster.y_m) * raster.per_m, 0), raster.rows - 1)
    return Signed(radios.nearest[Index(int(row) * raster.columns + int(column))])
