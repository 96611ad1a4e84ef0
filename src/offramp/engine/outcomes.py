"""A job's outcome, as it builds up and ends."""

import math

from offramp.arrays import Record
from offramp.arrays.intrinsics import either
from offramp.arrays.kernels import inline, inline_all
from offramp.engine.actions import drawn_w
from offramp.engine.alarms import clear_alarm
from offramp.engine.extensions import expiry_s
from offramp.engine.state import DROPPED, NO_MORE, World
from offramp.models.local_statistics import fade, note_outcome
from offramp.models.observation import Fate
from offramp.models.topology import NONE, Amount

inline_all(fade, note_outcome)


@inline
def account(world: World, job: Record, resource: Record, wait_s: float, service_s: float) -> None:
    outcome = job.outcome
    if job.amount == Amount.WORK:
        outcome.computation_wait_s += wait_s
        outcome.computation_s += service_s
    else:
        outcome.transmission_wait_s += wait_s
        outcome.transmission_s += service_s
    outcome.propagation_s += resource.propagation_s
    outcome.energy_j += drawn_w(world, job, resource) * service_s


@inline
def loss(job: Record) -> Fate:
    """The cause, when the resource of its present step refuses it or fails."""
    return Fate.CAPACITY if job.amount == Amount.WORK else Fate.NETWORK


@inline
def drop(world: World, job: Record, cause: Fate) -> None:
    """Unless it has declined the task itself, the vehicle finds out when the deadline passes."""
    outcome, job.step = job.outcome, DROPPED
    outcome.fate, outcome.delay_s = cause, math.nan
    if cause != Fate.DECLINED:
        job.due_s = max(job.due_s, expiry_s(world, outcome))


@inline
def end(world: World, slot: int) -> None:
    clear_alarm(world, slot)
    close(world, slot)


@inline
def close(world: World, slot: int) -> None:
    """Turn a task that has no alarm into an outcome."""
    clock, job = world.clock[0], world.jobs[slot]
    world.outcomes[clock.outcomes] = job.outcome
    outcome = world.outcomes[clock.outcomes]
    outcome.heard_s, waited_s = job.due_s, job.due_s - outcome.time_s
    if job.step == NO_MORE:
        late = job.due_s > expiry_s(world, outcome)
        outcome.fate, outcome.delay_s = either(late, Fate.LATE.value, Fate.ON_TIME.value), waited_s
    if len(world.local_statistics) and outcome.option != NONE:
        own = world.local_statistics[outcome.vehicle, outcome.option]
        note_outcome(own, job.due_s, waited_s, outcome.fate != Fate.ON_TIME)
    clock.outcomes += 1
    release(world, slot)


@inline
def release(world: World, slot: int) -> None:
    clock = world.clock[0]
    world.spare_slots[clock.spare_slots] = slot
    clock.spare_slots += 1
