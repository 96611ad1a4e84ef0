"""Roads as vehicles have driven them, and the lane that lies ahead of each vehicle."""

import cmath
import math
from typing import Any, NamedTuple

import numpy as np

from offramp.arrays import Floats, Ints, Records
from offramp.arrays.kernels import inline, kernel

STEP_M = 3.0  # between the points of a lane
HALF_LANE_M = 1.6
MOVING_MPS = 0.3  # any slower, and a measured direction is noise
_REACH_M = 5.0  # a trail shows the way of the road this far from it, so in the next lane too
_SQUARE_M = 2 * _REACH_M
_LATEST = 16  # of the points in a square, only so many are read
_ALIGNED = math.cos(0.8)  # a trail at a wider angle belongs to another road
_BEND_STEPS = 7  # curvature is measured over so many steps
_SURE_MPS = 1.0  # any slower, and a trail tells a vehicle's heading better than its velocity


class Lanes(NamedTuple):
    """The road ahead of each vehicle of a scene, as far as it is known."""

    headings_rad: Floats  # (vehicles, steps), NaN past the known part
    end_rad: Floats  # the heading where that part ends, or NaN if nothing is known
    end_per_m: Floats  # the curvature there, positive to the left


class Roads:
    """`trails` are POSITION rows of where vehicles were, a few metres apart and oldest first."""

    def __init__(self, trails: Records) -> None:
        places, velocities = places_of(trails), velocities_of(trails)
        squares = _square(places.real // _SQUARE_M, places.imag // _SQUARE_M).astype(int)
        rows = np.flatnonzero(velocities)
        rows = rows[np.argsort(squares[rows], kind="stable")]
        self._index = _Index(
            squares[rows],
            rows,
            places[rows],
            velocities[rows] / abs(velocities[rows]),
            known=len(trails),
        )

    def lanes(
        self, vehicles: Records, length_m: float = 100.0, known: int | None = None, age_s: float = 0
    ) -> Lanes:
        """Only the trails' first `known` rows are read. The velocities are `age_s` old."""
        index = self._index if known is None else self._index._replace(known=known)
        states, steps = (places_of(vehicles), velocities_of(vehicles)), math.ceil(length_m / STEP_M)
        return Lanes(*_trace_lanes(index, *states, steps, float(age_s)))


def places_of(movers: Records) -> Floats:
    """As x + iy."""
    plain = np.asarray(movers)
    return plain["x_m"] + 1j * plain["y_m"]


def velocities_of(movers: Records) -> Floats:
    plain = np.asarray(movers)
    return plain["vx_mps"] + 1j * plain["vy_mps"]


class _Index(NamedTuple):
    """The trails' points, sorted by square and then by row."""

    squares: Ints
    rows: Ints
    places: Floats
    headings: Floats
    known: int


@inline
def _square(column: Any, row: Any) -> Any:
    return column * 2**24 + row


@kernel
def _trace_lanes(
    index: _Index, places: Floats, velocities: Floats, steps: int, age_s: float
) -> tuple[Floats, Floats, Floats]:
    """Step along the trails, backwards and forwards. A vehicle keeps its distance from them."""
    ahead_rad = np.full((len(places), steps), np.nan, np.float32)
    end_rad, end_per_m = np.full(len(places), np.nan), np.zeros(len(places))
    near, lane_rad = np.empty(4 * _LATEST, np.int64), np.empty(_BEND_STEPS + steps)
    for number, start in enumerate(places):
        velocity = velocities[number]
        facing = velocity if abs(velocity) > _SURE_MPS else _heading_of_trail(index, start, near)
        if not facing:
            continue
        heading_rad = cmath.phase(facing)
        lane_rad[:] = np.nan
        _follow(index, start, heading_rad, -STEP_M, near, lane_rad[_BEND_STEPS - 1 :: -1])
        known = _follow(index, start, heading_rad, STEP_M, near, lane_rad[_BEND_STEPS:])
        for step in range(known):
            ahead_rad[number, step] = lane_rad[_BEND_STEPS + step]
        end_rad[number], end_per_m[number] = _fit_end(lane_rad[known : known + _BEND_STEPS])
        if not known:  # the vehicle's own heading is newer than its trail
            heading_rad = cmath.phase(velocity) if abs(velocity) > MOVING_MPS else heading_rad
            end_rad[number] = heading_rad + end_per_m[number] * abs(velocity) * age_s
    return ahead_rad, end_rad, end_per_m


@inline
def _heading_of_trail(index: _Index, place: complex, near: Ints) -> complex:
    """Of the trail that a vehicle stands on, or zero if there is none."""
    heading, nearest_m = 0j, HALF_LANE_M
    for point in near[: _points_near(index, place, near)]:
        offset = (index.places[point] - place) * index.headings[point].conjugate()
        apart_m = abs(offset.imag) + abs(offset.real) / 6
        if apart_m < nearest_m:
            heading, nearest_m = index.headings[point], apart_m
    return heading


@inline
def _fit_end(lane_rad: Floats) -> tuple[float, float]:
    """The heading and curvature at the end of these steps, by least squares over the known ones."""
    count = sum_m = sum_m2 = sum_rad = sum_rad_m = 0.0
    for step in range(len(lane_rad)):
        if not math.isnan(lane_rad[step]):
            along_m = (step + 0.5 - len(lane_rad)) * STEP_M
            count, sum_m, sum_m2 = count + 1, sum_m + along_m, sum_m2 + along_m**2
            sum_rad, sum_rad_m = sum_rad + lane_rad[step], sum_rad_m + lane_rad[step] * along_m
    if count < 3:
        return lane_rad[-1], 0.0
    per_m = (count * sum_rad_m - sum_m * sum_rad) / (count * sum_m2 - sum_m**2)
    return (sum_rad - per_m * sum_m) / count, per_m


@inline
def _follow(
    index: _Index, place: complex, heading_rad: float, step_m: float, near: Ints, lane_rad: Floats
) -> int:
    """Fill in the heading of each step until the trails end, and count those steps."""
    count, corner = 0, (math.nan, math.nan)
    for step in range(len(lane_rad)):
        heading = cmath.rect(1.0, heading_rad)
        middle, pull, before, beyond = place + heading * step_m / 2, 0j, False, False
        if _corner(middle) != corner:  # several steps in turn share their squares
            count, corner = _points_near(index, middle, near), _corner(middle)
        for point in near[:count]:
            offset = (index.places[point] - middle) * heading.conjugate()
            closeness = 1 - (offset.real**2 + offset.imag**2) / _REACH_M**2
            if closeness <= 0:
                continue
            way = index.headings[point] * heading.conjugate()
            way *= math.copysign(1.0, way.real)  # the oncoming lane bends as this one does
            if way.real > _ALIGNED:
                pull += way * closeness**2 * (way.real - _ALIGNED)
                before, beyond = before or offset.real <= 0, beyond or offset.real >= 0
        if before and beyond:
            heading_rad += cmath.phase(pull)
            lane_rad[step] = heading_rad
        elif step_m > 0:  # behind, the last few metres of the vehicle's own trail are missing
            return step
        place += cmath.rect(step_m, heading_rad)
    return len(lane_rad)


@inline
def _corner(place: complex) -> tuple[float, float]:
    """The first of the four squares round a place."""
    column, row = (place.real - _REACH_M) / _SQUARE_M, (place.imag - _REACH_M) / _SQUARE_M
    return np.floor(column), np.floor(row)


@inline
def _points_near(index: _Index, place: complex, near: Ints) -> int:
    """Fill in the latest known points of the four squares round a place, and count them."""
    count, (column, row) = 0, _corner(place)
    for corner in range(4):
        square = int(_square(column + corner // 2, row + corner % 2))
        low, high = 0, len(index.rows)
        while low < high:
            middle = (low + high) // 2
            if (index.squares[middle], index.rows[middle]) < (square, index.known):
                low = middle + 1
            else:
                high = middle
        for point in range(max(low - _LATEST, 0), low):
            if index.squares[point] == square:
                near[count], count = point, count + 1
    return count
