"""Forecasting vehicles: each follows the one ahead, and yields to pedestrians in its way."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from offramp.arrays import Ints, Record, Records, record_type
from offramp.arrays.kernels import inline, kernel
from offramp.forecast.scene import ConstantVelocity, Forecaster, Scene, neighbour_tree
from offramp.mobility.drivers import VEHICLE_LENGTH_M, Driver, acceleration_mps2, advance, can_stop

SIGHT_M = 100.0
_HALF_LANE_M = 1.6
_MOVING_MPS = 0.3  # any slower, and a measured direction is noise
_AMBITION_MPS = 2.0  # nobody aims for more than this above the fastest vehicle in the scene
_LONGEST_STEP_S = 0.1
#: Two vehicles on one bend differ in heading by at most this, and corner no harder than this.
_WIDEST_TURN_RAD, _CORNERING_MPS2 = 0.8, 5.0
_STRAIGHT_RAD = 0.05  # any less is noise in the headings
_NOBODY = -1
_USUAL = Driver()

_CAR = record_type(
    east=float,  # its heading, or zero if that is unknown
    north=float,
    speed_mps=float,
    desired_mps=float,
    covered_m=float,
    leader=int,
    spacing_m=float,  # to the leader, at the start
    bend_per_m=float,  # of the road between it and the leader, positive to the left
    line_m=float,  # from its bumper to where it would stop for pedestrians, at the start
    yield_from_s=float,
    yield_until_s=float,
    change_mps2=float,
)


class _Habits(NamedTuple):
    desired_mps: float
    reaction_s: float
    yield_before_m: float
    yield_after_m: float


@dataclass(frozen=True)
class CarFollowing:
    """The Intelligent Driver Model along straight lines and arcs, found from positions alone.

    Drivers differ from the model, so each starts at constant velocity and comes round to the
    model over `reaction_s`. A driver yields from when a pedestrian is `yield_before_m` short of
    the lane's centre until they are `yield_after_m` past it. `crowd` forecasts the pedestrians.
    """

    headway_s: float = _USUAL.headway_s
    acceleration_mps2: float = _USUAL.acceleration_mps2
    braking_mps2: float = _USUAL.braking_mps2
    standstill_gap_m: float = _USUAL.standstill_gap_m
    desired_mps: float = 13.9
    reaction_s: float = 1.0
    yield_before_m: float = 11.0
    yield_after_m: float = 7.0
    crowd: Forecaster = field(default_factory=ConstantVelocity)
    ranges: ClassVar[Mapping[str, tuple[float, float]]] = {
        "headway_s": (0.3, 3.0),
        "acceleration_mps2": (0.3, 4.0),
        "braking_mps2": (0.5, 5.0),
        "standstill_gap_m": (0.5, 6.0),
        "desired_mps": (1.0, 40.0),
        "reaction_s": (0.05, 20.0),
        "yield_before_m": (0.0, 15.0),
        "yield_after_m": (0.0, 15.0),
    }

    def predict(self, scene: Scene, horizon_s: float) -> Scene:
        later = self.crowd.predict(scene, horizon_s)
        if horizon_s == 0 or not len(scene.vehicles):
            return later
        driver = Driver(*(float(getattr(self, name)) for name in Driver._fields))
        habits = _Habits(*(float(getattr(self, name)) for name in _Habits._fields))
        vehicles, walkers = np.array(scene.vehicles), np.array(scene.pedestrians)
        for axis in "xy":
            walked_m = later.pedestrians[f"{axis}_m"] - walkers[f"{axis}_m"]
            walkers[f"v{axis}_mps"] = walked_m / horizon_s
        wrap_m, cars = float(scene.wrap_m), np.zeros(len(vehicles), _CAR)
        roads, pavements = neighbour_tree(vehicles, wrap_m), neighbour_tree(walkers, wrap_m)
        _find_leaders(cars, vehicles, roads.query_pairs(SIGHT_M, output_type="ndarray"), wrap_m)
        sightings = roads.sparse_distance_matrix(pavements, SIGHT_M, output_type="ndarray")
        _find_stop_lines(cars, vehicles, walkers, sightings, habits, wrap_m)
        _drive(cars, vehicles, driver, habits, float(horizon_s))
        return replace(later, vehicles=vehicles.view(np.recarray))


@inline
def _seen_from(car: Record, own: Record, other: Record, wrap_m: float) -> tuple[float, float]:
    """How far ahead of a vehicle another mover is, and how far to its left."""
    dx_m, dy_m = other.x_m - own.x_m, other.y_m - own.y_m
    if wrap_m > 0:
        dx_m -= wrap_m * math.floor(dx_m / wrap_m + 0.5)
    return dx_m * car.east + dy_m * car.north, dy_m * car.east - dx_m * car.north


@kernel
def _find_leaders(cars: Records, vehicles: Records, pairs: Ints, wrap_m: float) -> None:
    for number, car in enumerate(cars):
        own = vehicles[number]
        car.speed_mps = math.hypot(own.vx_mps, own.vy_mps)
        if car.speed_mps > _MOVING_MPS:
            car.east, car.north = own.vx_mps / car.speed_mps, own.vy_mps / car.speed_mps
        car.leader, car.spacing_m = _NOBODY, math.inf
    _head_queues(cars, vehicles, pairs, wrap_m)
    for pair in pairs:
        for one, other in ((pair[0], pair[1]), (pair[1], pair[0])):
            car = cars[one]
            spacing_m, bend_per_m = _way_to(
                car, vehicles[one], cars[other], vehicles[other], wrap_m
            )
            if spacing_m < car.spacing_m:
                car.leader, car.spacing_m, car.bend_per_m = other, spacing_m, bend_per_m
    # The head of a platoon is on the bend that its follower is on, if the next one agrees.
    for car in cars:
        if car.leader != _NOBODY:
            middle = cars[car.leader]
            agreed = abs(car.bend_per_m - middle.bend_per_m) < abs(middle.bend_per_m) / 4
            if agreed and cars[middle.leader].leader == _NOBODY:
                cars[middle.leader].bend_per_m = middle.bend_per_m


@inline
def _way_to(
    car: Record, own: Record, ahead: Record, other: Record, wrap_m: float
) -> tuple[float, float]:
    """The length and curvature of the lane to another vehicle. Infinite if it is in another.

    The chord of an arc halves the angle between the headings at its ends.
    """
    ahead_m, aside_m = _seen_from(car, own, other, wrap_m)
    alike = car.east * ahead.east + car.north * ahead.north
    if ahead_m <= 0 or alike < 0:
        return math.inf, 0.0
    turn = math.atan2(car.east * ahead.north - car.north * ahead.east, alike)
    if _STRAIGHT_RAD < abs(turn) < _WIDEST_TURN_RAD:
        off_chord_m = aside_m * math.cos(turn / 2) - ahead_m * math.sin(turn / 2)
        arc_m = math.hypot(ahead_m, aside_m) * (turn / 2) / math.sin(turn / 2)
        gentle = car.speed_mps**2 * abs(turn) < _CORNERING_MPS2 * arc_m
        if gentle and abs(off_chord_m) < min(_HALF_LANE_M, abs(aside_m) / 2):
            return arc_m, turn / arc_m
    return (ahead_m if abs(aside_m) < _HALF_LANE_M else math.inf), 0.0


@kernel
def _head_queues(cars: Records, vehicles: Records, pairs: Ints, wrap_m: float) -> None:
    """A standing vehicle faces the way of the nearest moving one in whose lane it stands."""
    nearest_m = np.full(len(cars), np.inf)
    for pair in pairs:
        for standing, moving in ((pair[0], pair[1]), (pair[1], pair[0])):
            if cars[standing].speed_mps <= _MOVING_MPS < cars[moving].speed_mps:
                guide = cars[moving]
                ahead_m, aside_m = _seen_from(guide, vehicles[moving], vehicles[standing], wrap_m)
                if abs(aside_m) < _HALF_LANE_M and abs(ahead_m) < nearest_m[standing]:
                    nearest_m[standing] = abs(ahead_m)
                    cars[standing].east, cars[standing].north = guide.east, guide.north


@kernel
def _find_stop_lines(
    cars: Records,
    vehicles: Records,
    walkers: Records,
    sightings: Records,
    habits: _Habits,
    wrap_m: float,
) -> None:
    """One line for each vehicle: before the nearest pedestrian it yields to, while any does."""
    for car in cars:
        car.line_m, car.yield_from_s, car.yield_until_s = math.inf, math.inf, 0.0
    for sighting in sightings:
        car, walker = cars[sighting.i], walkers[sighting.j]
        ahead_m, aside_m = _seen_from(car, vehicles[sighting.i], walker, wrap_m)
        line_m = ahead_m - VEHICLE_LENGTH_M / 2
        across_mps = walker.vy_mps * car.east - walker.vx_mps * car.north
        along_mps = walker.vx_mps * car.east + walker.vy_mps * car.north
        if line_m <= 0 or abs(across_mps) <= max(abs(along_mps), _MOVING_MPS):
            continue
        past_m = aside_m * math.copysign(1.0, across_mps)
        from_s = (-habits.yield_before_m - past_m) / abs(across_mps)
        until_s = (habits.yield_after_m - past_m) / abs(across_mps)
        if until_s > 0 and car.speed_mps * from_s < line_m and can_stop(car.speed_mps, line_m):
            car.line_m = min(car.line_m, line_m)
            car.yield_from_s = min(car.yield_from_s, from_s)
            car.yield_until_s = max(car.yield_until_s, until_s)


@kernel
def _drive(
    cars: Records, vehicles: Records, driver: Driver, habits: _Habits, horizon_s: float
) -> None:
    fastest_mps = max([car.speed_mps for car in cars])
    for car in cars:
        car.desired_mps = max(min(habits.desired_mps, fastest_mps + _AMBITION_MPS), car.speed_mps)
    steps = math.ceil(horizon_s / _LONGEST_STEP_S)
    step_s = horizon_s / steps
    for step in range(steps):
        heeded = 1 - math.exp(-(step + 0.5) * step_s / habits.reaction_s)
        for car in cars:
            car.change_mps2 = heeded * _urge_mps2(cars, car, driver, step * step_s)
            # The head of a queue waits for what we cannot see: a light, or people yet to come.
            if car.speed_mps <= _MOVING_MPS and car.leader == _NOBODY:
                car.change_mps2 = min(car.change_mps2, 0.0)
        for car in cars:
            covered_m, car.speed_mps = advance(car.speed_mps, car.change_mps2, step_s)
            car.covered_m += covered_m
    for number, car in enumerate(cars):
        _move(cars, car, vehicles[number])


@inline
def _move(cars: Records, car: Record, vehicle: Record) -> None:
    """Along the arc to where the leader was, then along the leader's own, and so on."""
    left_m, heading, stretch = car.covered_m, complex(car.east, car.north), car
    while left_m > 0:
        length_m = min(left_m, max(stretch.spacing_m, VEHICLE_LENGTH_M))
        half = stretch.bend_per_m * length_m / 2
        turn = complex(math.cos(half), math.sin(half))
        chord = heading * turn * length_m * (math.sin(half) / half if half else 1.0)
        vehicle.x_m += chord.real
        vehicle.y_m += chord.imag
        heading, left_m = heading * turn * turn, left_m - length_m
        if stretch.leader != _NOBODY:
            stretch = cars[stretch.leader]
    vehicle.vx_mps, vehicle.vy_mps = car.speed_mps * heading.real, car.speed_mps * heading.imag


@inline
def _urge_mps2(cars: Records, car: Record, driver: Driver, time_s: float) -> float:
    gap_m, leader_mps = math.inf, 0.0
    if car.leader != _NOBODY:
        leader = cars[car.leader]
        gap_m = car.spacing_m + leader.covered_m - car.covered_m - VEHICLE_LENGTH_M
        leader_mps = leader.speed_mps
    urge_mps2 = acceleration_mps2(driver, car.speed_mps, car.desired_mps, gap_m, leader_mps)
    gap_m = car.line_m - car.covered_m
    if car.yield_from_s <= time_s < car.yield_until_s and gap_m > 0:
        return min(urge_mps2, acceleration_mps2(driver, car.speed_mps, car.desired_mps, gap_m, 0.0))
    return urge_mps2
