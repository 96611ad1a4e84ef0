"""A job at the head of its line is served stretch by stretch, until it is done or lost."""

from offramp.arrays import Record
from offramp.arrays.kernels import inline
from offramp.engine.actions import drawn_w, spend
from offramp.engine.airtime import cut_stretch
from offramp.engine.events import schedule, unschedule
from offramp.engine.extensions import extension
from offramp.engine.lines import change_left, leave_line
from offramp.engine.outcomes import account, drop, loss
from offramp.engine.resources import dequeue, enqueue, received, withdraw
from offramp.engine.state import World
from offramp.models.observation import Fate
from offramp.models.topology import Amount

#: A radio gives a transfer up after this long, however it is getting on.
LONGEST_TRANSFER_S = 3600.0
#: Under time slots, less than this share of a transfer is not worth another slot.
_CRUMB = 1e-9


@extension(False)
def take_turn(world: World, slot: int) -> bool:
    """Carry on with a job whose event has come. False if it has left its line."""
    job, now_s, resources = world.jobs[slot], world.clock[0].now_s, world.network.resources
    joined, transfer = resources[job.joined], job.amount != Amount.WORK
    cause = loss(job) if resources[job.resource].failed_s >= job.since_s else Fate.ON_TIME
    if job.served:
        # It has held the air to the end of its time slot, and sent all the while.
        done = received(world, slot) if world.rules[0].slot_s else 1.0
        cause = cause if _credit(world, job, done) else Fate.BATTERY
        dequeue(world, slot)
    stuck = now_s - job.moved_s > joined.max_wait_s or now_s - job.since_s > LONGEST_TRANSFER_S
    if job.left > 0 and cause == Fate.ON_TIME:
        cause = loss(job)
        if not (stuck and transfer):
            job.work = job.stretch = job.left
            pause_s = cut_stretch(world, job) if transfer else 0.0
            if pause_s:
                schedule(world, slot, now_s + pause_s)
                return True
            if not spend(world, job.outcome.vehicle, job.work * drawn_w(world, job, joined)):
                cause = Fate.BATTERY
            elif enqueue(world, slot):
                job.served = True
                return True
    _leave(world, slot)
    if cause == Fate.ON_TIME:
        job.due_s += joined.propagation_s
    else:
        drop(world, job, cause)
    return False


@inline
def give_up_turn(world: World, slot: int) -> None:
    """Take a job out of its line, wherever it is in it."""
    job = world.jobs[slot]
    if job.served:
        _credit(world, job, received(world, slot))
        withdraw(world, slot)
    elif world.lines[job.line].holder == slot:
        unschedule(world, slot)
    _leave(world, slot)


@inline
def _credit(world: World, job: Record, done: float) -> bool:
    """End a stretch, of which some multiple was `done`. False if the battery cannot pay for it."""
    joined, amount = world.network.resources[job.joined], job.stretch * done
    if amount >= job.left * (1 - _CRUMB):
        amount, done = job.left, job.left / job.stretch
    change_left(world, job, -amount)
    job.service_s += done * job.work / joined.speed
    job.served, job.moved_s = False, world.clock[0].now_s
    return spend(world, job.outcome.vehicle, (done - 1) * job.work * drawn_w(world, job, joined))


@inline
def _leave(world: World, slot: int) -> None:
    job = world.jobs[slot]
    wait_s = max(world.clock[0].now_s - job.since_s - job.service_s, 0.0)
    account(world, job, world.network.resources[job.joined], wait_s, job.service_s)
    leave_line(world, slot)
    job.queued = False
