"""A task's life: it takes the steps of its option's plan one after another, and then it ends.

    start_task ─► _go_on ─► _start_step ─► (its event) ─► resume ─► _finish_step ─► _go_on … ─► _end

No route is named here. `models.routes` has the plans.
"""

import math

from offramp.arrays import Index, Record
from offramp.arrays.kernels import inline, inline_all
from offramp.engine.airtime import cut_stretch
from offramp.engine.events import schedule
from offramp.engine.formula import count_attempt
from offramp.engine.lines import change_left, join_line, leave_line
from offramp.engine.resources import dequeue, enqueue, has_queue, next_server, quote
from offramp.engine.state import DROPPED, NO_MORE, World
from offramp.engine.telemetry import book
from offramp.mobility.coverage import covers, nearest_unit, squared_distance
from offramp.mobility.motion import locate
from offramp.models.estimator import least_s_per_kb, sending_time_s
from offramp.models.local_statistics import fade, note_outcome, note_send
from offramp.models.observation import NO_UNIT, Fate
from offramp.models.topology import NONE, Amount, Discipline, Gateway, Place, Select, When

inline_all(fade, note_outcome, note_send)

#: A radio gives a transfer up after this long, however it is getting on.
LONGEST_TRANSFER_S = 3600.0


@inline
def start_task(world: World, choice: int) -> None:
    """Send the next request by one of the options last observed, or drop it if that is NONE."""
    row = world.clock[0].next_request
    slot = _new_job(world, row)
    if choice == NONE:
        _drop(world.jobs[slot], Fate.NO_COVERAGE)
    else:
        _take_option(world, world.jobs[slot], row, choice)
    _go_on(world, slot)


@inline
def resume(world: World, slot: int) -> None:
    """A job's event has come."""
    job = world.jobs[slot]
    job.due_s = world.clock[0].now_s
    if job.queued:
        if job.line == NONE:
            _leave_queue(world, slot)
        elif _take_turn(world, slot):
            return
        if job.due_s > world.clock[0].now_s:  # its last bit is still on the way
            schedule(world, slot, job.due_s)
            return
    if job.step != DROPPED:
        _finish_step(world, job)
    _go_on(world, slot)


@inline
def _go_on(world: World, slot: int) -> None:
    """Start the job's next step and wait for it, or end the job if it has none."""
    job, steps, ends_early = world.jobs[slot], world.network.steps, world.rules[0].ends_early
    while job.step >= 0 and steps[job.step].when != When.ALWAYS:
        detour = steps[job.step]
        origin = _unit_for(job, detour)
        job.site = _destination(world, job, detour)
        if job.site == NO_UNIT:
            _drop(job, Fate.MOBILITY)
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
        _end(world, slot)
    else:
        schedule(world, slot, job.due_s)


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
    size_kb = outcome.upload_kb if step.amount == Amount.INPUT else outcome.download_kb
    if step.amount == Amount.WORK:
        job.work = outcome.work_gi
    else:
        # The row is both the link and, unlike an old broadcast, its present state.
        job.work = sending_time_s(resource, resource, size_kb, _channel(world, job, resource))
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
            _account(job, resource, 0.0, 0.0)
            job.due_s += resource.propagation_s
    else:
        wait_s, service_s = quote(resource, now_s, job.work / resource.speed)
        accepted = wait_s + service_s < math.inf
        if resource.discipline == Discipline.FORMULA:
            count_attempt(resource, size_kb, accepted)
        if accepted:
            resource.free_at_s = now_s + wait_s + service_s
            job.due_s = resource.free_at_s + resource.propagation_s
            _account(job, resource, wait_s, service_s)
    if not accepted:
        _drop(job, _loss(job))


@inline
def _select(world: World, job: Record, step: Record) -> int:
    """The row of the link, server or processor that a step means for this job."""
    row = step.row + _unit_for(job, step) * step.stride
    if step.select == Select.ITSELF:
        return row
    if step.select == Select.OWN:
        return world.network.resources[row].first_server + job.outcome.vehicle
    picked, job.server = job.server, NONE
    return next_server(world.network.resources, row) if picked == NONE else picked


@inline
def _channel(world: World, job: Record, link: Record) -> float:
    """The least airtime for a kilobyte, as the radio channel is when a transfer starts."""
    if not link.ranged:
        return 0.0
    place = locate(world.motion, job.outcome.vehicle, job.since_s)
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
        _account(job, resource, wait_s, service_s)
        job.due_s += resource.propagation_s


@inline
def _take_turn(world: World, slot: int) -> bool:
    """Carry on with the job that holds a line. False if it has left it, whether done or dropped."""
    job, now_s, resources = world.jobs[slot], world.clock[0].now_s, world.network.resources
    joined, failed = resources[job.joined], resources[job.resource].failed_s >= job.since_s
    if job.served:
        dequeue(world, slot)
        change_left(world, job, -job.stretch)
        job.service_s += job.work / joined.speed
        job.served, job.moved_s = False, now_s
    stuck = now_s - job.moved_s > joined.max_wait_s or now_s - job.since_s > LONGEST_TRANSFER_S
    if job.left > 0 and not (failed or (stuck and job.amount != Amount.WORK)):
        job.work = job.stretch = job.left
        pause_s = 0.0 if job.amount == Amount.WORK else cut_stretch(world, world.radios, job)
        if pause_s:
            schedule(world, slot, now_s + pause_s)
            return True
        if enqueue(world, slot):
            job.served = True
            return True
    job.queued, lost = False, failed or job.left > 0
    leave_line(world, slot)
    _account(job, joined, max(now_s - job.since_s - job.service_s, 0.0), job.service_s)
    if lost:
        _drop(job, _loss(job))
    else:
        job.due_s += joined.propagation_s
    return False


@inline
def _finish_step(world: World, job: Record) -> None:
    if world.network.resources[job.resource].failed_s >= job.since_s:
        _drop(job, _loss(job))
    elif job.fragile and _present_unit(world, job) != job.site:
        _drop(job, Fate.MOBILITY)


@inline
def _account(job: Record, resource: Record, wait_s: float, service_s: float) -> None:
    outcome = job.outcome
    if job.amount == Amount.WORK:
        outcome.computation_wait_s += wait_s
        outcome.computation_s += service_s
    else:
        outcome.transmission_wait_s += wait_s
        outcome.transmission_s += service_s
    outcome.propagation_s += resource.propagation_s
    outcome.energy_j += resource.vehicle_w * service_s


@inline
def _unit_for(job: Record, step: Record) -> int:
    return job.outcome.unit if step.place == Place.GATEWAY else job.site


@inline
def _present_unit(world: World, job: Record) -> int:
    """The nearest covering unit, except that a vehicle stays with one it chose while it can."""
    outcome = job.outcome
    if job.due_s < job.same_unit_until_s:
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
    job.line = NONE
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


@inline
def _take_option(world: World, job: Record, row: int, choice: int) -> None:
    request, option, outcome = world.requests[row], world.options[choice], job.outcome
    offer = world.network.offers[choice]
    outcome.option, outcome.route, job.step = choice, option.route, offer.first_step
    world.frames[0].sent_now[Index(option.route)] += 1
    if world.rules[0].shares:
        book(world, row, option, offer.first_step)
    if len(world.local_statistics):
        note_send(world.local_statistics[request.vehicle, choice], request.time_s)
    if offer.gateway != Gateway.NOT_NEEDED:
        outcome.unit = job.site = option.unit
        slack_m = world.coverage.units[option.unit].own_m - option.distance_m
        job.same_unit_until_s = request.time_s + slack_m * world.arrivals[row].slowness_s_per_m


@inline
def _loss(job: Record) -> Fate:
    return Fate.CAPACITY if job.amount == Amount.WORK else Fate.NETWORK


@inline
def _drop(job: Record, cause: Fate) -> None:
    """Nobody tells the vehicle, which finds out when the deadline passes."""
    outcome, job.step = job.outcome, DROPPED
    outcome.fate, outcome.delay_s = cause, math.nan
    job.due_s = max(job.due_s, outcome.time_s + outcome.deadline_s)


@inline
def _end(world: World, slot: int) -> None:
    clock, job = world.clock[0], world.jobs[slot]
    world.outcomes[clock.outcomes] = job.outcome
    outcome = world.outcomes[clock.outcomes]
    outcome.heard_s, waited_s = job.due_s, job.due_s - outcome.time_s
    if job.step == NO_MORE:
        late = job.due_s > outcome.time_s + outcome.deadline_s
        outcome.fate, outcome.delay_s = Fate.LATE if late else Fate.ON_TIME, waited_s
    if len(world.local_statistics) and outcome.option != NONE:
        own = world.local_statistics[outcome.vehicle, outcome.option]
        note_outcome(own, job.due_s, waited_s, outcome.fate != Fate.ON_TIME)
    clock.outcomes += 1
    world.spare_slots[clock.spare_slots] = slot
    clock.spare_slots += 1
