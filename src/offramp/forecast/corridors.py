"""Finding the corridor in a recording of pedestrians."""

from dataclasses import replace

import numpy as np

from offramp.arrays import Bools, Floats
from offramp.forecast.recording import Recording
from offramp.forecast.scene import VERGE_M, Corridor

#: In a recording that spreads over more than two such squares, only the busiest is used.
SQUARE_M = 30.0
_NARROWEST_M = 1.0
_SHORTEST_M = 2.0
_STRETCH_M = 0.5
_ENOUGH_PEOPLE = 10
_SHOULDERS_M = 0.4


def find_corridor(walkers: Recording) -> Corridor | None:
    """The strip along which most walking is done, or None if there is hardly any."""
    strides = np.column_stack([np.diff(walkers.x_m), np.diff(walkers.y_m)])
    walking = (np.diff(walkers.mover) == 0) & strides.any(axis=1)
    if not walking.any():
        return None
    places, strides = np.column_stack([walkers.x_m, walkers.y_m])[1:][walking], strides[walking]
    if np.ptp(places, axis=0).max() > 2 * SQUARE_M:
        busiest = _in_busiest_square(places)
        places, strides = places[busiest], strides[busiest]

    heading = np.linalg.eigh(strides.T @ strides).eigenvectors[:, -1]
    if strides.sum(axis=0) @ heading < 0:
        heading = -heading
    left = np.array([-heading[1], heading[0]])
    lower_m, middle_m, upper_m = np.percentile(places @ left, [25, 50, 75])
    width_m = max(2 * (upper_m - lower_m), _NARROWEST_M)  # exact for an evenly filled strip
    inside = abs(places @ left - middle_m) <= width_m / 2 + VERGE_M
    from_m, to_m = np.percentile(places[inside] @ heading, [1, 99])
    if to_m - from_m < _SHORTEST_M:
        return None
    ends = np.outer([from_m, to_m], heading) + middle_m * left
    return Corridor(*np.append(ends, width_m).round(2).tolist())


def with_shape(corridor: Corridor, walkers: Recording) -> Corridor:
    """Add where the corridor narrows and widens, as shown by how far people spread across it."""
    inside = corridor.holds(walkers.x_m, walkers.y_m)
    x_m, y_m, mover = walkers.x_m[inside], walkers.y_m[inside], walkers.mover[inside]
    stretches = max(round(corridor.length_m / _STRETCH_M), 1)
    stretch = (corridor.along_m(x_m, y_m) / corridor.length_m * stretches).astype(int)
    aside_m, used_m = corridor.aside_m(x_m, y_m), np.full(stretches, np.nan)
    for number in range(stretches):
        here = stretch == number
        if len(np.unique(mover[here])) >= _ENOUGH_PEOPLE:
            used_m[number] = np.ptp(np.percentile(aside_m[here], [5, 95])) + _SHOULDERS_M
    if np.isnan(used_m).all():
        return corridor
    shape = np.nan_to_num(used_m / np.nanmedian(used_m), nan=1.0)
    return replace(corridor, shape=tuple(shape.round(2).tolist()))


def _in_busiest_square(places: Floats) -> Bools:
    _, square = np.unique((places // SQUARE_M) @ [1, 1j], return_inverse=True)
    centre = places[square == np.bincount(square).argmax()].mean(axis=0)
    return (abs(places - centre) <= SQUARE_M / 2).all(axis=1)
