"""How far a site can see in each direction before the first building."""

import math

import numpy as np

from offramp.arrays import Floats, Index, Ints, Signed
from offramp.arrays.kernels import inline, kernel

#: Each is 0.9 m wide at 300 m.
DIRECTIONS = 2048
MAX_SITES = 10_000


@inline
def direction(dx_m: float, dy_m: float) -> Index:
    return Index(int((math.atan2(dy_m, dx_m) / math.tau + 1) * DIRECTIONS + 0.5) % DIRECTIONS)


@kernel
def horizons_m(sites: Floats, corners: Floats, starts: Ints) -> Floats:
    """(sites, DIRECTIONS). Building i has the corners from `starts[i]` to `starts[i + 1]`.

    A site within a building stands on its roof, and sees past its walls.
    """
    seen_m = np.full((len(sites), DIRECTIONS), np.inf, np.float32)
    angles = np.arange(DIRECTIONS) * math.tau / DIRECTIONS
    rays = np.column_stack((np.cos(angles), np.sin(angles)))
    for site in range(len(sites)):
        around = corners - sites[site]
        for building in range(len(starts) - 1):
            outline = around[starts[building] : starts[building + 1]]
            if not _surrounds_origin(outline):
                for corner in range(len(outline)):
                    _add_wall(seen_m[site], rays, outline[corner - 1], outline[corner])
    return seen_m


@inline
def _surrounds_origin(outline: Floats) -> bool:
    inside = False
    for corner in range(len(outline)):
        one, other = outline[corner - 1], outline[corner]
        if (one[1] > 0) != (other[1] > 0) and (_cross(one, other) > 0) == (other[1] > 0):
            inside = not inside
    return inside


@inline
def _add_wall(seen_m: Floats, rays: Floats, one: Floats, other: Floats) -> None:
    if _cross(one, other) < 0:
        one, other = other, one
    first, last = Signed(direction(one[0], one[1])), Signed(direction(other[0], other[1]))
    for turn in range((last - first) % DIRECTIONS + 1):
        ray = (first + turn) % DIRECTIONS
        past_one, short_of_other = _cross(one, rays[ray]), _cross(rays[ray], other)
        if past_one >= 0 and short_of_other >= 0 and past_one + short_of_other > 0:
            seen_m[ray] = min(seen_m[ray], _cross(one, other) / (past_one + short_of_other))


@inline
def _cross(one: Floats, other: Floats) -> float:
    return one[0] * other[1] - one[1] * other[0]
