"""A task with parts. Each part is a job, and the whole keeps a slot of its own, without events.

A part starts when another ends, and takes on that one's delay parts. So those of the last to end
are the critical path's. A part that is dropped loses the task, but the others go on, since the
vehicle learns of it only at the deadline.
"""

import math

from offramp.arrays import Record, Signed
from offramp.arrays.kernels import inline
from offramp.engine.alarms import clear_alarm, set_alarm
from offramp.engine.events import schedule
from offramp.engine.outcomes import close, release
from offramp.engine.state import DROPPED, NO_MORE, World
from offramp.engine.telemetry import book
from offramp.models.actions import FRACTION
from offramp.models.local_statistics import note_send
from offramp.models.topology import NONE


@inline
def make_whole(world: World, slot: int) -> None:
    clear_alarm(world, slot)
    whole = world.jobs[slot]
    whole.step, whole.parts_left, whole.flight = NO_MORE, 0, NONE


@inline
def new_part(world: World, whole: int) -> int:
    clock = world.clock[0]
    clock.spare_slots -= 1
    slot = Signed(world.spare_slots[clock.spare_slots])
    world.jobs[slot] = world.jobs[whole]
    job = world.jobs[slot]
    job.whole, job.age, job.due_s, job.resource = whole, clock.tasks_begun, clock.now_s, NONE
    job.outcome.energy_j, job.step, job.edge = 0.0, NO_MORE, NONE
    clock.tasks_begun += 1
    world.jobs[whole].parts_left += 1
    return slot


@inline
def launch(world: World, slot: int, first_step: int, distance_m: float, cell: int) -> None:
    """Let a part take its steps, once the older jobs of this instant have taken theirs."""
    job = world.jobs[slot]
    job.step = first_step
    if world.rules[0].shares:
        book(world, job.outcome, job.outcome.unit, distance_m, cell, first_step)
    set_alarm(world, slot)
    schedule(world, slot, job.due_s)


@inline
def split(world: World, slot: int, choice: int, cell: int) -> None:
    """Send a fraction of a task by an option, and compute the rest on the vehicle."""
    make_whole(world, slot)
    fraction = world.jobs[slot].action[FRACTION]
    for away in range(2):
        share, option = (fraction, choice) if away else (1 - fraction, world.rules[0].home)
        if share > 0:
            part = new_part(world, slot)
            outcome = world.jobs[part].outcome
            outcome.upload_kb *= share
            outcome.download_kb *= share
            outcome.work_gi *= share
            first_step = Signed(world.network.offers[option].first_step)
            launch(world, part, first_step, world.options[choice].distance_m, cell)


@inline
def credit(world: World, slot: int) -> None:
    """Pass what a part has come to on to its whole."""
    job = world.jobs[slot]
    whole, own = world.jobs[job.whole], job.outcome
    total = whole.outcome
    total.energy_j += own.energy_j
    total.transmission_s, total.transmission_wait_s = own.transmission_s, own.transmission_wait_s
    total.computation_s, total.computation_wait_s = own.computation_s, own.computation_wait_s
    total.propagation_s = own.propagation_s
    if job.step == DROPPED:
        lose(whole, own.fate)


@inline
def lose(whole: Record, cause: int) -> None:
    """Of several causes, the first in `Fate` is kept."""
    outcome = whole.outcome
    outcome.fate = min(cause, outcome.fate) if whole.step == DROPPED else cause
    outcome.delay_s, whole.step = math.nan, DROPPED


@inline
def retire(world: World, slot: int) -> None:
    """Free a part's slot, and end its task if it was the last."""
    clock, number = world.clock[0], Signed(world.jobs[slot].whole)
    whole = world.jobs[number]
    release(world, slot)
    whole.parts_left -= 1
    if whole.parts_left:
        return
    whole.due_s, outcome = clock.now_s, whole.outcome
    if whole.flight != NONE:
        world.graphs.spare_flights[clock.spare_flights] = whole.flight
        clock.spare_flights += 1
        if len(world.local_statistics):  # only now is its option settled
            note_send(world.local_statistics[outcome.vehicle, outcome.option], clock.now_s)
    close(world, number)
