"""Under `abort_at_deadline`, a heap of every job's deadline."""

import math

from offramp.engine.extensions import expiry_s, extension
from offramp.engine.heaps import insert, remove
from offramp.engine.state import World
from offramp.models.topology import NONE


@extension()
def set_alarm(world: World, slot: int) -> None:
    if world.rules[0].aborts:
        job, clock = world.jobs[slot], world.clock[0]
        time_s = expiry_s(world, job.outcome)
        clock.alarm = insert(world.alarms, clock.alarm, slot, time_s, job.age)


@extension()
def clear_alarm(world: World, slot: int) -> None:
    if world.rules[0].aborts:
        world.clock[0].alarm = remove(world.alarms, world.clock[0].alarm, slot)


@extension(math.inf)
def first_alarm_s(world: World) -> float:
    slot = world.clock[0].alarm
    return math.inf if slot == NONE else world.alarms[slot].rank
