"""What vehicles are told of each resource: its row as it is now, or a broadcast's copy of it."""

import math
from typing import NamedTuple

from offramp.arrays import Record, Records
from offramp.arrays.kernels import inline, inline_all, inline_method
from offramp.engine.extensions import extension
from offramp.engine.resources import quote
from offramp.engine.state import RECENT_S, WINDOW_S, World
from offramp.models.estimator import least_s_per_kb, sending_time_s, shannon_rate_kb_per_s
from offramp.models.observation import MAX_ROUTES
from offramp.models.topology import NONE, Amount, When

inline_all(least_s_per_kb, sending_time_s, shannon_rate_kb_per_s)


class Lane(NamedTuple):
    """As the runtime's."""

    wait_s: float
    share: float
    slowdown: float
    accepting: bool
    crowding: float


class ServerState(NamedTuple):
    """As the runtime's."""

    utilisation_pct: float
    tasks_per_server: float
    mean_work_gi: float
    work_share: float
    accepting: bool


class Telemetry(NamedTuple):
    """All that a vehicle can know at a decision. Nothing newer can leak into an observation."""

    frame: int  # its row in `World.frames`
    time_s: float
    resources: Records
    to_share: float  # turns what is `booked` into the work that was lately sent each second
    cell: int  # the vehicle's, or NONE for an idle one

    @inline_method
    def lane(self, row: int) -> Lane:
        link = self.resources[row]
        if link.way == NONE:
            wait_s, service_s = quote(link, self.time_s, 0.0)
            share = link.booked * self.to_share * (link.replay == NONE)
            if link.usual_s:
                wait_s += link.usual_s * link.slowdown
            return Lane(wait_s + service_s, share, link.slowdown, True, 1.0)
        medium, crowding = self.resources[_medium(link, row, self.cell)], 1.0
        if medium.shares + 1 > medium.slots and medium.jobs:
            asked = max(medium.shares, medium.slots)
            crowding = (medium.shares + 1) / (asked * medium.speed_each)
        wait_s = link.queued_kb * _usual_s_per_kb(link) * crowding
        share = medium.booked * self.to_share * (medium.slots == 1 or not link.by_vehicle)
        return Lane(wait_s, share, link.slowdown, medium.up, crowding)

    @inline_method
    def servers(self, row: int) -> ServerState:
        pool = self.resources[row]
        each = 1 / pool.servers
        return ServerState(
            pool.held_pct * each,
            pool.jobs * each,
            pool.work / max(pool.jobs, 1),
            pool.booked * self.to_share / (pool.servers * pool.slots * pool.speed),
            pool.up,
        )


@inline
def visible_telemetry(world: World) -> Telemetry:
    rules, row, resources = world.rules[0], 0, world.network.resources
    if rules.live and _holds_still(world):
        row, resources = 1, world.broadcasts[0]
    elif rules.live:
        _update_frame(world)
    else:
        received = (world.clock[0].now_s - rules.telemetry_age_s) / rules.telemetry_period_s
        row = 1 + max(math.floor(received), 0) % len(world.broadcasts)
        resources = world.broadcasts[row - 1]
    return _telemetry(world, row, resources)


@inline
def live_telemetry(world: World) -> Telemetry:
    """For a learner's critic, and never for a policy."""
    _update_frame(world)
    return _telemetry(world, 0, world.network.resources)


@inline
def _telemetry(world: World, row: int, resources: Records) -> Telemetry:
    frame = world.frames[row]
    to_share = 1 / (RECENT_S * _recency(frame, frame.time_s)) if world.rules[0].shares else 0.0
    return Telemetry(row, frame.time_s, resources, to_share, NONE)


@extension(False)
def _holds_still(world: World) -> bool:
    """Under time slots, a slot's tasks all see a copy of the state as it began."""
    slot_s, clock = world.rules[0].slot_s, world.clock[0]
    if slot_s and (world.frames[1].time_s != clock.now_s or not clock.broadcasts):
        _copy_counters(world)
    return slot_s > 0


@inline
def take_broadcast(world: World) -> None:
    _copy_counters(world)
    world.clock[0].next_broadcast_s = world.clock[0].broadcasts * world.rules[0].telemetry_period_s


@inline
def _copy_counters(world: World) -> None:
    """Over the oldest broadcast, which nobody can see any more."""
    clock = world.clock[0]
    _update_frame(world)
    number = clock.broadcasts % len(world.broadcasts)
    world.frames[1 + number], copies = world.frames[0], world.broadcasts[number]
    for row in range(len(copies)):
        copies[row] = world.network.resources[row]
    clock.broadcasts += 1


@inline
def recent_tasks(frame: Record, route: int) -> float:
    """In the last second: the last two windows exactly, and the one before in proportion."""
    elapsed = max(frame.time_s - frame.window_began_s, 0.0) / WINDOW_S
    before = (1 - elapsed) * frame.sent_before[route]
    return frame.sent_now[route] + frame.sent_last[route] + before


@inline
def book(
    world: World, request: Record, unit: int, distance_m: float, cell: int, index: int
) -> None:
    """Count a request against all that its plan, from the step at `index`, is sure to use."""
    network, weight = world.network, _recency(world.frames[0], world.clock[0].now_s)
    airtime_s_per_kb = least_s_per_kb(network.constants[0], distance_m)
    while index != NONE:
        step = network.steps[index]
        index, used = step.next, step.row + unit * step.stride
        resource = network.resources[used]
        if step.amount == Amount.WORK:
            resource.booked += weight * request.work_gi
        elif step.when in (When.ALWAYS, When.VEHICLE_COVERED):
            size_kb = request.upload_kb if step.amount == Amount.INPUT else request.download_kb
            if resource.way == NONE:
                airtime_s = sending_time_s(resource, resource, size_kb, airtime_s_per_kb)
            else:
                resource = network.resources[_medium(resource, used, cell)]
                airtime_s = size_kb * _usual_s_per_kb(resource)
            resource.booked += weight * airtime_s


@inline
def _medium(radio: Record, row: int, cell: int) -> int:
    """The row whose airtime a radio uses."""
    return radio.first_server + cell if radio.cells and cell != NONE else row + radio.to_medium


@inline
def _usual_s_per_kb(radio: Record) -> float:
    return radio.slowdown / max(radio.usual_kb_per_s, 1.0)


@inline
def end_window(world: World) -> None:
    clock, live = world.clock[0], world.frames[0]
    _update_frame(world)
    fading = math.exp(-WINDOW_S / RECENT_S)
    for row in range(world.broadcasts.shape[1]):
        resource = world.network.resources[row]
        # Subnormal numbers are very slow.
        resource.booked = resource.booked * fading if resource.booked > 1e-12 else 0.0
    for route in range(MAX_ROUTES):
        live.sent_before[route], live.sent_last[route] = live.sent_last[route], live.sent_now[route]
        live.sent_now[route] = 0
    live.window_began_s = clock.now_s
    clock.window_ends_s += WINDOW_S


@inline
def _recency(frame: Record, time_s: float) -> float:
    """The weight of a booking made at a time. A counter over this weight is its decayed sum.

    Within a window new bookings weigh more, so that old ones need fading only at its end.
    """
    return math.exp(max(time_s - frame.window_began_s, 0.0) / RECENT_S)


@inline
def _update_frame(world: World) -> None:
    clock, census, live = world.clock[0], world.census, world.frames[0]
    while clock.census_row + 1 < len(census) and census[clock.census_row + 1].time_s <= clock.now_s:
        clock.census_row += 1
    live.time_s, live.vehicles = clock.now_s, census[clock.census_row].vehicles
