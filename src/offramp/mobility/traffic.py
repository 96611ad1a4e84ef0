"""A scenario's traffic for one seed, whatever kind of road it has."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from offramp.arrays import Ints, Records, record_type, records
from offramp.arrays.streams import Stream, generator
from offramp.files.inputs import kept_until_changed
from offramp.formats.trace import Trace
from offramp.messages.errors import InputError
from offramp.mobility.coverage import Coverage, map_coverage, serving_units
from offramp.mobility.crossing import simulate_crossing
from offramp.mobility.motion import Motion, nobody, own_cursors, replay
from offramp.mobility.ring import drive_ring
from offramp.mobility.static import stand
from offramp.mobility.town import drive_town
from offramp.models.observation import NO_UNIT
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import ReplayedTrace, RingRoad, StaticDevices, Town

CENSUS = record_type(time_s=float, vehicles=int)


class Excerpt(NamedTuple):
    """Where a training episode lies in its scenario, for gains that go by time or by vehicle."""

    began_s: float = 0.0
    pace: float = 1.0  # 0 if the scenario's time stands still
    numbers: Ints = np.zeros(0, np.int64)  # each vehicle's in the scenario, if they differ


@dataclass(frozen=True)
class Traffic:
    """Everyone's movement, in the scenario's time, and the units that cover it."""

    vehicles: Motion
    pedestrians: Motion
    coverage: Coverage
    census: Records  # how many vehicles are on the road from each time on
    trace: Trace | None  # the samples, where the movement comes from some
    excerpt: Excerpt = field(default_factory=Excerpt)


def build_traffic(scenario: Scenario, seed: int) -> Traffic:
    road, fleet = scenario.mobility, scenario.vehicles or 0
    rng = generator(seed, Stream.MOBILITY)
    coverage = map_coverage(scenario)
    census = records(1, CENSUS, vehicles=fleet)
    if isinstance(road, RingRoad):
        return Traffic(drive_ring(road, fleet, rng), nobody(), coverage, census, None)
    if isinstance(road, StaticDevices):
        return Traffic(stand(road, fleet, rng), nobody(), coverage, census, None)
    if isinstance(road, ReplayedTrace):
        return _replay_file(scenario, road.file, coverage)
    if isinstance(road, Town):
        trace = drive_town(road, fleet, scenario.duration_s, rng)
    else:
        trace = simulate_crossing(road, fleet, scenario.duration_s, rng)
    vehicles, pedestrians, census = _in_motion(trace)
    return Traffic(vehicles, pedestrians, coverage, census, trace)


def _replay_file(scenario: Scenario, file: Path, coverage: Coverage) -> Traffic:
    if not file.is_file():
        raise InputError(f"{scenario.name}: there is no trace {file}. Correct mobility.file.")
    trace, vehicles, pedestrians, census = _load(file)
    span_s = trace.end_s - trace.start_s
    if scenario.duration_s > span_s + trace.period_s:
        raise InputError(
            f"{scenario.name}: duration_s is {scenario.duration_s:g}, but the trace {file.name}"
            f" lasts {span_s:g} s. Shorten the run."
        )
    for every in (len(vehicles.legs) // 100 + 1, 97, 1):  # a sample nearly always settles it
        legs = vehicles.legs[::every]
        driving = legs[legs.present & (legs.time_s < scenario.duration_s)]
        if (serving_units(coverage, driving.x_m, driving.y_m) != NO_UNIT).any():
            return Traffic(own_cursors(vehicles), own_cursors(pedestrians), coverage, census, trace)
    if not len(driving):
        raise InputError(f"{file}: no vehicle drives in the first {scenario.duration_s:g} s.")
    raise InputError(
        f"{scenario.name}: no unit ever covers a vehicle of {file.name}. Check that"
        " rsus.sites are in the trace's metres, and that rsus.range_m is large enough."
    )


@kept_until_changed
def _load(file: Path) -> tuple[Trace, Motion, Motion, Records]:
    from offramp.formats.traces.reader import read_trace  # slow to import, and rings never need it

    trace = read_trace(file)
    return trace, *_in_motion(trace)


def _in_motion(trace: Trace) -> tuple[Motion, Motion, Records]:
    vehicles = replay(trace.vehicles, trace.start_s, trace.period_s)
    pedestrians = replay(trace.pedestrians, trace.start_s, trace.period_s)
    joining = np.diff(vehicles.legs.present.astype(np.int8), prepend=np.int8(0))  # -1 on leaving
    changes = np.flatnonzero(joining)
    times_s, when = np.unique(np.append(0.0, vehicles.legs.time_s[changes]), return_inverse=True)
    on_road = np.cumsum(np.bincount(when[1:], joining[changes], len(times_s)))
    return vehicles, pedestrians, records(len(times_s), CENSUS, time_s=times_s, vehicles=on_road)
