"""Hints, which change no result, of the rows that the loop will soon need.

A large fleet does not fit the processor's cache. Without these it would mostly wait for memory.
"""

from offramp.arrays.intrinsics import prefetch, rarely
from offramp.arrays.kernels import inline
from offramp.engine.state import ROOM, World
from offramp.models.topology import NONE, When

_ROWS_AHEAD = 4


@inline
def is_large(world: World) -> bool:
    """Whether the arrays have had to grow. Until then they stay in the cache unasked."""
    return rarely(len(world.jobs) > ROOM)


@inline
def prefetch_job(world: World, slot: int) -> None:
    prefetch(world.events, slot)
    prefetch(world.jobs, slot)
    prefetch(world.queues, slot)


@inline
def prefetch_path(world: World, slot: int) -> None:
    """What a job's event is likely to touch, besides the job."""
    job, resources = world.jobs[slot], world.network.resources
    prefetch(resources, job.resource)
    if job.step >= 0:
        step = world.network.steps[job.step]
        if step.when != When.ALWAYS and step.next != NONE:  # a detour is mostly not taken
            step = world.network.steps[step.next]
        prefetch(resources, step.row + job.outcome.unit * step.stride)
        prefetch(resources, job.server)


@inline
def prefetch_requests(world: World) -> None:
    clock = world.clock[0]
    soon = clock.next_request + _ROWS_AHEAD
    prefetch(world.requests, soon + _ROWS_AHEAD)
    prefetch(world.arrivals, soon + _ROWS_AHEAD)
    prefetch(world.outcomes, clock.outcomes + _ROWS_AHEAD)
    if is_large(world) and soon < len(world.arrivals):
        _prefetch_unit(world, world.arrivals[soon].unit)


@inline
def _prefetch_unit(world: World, unit: int) -> None:
    stride = world.network.constants[0].unit_stride
    for nth in range(stride if world.rules[0].estimates else 1):
        prefetch(world.network.resources, world.rules[0].common_rows + unit * stride + nth)
