"""Where to stand roadside units, so that they cover the traffic."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from offramp.arrays import Floats
from offramp.messages.errors import InputError

MAX_UNITS = 1000
#: With no count given, units are added until they cover this share of the traffic.
ENOUGH = 0.95
_SAMPLES = 20_000
_CANDIDATES_PER_RANGE = 6


def place_units(
    x_m: Floats, y_m: Floats, lasts_s: Floats, range_m: float, count: int | None = None
) -> Floats:
    """Rows of x and y, each a point on the traffic's own roads. The same input gives the same.

    Each unit in turn goes where it covers the most that is still uncovered. Once everything is
    covered, further units go where traffic is furthest from one.
    """
    if count is not None and not 1 <= count <= MAX_UNITS:
        raise InputError(f"--rsu-count is {count}. Give one from 1 to {MAX_UNITS:,}.")
    chosen = np.random.default_rng(0).choice(len(x_m), _SAMPLES, p=lasts_s / lasts_s.sum())
    traffic = np.column_stack([x_m[chosen], y_m[chosen]])
    cell_m = min(range_m, max(np.ptp(traffic, axis=0).max(), 1.0)) / _CANDIDATES_PER_RANGE
    candidates = traffic[np.unique(traffic // cell_m, axis=0, return_index=True)[1]]
    near = KDTree(candidates).sparse_distance_matrix(
        KDTree(traffic), range_m, output_type="ndarray"
    )
    reach = csr_array((np.ones(len(near)), (near["i"], near["j"])), (len(candidates), len(traffic)))

    units: list[int] = []
    covering = np.zeros(len(traffic))
    while len(units) < (count or MAX_UNITS):
        gain = reach @ (covering == 0)
        if not gain.any() or (count is None and (covering > 0).mean() >= ENOUGH):
            break
        units.append(int(gain.argmax()))
        covering += reach[units[-1]].toarray()
    # Early choices were made without the later ones, so each may now have a better place.
    for slot in 3 * list(range(len(units))):
        covering -= reach[units[slot]].toarray()
        gain = reach @ (covering == 0)
        units[slot] = max(units[slot], int(gain.argmax()), key=lambda unit: gain[unit])
        covering += reach[units[slot]].toarray()

    places = candidates[units]
    distance_m = KDTree(places).query(traffic)[0]
    while len(places) < (count or 0):
        places = np.vstack([places, traffic[distance_m.argmax()]])
        distance_m = np.minimum(distance_m, np.hypot(*(traffic - places[-1]).T))
    return places
