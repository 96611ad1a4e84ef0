"""Which roadside units reach a position."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from offramp.arrays import Floats, Index, Ints, Record, Records, plain, record_type, records
from offramp.arrays.kernels import inline, lean_kernel
from offramp.models.estimator import LONGEST_STAY_S
from offramp.models.observation import NO_UNIT, OUT_OF_REACH
from offramp.scenario.schema import Scenario

MAX_CELLS = 1_000_000

UNIT = record_type(x_m=float, y_m=float, range_m=float)
GRID = record_type(
    x_m=float, y_m=float, cell_m=float, columns=int, rows=int, wrap_m=float, least_range_m=float
)


class Coverage(NamedTuple):
    """The units, and a grid that lists for each cell those that may reach into it."""

    units: Records
    grid: Records  # one row; x wraps round at wrap_m unless that is 0
    offsets: Ints  # cell i lists candidates[offsets[i]:offsets[i + 1]], in rising order
    candidates: Ints


@inline
def offset_m(coverage: Coverage, unit: Record, x_m: float, y_m: float) -> tuple[float, float]:
    """From a unit to a position, the short way round if the road is a ring."""
    dx_m, wrap_m = x_m - unit.x_m, coverage.grid[0].wrap_m
    if wrap_m > 0 and abs(dx_m) > wrap_m / 2:
        dx_m -= wrap_m * math.floor(dx_m / wrap_m + 0.5)
    return dx_m, y_m - unit.y_m


@inline
def squared_distance(coverage: Coverage, unit: int, x_m: float, y_m: float) -> float:
    dx_m, dy_m = offset_m(coverage, coverage.units[unit], x_m, y_m)
    return dx_m * dx_m + dy_m * dy_m


@inline
def covers(coverage: Coverage, unit: int, x_m: float, y_m: float) -> bool:
    return squared_distance(coverage, unit, x_m, y_m) <= coverage.units[unit].range_m ** 2


@inline
def reach_m(coverage: Coverage, unit: int, x_m: float, y_m: float) -> float:
    """The distance to a unit, or OUT_OF_REACH if it does not cover the position or is NO_UNIT."""
    if unit == NO_UNIT or not covers(coverage, unit, x_m, y_m):
        return OUT_OF_REACH
    return math.sqrt(squared_distance(coverage, unit, x_m, y_m))


@inline
def nearest_unit(coverage: Coverage, x_m: float, y_m: float, after: int) -> int:
    """The nearest covering unit that is further than the unit `after`, which may be NO_UNIT.

    Of two equally near, the lower number comes first.
    """
    return _search(coverage, x_m, y_m, after)[0]


@inline
def service_at(coverage: Coverage, x_m: float, y_m: float) -> tuple[int, float, float]:
    """The nearest covering unit, its distance, and how far one could surely go and keep it."""
    unit, squared, rivals_squared = _search(coverage, x_m, y_m, NO_UNIT)
    if unit == NO_UNIT:
        return NO_UNIT, OUT_OF_REACH, 0.0
    distance_m, range_m = math.sqrt(squared), coverage.units[unit].range_m
    return unit, distance_m, min(range_m - distance_m, (math.sqrt(rivals_squared) - distance_m) / 2)


@inline
def _search(coverage: Coverage, x_m: float, y_m: float, after: int) -> tuple[int, float, float]:
    """As `nearest_unit`, with its squared distance, and one that no other unit is within."""
    grid = coverage.grid[0]
    along_m = x_m - grid.x_m
    if grid.wrap_m > 0 and not 0 <= along_m < grid.wrap_m:
        along_m -= grid.wrap_m * math.floor(along_m / grid.wrap_m)
    column, row = along_m / grid.cell_m, (y_m - grid.y_m) / grid.cell_m
    if not (0 <= column < grid.columns and 0 <= row < grid.rows):
        return NO_UNIT, 0.0, 0.0
    cell = Index(int(row) * grid.columns + int(column))

    floor = -1.0 if after == NO_UNIT else squared_distance(coverage, after, x_m, y_m)
    nearest, least, rivals = NO_UNIT, math.inf, grid.least_range_m**2
    for entry in range(coverage.offsets[cell], coverage.offsets[Index(cell + 1)]):
        unit: Any = np.int64(coverage.candidates[Index(entry)])  # signed, like NO_UNIT
        squared = squared_distance(coverage, unit, x_m, y_m)
        further = after == NO_UNIT or squared > floor or (squared == floor and unit > after)
        # Written so that it needs no branch, which the processor would often guess wrong.
        own = squared if further and squared <= coverage.units[unit].range_m ** 2 else math.inf
        rivals = min(rivals, least if own < least else squared)
        nearest, least = unit if own < least else nearest, own if own < least else least
    return nearest, least, rivals


@inline
def time_in_range_s(coverage: Coverage, unit: int, place: Record) -> float:
    """How long a covered vehicle, with a place and a velocity, would stay so if it kept that."""
    dx_m, dy_m = offset_m(coverage, coverage.units[unit], place.x_m, place.y_m)
    return stay_s(dx_m, dy_m, place.vx_mps, place.vy_mps, coverage.units[unit].range_m)


@inline
def stay_s(dx_m: float, dy_m: float, vx_mps: float, vy_mps: float, range_m: float) -> float:
    """Likewise, from the place and the velocity relative to whatever has the range."""
    speed_squared = vx_mps**2 + vy_mps**2
    if speed_squared == 0:
        return LONGEST_STAY_S
    outward = dx_m * vx_mps + dy_m * vy_mps
    slack = max(range_m**2 - dx_m**2 - dy_m**2, 0.0)
    left_s = (math.sqrt(outward**2 + speed_squared * slack) - outward) / speed_squared
    return min(left_s, LONGEST_STAY_S)


def serving_units(coverage: Coverage, x_m: Floats, y_m: Floats) -> Ints:
    """The nearest covering unit of each position, or NO_UNIT."""
    serving = np.empty(len(x_m), int)
    _serving_units(coverage, np.array(x_m, float), np.array(y_m, float), serving)
    return serving


@lean_kernel
def _serving_units(coverage: Coverage, x_m: Floats, y_m: Floats, serving: Ints) -> None:
    for row in range(len(serving)):
        serving[row] = nearest_unit(coverage, x_m[row], y_m[row], NO_UNIT)


def map_coverage(scenario: Scenario, beyond_m: float = 0.0) -> Coverage:
    usual_m = scenario.rsus.range_m
    discs = ((site.x_m, site.y_m, (site.range_m or usual_m) + beyond_m) for site in scenario.sites)
    return _cover(tuple(discs), getattr(scenario.mobility, "length_m", 0.0))


@lru_cache(maxsize=1)  # it is the same on every seed, and no run changes it
def _cover(discs: tuple[tuple[float, float, float], ...], wrap_m: float) -> Coverage:
    x_m, y_m, range_m = zip(*discs, strict=True)
    units = records(len(discs), UNIT, x_m=x_m, y_m=y_m, range_m=range_m)
    grid = _lay_grid(units, wrap_m)
    cut = plain(grid)[0]
    reached = [_cells_reached(cut, *unit) for unit in discs]
    cells = np.concatenate(reached)
    owners = np.repeat(np.arange(len(units), dtype=Index), [len(some) for some in reached])
    listed = np.bincount(cells, minlength=grid[0].columns * grid[0].rows)
    offsets = np.append(0, np.cumsum(listed)).astype(Index)
    return Coverage(units, grid, offsets, owners[np.argsort(cells, kind="stable")])


def _lay_grid(units: Records, wrap_m: float) -> Records:
    range_m = units.range_m.max()
    x_m = 0.0 if wrap_m else units.x_m.min() - range_m
    y_m = units.y_m.min() - range_m
    width_m = wrap_m or units.x_m.max() + range_m - x_m
    height_m = units.y_m.max() + range_m - y_m
    cell_m = max(range_m / 8, math.sqrt(width_m * height_m / MAX_CELLS))
    cell_m = max(cell_m, width_m / MAX_CELLS, height_m / MAX_CELLS)
    if wrap_m:
        cell_m = wrap_m / math.ceil(wrap_m / cell_m)  # so that the cells wrap with the road
    columns, rows = int(width_m / cell_m) + 1, int(height_m / cell_m) + 1
    return np.rec.array([(x_m, y_m, cell_m, columns, rows, wrap_m, units.range_m.min())], GRID)


def _cells_reached(grid: Record, x_m: float, y_m: float, range_m: float) -> Ints:
    """The cells under the square round a unit's range."""
    cell_m, wrap_m = grid["cell_m"], grid["wrap_m"]

    def spanned(from_origin_m: float, half_m: float) -> Ints:
        first = math.floor((from_origin_m - half_m) / cell_m)
        return np.arange(first, math.floor((from_origin_m + half_m) / cell_m) + 1)

    if wrap_m:
        columns = spanned(x_m, min(range_m, wrap_m)) % round(wrap_m / cell_m)
    else:
        columns = spanned(x_m - grid["x_m"], range_m).clip(0, grid["columns"] - 1)
    rows = spanned(y_m - grid["y_m"], range_m).clip(0, grid["rows"] - 1)
    return (np.unique(rows)[:, None] * grid["columns"] + np.unique(columns)).ravel()
