"""Lines: jobs that use a resource one after another, while other lines use it beside them.

Each vehicle has a line for its radio, so that vehicles share the airtime and their transfers do
not. A server may keep one for each vehicle too. The job that holds a line is served in stretches,
between which the channel may change. The others wait in a heap, and have no event.
"""

from offramp.arrays import Record
from offramp.arrays.kernels import inline
from offramp.engine.actions import carrier
from offramp.engine.events import schedule
from offramp.engine.extensions import extension
from offramp.engine.heaps import insert, remove
from offramp.engine.resources import received
from offramp.engine.state import World
from offramp.models.topology import NONE


@inline
def line_of(resource: Record, vehicle: int) -> int:
    return resource.first_line + vehicle * resource.by_vehicle


@extension(False)
def is_in_line(world: World, job: Record) -> bool:
    return job.line != NONE


@extension()
def join_line(world: World, slot: int, amount: float) -> None:
    """Queue a job for its `resource`. It has an event when its turn comes."""
    job, now_s = world.jobs[slot], world.clock[0].now_s
    job.joined, job.queued, job.served = job.resource, True, False
    job.line = line_of(world.network.resources[job.joined], carrier(world, job))
    job.left, job.service_s, job.moved_s = 0.0, 0.0, now_s
    change_left(world, job, amount)
    line = world.lines[job.line]
    if line.holder == NONE:
        line.holder = slot
        schedule(world, slot, now_s)
    else:
        line.waiting = insert(world.queues, line.waiting, slot, now_s, job.age)


@inline
def leave_line(world: World, slot: int) -> None:
    job = world.jobs[slot]
    line = world.lines[job.line]
    change_left(world, job, -job.left)
    job.line = NONE
    if line.holder != slot:
        line.waiting = remove(world.queues, line.waiting, slot)
    elif line.waiting != NONE:
        line.holder = line.waiting
        line.waiting = remove(world.queues, line.holder, line.holder)
        schedule(world, line.holder, world.clock[0].now_s)
    else:
        line.holder, line.left = NONE, 0.0  # so that rounding does not build up


@inline
def change_left(world: World, job: Record, amount: float) -> None:
    line, resource = world.lines[job.line], world.network.resources[job.joined]
    job.left += amount
    line.left += amount
    if not resource.by_vehicle:
        resource.queued_kb = max(line.left, 0.0)


@inline
def own_backlog(world: World, resource: Record, vehicle: int) -> float:
    """What a vehicle has yet to get through a resource, in kB or billions of instructions."""
    line = world.lines[line_of(resource, vehicle)]
    if not resource.by_vehicle or line.holder == NONE:
        return 0.0
    job = world.jobs[line.holder]
    sent = job.stretch * min(received(world, line.holder), 1.0) if job.served else 0.0
    return max(line.left - sent, 0.0)
