"""A task's life: it takes the steps of its option's plan one after another, and then it ends.

    start_task ─► go_on ─► start_step ─► (its event) ─► resume ─► finish_step ─► go_on … ─► end

No route is named here. `models.routes` has the plans.
"""

import math

from offramp.arrays import Index, Record, Signed
from offramp.arrays.intrinsics import either, rarely
from offramp.arrays.kernels import inline, inline_all
from offramp.engine.actions import take_action
from offramp.engine.alarms import set_alarm
from offramp.engine.detours import skip_detours
from offramp.engine.events import schedule, unschedule
from offramp.engine.extensions import extension
from offramp.engine.graphs import divide, finish, has_graph
from offramp.engine.helpers import (
    is_helped,
)
from offramp.engine.lines import is_in_line
from offramp.engine.outcomes import drop
from offramp.engine.resources import withdraw
from offramp.engine.state import DROPPED, NO_MORE, World
from offramp.engine.steps import finish_step, leave_queue, start_step
from offramp.engine.telemetry import book
from offramp.engine.turns import give_up_turn, take_turn
from offramp.models.local_statistics import note_send
from offramp.models.observation import Fate
from offramp.models.topology import NONE, Gateway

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
            leave_queue(world, slot)
        elif take_turn(world, slot):
            return NONE
        if job.due_s > world.clock[0].now_s:  # its last bit is still on the way
            schedule(world, slot, job.due_s)
            return NONE
    if job.step != DROPPED and _has_begun(world, job):
        finish_step(world, job)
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
    skip_detours(world, job)
    if job.step >= 0:
        start_step(world, slot, steps[job.step])
        if job.queued:
            return
        if ends_early and job.step == NO_MORE:
            finish_step(world, job)
    if job.step < 0 and (ends_early or job.due_s == world.clock[0].now_s):
        finish(world, slot)
    else:
        schedule(world, slot, job.due_s)


@extension(True, of="graphs")
def _has_begun(world: World, job: Record) -> bool:
    """A part's first event comes before its first step."""
    return job.whole == NONE or job.resource != NONE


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
