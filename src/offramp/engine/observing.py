"""What a policy is shown of a request, worked out from one frame of telemetry."""

import math

from offramp.arrays import Record, Records
from offramp.compiled import inline
from offramp.engine.links import quote, radio_limit_kb_per_s, sending_time_s, wlan
from offramp.engine.servers import FULL_PCT
from offramp.engine.state import (
    ALL_EDGE,
    BACKHAUL,
    CELL,
    DOWN,
    FIRST_UNIT_POOL,
    RECENT_S,
    WAN,
    Placement,
    World,
)
from offramp.engine.telemetry import pool_behind, recency, sent_in_last_second
from offramp.mobility.coverage import covers, nearest_unit, squared_distance, time_in_range_s
from offramp.mobility.motion import Place, locate
from offramp.models.observation import NO_UNIT, Route


@inline
def observe(world: World, frame: int, row: int, task: Record, options: Records) -> bool:
    """Fill `task` and `options` for a row of the requests. False if it has no option."""
    request, coverage = world.requests[row], world.coverage
    place = locate(world.motion, request.vehicle, request.time_s)
    _describe_task(world, frame, row, place, task)
    broadcast = world.frames[frame]
    to_share = 1 / (RECENT_S * recency(broadcast, max(broadcast.time_s, broadcast.window_began_s)))

    serving = nearest_unit(coverage, place.x_m, place.y_m, NO_UNIT)
    edge_options, has_option = 0, False
    for index in range(len(options)):
        option = options[index]
        unit = serving
        if option.route == Route.EDGE and world.rules[0].placement == Placement.CHOICE:
            unit = _choice_of_unit(world, place, options, index, edge_options)
            edge_options += 1
        _describe_radio(world, frame, place, unit, task, option)
        option.recent_tasks = sent_in_last_second(broadcast, world.routes[frame, option.route])
        if option.route == Route.LOCAL:
            _describe_onboard(world, task, option)
        else:
            _describe_path(world, frame, to_share, task, option)
            _describe_servers(world, frame, to_share, task, option)
        total_s = option.upload_s + option.compute_s + option.download_s
        option.delay_s = min(total_s, world.rules[0].delay_cap_s)
        has_option |= option.available
    return has_option


@inline
def link_delay_s(world: World, frame: int, index: int, size_kb: float, limit: float) -> float:
    rules, link = world.rules[0], world.links[frame, index]
    sending_s = sending_time_s(link, size_kb, limit)
    wait_s, transmission_s = quote(rules, link, world.frames[frame].time_s, sending_s)
    return min(wait_s + transmission_s + link.propagation_s, rules.delay_cap_s)


@inline
def utilisation_pct(pool: Record) -> float:
    return pool.held_pct / pool.servers if pool.up else 100.0


@inline
def _describe_task(world: World, frame: int, row: int, place: Place, task: Record) -> None:
    request, clock = world.requests[row], world.clock[0]
    task.id = clock.tasks_begun + row - clock.next_request
    task.vehicle, task.application = request.vehicle, request.application
    task.time_s, task.deadline_s = request.time_s, request.deadline_s
    task.upload_kb, task.download_kb = request.upload_kb, request.download_kb
    task.work_gi, task.draw = request.work_gi, world.verdicts[row].draw
    task.x_m, task.y_m = place.x_m, place.y_m
    task.speed_mps = math.sqrt(place.vx_mps**2 + place.vy_mps**2)
    task.telemetry_age_s = request.time_s - world.frames[frame].time_s
    task.vehicles = world.frames[frame].vehicles
    task.edge_utilisation_pct = utilisation_pct(world.pools[frame, ALL_EDGE])
    task.wan_up_s = link_delay_s(world, frame, WAN, task.upload_kb, math.inf)
    task.wan_down_s = link_delay_s(world, frame, WAN + DOWN, task.download_kb, math.inf)
    task.cell_up_s = link_delay_s(world, frame, CELL, task.upload_kb, math.inf)
    task.cell_down_s = link_delay_s(world, frame, CELL + DOWN, task.download_kb, math.inf)


@inline
def _choice_of_unit(world: World, place: Place, options: Records, index: int, nth: int) -> int:
    """The unit of the nth edge option: by id if every unit has one, or else by distance."""
    if world.rules[0].choices == len(world.coverage.units):
        return nth
    nearer = options[index - 1].unit if nth > 0 else NO_UNIT
    if nth > 0 and nearer == NO_UNIT:
        return NO_UNIT
    return nearest_unit(world.coverage, place.x_m, place.y_m, nearer)


@inline
def _describe_radio(
    world: World, frame: int, place: Place, unit: int, task: Record, option: Record
) -> None:
    coverage, rules = world.coverage, world.rules[0]
    covered = unit != NO_UNIT and covers(coverage, unit, place.x_m, place.y_m)
    option.unit = unit
    option.available = covered or option.route >= Route.CLOUD_CELL
    if not covered:
        option.distance_m = option.coverage_left_s = option.unit_utilisation_pct = 0.0
        option.wlan_up_s = option.wlan_down_s = rules.delay_cap_s
        return
    option.distance_m = math.sqrt(squared_distance(coverage, unit, place.x_m, place.y_m))
    option.coverage_left_s = time_in_range_s(coverage, unit, place)
    option.unit_utilisation_pct = utilisation_pct(world.pools[frame, FIRST_UNIT_POOL + unit])
    limit = radio_limit_kb_per_s(rules, option.distance_m)
    option.wlan_up_s = link_delay_s(world, frame, wlan(unit), task.upload_kb, limit)
    option.wlan_down_s = link_delay_s(world, frame, wlan(unit) + DOWN, task.download_kb, limit)


@inline
def _describe_path(world: World, frame: int, to_share: float, task: Record, option: Record) -> None:
    rules, links = world.rules[0], world.links
    first = CELL if option.route == Route.CLOUD_CELL else wlan(max(option.unit, 0))
    up_s, down_s = option.wlan_up_s, option.wlan_down_s
    booked_up_s, booked_down_s = links[frame, first].booked_s, links[frame, first + DOWN].booked_s
    if option.route == Route.CLOUD_CELL:
        up_s, down_s = task.cell_up_s, task.cell_down_s
    elif option.route == Route.CLOUD_RSU:
        up_s, down_s = up_s + task.wan_up_s, down_s + task.wan_down_s
        booked_up_s = max(booked_up_s, links[frame, WAN].booked_s)
        booked_down_s = max(booked_down_s, links[frame, WAN + DOWN].booked_s)
    elif rules.placement == Placement.POOL and len(world.coverage.units) > 1:
        up_s += link_delay_s(world, frame, BACKHAUL, task.upload_kb, math.inf)
        if not rules.windowed:
            down_s += link_delay_s(world, frame, BACKHAUL + DOWN, task.download_kb, math.inf)
    option.upload_s = min(up_s, rules.delay_cap_s)
    option.download_s = min(down_s, rules.delay_cap_s)
    option.upload_share = booked_up_s * to_share if option.available else 0.0
    option.download_share = booked_down_s * to_share if option.available else 0.0


@inline
def _describe_servers(
    world: World, frame: int, to_share: float, task: Record, option: Record
) -> None:
    """Estimates for a server with the mean load of its pool."""
    rules, application = world.rules[0], world.applications[task.application]
    pool = world.pools[frame, pool_behind(rules, option)]
    option.utilisation_pct = utilisation_pct(pool)
    option.work_share = pool.booked_gi * to_share / (pool.servers * pool.cores * pool.core_gips)

    tasks_per_core = (pool.tasks / pool.servers + 1) / pool.cores
    rival_gi = pool.work_gi / pool.tasks if pool.fifo and pool.tasks else task.work_gi
    compute_s = (task.work_gi + max(tasks_per_core - 1, 0.0) * rival_gi) / pool.core_gips
    edge = option.route == Route.EDGE
    hold_pct = application.edge_hold_pct if edge else application.cloud_hold_pct
    admitted = pool.up and option.utilisation_pct + hold_pct <= FULL_PCT
    option.compute_s = min(compute_s, rules.delay_cap_s) if admitted else rules.delay_cap_s


@inline
def _describe_onboard(world: World, task: Record, option: Record) -> None:
    """A vehicle knows its own processor as it is now."""
    rules = world.rules[0]
    wait_s = max(world.onboard_free_at_s[task.vehicle] - task.time_s, 0.0)
    compute_s = wait_s + task.work_gi / rules.onboard_gips
    admitted = wait_s <= rules.onboard_backlog_s
    option.compute_s = min(compute_s, rules.delay_cap_s) if admitted else rules.delay_cap_s
    option.utilisation_pct = 100 * min(wait_s / rules.onboard_backlog_s, 1.0)
