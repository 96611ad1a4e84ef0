"""A task and its options as the engine would show them, from a layout and a broadcast.

Decisions have microseconds, so this file compares where it could call `min` and `max`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from offramp.models.estimates import (
    FULL_PCT,
    LONGEST_STAY_S,
    computing_time_s,
    radio_limit_kb_per_s,
)
from offramp.models.layout import Application, Layout, Link
from offramp.models.observation import NO_UNIT, OUT_OF_REACH, Option, Route, Task
from offramp.runtime.broadcast import (
    IDLE,
    IDLE_UNIT,
    UNKNOWN_LINK,
    UNKNOWN_SERVERS,
    UNKNOWN_UNIT,
    Broadcast,
    LinkState,
    ServerState,
    UnitState,
)

#: As a `Task` and an `Option`, but filled field by field. A field that nobody fills is NaN.
SeenTask: Any = type("SeenTask", (), dict.fromkeys(Task._fields, math.nan))
SeenOption: Any = type("SeenOption", (), dict.fromkeys(Option._fields, math.nan) | {"price_s": 0.0})

_EDGE, _CLOUD_RSU, _CLOUD_CELL, _LOCAL = map(int, Route)


class Unit(NamedTuple):
    """A roadside unit that the vehicle can reach."""

    number: int  # its place among the scenario's sites, from 0
    distance_m: float = 0.0
    coverage_left_s: float = LONGEST_STAY_S


#: There and back over one link: the delay up and down, the same with no other traffic, the
#: vehicle's energy, and the shares up and down.
Trip = tuple[float, float, float, float, float, float]


class Observer:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._cap_s = layout, layout.delay_cap_s
        self._no_trip: Trip = (self._cap_s, self._cap_s, 0.0, 0.0, 0.0, 0.0)
        routes = layout.route_codes
        # For each option, its route and, if it leads to the edge, which of those it is.
        self._options = [
            (route, name, routes[:index].count(_EDGE) if route == _EDGE else None)
            for index, (route, name) in enumerate(zip(routes, layout.routes, strict=True))
        ]
        self._all_in_reach = [Unit(number) for number in range(max(routes.count(_EDGE), 1))]

    def observe(
        self,
        task: Any,
        application: Application,
        units: Sequence[Unit] | None,
        broadcast: Broadcast,
        age_s: float,
        onboard_wait_s: float,
    ) -> list[Any]:
        """Add the network's state to `task`, which has its sizes, and return its options.

        `units` are those in reach, nearest first. None stands for as many as there are options.
        """
        layout, cap_s = self._layout, self._cap_s
        if layout.observations == "client":
            broadcast, age_s = IDLE, 0.0
        task.telemetry_age_s = age_s
        units = self._all_in_reach if units is None else units
        serving = units[0] if units else None
        wan = self._trip(task, layout.links.get("wan"), broadcast.wan, broadcast)
        cell = self._trip(task, layout.links.get("cell"), broadcast.cell, broadcast)
        task.wan_up_s, task.wan_down_s = wan[0], wan[1]
        task.cell_up_s, task.cell_down_s = cell[0], cell[1]
        task.vehicles = math.nan if broadcast.vehicles is None else broadcast.vehicles
        task.edge_utilisation_pct = _utilisation_pct(broadcast.edge or UNKNOWN_SERVERS)
        served = self._radio(task, serving, broadcast)

        options, recent = [], broadcast.recent_tasks
        for route, name, nth in self._options:
            unit = serving if nth is None else self._edge_unit(units, nth)
            state, wlan = served if unit is serving else self._radio(task, unit, broadcast)
            option = _blank_option(route, unit, state, wlan)
            option.recent_tasks = math.nan if recent is None else recent.get(name, 0.0)  # type: ignore[call-overload]
            options.append(option)
            if route == _LOCAL:
                self._onboard(task, option, max(onboard_wait_s, 0.0))
            elif route == _EDGE:
                self._to_edge(task, option, wlan, state, application.edge_hold_pct, broadcast)
            else:
                _follow(option, cell if route == _CLOUD_CELL else _joined(wlan, wan, cap_s))
                servers = broadcast.cloud or UNKNOWN_SERVERS
                self._compute(task, option, layout.cloud, servers, application.cloud_hold_pct)
            total_s = option.upload_s + option.compute_s + option.download_s
            option.delay_s = cap_s if total_s > cap_s else total_s
        return options

    def _edge_unit(self, units: Sequence[Unit], nth: int) -> Unit | None:
        if not self._layout.by_number:
            return units[nth] if nth < len(units) else None
        for unit in units:
            if unit.number == nth:
                return unit
        return None

    def _radio(self, task: Any, unit: Unit | None, broadcast: Broadcast) -> tuple[UnitState, Trip]:
        if unit is None:
            return IDLE_UNIT, self._no_trip
        state = IDLE_UNIT if broadcast is IDLE else broadcast.units.get(unit.number, UNKNOWN_UNIT)
        limit = radio_limit_kb_per_s(self._layout.radio, unit.distance_m)
        return state, self._trip(task, self._layout.links["wlan"], state.wlan, broadcast, 1 / limit)

    def _trip(
        self,
        task: Any,
        link: Link | None,
        state: LinkState | None,
        broadcast: Broadcast,
        least_s_per_kb: float = 0.0,
    ) -> Trip:
        if link is None:
            return self._no_trip
        s_per_kb, propagation_s, send_w, receive_w = link
        state, cap_s = state or UNKNOWN_LINK, self._cap_s
        up, down = state.uplink, state.downlink
        s_per_kb = least_s_per_kb if least_s_per_kb > s_per_kb else s_per_kb
        sending_s = task.upload_kb * s_per_kb * up.slowdown
        receiving_s = task.download_kb * s_per_kb * down.slowdown
        up_s, down_s = up.wait_s + propagation_s, down.wait_s + propagation_s
        # The windowed formula's wait covers the transmission too, whatever the size.
        if broadcast is IDLE or not self._layout.windowed:
            up_s, down_s = up_s + sending_s, down_s + receiving_s
        return (
            cap_s if up_s > cap_s or not up.accepting else up_s,
            cap_s if down_s > cap_s or not down.accepting else down_s,
            sending_s + receiving_s + 2 * propagation_s,
            sending_s * send_w + receiving_s * receive_w,
            up.share,
            down.share,
        )

    def _to_edge(
        self,
        task: Any,
        option: Any,
        trip: Trip,
        unit: UnitState,
        hold_pct: float,
        broadcast: Broadcast,
    ) -> None:
        layout, servers = self._layout, unit.servers
        if layout.pooled:
            link, servers = layout.links["backhaul"], broadcast.edge or UNKNOWN_SERVERS
            up_s, down_s, *_ = self._trip(task, link, broadcast.backhaul, broadcast)
            # Under the formula a result goes straight back to the vehicle's unit.
            onward = (up_s, 0.0 if layout.windowed else down_s, link.propagation_s, 0.0, 0.0, 0.0)
            trip = _joined(trip, onward, self._cap_s)
        option.price_s = math.nan if unit.price_s is None else unit.price_s
        _follow(option, trip)
        self._compute(task, option, layout.units.get(option.unit, layout.edge), servers, hold_pct)

    def _compute(
        self, task: Any, option: Any, pool: Any, servers: ServerState, hold_pct: float
    ) -> None:
        option.utilisation_pct = utilisation_pct = _utilisation_pct(servers)
        option.work_share = servers.work_share
        option.idle_delay_s += task.work_gi / pool.core_gips
        time_s = computing_time_s(
            pool, task.work_gi, servers.tasks_per_server, servers.mean_work_gi
        )
        refused = utilisation_pct + hold_pct > FULL_PCT or not servers.accepting
        option.compute_s = self._cap_s if refused or time_s > self._cap_s else time_s

    def _onboard(self, task: Any, option: Any, wait_s: float) -> None:
        core_gips, max_backlog_s, processor_w = self._layout.onboard
        alone_s = task.work_gi / core_gips
        _follow(option, (0.0, 0.0, alone_s, processor_w * alone_s, 0.0, 0.0))
        admitted = wait_s <= max_backlog_s
        option.compute_s = min(wait_s + alone_s, self._cap_s) if admitted else self._cap_s
        option.utilisation_pct, option.work_share = 100 * min(wait_s / max_backlog_s, 1.0), 0.0


def _blank_option(route: int, unit: Unit | None, state: UnitState, wlan: Trip) -> Any:
    option = SeenOption()
    option.route, option.available = route, unit is not None or route >= _CLOUD_CELL
    option.unit, option.distance_m, option.coverage_left_s = unit or (NO_UNIT, OUT_OF_REACH, 0.0)
    option.wlan_up_s, option.wlan_down_s = wlan[0], wlan[1]
    option.unit_utilisation_pct = _utilisation_pct(state.servers)
    return option


def _follow(option: Any, trip: Trip) -> None:
    option.upload_s, option.download_s, option.idle_delay_s = trip[:3]
    option.energy_j, option.upload_share, option.download_share = trip[3:]


def _joined(first: Trip, second: Trip, cap_s: float) -> Trip:
    """Two links in a row. The busier one gives the shares."""
    up_s, down_s = first[0] + second[0], first[1] + second[1]
    return (
        cap_s if up_s > cap_s else up_s,
        cap_s if down_s > cap_s else down_s,
        first[2] + second[2],
        first[3] + second[3],
        second[4] if second[4] > first[4] else first[4],
        second[5] if second[5] > first[5] else first[5],
    )


def _utilisation_pct(servers: ServerState) -> float:
    return servers.utilisation_pct if servers.accepting else 100.0
