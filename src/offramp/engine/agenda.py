"""The events to come, in a binary heap. Of two at one time, the older task's comes first."""

from offramp.arrays import Record, Records
from offramp.compiled import inline
from offramp.engine.state import World


@inline
def schedule(world: World, slot: int, time_s: float) -> None:
    """Set a task's next event, which voids any that it had."""
    events, clock, flight = world.events, world.clock[0], world.flights[slot]
    flight.due_s = time_s
    clock.events += 1
    _rise(events, clock.events - 1, time_s, flight.outcome.id, slot)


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
