"""How a resource serves its jobs, by its discipline. Links and processors are alike here.

Under SERIAL and FORMULA a job's wait is known as it arrives: see `quote`. Under the others it
joins a queue, which is a heap. First come first served, that holds the waiting jobs by their
arrival. Under processor sharing it holds them all, by the value of `served` at which each will be
done, so that an arrival slows everyone without touching anyone. A new order of service is a new
rank in `enqueue`.
"""

import math

from offramp.arrays import Record, Records
from offramp.arrays.kernels import inline
from offramp.engine.events import schedule, unschedule
from offramp.engine.formula import formula_times_s
from offramp.engine.heaps import insert, remove
from offramp.engine.state import World
from offramp.models.estimator import FULL_PCT
from offramp.models.topology import NONE, Discipline
from offramp.radio.contention import MOST_SENDERS
from offramp.radio.state import Radios


@inline
def has_queue(resource: Record) -> bool:
    return resource.discipline not in (Discipline.SERIAL, Discipline.FORMULA)


@inline
def quote(resource: Record, now_s: float, service_s: float) -> tuple[float, float]:
    """A job's wait and service time, without a queue. The wait is infinite if it would drop."""
    if not resource.up:
        return math.inf, 0.0
    if resource.discipline == Discipline.FORMULA:
        return formula_times_s(resource)
    wait_s = max(resource.free_at_s - now_s, 0.0)
    return (wait_s if wait_s <= resource.max_wait_s else math.inf), service_s


@inline
def next_server(resources: Records, row: int) -> int:
    """A pool's servers take jobs in turn. The turn passes over those that are down."""
    pool = resources[row]
    for _ in range(pool.servers):
        server = pool.first_server + pool.turn
        pool.turn = pool.turn + 1 if pool.turn + 1 < pool.servers else 0
        if resources[server].up:
            return server
    return pool.first_server


@inline
def enqueue(world: World, slot: int) -> bool:
    """Give a job to its resource, unless that is full or down."""
    job, now_s = world.jobs[slot], world.clock[0].now_s
    resource = world.network.resources[job.resource]
    if resource.held_pct + job.hold_pct > FULL_PCT or not resource.up:
        return False
    _change_load(world, job, now_s, 1)
    sharing = resource.discipline == Discipline.SHARED
    if not sharing and resource.jobs <= resource.slots:
        schedule(world, slot, now_s + job.work / resource.speed)
        return True

    head, rank = resource.head, resource.served + job.work if sharing else now_s
    resource.head = insert(world.queues, head, slot, rank, job.age)
    if sharing and (resource.head != head or resource.jobs > resource.slots):
        if head != NONE:
            unschedule(world, head)
        _schedule_head(world, resource)
    return True


@inline
def dequeue(world: World, slot: int) -> None:
    """Take a job whose work is done off its resource, and let the others go on."""
    job, now_s = world.jobs[slot], world.clock[0].now_s
    resource = world.network.resources[job.resource]
    _change_load(world, job, now_s, -1)
    head = resource.head
    if head == NONE:
        return
    resource.head = remove(world.queues, head, head)
    if resource.discipline != Discipline.SHARED:
        schedule(world, head, now_s + world.jobs[head].work / resource.speed)
    elif resource.head != NONE:
        _schedule_head(world, resource)


@inline
def _schedule_head(world: World, resource: Record) -> None:
    left = max(world.queues[resource.head].rank - resource.served, 0.0)
    schedule(world, resource.head, resource.settled_s + left / resource.speed_each)


@inline
def _change_load(world: World, job: Record, now_s: float, change: int) -> None:
    """Count a job in or out, having brought `served` up to date."""
    resources = world.network.resources
    resource = resources[job.resource]
    served = resource.served + (now_s - resource.settled_s) * resource.speed_each
    # Starting again from 0 keeps rounding from building up.
    resource.served, resource.settled_s = served if resource.jobs else 0.0, now_s
    _count(resources, job, change)
    resource.speed_each = resource.speed
    if resource.jobs > resource.slots:
        resource.speed_each *= resource.slots / resource.jobs * _efficiency(world.radios, resource)


@inline
def _efficiency(radios: Radios | None, medium: Record) -> float:
    """What collisions leave of a medium's airtime."""
    if radios is None:
        return 1.0
    return radios.efficiency[min(medium.jobs, MOST_SENDERS)] if medium.collides else 1.0


@inline
def _count(resources: Records, job: Record, change: int) -> None:
    """At its resource, and in every pool that this is part of."""
    counted = resources[job.resource]
    while True:
        counted.jobs += change
        counted.held_pct = counted.held_pct + change * job.hold_pct if counted.jobs else 0.0
        counted.work = counted.work + change * job.work if counted.jobs else 0.0
        if counted.pool == NONE:
            return
        counted = resources[counted.pool]
