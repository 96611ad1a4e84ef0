"""What a policy is shown of a request: its units by geometry, and the rest by the estimator."""

import math

from offramp.arrays import Index, Record, Records
from offramp.arrays.kernels import inline, inline_all
from offramp.engine.actions import add_backlog, show_battery
from offramp.engine.graph_views import next_arrival, next_request, show_graph
from offramp.engine.helpers import find_helper, is_helped
from offramp.engine.loads import show_helpers
from offramp.engine.reception import show_signals
from offramp.engine.replays import show_replayed
from offramp.engine.state import World
from offramp.engine.telemetry import Telemetry, recent_tasks
from offramp.mobility.coverage import nearest_unit, reach_m, time_in_range_s
from offramp.models import estimator
from offramp.models.local_statistics import show_statistics
from offramp.models.observation import NO_UNIT, OUT_OF_REACH
from offramp.models.topology import NONE, Gateway

inline_all(
    estimator.estimate,
    estimator._over_links,
    estimator.show_links,
    estimator.link_delay_s,
    estimator.transfer_times_s,
    estimator.measured,
    estimator.in_slots_s,
    estimator.pool_time_s,
    estimator.onboard_time_s,
    estimator.utilisation_pct,
    show_statistics,
)


@inline
def observe(world: World, telemetry: Telemetry, row: int, task: Record, options: Records) -> bool:
    """Fill `task` and `options` for a waiting subtask, or else a row of the requests.

    False if it has no option.
    """
    rules, request, arrival = world.rules[0], next_request(world, row), next_arrival(world, row)
    _describe_task(request, arrival, task)
    add_backlog(world, task)
    if world.network.constants[0].broadcasting:
        task.telemetry_age_s = task.time_s - telemetry.time_s
    has_option = find_units(world, request, arrival, options)
    if rules.signals:
        show_signals(world, arrival, task, options)
        show_replayed(world, task, options)
    telemetry = Telemetry(*telemetry[:-1], arrival.cell)
    if rules.links:
        estimator.show_links(world.network, telemetry, task, options)
    if rules.estimates:
        _show_estimates(world, telemetry, task, options)
    if rules.context:
        show_battery(world, task)
        _show_context(world, world.frames[telemetry.frame], arrival, task, options)
    show_helpers(world, telemetry, task, options)
    show_graph(world, telemetry, task, options)
    return has_option


@inline
def find_units(world: World, request: Record, arrival: Record, options: Records) -> bool:
    """Give each option its unit, and mask it if it needs one and has none. False if all are."""
    has_option = False
    for index in range(len(options)):
        option, offer = options[index], world.network.offers[index]
        option.unit, option.distance_m = arrival.unit, arrival.distance_m
        if offer.gateway == Gateway.NUMBERED:
            option.unit = offer.nth
        elif offer.gateway == Gateway.NTH_NEAREST and offer.nth > 0:
            option.unit = options[index - 1].unit
            if option.unit != NO_UNIT:
                option.unit = nearest_unit(world.coverage, arrival.x_m, arrival.y_m, option.unit)
        if option.unit != arrival.unit:
            option.distance_m = reach_m(world.coverage, option.unit, arrival.x_m, arrival.y_m)
        option.available = option.distance_m != OUT_OF_REACH or offer.gateway == Gateway.NOT_NEEDED
        if is_helped(world, offer):
            find_helper(world, request, arrival, offer.nth, option)
        has_option |= option.available
    return has_option


@inline
def _describe_task(request: Record, arrival: Record, task: Record) -> None:
    task.id, task.vehicle, task.application = arrival.id, request.vehicle, request.application
    task.time_s, task.deadline_s = request.time_s, request.deadline_s
    task.upload_kb, task.download_kb = request.upload_kb, request.download_kb
    task.work_gi, task.draw = request.work_gi, arrival.draw
    task.x_m, task.y_m = arrival.x_m, arrival.y_m


@inline
def _show_estimates(world: World, telemetry: Telemetry, task: Record, options: Records) -> None:
    network, first_vehicle, own_wait_s = world.network, world.rules[0].first_vehicle, 0.0
    if first_vehicle != NONE:  # a vehicle knows its own processor as it is now
        own_wait_s = max(
            network.resources[first_vehicle + task.vehicle].free_at_s - task.time_s, 0.0
        )
    holds_pct = world.holds_pct[Index(task.application)]
    for index in range(len(options)):
        offer, option = network.offers[index], options[index]
        if not is_helped(world, offer):
            estimator.estimate(network, telemetry, own_wait_s, holds_pct, task, offer, option)


@inline
def _show_context(
    world: World, frame: Record, arrival: Record, task: Record, options: Records
) -> None:
    task.speed_mps = math.sqrt(arrival.vx_mps**2 + arrival.vy_mps**2)
    task.vehicles = frame.vehicles
    for index in range(len(options)):
        option = options[index]
        option.recent_tasks = recent_tasks(frame, option.route)
        if index > 0 and option.unit == options[index - 1].unit:
            option.coverage_left_s = options[index - 1].coverage_left_s
        elif option.distance_m == OUT_OF_REACH:
            option.coverage_left_s = 0.0
        else:
            option.coverage_left_s = time_in_range_s(world.coverage, option.unit, arrival)
        if len(world.local_statistics):
            show_statistics(world.local_statistics[task.vehicle, index], task.time_s, option)
