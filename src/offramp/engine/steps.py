"""One step of a plan: finding its resource, and starting and ending a job's use of it."""

import math

from offramp.arrays import Index, Record
from offramp.arrays.intrinsics import either, rarely
from offramp.arrays.kernels import inline
from offramp.engine.actions import apply_action, carrier, drawn_w, spend
from offramp.engine.detours import present_unit, unit_for
from offramp.engine.extensions import expiry_s, extension, next_slot_s
from offramp.engine.formula import count_attempt
from offramp.engine.helpers import (
    is_near,
    is_on_sidelink,
    job_airtime,
    zone_row,
)
from offramp.engine.lines import join_line
from offramp.engine.outcomes import account, drop, loss
from offramp.engine.replays import is_replayed, keep_own_place, quote_replayed
from offramp.engine.resources import dequeue, enqueue, has_queue, next_server, quote
from offramp.engine.state import World
from offramp.mobility.coverage import squared_distance
from offramp.mobility.motion import locate
from offramp.models.estimator import least_s_per_kb, sending_time_s
from offramp.models.observation import Fate
from offramp.models.topology import NONE, Amount, Discipline, Select, When


@inline
def start_step(world: World, slot: int, step: Record) -> None:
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
        job.site = present_unit(world, job)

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


@inline
def leave_queue(world: World, slot: int) -> None:
    job = world.jobs[slot]
    resource, job.queued = world.network.resources[job.resource], False
    dequeue(world, slot)
    if resource.failed_s < job.since_s:
        service_s = job.work / resource.speed
        wait_s = max(job.due_s - job.since_s - service_s, 0.0)
        account(world, job, resource, wait_s, service_s)
        job.due_s += resource.propagation_s


@inline
def finish_step(world: World, job: Record) -> None:
    if rarely(world.network.resources[job.resource].failed_s >= job.since_s):
        drop(world, job, loss(job))
    elif (job.fragile and present_unit(world, job) != job.site) or (
        is_on_sidelink(world, job) and not is_near(world, job, job.amount)
    ):
        drop(world, job, Fate.MOBILITY)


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
    row = _select_helped(world, job, step, step.row + unit_for(job, step) * step.stride)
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
