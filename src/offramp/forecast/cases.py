"""Questions with known answers, cut from a trace: how many people, and where each vehicle."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from offramp.arrays import Floats, Ints, Records, records
from offramp.forecast.crowd import COUNTERFLOW_MPS
from offramp.forecast.recording import Recording
from offramp.forecast.roads import Roads, places_of, velocities_of
from offramp.forecast.scene import SIGHT_M, Corridor, Forecaster, Scene
from offramp.formats.trace import Trace
from offramp.mobility.motion import POSITION

#: A walker's velocity is measured over this time, about one full stride.
WALKING_WINDOW_S = 1.0
#: A vehicle's is measured over one of these. The noisier its positions, the longer.
DRIVING_WINDOWS_S = (0.1, 0.2, 0.4, 0.7, 1.0, 1.5, 2.0, 3.0)
_ACCELERATION_WINDOW_S = 0.3
_WINDOW_TRIALS = 50
_LONGEST_LANE_M = 300.0
#: People are expected to keep entering at the rate of this much past time.
INFLOW_WINDOW_S = 5.0
_ENTRANCE_M = 2.0
_USUAL_WALK_MPS = 1.34
_NOBODY = records(0, POSITION)


class Answers(NamedTuple):
    """People in the section, or the distance that each vehicle covers."""

    truth: Floats
    forecast: Floats
    error: Floats  # for a vehicle the distance from its true place, negative if it falls short


@dataclass(frozen=True)
class CrowdCase:
    time_s: float
    horizon_s: float
    scene: Scene
    staying: Ints  # the scene's pedestrians who are still there at the horizon
    along_m: Floats  # how far along the corridor they are then
    corridor: Corridor
    section_m: tuple[float, float]
    people: int  # in the section then
    size = 1  # how many answers it has

    def forecast(self, model: Forecaster) -> Floats:
        later = np.asarray(model.predict(self.scene, self.horizon_s).pedestrians)
        return self.corridor.along_m(later["x_m"], later["y_m"])

    def misses_m(self, forecast: Floats) -> Floats:
        return abs(forecast[self.staying] - self.along_m)

    def answer(self, forecast: Floats, blur_m: float) -> Answers:
        people = np.array([_count(forecast, self.section_m, blur_m)])
        return Answers(np.array([float(self.people)]), people, people - self.people)


@dataclass(frozen=True)
class VehicleCase:
    time_s: float
    horizon_s: float
    scene: Scene
    staying: Ints  # the scene's vehicles that are still there at the horizon
    places: Floats  # where they are then, as x + iy

    @property
    def size(self) -> int:
        return len(self.staying)

    def forecast(self, model: Forecaster) -> Floats:
        return places_of(model.predict(self.scene, self.horizon_s).vehicles)[self.staying]

    def misses_m(self, forecast: Floats) -> Floats:
        return abs(forecast - self.places)

    def answer(self, forecast: Floats, blur_m: float) -> Answers:
        now = places_of(self.scene.vehicles)[self.staying]
        truth_m, forecast_m = abs(self.places - now), abs(forecast - now)
        error_m = np.copysign(self.misses_m(forecast), forecast_m - truth_m)
        return Answers(truth_m, forecast_m, error_m)


Case = CrowdCase | VehicleCase


def crowd_cases(
    trace: Trace,
    times_s: Floats,
    horizon_s: float,
    corridor: Corridor,
    section_m: tuple[float, float],
    known_inflow: bool,
) -> Iterator[CrowdCase]:
    """A scene holds the people in the corridor and, outside its ends, those expected to enter.

    With `known_inflow` those are the ones who really will: the method of Wu et al., which no
    deployment can use.
    """
    walkers = Recording(trace.pedestrians, trace.period_s)
    entries_s = _entry_times_s(walkers, corridor, trace.start_s)
    for time_s in times_s:
        seen = walkers.seen_at(time_s, WALKING_WINDOW_S)
        crowd = [seen[corridor.holds(seen.x_m, seen.y_m)]]
        for sign, entered_s in zip((1, -1), entries_s, strict=True):
            delays_s = entered_s - time_s
            if known_inflow:
                delays_s = delays_s[(delays_s > 0) & (delays_s <= horizon_s)]
            else:
                lately = np.count_nonzero((delays_s > -INFLOW_WINDOW_S) & (delays_s <= 0))
                gap_s = INFLOW_WINDOW_S / lately if lately else math.inf
                delays_s = np.arange(0.5, horizon_s / gap_s) * gap_s
            crowd.append(_newcomers(crowd[0], corridor, sign, delays_s))
        later = walkers.true_at(time_s + horizon_s)
        inside = later[corridor.holds(later.x_m, later.y_m)]
        people = int(_count(corridor.along_m(inside.x_m, inside.y_m), section_m, 0.0))
        staying, later = _shared(crowd[0], later)
        along_m = corridor.along_m(later.x_m, later.y_m)
        if people or len(crowd[0]):  # an empty corridor that stays empty would flatter every model
            scene = Scene(_NOBODY, np.concatenate(crowd).view(np.recarray), corridor)
            yield CrowdCase(time_s, horizon_s, scene, staying, along_m, corridor, section_m, people)


def vehicle_cases(
    trace: Trace, times_s: Floats, horizon_s: float, window_s: float = DRIVING_WINDOWS_S[0]
) -> Iterator[VehicleCase]:
    vehicles = Recording(trace.vehicles, trace.period_s)
    walkers = Recording(trace.pedestrians, trace.period_s)
    trails, known_s = vehicles.trails(window_s)
    roads, age_s = Roads(trails), max(window_s, trace.period_s) / 2
    for time_s in times_s:
        seen = vehicles.seen_at(time_s, window_s)
        staying, later = _shared(seen, vehicles.true_at(time_s + horizon_s))
        if len(staying):
            fastest_mps = abs(velocities_of(seen)).max()
            length_m = np.clip(1.5 * fastest_mps * horizon_s, SIGHT_M, _LONGEST_LANE_M)
            known = int(np.searchsorted(known_s, time_s, "right"))
            scene = Scene(
                seen,
                walkers.seen_at(time_s, WALKING_WINDOW_S),
                lanes=roads.lanes(seen, length_m, known, age_s),
                accelerations_mps2=_accelerations_mps2(vehicles, seen, time_s, window_s),
            )
            yield VehicleCase(time_s, horizon_s, scene, staying, places_of(later))


def _accelerations_mps2(
    vehicles: Recording, seen: Records, time_s: float, window_s: float
) -> Floats:
    """As much as two successive measurements agree on, since noise makes them disagree."""
    lag_s = max(window_s, vehicles.period_s, _ACCELERATION_WINDOW_S)
    speeds_mps = np.tile(abs(velocities_of(seen)), (3, 1))
    for lags in (1, 2):
        rows, then = _shared(seen, vehicles.seen_at(time_s - lags * lag_s, window_s))
        speeds_mps[lags, rows] = abs(velocities_of(then))
    return np.median([*-np.diff(speeds_mps, axis=0), np.zeros(len(seen))], axis=0) / lag_s


def driving_window_s(runs: Iterable[tuple[Trace, Floats]], horizon_s: float) -> float:
    """The window with which constant velocity errs least, from these times of these traces."""
    squares_m2 = np.zeros(len(DRIVING_WINDOWS_S))
    for trace, times_s in runs:
        vehicles = Recording(trace.vehicles, trace.period_s)
        for time_s in times_s[:: 1 + len(times_s) // _WINDOW_TRIALS]:
            truth = vehicles.true_at(time_s + horizon_s)
            for number, window_s in enumerate(DRIVING_WINDOWS_S):
                seen = vehicles.seen_at(time_s, window_s)
                rows, later = _shared(seen, truth)
                forecast = (places_of(seen) + velocities_of(seen) * horizon_s)[rows]
                squares_m2[number] += (abs(forecast - places_of(later)) ** 2).sum()
    return DRIVING_WINDOWS_S[squares_m2.argmin()]


def _shared(now: Records, then: Records) -> tuple[Ints, Records]:
    """The rows of `now` whose movers are there `then`, and those movers as they are then."""
    _, rows, others = np.intersect1d(now["mover"], then["mover"], return_indices=True)
    return rows, then[others]


def _count(along_m: Floats, section_m: tuple[float, float], blur_m: float) -> float:
    """The expected number in the section, if each position is uncertain by `blur_m`."""
    from_m, to_m = section_m
    if blur_m == 0:
        return float(np.count_nonzero((along_m >= from_m) & (along_m < to_m)))
    return (ndtr((to_m - along_m) / blur_m) - ndtr((from_m - along_m) / blur_m)).sum()


def _entry_times_s(walkers: Recording, corridor: Corridor, start_s: float) -> list[Floats]:
    """When people were first seen in the corridor: near its start, and near its end."""
    inside = np.flatnonzero(corridor.holds(walkers.x_m, walkers.y_m))
    first = inside[np.diff(walkers.mover[inside], prepend=-1) > 0]
    first = first[walkers.time_s[first] > start_s]
    along_m = corridor.along_m(walkers.x_m[first], walkers.y_m[first])
    near_m = min(_ENTRANCE_M + _USUAL_WALK_MPS * walkers.period_s, corridor.length_m / 2)
    return [
        walkers.time_s[first[gap_m < near_m]] for gap_m in (along_m, corridor.length_m - along_m)
    ]


def _newcomers(seen: Records, corridor: Corridor, sign: int, delays_s: Floats) -> Records:
    """People placed so as to enter after each delay, at the pace of those going their way."""
    east, north = sign * np.array(corridor.heading)
    speeds_mps = seen.vx_mps * east + seen.vy_mps * north
    speeds_mps = speeds_mps[speeds_mps > COUNTERFLOW_MPS]
    pace_mps = speeds_mps.mean() if len(speeds_mps) else _USUAL_WALK_MPS
    x_m, y_m = (corridor.x0_m, corridor.y0_m) if sign > 0 else (corridor.x1_m, corridor.y1_m)
    return records(
        len(delays_s),
        POSITION,
        mover=-1,
        x_m=x_m - east * pace_mps * delays_s,
        y_m=y_m - north * pace_mps * delays_s,
        vx_mps=east * pace_mps,
        vy_mps=north * pace_mps,
    )
