"""The helpers nearest to each request, as the last round of beacons placed them.

For each round they are sorted into a grid with about as many cells as there are helpers, and a
search widens ring by ring until no further cell can hold a nearer one. So a denser fleet gets finer
cells, and a search looks at about as many helpers whatever their number.
"""

import math

import numpy as np

from offramp.arrays import Floats, Ints, Record, Records, Signed, record_type
from offramp.arrays.kernels import inline, kernel
from offramp.mobility.motion import Motion, locate
from offramp.models.topology import NONE

BEACON_S = 1.0
_BEACON = record_type(x_m=float, y_m=float, vehicle=np.int32, next=np.int32)
_GRID = record_type(x_m=float, y_m=float, cell_m=float, wrap_m=float, columns=int, rows=int)


@kernel
def find_nearest(
    motion: Motion, helpers: Ints, requests: Records, range_m: float, wrap_m: float, found: Ints
) -> None:
    """Fill each request's row of `found`, nearest first and then with NONE."""
    beacons, grids = np.empty(len(helpers), _BEACON), np.empty(1, _GRID)
    heads, squares = np.empty(4 * len(helpers) + 8, np.int32), np.empty(found.shape[1])
    grids[0].wrap_m, sent_s = wrap_m, -math.inf
    for row in range(len(requests)):
        request = requests[row]
        if request.time_s >= sent_s + BEACON_S:
            sent_s = BEACON_S * math.floor(request.time_s / BEACON_S)
            _sort(motion, helpers, sent_s, beacons, grids[0], heads)
        vehicle = Signed(request.vehicle)
        place = locate(motion, vehicle, sent_s)
        for nth in range(len(squares)):
            found[row, nth], squares[nth] = NONE, range_m**2
        _search(beacons, grids[0], heads, vehicle, place.x_m, place.y_m, found[row], squares)


@inline
def _sort(
    motion: Motion, helpers: Ints, time_s: float, beacons: Records, grid: Record, heads: Ints
) -> None:
    """Each cell gets a linked list of the beacons in it."""
    count, west, south, east, north = 0, math.inf, math.inf, -math.inf, -math.inf
    for vehicle in helpers:
        place = locate(motion, vehicle, time_s)
        if place.present:
            beacon, count = beacons[count], count + 1
            beacon.x_m, beacon.y_m, beacon.vehicle = place.x_m, place.y_m, vehicle
            west, east = min(west, place.x_m), max(east, place.x_m)
            south, north = min(south, place.y_m), max(north, place.y_m)
    if not count:
        west = east = south = north = 0.0
    if grid.wrap_m:
        west, east = 0.0, grid.wrap_m
    width_m, height_m, most = east - west, north - south, max(count, 1)
    cell_m = max(math.sqrt(width_m * height_m / most), width_m / most, height_m / most, 1.0)
    grid.columns = int(width_m / cell_m) + 1
    grid.cell_m = grid.wrap_m / grid.columns if grid.wrap_m else cell_m
    grid.x_m, grid.y_m = west, south
    grid.rows = min(int(height_m / grid.cell_m) + 1, len(heads) // grid.columns)
    for cell in range(grid.columns * grid.rows):
        heads[cell] = NONE
    for number in range(count):
        column, row = _cell_of(grid, beacons[number].x_m, beacons[number].y_m)
        cell = row * grid.columns + column
        beacons[number].next, heads[cell] = heads[cell], number


@inline
def _cell_of(grid: Record, x_m: float, y_m: float) -> tuple[int, int]:
    """The column and the row, or those nearest to a place outside."""
    column = math.floor((x_m - grid.x_m) / grid.cell_m)
    column = column % grid.columns if grid.wrap_m else min(max(column, 0), grid.columns - 1)
    return column, min(max(math.floor((y_m - grid.y_m) / grid.cell_m), 0), grid.rows - 1)


@inline
def _search(
    beacons: Records,
    grid: Record,
    heads: Ints,
    vehicle: int,
    x_m: float,
    y_m: float,
    found: Ints,
    squares: Floats,
) -> None:
    own_column, own_row = _cell_of(grid, x_m, y_m)
    # How far the columns go each way. Round a ring, half of them lie on either side.
    left = (grid.columns - 1) // 2 if grid.wrap_m else own_column
    right = grid.columns - 1 - left
    for ring in range(max(left, right, grid.rows - 1) + 1):
        if ring and ((ring - 1) * grid.cell_m) ** 2 > squares[len(squares) - 1]:
            return
        for row in range(max(own_row - ring, 0), min(own_row + ring + 1, grid.rows)):
            for shift in range(-ring, ring + 1, 1 if abs(row - own_row) == ring else 2 * ring):
                if not -left <= shift <= right:
                    continue
                number = heads[row * grid.columns + (own_column + shift) % grid.columns]
                while number != NONE:
                    beacon = beacons[number]
                    dx_m, number = abs(beacon.x_m - x_m), beacon.next
                    dx_m = min(dx_m, abs(grid.wrap_m - dx_m)) if grid.wrap_m else dx_m
                    if beacon.vehicle != vehicle:
                        _keep(found, squares, beacon.vehicle, dx_m**2 + (beacon.y_m - y_m) ** 2)


@inline
def _keep(found: Ints, squares: Floats, vehicle: int, square: float) -> None:
    """Insert it among the nearest, if it is one. Of two equally near, the lower number is first."""
    for nth in range(len(squares)):
        first = found[nth] == NONE or vehicle < found[nth]
        if square < squares[nth] or (square == squares[nth] and first):
            found[nth], vehicle = vehicle, found[nth]
            squares[nth], square = square, squares[nth]
