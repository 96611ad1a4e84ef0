"""The telemetry in force, for those outside the loop: a policy's tick, or a runtime's client."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from offramp.arrays import Record, Records, record_type, records
from offramp.arrays.kernels import call, inline, lean_kernel
from offramp.engine.engine import Engine
from offramp.engine.state import FRAME, World
from offramp.engine.telemetry import (
    Lane,
    ServerState,
    Telemetry,
    live_telemetry,
    recent_tasks,
    visible_telemetry,
)
from offramp.mobility.motion import positions_at
from offramp.models.observation import MAX_ROUTES
from offramp.models.routes import link_path
from offramp.models.topology import KB_PER_MBIT, NONE, Scope

LINK_REPORT = record_type(rate_mbps=float, up_s=float, down_s=float)
UNIT_REPORT = record_type(wlan=LINK_REPORT, utilisation_pct=float, tasks=int)
_TOLD = record_type(up=bool, **Lane.__annotations__ | ServerState.__annotations__)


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
    tiers: dict[str, Record]  # likewise, for each tier's link


def take_snapshot(engine: Engine) -> Snapshot:
    world, traffic, layout = engine.world, engine.replication.traffic, engine.replication.layout
    (frame, told), topology, count = _survey(world), layout.topology, len(world.coverage.units)
    taken_s, resources = float(frame["time_s"]), np.asarray(world.network.resources)[: len(told)]

    # A last row stands for the links that the scenario lacks.
    rates_mbps, delays_s = np.zeros(len(told) + 1), np.full(len(told) + 1, layout.delay_cap_s)
    s_per_mbit = KB_PER_MBIT * resources["s_per_kb"] * told["slowdown"]
    np.divide(1, s_per_mbit, out=rates_mbps[:-1], where=told["up"] & (s_per_mbit > 0))
    empty_s = told["wait_s"] + resources["propagation_s"]
    np.minimum(empty_s, layout.delay_cap_s, out=delays_s[:-1], where=told["accepting"])

    def report(link: str) -> Any:
        up, down = (topology.rows_of(f"{link}.{way}", count) for way in ("uplink", "downlink"))
        if up.start == NONE:
            up = down = slice(NONE, None)
        columns = {"rate_mbps": rates_mbps[up], "up_s": delays_s[up], "down_s": delays_s[down]}
        return records(len(columns["up_s"]), LINK_REPORT, **columns)

    at_units = topology.rows_of("servers", count)
    pools = told[at_units]
    units = records(
        count,
        UNIT_REPORT,
        wlan=report("wlan"),
        utilisation_pct=np.where(pools["up"], pools["utilisation_pct"], 100),
        tasks=np.rint(pools["tasks_per_server"] * resources["servers"][at_units]),
    )
    return Snapshot(
        float(world.clock["now_s"][0]),
        taken_s,
        positions_at(traffic.vehicles, taken_s),
        positions_at(traffic.pedestrians, taken_s),
        units,
        **{link: report(link)[0] for link in ("backhaul", "wan", "cell")},
        tiers={name: report(link_path(name))[0] for name in engine.scenario.tiers},
    )


def broadcast_of(engine: Engine, units: Iterable[int], cell: int = NONE) -> dict[str, Any]:
    """The telemetry in force, with these units' and a cell's, for `runtime.Client.hear`."""
    world, topology = engine.world, engine.replication.layout.topology
    frame, told = _survey(world, cell)

    def nested(names: list[str], unit: int = 0) -> dict[str, Any]:
        message: dict[str, Any] = {}
        for name in names:
            kind, row = topology.resources[name], told[topology.row_of(name, unit)]
            if kind.scope >= Scope.VEHICLE:
                continue
            place = message
            for part in name.split("."):
                place = place.setdefault(part, {})
            # A wait is infinite where a link refuses, and a running sum may round to below 0.
            for key in (ServerState if kind.servers else Lane)._fields:
                place[key] = float(row[key]) if 0 < row[key] < np.inf else 0.0
            place["accepting"] = bool(row["accepting"])
        return message

    return {
        "age_s": float(world.clock["now_s"][0] - frame["time_s"]),
        "vehicles": float(frame["vehicles"]),
        "recent_tasks": dict(zip(topology.route_names, frame["sent_now"].tolist(), strict=False)),
        "units": {unit: nested(topology.at_unit, unit) for unit in units},
        **nested(topology.common),
    }


def live_resources(world: World) -> Records:
    """The fields of each resource's `Lane` or `ServerState` as it is now."""
    told = np.zeros(world.broadcasts.shape[1], _TOLD)
    call(_fill_live, world, told)
    return told


def _survey(world: World, cell: int = NONE) -> tuple[Record, Records]:
    """The frame in force, with its recent tasks in `sent_now`, and a TOLD row for each resource."""
    frame, told = np.zeros(1, FRAME), np.zeros(world.broadcasts.shape[1], _TOLD)
    call(_fill_survey, world, int(cell), frame, told)
    return frame[0], told


@lean_kernel
def _fill_survey(world: World, cell: int, frame: Records, told: Records) -> None:
    telemetry = Telemetry(*visible_telemetry(world)[:-1], cell)
    frame[0] = world.frames[telemetry.frame]
    for route in range(MAX_ROUTES):
        frame[0].sent_now[route] = recent_tasks(world.frames[telemetry.frame], route)
    _tell(telemetry, told)


@lean_kernel
def _fill_live(world: World, told: Records) -> None:
    _tell(live_telemetry(world), told)


@inline
def _tell(telemetry: Telemetry, told: Records) -> None:
    for row in range(len(told)):
        one, resource = told[row], telemetry.resources[row]
        one.up = resource.up
        if resource.servers:
            (
                one.utilisation_pct,
                one.tasks_per_server,
                one.mean_work_gi,
                one.work_share,
                one.accepting,
            ) = telemetry.servers(row)
        else:
            one.wait_s, one.share, one.slowdown, one.accepting, one.crowding = telemetry.lane(row)
            one.accepting &= one.wait_s < np.inf
