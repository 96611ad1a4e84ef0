"""The whole scene, as old as the telemetry, for policies that plan between decisions."""

import math
from typing import NamedTuple

from offramp.arrays import Record, Records, record_type, records
from offramp.compiled import inline, lean_kernel
from offramp.engine.engine import Engine
from offramp.engine.links import sending_time_s, wlan
from offramp.engine.observing import link_delay_s, utilisation_pct
from offramp.engine.state import BACKHAUL, CELL, DOWN, FIRST_UNIT_POOL, WAN, World
from offramp.engine.telemetry import visible_frame
from offramp.mobility.motion import positions_at
from offramp.models.estimates import KB_PER_MBIT

LINK_REPORT = record_type(rate_mbps=float, up_s=float, down_s=float)
UNIT_REPORT = record_type(wlan=LINK_REPORT, utilisation_pct=float, tasks=int)


class Snapshot(NamedTuple):
    """A link's rate reads 0 when it is down, and its delays are those of an empty message."""

    time_s: float  # of the tick
    taken_s: float  # when all of the following was true
    vehicles: Records  # those present: mover, x_m, y_m, vx_mps, vy_mps
    pedestrians: Records
    units: Records  # UNIT_REPORT rows
    backhaul: Record  # a LINK_REPORT each
    wan: Record
    cell: Record


def take_snapshot(engine: Engine) -> Snapshot:
    world, traffic = engine.world, engine.traffic
    units, shared = records(len(world.coverage.units), UNIT_REPORT), records(3, LINK_REPORT)
    taken_s = _survey(world, units, shared)
    return Snapshot(
        float(world.clock[0].now_s),
        taken_s,
        positions_at(traffic.vehicles, taken_s),
        positions_at(traffic.pedestrians, taken_s),
        units,
        *shared,
    )


@lean_kernel
def _survey(world: World, units: Records, shared: Records) -> float:
    frame = visible_frame(world)
    for unit in range(len(units)):
        report, pool = units[unit], world.pools[frame, FIRST_UNIT_POOL + unit]
        report.utilisation_pct, report.tasks = utilisation_pct(pool), pool.tasks
        _report_link(world, frame, wlan(unit), report.wlan)
    for row, pair in enumerate((BACKHAUL, WAN, CELL)):
        _report_link(world, frame, pair, shared[row])
    return world.frames[frame].time_s


@inline
def _report_link(world: World, frame: int, pair: int, report: Record) -> None:
    link = world.links[frame, pair]
    report.rate_mbps = 1 / (sending_time_s(link, KB_PER_MBIT, math.inf)) if link.up else 0.0
    report.up_s = link_delay_s(world, frame, pair, 0.0, math.inf)
    report.down_s = link_delay_s(world, frame, pair + DOWN, 0.0, math.inf)
