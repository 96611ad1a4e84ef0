"""How a resource serves its jobs, by its discipline. Links and processors are alike here.

Under SERIAL and FORMULA a job's wait is known as it arrives: see `quote`. Under the others it
joins a queue, which is a heap. First come first served, that holds the waiting jobs by their
`ranking`. Under processor sharing it holds them all, by the value of `served` at which each will be
done, so that an arrival slows everyone without touching anyone.
"""

import math

from offramp.arrays import Record, Records
from offramp.arrays.intrinsics import prefetch
from offramp.arrays.kernels import inline
from offramp.engine.actions import share_of
from offramp.engine.events import schedule, unschedule
from offramp.engine.extensions import extension
from offramp.engine.formula import formula_times_s
from offramp.engine.heaps import insert, remove
from offramp.engine.ranking import rank_of
from offramp.engine.state import World
from offramp.models.estimator import FULL_PCT
from offramp.models.topology import NONE, Discipline
from offramp.radio.contention import MOST_SENDERS

_TURNS_AHEAD = 4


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
    prefetch(resources, pool.first_server + pool.turn + _TURNS_AHEAD)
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
        _run(world, resource, slot)
        return True

    finish = resource.served + job.work / share_of(world, job)
    head, job.served = resource.head, False
    rank = finish if sharing else rank_of(world, job, resource)
    resource.head = insert(world.queues, head, slot, rank, job.age)
    if sharing and (resource.head != head or resource.speed_each != resource.speed):
        if head != NONE:
            unschedule(world, head)
        _schedule_head(world, resource)
    return True


@inline
def dequeue(world: World, slot: int) -> None:
    """Take the job that had an event off its resource, and let the others go on."""
    job, now_s = world.jobs[slot], world.clock[0].now_s
    resource = world.network.resources[job.resource]
    _change_load(world, job, now_s, -1)
    head = resource.head
    if head == NONE:
        return
    resource.head = remove(world.queues, head, head)
    if resource.discipline != Discipline.SHARED:
        _run(world, resource, head)
    elif resource.head != NONE:
        _schedule_head(world, resource)


@inline
def withdraw(world: World, slot: int) -> None:
    """As `dequeue`, for any job that is not done."""
    job = world.jobs[slot]
    resource = world.network.resources[job.resource]
    sharing = resource.discipline == Discipline.SHARED
    if resource.head == slot if sharing else job.served:
        unschedule(world, slot)
        dequeue(world, slot)
        return
    _change_load(world, job, world.clock[0].now_s, -1)
    resource.head = remove(world.queues, resource.head, slot)
    if sharing:
        unschedule(world, resource.head)
        _schedule_head(world, resource)


@inline
def received(world: World, slot: int) -> float:
    """What a job that shares a resource has had of it, as a multiple of its work."""
    job = world.jobs[slot]
    resource = world.network.resources[job.resource]
    served = resource.served + (world.clock[0].now_s - resource.settled_s) * resource.speed_each
    return max(1 + (served - world.queues[slot].rank) * job.share / job.work, 0.0)


@inline
def _run(world: World, resource: Record, slot: int) -> None:
    job = world.jobs[slot]
    job.served = True
    schedule(world, slot, world.clock[0].now_s + job.work / (resource.speed * share_of(world, job)))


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
    resource.served, resource.settled_s = served * min(resource.jobs, 1), now_s
    _count(resources, job, change)
    resource.speed_each = resource.speed * _portion(world, resource, job, change)


@extension(lambda world, resource, job, change: min(resource.slots / max(resource.jobs, 1), 1.0))
def _portion(world: World, resource: Record, job: Record, change: int) -> float:
    """What each job gets of the share of a slot that it asks for, now that one has come or gone."""
    resource.shares = resource.shares + change * job.share if resource.jobs else 0.0
    if resource.shares <= resource.slots:
        return 1.0
    senders = min(resource.jobs, MOST_SENDERS)
    efficiency = world.radios.efficiency[senders] if resource.collides else 1.0
    return resource.slots / resource.shares * efficiency


@inline
def _count(resources: Records, job: Record, change: int) -> None:
    """At its resource, and in every pool that this is part of."""
    counted = resources[job.resource]
    while True:
        counted.jobs += change
        busy = min(counted.jobs, 1)
        counted.held_pct = (counted.held_pct + change * job.hold_pct) * busy
        counted.work = (counted.work + change * job.work) * busy
        if counted.pool == NONE:
            return
        counted = resources[counted.pool]
