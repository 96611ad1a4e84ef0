"""The events to come. Of two at one time, the older task's comes first.

A binary heap puts them in order. To keep it small, and so quick, most wait unsorted in the bucket
of their slice of time on a wheel, and join the heap when that slice comes up. An event too far
ahead, or whose bucket is full, joins at once, so the wheel's size changes nothing but speed.
"""

import math

from offramp.arrays import Record, Records
from offramp.compiled import inline, lean_kernel
from offramp.engine.state import World


@inline
def schedule(world: World, slot: int, time_s: float) -> None:
    """Set a task's next event, which voids any that it had."""
    clock = world.clock[0]
    world.flights[slot].due_s = time_s
    if clock.parked == 0:
        clock.slice = int(clock.now_s * clock.slices_per_s)
    ahead = time_s * clock.slices_per_s - clock.slice
    if 1 <= ahead < len(world.wheel):
        bucket = world.wheel[(clock.slice + int(ahead)) & (len(world.wheel) - 1)]
        if bucket.parked < len(bucket.slot):
            bucket.time_s[bucket.parked], bucket.slot[bucket.parked] = time_s, slot
            bucket.parked += 1
            clock.parked += 1
            return
    _push(world, slot, time_s)


@inline
def first_event_s(world: World) -> float:
    """The time of the next event, which is then `world.events[0]`."""
    clock = world.clock[0]
    while True:
        first_s = world.events[0].time_s if clock.events else math.inf
        if clock.parked == 0 or first_s * clock.slices_per_s - clock.slice < 1:
            return first_s
        _turn_wheel(world)


@inline
def remove_first(world: World) -> None:
    events, clock = world.events, world.clock[0]
    clock.events -= 1
    count = clock.events
    # The hole sinks to a leaf and the last event rises from there, which takes fewer comparisons.
    hole, child = 0, 1
    while child < count:
        other = events[child + 1]  # at worst the last event, which is still in place
        child += _before(other.time_s, other.task, events[child]) & (child + 1 < count)
        events[hole] = events[child]
        hole, child = child, 2 * child + 1
    last = events[count]
    _rise(events, hole, last.time_s, last.task, last.slot)


@lean_kernel
def empty_wheel(world: World) -> None:
    """Move every event to the heap, so that the wheel can be replaced."""
    while world.clock[0].parked:
        _turn_wheel(world)


@inline
def _turn_wheel(world: World) -> None:
    clock = world.clock[0]
    clock.slice += 1
    bucket = world.wheel[clock.slice & (len(world.wheel) - 1)]
    for entry in range(bucket.parked):
        slot, time_s = bucket.slot[entry], bucket.time_s[entry]
        if world.flights[slot].due_s == time_s:
            _push(world, slot, time_s)
    clock.parked -= bucket.parked
    bucket.parked = 0


@inline
def _push(world: World, slot: int, time_s: float) -> None:
    clock = world.clock[0]
    clock.events += 1
    _rise(world.events, clock.events - 1, time_s, world.flights[slot].outcome.id, slot)


@inline
def _rise(events: Records, hole: int, time_s: float, task: int, slot: int) -> None:
    while hole > 0 and _before(time_s, task, events[(hole - 1) >> 1]):
        events[hole] = events[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    event = events[hole]
    event.time_s, event.task, event.slot = time_s, task, slot


@inline
def _before(time_s: float, task: int, event: Record) -> bool:
    return (time_s < event.time_s) | ((time_s == event.time_s) & (task < event.task))
