"""Forecasting vehicles: each follows the one ahead, and yields to pedestrians in its way."""

import cmath
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from offramp.arrays import Floats, Ints, Record, Records, record_type
from offramp.arrays.kernels import inline, kernel
from offramp.forecast.roads import HALF_LANE_M, MOVING_MPS, STEP_M, Lanes
from offramp.forecast.scene import ConstantVelocity, Forecaster, Scene
from offramp.messages.errors import InputError
from offramp.mobility.drivers import VEHICLE_LENGTH_M, Driver, acceleration_mps2, advance, can_stop

_AMBITION_MPS = 2.0  # nobody aims for more than this above the fastest vehicle in the scene
_LONGEST_STEP_S = 0.1
_MOST_PROJECTIONS = 6
_NOBODY = -1
_USUAL = Driver()

_CAR = record_type(
    speed_mps=float,
    measured_mps2=float,
    desired_mps=float,
    covered_m=float,
    leader=int,
    spacing_m=float,  # to the leader, at the start
    line_m=float,  # from its bumper to where it would stop for pedestrians, at the start
    yield_from_s=float,
    yield_until_s=float,
    acceleration_mps2=float,
)


class _Paths(NamedTuple):
    """(vehicles, points STEP_M apart), as x + iy. Past its last point a path is straight."""

    offsets: Floats  # from the vehicle
    headings: Floats  # from each point to the next, or zero if unknown


class _Habits(NamedTuple):
    desired_mps: float
    reaction_s: float
    inertia_s: float
    yield_before_m: float
    yield_after_m: float


@dataclass(frozen=True)
class CarFollowing:
    """The Intelligent Driver Model along each vehicle's lane.

    Drivers differ from the model, so its acceleration fades in over `reaction_s`, while the
    measured one fades out over `inertia_s`. Where a lane's known part ends, its curvature fades
    out over `bend_s` of driving. A driver yields from when a pedestrian is `yield_before_m` short
    of the lane's centre until they are `yield_after_m` past it. `crowd` forecasts the pedestrians.
    """

    headway_s: float = _USUAL.headway_s
    acceleration_mps2: float = _USUAL.acceleration_mps2
    braking_mps2: float = _USUAL.braking_mps2
    standstill_gap_m: float = _USUAL.standstill_gap_m
    desired_mps: float = 13.9
    reaction_s: float = 1.0
    inertia_s: float = 1.0
    bend_s: float = 3.0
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
        "inertia_s": (0.01, 5.0),
        "bend_s": (0.01, 20.0),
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
        for axis in "xy" if len(walkers) else "":
            walked_m = np.asarray(later.pedestrians)[f"{axis}_m"] - walkers[f"{axis}_m"]
            walkers[f"v{axis}_mps"] = walked_m / horizon_s
        wrap_m, cars = float(scene.wrap_m), np.zeros(len(vehicles), _CAR)
        if scene.accelerations_mps2 is not None:
            cars["measured_mps2"] = scene.accelerations_mps2
        unknown = np.full(len(cars), np.nan)
        lanes = scene.lanes or Lanes(np.empty((len(cars), 0), np.float32), unknown, unknown)
        if len(lanes.end_rad) != len(cars):
            raise InputError("The scene's lanes are those of other vehicles. Find them again.")
        paths = _Paths(*_lay_paths(cars, vehicles, lanes, float(self.bend_s)))
        pairs, sightings = scene.in_sight
        _find_leaders(cars, paths, vehicles, pairs, wrap_m)
        _find_stop_lines(cars, paths, vehicles, walkers, sightings, habits, wrap_m)
        _drive(cars, paths, vehicles, driver, habits, float(horizon_s))
        return scene.moved(vehicles.view(np.recarray), later.pedestrians)


@kernel
def _lay_paths(
    cars: Records, vehicles: Records, lanes: Lanes, bend_s: float
) -> tuple[Floats, Floats]:
    shape = len(cars), lanes.headings_rad.shape[1] + 1
    offsets, headings = np.zeros(shape, np.complex128), np.zeros(shape, np.complex128)
    for number, car in enumerate(cars):
        own, heading_rad = vehicles[number], lanes.end_rad[number]
        car.speed_mps = speed_mps = math.hypot(own.vx_mps, own.vy_mps)
        if not math.isnan(heading_rad):
            turn_rad = lanes.end_per_m[number] * STEP_M
            kept = math.exp(-STEP_M / (bend_s * max(speed_mps, MOVING_MPS)))
            for point in range(shape[1]):
                if point + 1 < shape[1] and not math.isnan(lanes.headings_rad[number, point]):
                    headings[number, point] = cmath.rect(1.0, lanes.headings_rad[number, point])
                else:
                    headings[number, point] = cmath.rect(1.0, heading_rad + turn_rad / 2)
                    heading_rad, turn_rad = heading_rad + turn_rad, turn_rad * kept
        elif speed_mps > MOVING_MPS:
            headings[number] = complex(own.vx_mps / speed_mps, own.vy_mps / speed_mps)
        offsets[number, 1:] = np.cumsum(headings[number, :-1]) * STEP_M
    return offsets, headings


@inline
def _seen_from(
    paths: _Paths, number: int, own: Record, other: Record, wrap_m: float
) -> tuple[float, float, complex]:
    """How far along a vehicle's path a mover is, how far to its left, and the heading there."""
    dx_m, dy_m = other.x_m - own.x_m, other.y_m - own.y_m
    if wrap_m > 0:
        dx_m -= wrap_m * math.floor(dx_m / wrap_m + 0.5)
    point, nearer = -1, 0
    for _ in range(_MOST_PROJECTIONS):
        if nearer == point:
            break
        point, heading = nearer, paths.headings[number, nearer]
        offset = (complex(dx_m, dy_m) - paths.offsets[number, point]) * heading.conjugate()
        nearer = _point_at(paths, point * STEP_M + offset.real)
    return point * STEP_M + offset.real, offset.imag, heading


@inline
def _point_at(paths: _Paths, along_m: float) -> int:
    return min(max(int(along_m / STEP_M), 0), paths.offsets.shape[1] - 1)


@kernel
def _find_leaders(
    cars: Records, paths: _Paths, vehicles: Records, pairs: Ints, wrap_m: float
) -> None:
    for car in cars:
        car.leader, car.spacing_m = _NOBODY, math.inf
    _orient_queues(cars, paths, vehicles, pairs, wrap_m)
    for pair in pairs:
        for one, other in ((pair[0], pair[1]), (pair[1], pair[0])):
            ahead_m, aside_m, heading = _seen_from(
                paths, one, vehicles[one], vehicles[other], wrap_m
            )
            oncoming = (paths.headings[other, 0] * heading.conjugate()).real < 0
            if 0 < ahead_m < cars[one].spacing_m and abs(aside_m) < HALF_LANE_M and not oncoming:
                cars[one].leader, cars[one].spacing_m = other, ahead_m


@kernel
def _orient_queues(
    cars: Records, paths: _Paths, vehicles: Records, pairs: Ints, wrap_m: float
) -> None:
    """A vehicle with no heading faces the way of the nearest moving one in whose lane it stands."""
    nearest_m = np.where(paths.headings[:, 0] == 0, np.inf, 0.0)
    for pair in pairs:
        for lost, guide in ((pair[0], pair[1]), (pair[1], pair[0])):
            if nearest_m[lost] and cars[guide].speed_mps > MOVING_MPS:
                ahead_m, aside_m, heading = _seen_from(
                    paths, guide, vehicles[guide], vehicles[lost], wrap_m
                )
                if abs(aside_m) < HALF_LANE_M and abs(ahead_m) < nearest_m[lost]:
                    nearest_m[lost], paths.headings[lost] = abs(ahead_m), heading
                    paths.offsets[lost] = np.arange(paths.offsets.shape[1]) * STEP_M * heading


@kernel
def _find_stop_lines(
    cars: Records,
    paths: _Paths,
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
        ahead_m, aside_m, heading = _seen_from(
            paths, sighting.i, vehicles[sighting.i], walker, wrap_m
        )
        line_m = ahead_m - VEHICLE_LENGTH_M / 2
        velocity = complex(walker.vx_mps, walker.vy_mps) * heading.conjugate()
        along_mps, across_mps = velocity.real, velocity.imag
        if line_m <= 0 or abs(across_mps) <= max(abs(along_mps), MOVING_MPS):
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
    cars: Records,
    paths: _Paths,
    vehicles: Records,
    driver: Driver,
    habits: _Habits,
    horizon_s: float,
) -> None:
    fastest_mps = max([car.speed_mps for car in cars])
    for car in cars:
        car.desired_mps = max(min(habits.desired_mps, fastest_mps + _AMBITION_MPS), car.speed_mps)
    steps = math.ceil(horizon_s / _LONGEST_STEP_S)
    step_s = horizon_s / steps
    for step in range(steps):
        heeded = 1 - math.exp(-(step + 0.5) * step_s / habits.reaction_s)
        lasting = math.exp(-(step + 0.5) * step_s / habits.inertia_s)
        for car in cars:
            car.acceleration_mps2 = heeded * _modelled_mps2(cars, car, driver, step * step_s)
            car.acceleration_mps2 += lasting * car.measured_mps2
            # The head of a queue waits for what we cannot see: a light, or people yet to come.
            if car.speed_mps <= MOVING_MPS and car.leader == _NOBODY:
                car.acceleration_mps2 = min(car.acceleration_mps2, 0.0)
        for car in cars:
            covered_m, car.speed_mps = advance(car.speed_mps, car.acceleration_mps2, step_s)
            car.covered_m += covered_m
    for number, car in enumerate(cars):
        point, vehicle = _point_at(paths, car.covered_m), vehicles[number]
        heading = paths.headings[number, point]
        moved = paths.offsets[number, point] + heading * (car.covered_m - point * STEP_M)
        vehicle.x_m, vehicle.y_m = vehicle.x_m + moved.real, vehicle.y_m + moved.imag
        vehicle.vx_mps, vehicle.vy_mps = car.speed_mps * heading.real, car.speed_mps * heading.imag


@inline
def _modelled_mps2(cars: Records, car: Record, driver: Driver, time_s: float) -> float:
    gap_m, leader_mps = math.inf, 0.0
    if car.leader != _NOBODY:
        leader = cars[car.leader]
        gap_m = car.spacing_m + leader.covered_m - car.covered_m - VEHICLE_LENGTH_M
        leader_mps = leader.speed_mps
    following_mps2 = acceleration_mps2(driver, car.speed_mps, car.desired_mps, gap_m, leader_mps)
    gap_m = car.line_m - car.covered_m
    if car.yield_from_s <= time_s < car.yield_until_s and gap_m > 0:
        return min(
            following_mps2, acceleration_mps2(driver, car.speed_mps, car.desired_mps, gap_m, 0.0)
        )
    return following_mps2
