"""Movement as straight legs, in the form that kernels read."""

import math
from typing import NamedTuple

import numpy as np

from offramp.arrays import (
    Bools,
    Floats,
    Index,
    Ints,
    Record,
    Records,
    Signed,
    copied,
    plain,
    record_type,
    records,
)
from offramp.arrays.kernels import inline, lean_kernel
from offramp.arrays.references import referenced
from offramp.formats.trace import Tracks

#: A jump any quicker is a teleport.
IMPOSSIBLE_SPEED_MPS = 100.0

LEG = record_type(
    time_s=float,
    x_m=float,
    y_m=float,
    vx_mps=float,
    vy_mps=float,
    # The velocity above comes from the next sample. Observers get the last one measured.
    known_vx_mps=float,
    known_vy_mps=float,
    present=bool,
)
MOVER = record_type(
    first_leg=Index,
    last_leg=Index,
    leg=Index,
    head_start_s=float,
    slowness_s_per_m=float,  # it never covers a metre in less time; 0 if that is unknown
    # Where its legs are even and have no gap, the next two say when it is present. Otherwise 0.
    legs_per_s=float,
    enters_s=float,
    leaves_s=float,
)
POSITION = record_type(mover=int, x_m=float, y_m=float, vx_mps=float, vy_mps=float)


@referenced
class Motion(NamedTuple):
    legs: Records
    movers: Records
    lap_s: float  # the legs repeat with this period, or never if it is 0


class Place(NamedTuple):
    x_m: float
    y_m: float
    vx_mps: float
    vy_mps: float
    present: bool


@inline
def locate(motion: Motion, index: int, time_s: float) -> Place:
    """Where a mover is. One that is absent keeps its last position."""
    legs, mover = motion.legs, motion.movers[index]
    time_s += mover.head_start_s
    if motion.lap_s > 0:
        time_s -= motion.lap_s * np.floor(time_s / motion.lap_s)
    nth = likely_leg(mover, time_s)
    nth += (nth < mover.last_leg) & (legs[min(nth + 1, mover.last_leg)].time_s <= time_s)
    while nth < mover.last_leg and legs[nth + 1].time_s <= time_s:
        nth += 1
    while nth > mover.first_leg and legs[nth].time_s > time_s:
        nth -= 1
    leg, mover.leg = legs[nth], nth
    elapsed_s = max(time_s - leg.time_s, 0.0)
    return Place(
        leg.x_m + leg.vx_mps * elapsed_s,
        leg.y_m + leg.vy_mps * elapsed_s,
        leg.known_vx_mps,
        leg.known_vy_mps,
        leg.present and time_s >= leg.time_s,
    )


@inline
def likely_leg(mover: Record, own_time_s: float) -> int:
    """Where the search starts: by the clock if the legs are even, or else at the last answer."""
    if not mover.legs_per_s:
        return Signed(mover.leg)
    passed = max(min(own_time_s, mover.leaves_s) - mover.enters_s, 0.0) * mover.legs_per_s
    return Signed(mover.first_leg) + int(passed)


@inline
def is_present(motion: Motion, index: int, time_s: float) -> bool:
    if motion.lap_s:
        return True
    mover = motion.movers[index]
    if mover.legs_per_s:
        return mover.enters_s <= time_s + mover.head_start_s < mover.leaves_s
    return locate(motion, index, time_s).present


def locate_many(motion: Motion, movers: Ints, times_s: Floats) -> tuple[Records, Bools]:
    """The position of each mover at its time, and whether it is present then."""
    found = records(len(movers), POSITION, mover=movers)
    present = np.empty(len(movers), bool)
    _locate_many(motion, np.ascontiguousarray(times_s, float), found, present)
    return found, present


def positions_at(motion: Motion, time_s: float) -> Records:
    """The position of everyone who is present."""
    everyone = np.arange(len(motion.movers))
    found, present = locate_many(motion, everyone, np.full(len(everyone), time_s))
    return found[present]


def about_during(motion: Motion, begin_s: float, end_s: float) -> Bools:
    """For each mover, whether it may be present between two times."""
    first_s, last_s = spans_s(motion)
    return (first_s < end_s) & (last_s > begin_s)


def spans_s(motion: Motion) -> tuple[Floats, Floats]:
    """The times before and after which each mover is never present."""
    time_s, movers = plain(motion.legs)["time_s"], plain(motion.movers)
    if motion.lap_s:
        return np.full(len(movers), -np.inf), np.full(len(movers), np.inf)
    return time_s[movers["first_leg"]], time_s[movers["last_leg"]]


@lean_kernel
def _locate_many(motion: Motion, times_s: Floats, found: Records, present: Bools) -> None:
    for row in range(len(found)):
        position = found[row]
        place = locate(motion, position.mover, times_s[row])
        position.x_m, position.y_m = place.x_m, place.y_m
        position.vx_mps, position.vy_mps = place.vx_mps, place.vy_mps
        present[row] = place.present


def replay(tracks: Tracks, start_s: float, period_s: float) -> Motion:
    """Join samples by straight lines, but never across a gap or a teleport."""
    first, last = tracks.offsets[:-1], tracks.offsets[1:] - 1
    legs = records(len(tracks.time_s), LEG)
    movers = records(len(first), MOVER, first_leg=first, last_leg=last, leg=first)
    x_m, y_m = (np.require(axis, float, ["C", "W"]) for axis in (tracks.x_m, tracks.y_m))
    _join(tracks.time_s - start_s, x_m, y_m, tracks.joined(period_s), legs, movers)
    return Motion(legs, movers, 0.0)


@lean_kernel
def _join(
    time_s: Floats, x_m: Floats, y_m: Floats, joined: Bools, legs: Records, movers: Records
) -> None:
    for mover in movers:
        first, last, top_mps = Signed(mover.first_leg), Signed(mover.last_leg), 1.0
        mover.enters_s, mover.leaves_s = time_s[first], time_s[last]
        legs_per_s = (last - first) / (time_s[last] - time_s[first]) if last > first else 0.0
        for nth in range(first, last + 1):
            leg = legs[nth]
            leg.time_s, leg.x_m, leg.y_m, leg.present = time_s[nth], x_m[nth], y_m[nth], joined[nth]
        for nth in range(first, last):
            leg, then = legs[nth], legs[nth + 1]
            span_s = then.time_s - leg.time_s
            vx_mps, vy_mps = (then.x_m - leg.x_m) / span_s, (then.y_m - leg.y_m) / span_s
            speed_mps = math.sqrt(vx_mps**2 + vy_mps**2)
            if speed_mps > 0 and (speed_mps > IMPOSSIBLE_SPEED_MPS or not leg.present):
                vx_mps, vy_mps, speed_mps = 0.0, 0.0, math.inf
            leg.vx_mps = then.known_vx_mps = vx_mps
            leg.vy_mps = then.known_vy_mps = vy_mps
            top_mps = max(top_mps, speed_mps)
            adrift = abs((leg.time_s - mover.enters_s) * legs_per_s - (nth - first))
            legs_per_s = legs_per_s if leg.present and adrift < 2 else 0.0
        mover.legs_per_s, mover.slowness_s_per_m = legs_per_s, 1 / top_mps


def nobody() -> Motion:
    return Motion(records(0, LEG), records(0, MOVER), 0.0)


def own_cursors(motion: Motion) -> Motion:
    """The same movement, which `locate` can search without disturbing the original."""
    return motion._replace(movers=copied(motion.movers))
