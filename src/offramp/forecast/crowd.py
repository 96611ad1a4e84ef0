"""Forecasting a crowd as a flow: people become a density, and the density carries them on."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.kernels import kernel
from offramp.forecast.flow import CELL_M, SpeedLaw, solve_lwr, solve_payne, solve_payne_upwind
from offramp.forecast.scene import ConstantVelocity, Corridor, Scene

#: Anyone moving against the corridor faster than this belongs to a second, opposite stream.
COUNTERFLOW_MPS = 0.3
_SPREAD_CELLS = 2  # a person is shared among the cells this near
_FASTEST_WALK_MPS = 2.0
_BACKGROUND_PER_M2 = 0.05
_WEIDMANN = SpeedLaw()


@dataclass(frozen=True)
class _Flow(ABC):
    """People in the scene's corridor follow the flow. Everyone else keeps their velocity."""

    free_mps: float = _WEIDMANN.free_mps
    jam_per_m2: float = _WEIDMANN.jam_per_m2
    g: float = _WEIDMANN.g
    theta: float = _WEIDMANN.theta
    ranges: ClassVar[Mapping[str, tuple[float, float]]] = {
        "free_mps": (0.8, _FASTEST_WALK_MPS),
        "jam_per_m2": (3.5, 8.0),
        "g": (0.0, 10.0),
        "theta": (1.0, 4.0),
    }

    @property
    def law(self) -> SpeedLaw:
        return SpeedLaw(*map(float, (self.free_mps, self.jam_per_m2, self.g, self.theta)))

    def predict(self, scene: Scene, horizon_s: float) -> Scene:
        later, corridor = ConstantVelocity().predict(scene, horizon_s), scene.corridor
        if corridor is None:
            return later
        now, moved = np.asarray(scene.pedestrians), np.asarray(later.pedestrians)
        east, north = corridor.heading
        along_m = corridor.along_m(now["x_m"], now["y_m"])
        speed_mps = now["vx_mps"] * east + now["vy_mps"] * north
        reach_m = _FASTEST_WALK_MPS * horizon_s
        inside = corridor.holds(now["x_m"], now["y_m"], beyond_ends_m=reach_m)
        opposite = speed_mps < -COUNTERFLOW_MPS
        for sign, stream in ((1, inside & ~opposite), (-1, inside & opposite)):
            if stream.any():
                start_m, start_mps = sign * along_m[stream], sign * speed_mps[stream]
                walked_m = sign * self._walk_m(corridor, sign, start_m, start_mps, horizon_s)
                moved["x_m"][stream] = now["x_m"][stream] + walked_m * east
                moved["y_m"][stream] = now["y_m"][stream] + walked_m * north
        return later

    def _walk_m(
        self, corridor: Corridor, sign: int, at_m: Floats, speed_mps: Floats, horizon_s: float
    ) -> Floats:
        """Each person keeps their place in line: the amount of crowd behind them is unchanged."""
        margin_m = (_SPREAD_CELLS + 2) * CELL_M
        origin_m = at_m.min() - margin_m
        at_m = at_m - origin_m
        cells = math.ceil((at_m.max() + self.free_mps * horizon_s + 2 * margin_m) / CELL_M)
        people, cell_mps = _spread(at_m, speed_mps, cells, float(self.free_mps))
        edges_m = np.arange(cells + 1) * CELL_M
        width_m = corridor.width_at_m(sign * (origin_m + edges_m[1:] - CELL_M / 2))
        area_m2 = CELL_M * width_m
        later = self._solve(width_m, people / area_m2, cell_mps, float(horizon_s)) * area_m2
        behind = np.interp(at_m, edges_m, np.append(0, people.cumsum()))
        return np.interp(behind, np.append(0, later.cumsum()), edges_m) - at_m

    @abstractmethod
    def _solve(
        self, width_m: Floats, density: Floats, speed_mps: Floats, horizon_s: float
    ) -> Floats: ...


@dataclass(frozen=True)
class Lwr(_Flow):
    """Speed follows density at once."""

    def _solve(
        self, width_m: Floats, density: Floats, speed_mps: Floats, horizon_s: float
    ) -> Floats:
        return solve_lwr(self.law, width_m, density, horizon_s)


@dataclass(frozen=True)
class Payne(_Flow):
    """Speed starts as measured, anticipates the density ahead, and settles over `relaxation_s`."""

    relaxation_s: float = 2.0
    ranges: ClassVar[Mapping[str, tuple[float, float]]] = {
        **_Flow.ranges,
        "relaxation_s": (0.1, 10.0),
    }

    def _solve(
        self, width_m: Floats, density: Floats, speed_mps: Floats, horizon_s: float
    ) -> Floats:
        relaxation_s = float(self.relaxation_s)
        return solve_payne(self.law, relaxation_s, width_m, density, speed_mps, horizon_s)[0]


@dataclass(frozen=True)
class PayneUpwind(_Flow):
    """Payne's equations by the printed scheme of Wu et al. Positions are NaN where it fails."""

    relaxation_s: float = 2.0
    courant: float = 0.5
    ranges: ClassVar[Mapping[str, tuple[float, float]]] = {**Payne.ranges, "courant": (0.05, 1.0)}

    def _solve(
        self, width_m: Floats, density: Floats, speed_mps: Floats, horizon_s: float
    ) -> Floats:
        # It knows one width, and cannot divide by an empty cell: it is lent a thin crowd.
        shape = width_m / np.median(width_m)
        lent = density * shape + _BACKGROUND_PER_M2
        relaxation_s, courant = float(self.relaxation_s), float(self.courant)
        later, _ = solve_payne_upwind(self.law, relaxation_s, lent, speed_mps, horizon_s, courant)
        later = np.maximum(later - _BACKGROUND_PER_M2, 0)
        return later * (density @ shape) / (later.sum() * shape)


@kernel
def _spread(at_m: Floats, speed_mps: Floats, cells: int, free_mps: float) -> tuple[Floats, Floats]:
    """The people in each cell and their mean speed, by triangular weights that add up to one."""
    people, momentum = np.zeros(cells), np.zeros(cells)
    for person in range(len(at_m)):
        centre = at_m[person] / CELL_M - 0.5
        for cell in range(int(centre) - _SPREAD_CELLS + 1, int(centre) + _SPREAD_CELLS + 1):
            share = (_SPREAD_CELLS - abs(cell - centre)) / _SPREAD_CELLS**2
            people[cell] += share
            momentum[cell] += share * max(speed_mps[person], 0.0)
    return people, np.where(people > 0, momentum / people, free_mps)
