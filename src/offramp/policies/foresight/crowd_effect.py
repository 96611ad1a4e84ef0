"""Learning, from observation alone, how the crowd round a vehicle changes what it sends.

A rival explanation is kept for each way of counting a crowd: the pedestrians within some distance
of the vehicle and some distance of a road. Each is a table of mean demand by count, and forecasts
come from the one that has fitted best.
"""

from functools import partial
from typing import Any

import numpy as np

from offramp.arrays import Floats, Ints, Records
from offramp.forecast.scene import Scene, neighbour_tree

RADII_M = 16 * 1.3 ** np.arange(9)
VERGES_M = np.array([1, 2, 3, 4.5, 7, 10, 15, np.inf])
LARGEST_COUNT = 63
#: What the tables keep of their past at each reading.
KEPT = 0.99

_WAYS = len(RADII_M) * len(VERGES_M)


class CrowdEffect:
    """Demand is two numbers for each vehicle: its tasks in a cycle, and their mean size."""

    def __init__(self, wrap_m: float) -> None:
        self._tree = partial(neighbour_tree, wrap_m=wrap_m)
        self._road, self._road_tree = set[tuple[int, int]](), None
        self._weights = np.zeros((_WAYS, LARGEST_COUNT + 1))
        self._sums = np.zeros((2, _WAYS, LARGEST_COUNT + 1))
        self._errors = np.zeros(_WAYS)

    def forecast(self, now: Scene, demand: Floats, later: Scene) -> Floats:
        """Learn from the `demand` (vehicles, 2) of `now`, and say what it will be `later`."""
        self._map_road(now.vehicles)
        counts = self._counts(now)
        self._learn(counts, demand)
        best = int(self._errors.argmin())
        coming = self._counts(later)[best]
        # Vehicles differ, so each one's own demand is the base.
        change = self._expected(best, coming) - self._expected(best, counts[best])
        return np.maximum(demand + change, demand.min(axis=0))

    def _learn(self, counts: Ints, demand: Floats) -> None:
        cells = (np.arange(_WAYS)[:, None] * (LARGEST_COUNT + 1) + counts).ravel()

        def totals(values: Floats) -> Floats:
            added: Any = np.bincount(cells, np.tile(values, _WAYS), self._weights.size)
            return added.reshape(self._weights.shape)

        self._weights = KEPT * self._weights + totals(np.ones(len(demand)))
        self._sums = KEPT * self._sums + np.array([totals(column) for column in demand.T])
        fitted = self._sums.reshape(2, -1)[:, cells] / self._weights.ravel()[cells]
        misfit = fitted.reshape(2, _WAYS, -1) - demand.T[:, None]
        relative = misfit / np.maximum(demand.mean(axis=0), 1e-9)[:, None, None]
        self._errors = KEPT * self._errors + (relative**2).sum(axis=(0, 2))

    def _expected(self, way: int, counts: Ints) -> Floats:
        seen = np.flatnonzero(self._weights[way] > 0.01)
        means = self._sums[:, way, seen] / self._weights[way, seen]
        return np.column_stack([np.interp(counts, seen, column) for column in means])

    def _counts(self, scene: Scene) -> Ints:
        """(ways, vehicles)"""
        cars, people = self._tree(scene.vehicles), self._tree(scene.pedestrians)
        counts = np.zeros((len(RADII_M), len(VERGES_M), cars.n), int)
        if people.n and self._road_tree:
            verge = np.searchsorted(VERGES_M, self._road_tree.query(people.data)[0])
            pairs = cars.sparse_distance_matrix(people, RADII_M[-1], output_type="ndarray")
            radius = np.searchsorted(RADII_M[:-1], pairs["v"])
            np.add.at(counts, (radius, verge[pairs["j"]], pairs["i"]), 1)
        return counts.cumsum(axis=0).cumsum(axis=1).reshape(_WAYS, -1).clip(max=LARGEST_COUNT)

    def _map_road(self, vehicles: Records) -> None:
        """Roads are wherever vehicles have been seen, to the metre."""
        self._road.update(map(tuple, self._tree(vehicles).data.round().astype(int).tolist()))
        if not self._road_tree or len(self._road) > 1.05 * self._road_tree.n:
            x_m, y_m = np.array(sorted(self._road), float).T
            self._road_tree = self._tree({"x_m": x_m, "y_m": y_m})
