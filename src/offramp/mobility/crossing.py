"""Traffic on a ring road that yields to a crowd of individual walkers."""

import math
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Ints, Records, record_type, records
from offramp.arrays.kernels import inline, kernel
from offramp.formats.trace import Trace, sampled_tracks
from offramp.messages.errors import InputError
from offramp.mobility.drivers import VEHICLE_LENGTH_M, Driver, acceleration_mps2, advance, can_stop
from offramp.scenario.crossing import CrossingRoad

SAMPLE_S = 0.1
_STEPS_PER_SAMPLE = 4
_STEP_S = SAMPLE_S / _STEPS_PER_SAMPLE
_SETTLING_STEPS = 800  # driven before time 0, so that traffic starts in its stride
_MOST_SAMPLES = 50_000_000
_APPROACH_M = 4.0  # drivers yield to anyone this near the kerb; the crowd starts just beyond
_FAR_PAVEMENT_M = 9.0  # walkers leave the trace this far past the road
_CROWD_PER_M2 = 1.5
_SIGHT_AHEAD_M, _SIGHT_ASIDE_M = 2.0, 1.0
_WALKER_REACTION_S = 0.5

# `along_m` is the vehicle's centre, measured in its own direction from the crossing's centre.
_VEHICLE = record_type(along_m="f8", speed_mps="f8", desired_mps="f8", leader="i8", change="f8")
_WALKER = record_type(x_m="f8", y_m="f8", speed_mps="f8", desired_mps="f8")


class _Road(NamedTuple):
    length_m: float
    crossing_width_m: float
    kerb_m: float


def simulate_crossing(
    road: CrossingRoad, vehicles: int, duration_s: float, rng: np.random.Generator
) -> Trace:
    """Positions every 0.1 s. x is continuous: it leaves [0, length_m] as vehicles lap."""
    samples = math.ceil(duration_s / SAMPLE_S) + 1
    _refuse_excess(road, vehicles, samples)
    walkers = _gather_crowd(road, rng)  # first, so that the number of vehicles leaves it alone
    lane = np.arange(vehicles) % (2 * road.lanes_each_way)
    fleet = _line_up(road, lane, rng)
    shape = _Road(road.length_m, road.crossing_width_m, road.kerb_m)
    appears = round(road.crowd_start_s / SAMPLE_S)
    along_m, walker_y_m = _play(shape, Driver(), fleet, walkers, samples, appears)

    time_s = np.arange(samples) * SAMPLE_S
    heading = np.where(lane % 2 == 0, 1.0, -1.0)[:, None]
    lane_y_m = -heading * (lane[:, None] // 2 + 0.5) * road.kerb_m / road.lanes_each_way
    return Trace(
        vehicles=sampled_tracks("vehicle", time_s, road.length_m / 2 + heading * along_m, lane_y_m),
        pedestrians=sampled_tracks("pedestrian", time_s, walkers.x_m[:, None], walker_y_m),
        start_s=0.0,
        end_s=float(time_s[-1]),
        period_s=SAMPLE_S,
    )


def _refuse_excess(road: CrossingRoad, vehicles: int, samples: int) -> None:
    # A queue that reached round the ring onto the crossing would never clear.
    slot_m = VEHICLE_LENGTH_M + Driver().standstill_gap_m + 1
    room = 2 * road.lanes_each_way * int((road.length_m - road.crossing_width_m) / slot_m - 1)
    if vehicles > room:
        raise InputError(
            f"The road has room for {room} vehicles, not {vehicles}. "
            "Raise mobility.length_m or mobility.lanes_each_way."
        )
    if (wanted := samples * (vehicles + road.pedestrians)) > _MOST_SAMPLES:
        raise InputError(
            f"The crossing would need {wanted:,} positions, and the limit is {_MOST_SAMPLES:,}. "
            "Lower duration_s or vehicles."
        )


def _gather_crowd(road: CrossingRoad, rng: np.random.Generator) -> Records:
    count, width_m = road.pedestrians, road.crossing_width_m
    depth_m = count / (_CROWD_PER_M2 * width_m)
    desired_mps = road.walking_speed_mps * rng.normal(1, 0.26 / 1.34, count).clip(0.5, 1.5)
    return records(
        count,
        _WALKER,
        x_m=road.length_m / 2 + rng.uniform(-width_m / 2, width_m / 2, count),
        y_m=-road.kerb_m - _APPROACH_M - rng.uniform(0, depth_m, count),
        speed_mps=desired_mps * _share_of_desired_speed(_CROWD_PER_M2),
        desired_mps=desired_mps,
    )


def _line_up(road: CrossingRoad, lane: Ints, rng: np.random.Generator) -> Records:
    desired_mps = road.vehicle_speed_mps * rng.normal(1, 1 / 13.9, len(lane)).clip(0.7, 1.3)
    fleet = records(len(lane), _VEHICLE, desired_mps=desired_mps)
    for number in np.unique(lane):
        members = np.flatnonzero(lane == number)
        spacing_m = road.length_m / len(members)
        fleet.along_m[members] = (np.arange(len(members)) + rng.random()) * spacing_m
        fleet.leader[members] = np.roll(members, -1)
    return fleet


@kernel
def _play(
    road: _Road, driver: Driver, fleet: Records, walkers: Records, samples: int, appears: int
) -> tuple[Floats, Floats]:
    along_m = np.empty((len(fleet), samples))
    walker_y_m = np.full((len(walkers), samples), np.nan)
    for _ in range(_SETTLING_STEPS):
        _drive(road, driver, fleet, False)
    for vehicle in fleet:
        vehicle.along_m = (vehicle.along_m + road.length_m / 2) % road.length_m - road.length_m / 2
    for sample in range(samples):
        for number, vehicle in enumerate(fleet):
            along_m[number, sample] = vehicle.along_m
        crowd_present = False
        for number, walker in enumerate(walkers):
            if sample >= appears and walker.y_m < road.kerb_m + _FAR_PAVEMENT_M:
                walker_y_m[number, sample] = walker.y_m
                crowd_present = True
        for _ in range(_STEPS_PER_SAMPLE):
            clear = _drive(road, driver, fleet, crowd_present and _crossing_in_use(road, walkers))
            if crowd_present:
                _walk(road, walkers, clear)
    return along_m, walker_y_m


@inline
def _crossing_in_use(road: _Road, walkers: Records) -> bool:
    for walker in walkers:  # noqa: SIM110 (Numba has no generator expressions)
        if -road.kerb_m - _APPROACH_M < walker.y_m < road.kerb_m:
            return True
    return False


@inline
def _drive(road: _Road, driver: Driver, fleet: Records, yielding: bool) -> bool:
    """Move every vehicle one step. Returns whether all of them will keep off the crossing."""
    clear = yielding
    reach_m = (road.crossing_width_m + VEHICLE_LENGTH_M) / 2
    for vehicle in fleet:
        leader, speed_mps = fleet[vehicle.leader], vehicle.speed_mps
        # A vehicle alone in its lane follows itself, a whole lap ahead.
        spacing_m = road.length_m - (vehicle.along_m - leader.along_m) % road.length_m
        vehicle.change = acceleration_mps2(
            driver, speed_mps, vehicle.desired_mps, spacing_m - VEHICLE_LENGTH_M, leader.speed_mps
        )
        if yielding:
            to_line_m = (reach_m - vehicle.along_m) % road.length_m - 2 * reach_m
            if can_stop(speed_mps, to_line_m):
                for_line = acceleration_mps2(driver, speed_mps, vehicle.desired_mps, to_line_m, 0.0)
                vehicle.change = min(vehicle.change, for_line)
            else:
                clear = False
    for vehicle in fleet:
        covered_m, vehicle.speed_mps = advance(vehicle.speed_mps, vehicle.change, _STEP_S)
        vehicle.along_m += covered_m
    return clear


@inline
def _walk(road: _Road, walkers: Records, clear: bool) -> None:
    """Each walker slows for those in sight, and steps off the kerb only when it is safe."""
    for walker in walkers:
        in_sight = 0
        for other in walkers:
            ahead = 0 < other.y_m - walker.y_m < _SIGHT_AHEAD_M
            in_sight += ahead and abs(other.x_m - walker.x_m) < _SIGHT_ASIDE_M
        density = in_sight / (2 * _SIGHT_ASIDE_M * _SIGHT_AHEAD_M)
        wanted_mps = walker.desired_mps * _share_of_desired_speed(density)
        walker.speed_mps += (wanted_mps - walker.speed_mps) * _STEP_S / _WALKER_REACTION_S
    for walker in walkers:
        next_y_m = walker.y_m + walker.speed_mps * _STEP_S
        if walker.y_m <= -road.kerb_m < next_y_m and not clear:
            walker.speed_mps = 0.0
        else:
            walker.y_m = next_y_m


@inline
def _share_of_desired_speed(density_per_m2: float) -> float:
    """Weidmann's curve. The forecasters use Lee's, so this world is not their own model."""
    if density_per_m2 == 0:
        return 1.0
    return max(1 - math.exp(-1.913 * (1 / density_per_m2 - 1 / 5.4)), 0.0)
