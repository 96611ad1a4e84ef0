"""A task's life: it takes the steps of its option's plan one after another, and then it ends.

    start_task ─► go_on ─► _start_step ─► (its event) ─► resume ─► _finish_step ─► go_on … ─► end

No route is named here. `models.routes` has the plans.
"""

import math

from offramp.arrays import Index, Record, Signed
from offramp.arrays.intrinsics import either, rarely
from offramp.arrays.kernels import inline, inline_all
from offramp.engine.actions import apply_action, carrier, drawn_w, spend, take_action
from offramp.engine.alarms import set_alarm
from offramp.engine.events import schedule, unschedule
from offramp.engine.extensions import expiry_s, extension, next_slot_s
from offramp.engine.formula import count_attempt
from offramp.engine.graphs import divide, finish, has_graph
from offramp.engine.helpers import (
    helpers_unit,
    is_helped,
    is_near,
    is_on_sidelink,
    job_airtime,
    zone_row,
)
from offramp.engine.lines import is_in_line, join_line
from offramp.engine.outcomes import account, drop, loss
from offramp.engine.replays import is_replayed, keep_own_place, quote_replayed
from offramp.engine.resources import dequeue, enqueue, has_queue, next_server, quote, withdraw
from offramp.engine.state import DROPPED, NO_MORE, World
from offramp.engine.telemetry import book
from offramp.engine.turns import give_up_turn, take_turn
from offramp.mobility.coverage import covers, nearest_unit, squared_distance
from offramp.mobility.motion import locate
from offramp.models.estimator import least_s_per_kb, sending_time_s
from offramp.models.local_statistics import note_send
from offramp.models.observation import NO_UNIT, Fate
from offramp.models.topology import NONE, Amount, Discipline, Gateway, Place, Select, When

inline_all(note_send)


@inline
def start_task(world: World, choice: int) -> int:
    """Send the next request by one of the options last observed, or drop it if that is NONE.

    Returns the slot of a job that is to `go_on`, or NONE.
    """
    row = world.clock[0].next_request
    slot = _new_job(world, row)
    _extend_job(world, slot)
    if rarely(choice == NONE):
        drop(world, world.jobs[slot], Fate.NO_COVERAGE)
    else:
        _take_option(world, world.jobs[slot], row, choice)
        if divide(world, slot, row, choice):
            return NONE
        _send_whole(world, world.jobs[slot], row, choice)
    return Signed(slot)


@inline
def resume(world: World, slot: int) -> int:
    """A job's event has come. Returns its slot if it is to `go_on`, or else NONE."""
    job = world.jobs[slot]
    job.due_s = world.clock[0].now_s
    if job.queued:
        if not is_in_line(world, job):
            _leave_queue(world, slot)
        elif take_turn(world, slot):
            return NONE
        if job.due_s > world.clock[0].now_s:  # its last bit is still on the way
            schedule(world, slot, job.due_s)
            return NONE
    if job.step != DROPPED and _has_begun(world, job):
        _finish_step(world, job)
    return Signed(slot)


@extension()
def abort(world: World, slot: int) -> None:
    """Drop a job whose deadline has come, and free what it held."""
    job = world.jobs[slot]
    if is_in_line(world, job):
        give_up_turn(world, slot)
    elif job.queued:
        withdraw(world, slot)
    else:  # a resource without a queue has kept nothing for it past this time
        unschedule(world, slot)
    job.queued, job.due_s = False, world.clock[0].now_s
    drop(world, job, Fate.DEADLINE)
    finish(world, slot)


@inline
def go_on(world: World, slot: int) -> None:
    """Start the job's next step and wait for it, or end the job if it has none."""
    job, steps, ends_early = world.jobs[slot], world.network.steps, world.rules[0].ends_early
    while job.step >= 0 and steps[job.step].when != When.ALWAYS:
        detour = steps[job.step]
        if _is_branch(world, detour):
            if _branch(world, job, detour):
                break
            continue
        origin = _unit_for(job, detour)
        job.site = _destination(world, job, detour)
        if job.site == NO_UNIT:
            drop(world, job, Fate.MOBILITY)
        elif job.site == origin:
            job.step = detour.next
        else:
            break
    if job.step >= 0:
        _start_step(world, slot, steps[job.step])
        if job.queued:
            return
        if ends_early and job.step == NO_MORE:
            _finish_step(world, job)
    if job.step < 0 and (ends_early or job.due_s == world.clock[0].now_s):
        finish(world, slot)
    else:
        schedule(world, slot, job.due_s)


@extension(True, of="graphs")
def _has_begun(world: World, job: Record) -> bool:
    """A part's first event comes before its first step."""
    return job.whole == NONE or job.resource != NONE


@extension(False)
def _is_branch(world: World, step: Record) -> bool:
    return step.when > When.VEHICLE_ELSEWHERE


@extension(True)
def _branch(world: World, job: Record, step: Record) -> bool:
    """Whether a job takes its next step. If not, it has moved on or been dropped."""
    if step.when == When.GATEWAY_ELSEWHERE:
        elsewhere, job.site = job.site != job.outcome.unit, job.outcome.unit
        job.step = job.step if elsewhere else step.next
        return elsewhere
    if step.when == When.HELPER_NEAR:
        if is_near(world, job, step.amount):
            return True
        if step.fallback:
            job.step += 1
            return False
    else:
        relaying = step.when == When.HELPER_COVERED
        job.site = helpers_unit(world, job) if relaying else _present_unit(world, job)
        if job.site != NO_UNIT:
            return True
    drop(world, job, Fate.MOBILITY)
    return False


@inline
def _destination(world: World, job: Record, detour: Record) -> int:
    """The unit that a detour would lead to. A server that is picked for it is kept."""
    if detour.when == When.VEHICLE_ELSEWHERE:
        return _present_unit(world, job)
    resources = world.network.resources
    job.server = next_server(resources, world.network.steps[detour.next].row)
    return resources[job.server].site


@inline
def _start_step(world: World, slot: int, step: Record) -> None:
    job, now_s = world.jobs[slot], world.clock[0].now_s
    row = job.resource = _select(world, job, step)
    outcome, resource, job.since_s = job.outcome, world.network.resources[row], now_s
    job.step, job.amount, job.fragile = step.next, step.amount, step.fragile
    size_kb = either(step.amount == Amount.INPUT, outcome.upload_kb, outcome.download_kb)
    if step.amount == Amount.WORK:
        job.work = outcome.work_gi
    else:
        # The row is both the link and, unlike an old broadcast, its present state.
        job.work = sending_time_s(resource, resource, size_kb, _channel(world, job, resource))
    apply_action(world, job, step, resource)
    if step.fragile:
        job.site = _present_unit(world, job)

    if has_queue(resource):
        job.hold_pct = world.holds_pct[Index(outcome.application), Index(step.hold)]
        accepted = resource.up
        if resource.first_line == NONE:
            accepted = job.queued = enqueue(world, slot)
        elif accepted and job.work > 0:
            join_line(world, slot, job.work if step.amount == Amount.WORK else size_kb)
        elif accepted:  # with nothing to send, it needs neither a turn nor a signal
            account(world, job, resource, 0.0, 0.0)
            job.due_s += resource.propagation_s
    elif is_replayed(world, resource):
        accepted = _replay(world, job, resource, size_kb)
    else:
        wait_s, service_s = quote(resource, now_s, job.work / resource.speed)
        accepted = wait_s + service_s < math.inf
        if resource.discipline == Discipline.FORMULA:
            count_attempt(resource, size_kb, accepted)
        if accepted:
            _reserve(world, job, resource, wait_s, service_s)
    if not accepted:
        drop(world, job, loss(job))


def _reserve_plainly(
    world: World, job: Record, resource: Record, wait_s: float, service_s: float
) -> None:
    resource.free_at_s = job.since_s + wait_s + service_s
    job.due_s = resource.free_at_s + resource.propagation_s
    account(world, job, resource, wait_s, service_s)


@extension(_reserve_plainly)
def _reserve(world: World, job: Record, resource: Record, wait_s: float, service_s: float) -> None:
    """Hold a resource that has no queue: in whole time slots, and no longer than the job lives."""
    start_s = job.since_s + wait_s
    end_s = next_slot_s(world, start_s + service_s)
    held_s = (
        min(end_s, max(expiry_s(world, job.outcome), start_s)) if world.rules[0].aborts else end_s
    )
    used_s = min(service_s, held_s - start_s) if held_s < end_s else service_s
    if not spend(world, job.outcome.vehicle, drawn_w(world, job, resource) * used_s):
        drop(world, job, Fate.BATTERY)
        return
    resource.free_at_s, job.due_s = held_s, end_s + resource.propagation_s
    account(world, job, resource, wait_s + max(held_s - start_s - used_s, 0.0), used_s)


@extension(False)
def _replay(world: World, job: Record, link: Record, size_kb: float) -> bool:
    """Send over a measured link. False if the transfer is lost."""
    wait_s, time_s, busy_s = quote_replayed(world, job, link, size_kb)
    if wait_s + time_s == math.inf:
        return False
    _reserve(world, job, link, wait_s, time_s)
    keep_own_place(world, job, link, job.since_s + wait_s + busy_s)
    return True


@inline
def _select(world: World, job: Record, step: Record) -> int:
    """The row of the link, server or processor that a step means for this job."""
    row = _select_helped(world, job, step, step.row + _unit_for(job, step) * step.stride)
    if step.select not in (Select.OWN, Select.NEXT_SERVER):
        return row
    if step.select == Select.OWN:
        return world.network.resources[row].first_server + job.outcome.vehicle
    picked, job.server = job.server, NONE
    return next_server(world.network.resources, row) if picked == NONE else picked


@extension(lambda world, job, step, row: row)
def _select_helped(world: World, job: Record, step: Record, row: int) -> int:
    job.on_sidelink, job.by_helper = step.select == Select.ZONE, step.when == When.HELPER_COVERED
    if job.on_sidelink:
        return zone_row(world, row, job.outcome.vehicle, world.clock[0].now_s)
    if step.select == Select.HELPER:
        return world.network.resources[row].first_server + job.to_helper
    return row


@inline
def _channel(world: World, job: Record, link: Record) -> float:
    """The least airtime for a kilobyte, as the radio channel is when a transfer starts."""
    if not link.ranged:
        return 0.0
    if is_on_sidelink(world, job):
        return job_airtime(world, job)
    place = locate(world.motion, carrier(world, job), job.since_s)
    squared = squared_distance(world.coverage, link.site, place.x_m, place.y_m)
    return least_s_per_kb(world.network.constants[0], math.sqrt(squared))


@inline
def _leave_queue(world: World, slot: int) -> None:
    job = world.jobs[slot]
    resource, job.queued = world.network.resources[job.resource], False
    dequeue(world, slot)
    if resource.failed_s < job.since_s:
        service_s = job.work / resource.speed
        wait_s = max(job.due_s - job.since_s - service_s, 0.0)
        account(world, job, resource, wait_s, service_s)
        job.due_s += resource.propagation_s


@inline
def _finish_step(world: World, job: Record) -> None:
    if rarely(world.network.resources[job.resource].failed_s >= job.since_s):
        drop(world, job, loss(job))
    elif (job.fragile and _present_unit(world, job) != job.site) or (
        is_on_sidelink(world, job) and not is_near(world, job, job.amount)
    ):
        drop(world, job, Fate.MOBILITY)


@inline
def _unit_for(job: Record, step: Record) -> int:
    return either(step.place == Place.GATEWAY, job.outcome.unit, job.site)


@inline
def _present_unit(world: World, job: Record) -> int:
    """The nearest covering unit, except that a vehicle stays with one it chose while it can."""
    outcome = job.outcome
    if not rarely(job.due_s >= job.same_unit_until_s):
        return outcome.unit
    place = locate(world.motion, outcome.vehicle, job.due_s)
    chosen = world.network.offers[outcome.option].gateway in (Gateway.NTH_NEAREST, Gateway.NUMBERED)
    if chosen and covers(world.coverage, outcome.unit, place.x_m, place.y_m):
        return outcome.unit
    return nearest_unit(world.coverage, place.x_m, place.y_m, NO_UNIT)


@inline
def _new_job(world: World, row: int) -> int:
    clock, request = world.clock[0], world.requests[row]
    clock.spare_slots -= 1
    slot = world.spare_slots[clock.spare_slots]
    job = world.jobs[slot]
    outcome, job.age, job.server, job.due_s = job.outcome, clock.tasks_begun, NONE, clock.now_s
    outcome.id, outcome.time_s = world.arrivals[row].id, request.time_s
    outcome.vehicle, outcome.application = request.vehicle, request.application
    outcome.upload_kb, outcome.download_kb = request.upload_kb, request.download_kb
    outcome.work_gi, outcome.deadline_s = request.work_gi, request.deadline_s
    outcome.option = outcome.route = outcome.unit = NONE
    outcome.transmission_s = outcome.transmission_wait_s = outcome.propagation_s = 0.0
    outcome.computation_s = outcome.computation_wait_s = outcome.energy_j = 0.0
    clock.tasks_begun += 1
    clock.next_request += 1
    return slot


@extension()
def _extend_job(world: World, slot: int) -> None:
    job = world.jobs[slot]
    job.line, job.whole, job.same_unit_until_s = NONE, NONE, -math.inf
    take_action(world, job)
    set_alarm(world, slot)


@inline
def _take_option(world: World, job: Record, row: int, choice: int) -> None:
    request, option, outcome = world.requests[row], world.options[choice], job.outcome
    offer = world.network.offers[choice]
    outcome.option, outcome.route, job.step = choice, option.route, offer.first_step
    if offer.first_step == offer.end_step:
        drop(world, job, Fate.DECLINED)
    elif has_graph(world, request):
        return  # its subtasks are counted as they are placed
    world.frames[0].sent_now[Index(option.route)] += 1
    if len(world.local_statistics):
        note_send(world.local_statistics[request.vehicle, choice], request.time_s)
    if is_helped(world, offer):
        _take_helper(world, job, option)
    else:
        arrival = world.arrivals[row]
        outcome.unit = job.site = either(offer.gateway == Gateway.NOT_NEEDED, NONE, option.unit)
        job.same_unit_until_s = either(option.unit == arrival.unit, arrival.same_unit_until_s, 0.0)


@extension()
def _take_helper(world: World, job: Record, option: Record) -> None:
    job.from_helper = job.to_helper = option.helper


@inline
def _send_whole(world: World, job: Record, row: int, choice: int) -> None:
    if world.rules[0].shares and job.step != DROPPED:
        option = world.options[choice]
        book(world, job.outcome, option.unit, option.distance_m, world.arrivals[row].cell, job.step)
