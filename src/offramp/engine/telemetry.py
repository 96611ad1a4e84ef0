"""The counters that vehicles are told of, and the broadcasts that carry them."""

import math

from offramp.arrays import Record
from offramp.compiled import inline
from offramp.engine.links import (
    CONTROL_KB,
    CONTROL_MESSAGES,
    apply_formula,
    close_window,
    sending_time_s,
    wlan,
)
from offramp.engine.state import (
    ALL_EDGE,
    BACKHAUL,
    CELL,
    CLOUD,
    DOWN,
    FIRST_UNIT_POOL,
    LIVE,
    RECENT_S,
    WAN,
    WINDOW_S,
    Placement,
    World,
)
from offramp.models.estimates import radio_limit_kb_per_s
from offramp.models.observation import NO_UNIT, Route


@inline
def visible_frame(world: World) -> int:
    """The row of links, pools and routes that a vehicle can know of now."""
    rules, now_s = world.rules[0], world.clock[0].now_s
    if not rules.broadcasting:
        return 1  # which stays as it was before the first task
    if rules.telemetry_age_s == 0:
        _refresh(world)
        return LIVE
    received = math.floor((now_s - rules.telemetry_age_s) / rules.telemetry_period_s)
    return 1 + max(received, 0) % (len(world.frames) - 1)


@inline
def take_broadcast(world: World) -> None:
    """Copy the live counters over the oldest broadcast, which nobody can see any more."""
    clock = world.clock[0]
    _refresh(world)
    frame = 1 + clock.broadcasts % (len(world.frames) - 1)
    world.frames[frame] = world.frames[LIVE]
    for link in range(world.links.shape[1]):
        world.links[frame, link] = world.links[LIVE, link]
    for pool in range(world.pools.shape[1]):
        world.pools[frame, pool] = world.pools[LIVE, pool]
    for route in range(world.routes.shape[1]):
        world.routes[frame, route] = world.routes[LIVE, route]
    clock.broadcasts += 1
    clock.next_broadcast_s = clock.broadcasts * world.rules[0].telemetry_period_s


@inline
def end_window(world: World) -> None:
    rules, clock, live = world.rules[0], world.clock[0], world.frames[LIVE]
    _refresh(world)
    fading = math.exp(-WINDOW_S / RECENT_S)
    for index in range(world.links.shape[1]):
        link = world.links[LIVE, index]
        link.booked_s = _faded(link.booked_s, fading)
        if index in (BACKHAUL, BACKHAUL + DOWN):
            link.window_transfers += CONTROL_MESSAGES * live.vehicles
            link.window_kb += CONTROL_KB * live.vehicles
        close_window(link, clock.now_s > rules.warmup_s)
        apply_formula(link)
    for index in range(world.pools.shape[1]):
        pool = world.pools[LIVE, index]
        pool.booked_gi = _faded(pool.booked_gi, fading)
    for index in range(world.routes.shape[1]):
        sent = world.routes[LIVE, index]
        sent.window_before, sent.last_window = sent.last_window, sent.this_window
        sent.this_window = 0
    live.window_began_s = clock.now_s
    clock.window_ends_s += WINDOW_S


@inline
def book(world: World, request: Record, option: Record) -> None:
    """Count a task against everything that its route will use."""
    world.routes[LIVE, option.route].this_window += 1
    if option.route == Route.LOCAL:
        return
    weight = recency(world.frames[LIVE], world.clock[0].now_s)
    if option.route == Route.CLOUD_CELL:
        _book_pair(world, CELL, request, math.inf, weight)
    else:
        limit = radio_limit_kb_per_s(world.rules[0], option.distance_m)
        _book_pair(world, wlan(option.unit), request, limit, weight)
    if option.route == Route.CLOUD_RSU:
        _book_pair(world, WAN, request, math.inf, weight)
    world.pools[LIVE, pool_behind(world.rules[0], option)].booked_gi += weight * request.work_gi


@inline
def pool_behind(rules: Record, option: Record) -> int:
    """The servers that an offloading option leads to."""
    if option.route != Route.EDGE:
        return CLOUD
    if rules.placement == Placement.POOL or option.unit == NO_UNIT:
        return ALL_EDGE
    return FIRST_UNIT_POOL + option.unit


@inline
def recency(frame: Record, time_s: float) -> float:
    """The weight of a booking made at a time. A counter over this weight is its decayed sum.

    Within a window new bookings weigh more, so that old ones need fading only at its end.
    """
    return math.exp((time_s - frame.window_began_s) / RECENT_S)


@inline
def sent_in_last_second(frame: Record, sent: Record) -> float:
    """Exact for the last two windows, and in proportion for the one before."""
    elapsed = max(frame.time_s - frame.window_began_s, 0.0) / WINDOW_S
    return sent.this_window + sent.last_window + (1 - elapsed) * sent.window_before


@inline
def _book_pair(world: World, pair: int, request: Record, limit: float, weight: float) -> None:
    up, down = world.links[LIVE, pair], world.links[LIVE, pair + DOWN]
    up.booked_s += weight * sending_time_s(up, request.upload_kb, limit)
    down.booked_s += weight * sending_time_s(down, request.download_kb, limit)


@inline
def _faded(booked: float, fading: float) -> float:
    return booked * fading if booked > 1e-12 else 0.0  # subnormal numbers are very slow


@inline
def _refresh(world: World) -> None:
    clock, census, live = world.clock[0], world.census, world.frames[LIVE]
    while clock.census_row + 1 < len(census) and census[clock.census_row + 1].time_s <= clock.now_s:
        clock.census_row += 1
    live.time_s, live.vehicles = clock.now_s, census[clock.census_row].vehicles
