"""What a forecaster is given and gives back, and the two baselines."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np
from scipy.spatial import KDTree

from offramp.arrays import Bools, Floats, Ints, Records
from offramp.forecast.roads import Lanes

#: People this far outside a corridor's sides still belong to it: crowds have ragged edges.
VERGE_M = 1.0
#: A driver heeds nobody further off.
SIGHT_M = 100.0


@dataclass(frozen=True)
class Corridor:
    """A straight strip that people walk along, given by the ends of its centre line."""

    x0_m: float
    y0_m: float
    x1_m: float
    y1_m: float
    width_m: float
    #: The share of that width in use, at even steps from start to end. It shows bottlenecks.
    shape: tuple[float, ...] = (1.0,)

    @property
    def length_m(self) -> float:
        return math.hypot(self.x1_m - self.x0_m, self.y1_m - self.y0_m)

    @property
    def heading(self) -> tuple[float, float]:
        return (self.x1_m - self.x0_m) / self.length_m, (self.y1_m - self.y0_m) / self.length_m

    def along_m(self, x_m: Floats, y_m: Floats) -> Floats:
        east, north = self.heading
        return (x_m - self.x0_m) * east + (y_m - self.y0_m) * north

    def aside_m(self, x_m: Floats, y_m: Floats) -> Floats:
        east, north = self.heading
        return (y_m - self.y0_m) * east - (x_m - self.x0_m) * north

    def width_at_m(self, along_m: Floats) -> Floats:
        middles_m = (np.arange(len(self.shape)) + 0.5) * self.length_m / len(self.shape)
        return self.width_m * np.interp(along_m, middles_m, self.shape)

    def holds(self, x_m: Floats, y_m: Floats, beyond_ends_m: float = 0.0) -> Bools:
        from_middle_m = self.along_m(x_m, y_m) - self.length_m / 2
        between_ends = abs(from_middle_m) <= self.length_m / 2 + beyond_ends_m
        return between_ends & (abs(self.aside_m(x_m, y_m)) <= self.width_m / 2 + VERGE_M)


@dataclass(frozen=True)
class Scene:
    """Everyone at one instant, as POSITION rows: all that a forecast may know."""

    vehicles: Records
    pedestrians: Records
    corridor: Corridor | None = None  # where the crowd behaves as a flow
    wrap_m: float = 0.0  # the length of the ring that x lies on, if it does
    lanes: Lanes | None = None  # without them, every vehicle's lane is straight
    accelerations_mps2: Floats | None = None  # of each vehicle along its lane, as measured

    @cached_property
    def in_sight(self) -> tuple[Ints, Records]:
        """The pairs of vehicles, and each vehicle `i` with a pedestrian `j`. A fit asks often."""
        roads = neighbour_tree(self.vehicles, self.wrap_m)
        pavements = neighbour_tree(self.pedestrians, self.wrap_m)
        return (
            roads.query_pairs(SIGHT_M, output_type="ndarray"),
            roads.sparse_distance_matrix(pavements, SIGHT_M, output_type="ndarray"),
        )

    def moved(self, vehicles: Records, pedestrians: Records) -> "Scene":
        """The same place at a later time, when what was measured of the vehicles is out of date."""
        return Scene(vehicles, pedestrians, self.corridor, self.wrap_m)


class Forecaster(Protocol):
    """A frozen dataclass whose fields named in `ranges` can be fitted within them."""

    ranges: ClassVar[Mapping[str, tuple[float, float]]]

    def predict(self, scene: Scene, horizon_s: float) -> Scene:
        """The same movers, in the same order, at their positions `horizon_s` later."""


@dataclass(frozen=True)
class Persistence:
    """Nobody moves."""

    ranges: ClassVar[Mapping[str, tuple[float, float]]] = {}

    def predict(self, scene: Scene, horizon_s: float) -> Scene:
        return scene


@dataclass(frozen=True)
class ConstantVelocity:
    """Everyone keeps their measured velocity."""

    ranges: ClassVar[Mapping[str, tuple[float, float]]] = {}

    def predict(self, scene: Scene, horizon_s: float) -> Scene:
        return scene.moved(_coast(scene.vehicles, horizon_s), _coast(scene.pedestrians, horizon_s))


def neighbour_tree(movers: Records, wrap_m: float) -> KDTree:
    """A tree of the movers' places, in which the two ends of a ring are neighbours."""
    # Twice, because the remainder of a tiny negative number rounds up to the divisor.
    x_m = movers["x_m"] % wrap_m % wrap_m if wrap_m else movers["x_m"]
    return KDTree(np.column_stack([x_m, movers["y_m"]]), boxsize=[wrap_m, 0] if wrap_m else None)


def _coast(movers: Records, duration_s: float) -> Records:
    if not len(movers):
        return movers
    later = np.array(movers)
    later["x_m"] += later["vx_mps"] * duration_s
    later["y_m"] += later["vy_mps"] * duration_s
    return later.view(np.recarray)
