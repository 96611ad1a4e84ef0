"""A task and its options as the engine would show them, from a layout and a broadcast."""

import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from offramp.models.estimator import LONGEST_STAY_S, Network, estimate, show_links
from offramp.models.layout import Application, Layout
from offramp.models.observation import NO_UNIT, OUT_OF_REACH, Option, Task
from offramp.models.topology import NONE, Gateway, Offer, Resource, Topology
from offramp.runtime.broadcast import (
    IDLE_UNIT,
    SILENCE,
    UNKNOWN_UNIT,
    Broadcast,
)

#: As a `Task` and an `Option`, but filled field by field. A field that nobody fills is NaN.
SeenTask: Any = type(
    "SeenTask",
    (),
    dict.fromkeys(Task._fields, math.nan)
    | {"cell_backlog_s": 0.0, "subtask": 0, "subtask_gi": 0.0},
)
SeenOption: Any = type(
    "SeenOption",
    (),
    dict.fromkeys(Option._fields, math.nan) | {"price_s": 0.0, "wlan_backlog_s": 0.0, "helper": -1},
)

_NOT_NEEDED, _NUMBERED = int(Gateway.NOT_NEEDED), int(Gateway.NUMBERED)
_NOWHERE = (NO_UNIT, OUT_OF_REACH, 0.0, None)
_NO_FLEET = Broadcast(vehicles=0.0, recent_tasks={})


class Signal(NamedTuple):
    """What the vehicle's modem says of a unit or of its cell."""

    up_mbps: float  # with the air to itself
    down_mbps: float
    sinr_db: float = math.nan
    backlog_s: float = 0.0  # the airtime of its own uploads that are not yet sent


class Unit(NamedTuple):
    """A roadside unit that the vehicle can reach."""

    number: int  # its place among the scenario's sites, from 0
    distance_m: float = 0.0
    coverage_left_s: float = LONGEST_STAY_S
    signal: Signal | None = None  # needed where the scenario's radio has a channel


class Observer:
    """An exported client traces `observe` as it is, over look-ups of its own."""

    def __init__(self, layout: Layout) -> None:
        self._topology = topology = layout.topology
        offers = topology.numbered_offers
        constants = [SimpleNamespace(**layout.constants)]
        self._network = Network(constants, _Resources(topology), topology.steps, offers)
        # Without telemetry a client takes the network to be idle, as the engine shows it then.
        self._deaf = layout.observations == "client"
        self._untold = IDLE_UNIT if self._deaf else UNKNOWN_UNIT
        self.all_in_reach = [Unit(number) for number in range(1 + max(one.nth for one in offers))]
        self._telemetry = _Telemetry(self, SILENCE)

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
        if self._deaf:
            broadcast, age_s = _NO_FLEET, 0.0
        vehicles, recent = broadcast.vehicles, broadcast.recent_tasks
        task.telemetry_age_s, task.vehicles = age_s, math.nan if vehicles is None else vehicles
        network, telemetry = self._network, self._telemetry_of(broadcast)
        units = self.all_in_reach if units is None else units

        options, holds_pct = [], application.holds_pct
        for offer in network.offers:
            option, unit = SeenOption(), _unit_for(offer, units)
            option.unit, option.distance_m, option.coverage_left_s, signal = unit or _NOWHERE
            if signal:
                option.wlan_up_mbps, option.wlan_down_mbps = signal.up_mbps, signal.down_mbps
                option.wlan_sinr_db, option.wlan_backlog_s = signal.sinr_db, signal.backlog_s
            option.route, option.available = offer.code, bool(unit) or offer.gateway == _NOT_NEEDED
            option.recent_tasks = math.nan if recent is None else recent.get(offer.route, 0.0)
            if unit and offer.route == "edge":
                price_s = broadcast.units.get(unit.number, self._untold).price_s
                option.price_s = math.nan if price_s is None else price_s
            estimate(network, telemetry, onboard_wait_s, holds_pct, task, offer, option)
            options.append(option)
        show_links(network, telemetry, task, options)
        return options

    def part_of(self, broadcast: Broadcast, name: str, unit: int) -> Any:
        """What a broadcast tells of a resource: a `Lane` or a `ServerState`."""
        untold = self._untold
        part: Any = broadcast if unit == NONE else broadcast.units.get(unit, untold)
        for key in name.split("."):
            part = part.get(key) if isinstance(part, Mapping) else part and getattr(part, key)
        is_link = self._topology.resources[name].link
        return part or (untold.wlan.uplink if is_link else untold.servers)

    def _telemetry_of(self, broadcast: Broadcast) -> Any:
        if (telemetry := self._telemetry).broadcast is not broadcast:  # threads share it
            self._telemetry = telemetry = _Telemetry(self, broadcast)
        return telemetry


class _Telemetry(dict[int, Any]):
    """A broadcast's own parts by row, each looked up when it is first needed."""

    lane = servers = dict.__getitem__

    def __init__(self, observer: Observer, broadcast: Broadcast) -> None:
        self._observer, self.broadcast = observer, broadcast

    def __missing__(self, row: int) -> Any:
        place = self._observer._topology.place_of(row)
        return self.setdefault(row, self._observer.part_of(self.broadcast, *place))


class _Resources(dict[int, Resource]):
    """By row, for whichever units the vehicle comes to."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology

    def __missing__(self, row: int) -> Resource:
        return self.setdefault(row, self._topology.resource_in(row))


def _unit_for(offer: Offer, units: Sequence[Unit]) -> Unit | None:
    if offer.gateway != _NUMBERED:
        return units[offer.nth] if offer.nth < len(units) else None
    for unit in units:
        if unit.number == offer.nth:
            return unit
    return None
