"""The units that each task could go up through, and those that its result could come down at."""

import math

import numpy as np

from offramp.arrays import Floats, Ints, Records
from offramp.arrays.kernels import inline, lean_kernel
from offramp.engine.replication import Replication
from offramp.mobility.coverage import (
    Coverage,
    covers,
    map_coverage,
    nearest_unit,
    squared_distance,
)
from offramp.mobility.motion import Motion, locate
from offramp.models.observation import NO_UNIT
from offramp.models.topology import Gateway, Offer

#: A vehicle is looked at whenever it has moved this far, and may be this far from where it was.
STRIDE_M = 1.0
#: A result that could come down at more units than this, or after more strides, is at ANY_UNIT.
MOST_UNITS, MOST_STRIDES, ANY_UNIT = 3, 1000, -2


def gateways(replication: Replication, tasks: Records, offer: Offer) -> Ints:
    """The unit of an option that goes through one, or NO_UNIT where it is not available."""
    traffic, units = replication.traffic, np.empty(len(tasks), int)
    nth = 0 if offer.gateway == Gateway.SERVING else offer.nth
    numbered = offer.gateway == Gateway.NUMBERED
    _gateways(traffic.vehicles, traffic.coverage, tasks, nth, numbered, units)
    return units


def passed_units(replication: Replication, tasks: Records, from_s: Floats, until_s: Floats) -> Ints:
    """(tasks, MOST_UNITS): all that may serve each vehicle between two times, and then NO_UNIT."""
    found = np.full((len(tasks), MOST_UNITS), NO_UNIT)
    wide = map_coverage(replication.scenario, beyond_m=STRIDE_M)
    _passed_units(replication.traffic.vehicles, wide, tasks, from_s, until_s, found)
    return found


@lean_kernel
def _gateways(
    motion: Motion, coverage: Coverage, tasks: Records, nth: int, numbered: bool, units: Ints
) -> None:
    for row in range(len(tasks)):
        place, unit = locate(motion, tasks[row].vehicle, tasks[row].time_s), NO_UNIT
        if numbered:
            unit = nth if covers(coverage, nth, place.x_m, place.y_m) else NO_UNIT
        for _ in range(0 if numbered else nth + 1):
            unit = nearest_unit(coverage, place.x_m, place.y_m, unit)
            if unit == NO_UNIT:
                break
        units[row] = unit


@lean_kernel
def _passed_units(
    motion: Motion, wide: Coverage, tasks: Records, from_s: Floats, until_s: Floats, found: Ints
) -> None:
    for row in range(len(tasks)):
        vehicle, time_s, strides = tasks[row].vehicle, from_s[row], 0
        while time_s <= until_s[row] and found[row, 0] != ANY_UNIT:
            place = locate(motion, vehicle, time_s)
            _add_units_near(wide, place.x_m, place.y_m, found[row])
            time_s, strides = time_s + _stride_s(motion, vehicle, time_s), strides + 1
            if strides > MOST_STRIDES:
                found[row, 0] = ANY_UNIT
        if found[row, 0] == ANY_UNIT:
            found[row, 1:] = NO_UNIT


@inline
def _stride_s(motion: Motion, vehicle: int, time_s: float) -> float:
    """How long a vehicle, just located, stays on its leg and within a stride of where it is."""
    mover = motion.movers[vehicle]
    leg, end_s = motion.legs[mover.leg], motion.lap_s if motion.lap_s else math.inf
    time_s = (time_s + mover.head_start_s) % end_s
    if mover.leg < mover.last_leg:
        end_s = motion.legs[mover.leg + 1].time_s
    speed_mps = math.sqrt(leg.vx_mps**2 + leg.vy_mps**2)
    return max(min(end_s - time_s, STRIDE_M / speed_mps if speed_mps else math.inf), 1e-9)


@inline
def _add_units_near(wide: Coverage, x_m: float, y_m: float, found: Ints) -> None:
    """Those that are the nearest covering unit of some point within a stride."""
    unit, beaten_m = nearest_unit(wide, x_m, y_m, NO_UNIT), math.inf
    while unit != NO_UNIT:
        distance_m = math.sqrt(squared_distance(wide, unit, x_m, y_m))
        if distance_m > beaten_m:
            return
        place = 0
        while place < MOST_UNITS and found[place] not in (unit, NO_UNIT):
            place += 1
        if place == MOST_UNITS:
            found[0] = ANY_UNIT
            return
        found[place] = unit
        if distance_m + 2 * STRIDE_M <= wide.units[unit].range_m:  # it covers them all
            beaten_m = min(beaten_m, distance_m + 2 * STRIDE_M)
        unit = nearest_unit(wide, x_m, y_m, unit)
