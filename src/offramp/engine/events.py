"""The event queue, at most one for each job. Of two at one time, the older job's is first.

This is a calendar queue. Time is cut into slices that go round a wheel of buckets, so finely that
most hold one event or none, and a bit for each bucket lets the hand skip the empty ones. A bucket
is a heap, so the wheel's size changes nothing but speed.
"""

import math

import numpy as np

from offramp.arrays import Index, Ints, Signed
from offramp.arrays.intrinsics import rarely, trailing_zeros
from offramp.arrays.kernels import inline, lean_kernel
from offramp.engine.extensions import next_slot_s
from offramp.engine.heaps import insert, remove
from offramp.engine.prefetch import is_large, prefetch_job, prefetch_path
from offramp.engine.state import BUCKETS_PER_WORD, World
from offramp.models.topology import NONE

#: Later times all fall in one slice, whose number still fits an integer.
_FOREVER_S = 1e11
#: How many slices are searched for an event that is not yet wanted.
_GLANCE = 4 * BUCKETS_PER_WORD


@inline
def schedule(world: World, slot: int, time_s: float) -> None:
    """Give an event to a job that has none."""
    time_s = next_slot_s(world, time_s)
    clock, due = world.clock[0], _slice_at(world, time_s)
    bucket, age = _bucket(world, due), world.jobs[slot].age
    # The bits are far likelier than the wheel to be in the processor's cache.
    filled = world.filled[bucket // BUCKETS_PER_WORD] & _bit(bucket)
    head = world.wheel[bucket] if rarely(filled != 0) else NONE
    world.wheel[bucket] = insert(world.events, head, slot, time_s, age)
    world.filled[bucket // BUCKETS_PER_WORD] |= _bit(bucket)
    if rarely(due <= clock.hand):
        clock.hand, clock.first_s = due, math.inf


@inline
def unschedule(world: World, slot: int) -> None:
    bucket = _bucket(world, _slice_at(world, world.events[slot].rank))
    _take_out(world, bucket, world.wheel[bucket], slot)
    if slot == world.clock[0].first:
        world.clock[0].first_s = math.inf


@inline
def first_event_s(world: World, horizon_s: float) -> float:
    """The time of the next event. It may read infinity if that lies beyond `horizon_s`."""
    if rarely(world.clock[0].first_s == math.inf):
        _search(world, _slice_at(world, horizon_s))
    return world.clock[0].first_s


@inline
def pop_first(world: World) -> int:
    """Take off the event that `first_event_s` has just found, and return its job's slot."""
    slot, hand = world.clock[0].first, world.clock[0].hand
    _take_out(world, _bucket(world, hand), slot, slot)
    # Sought now, the next is found while the processor is still busy with this one.
    _search(world, hand + _GLANCE)
    if is_large(world) and hand // BUCKETS_PER_WORD != world.clock[0].hand // BUCKETS_PER_WORD:
        _look_ahead(world, world.clock[0].hand // BUCKETS_PER_WORD * BUCKETS_PER_WORD)
    return slot


@lean_kernel
def refill(world: World, old_wheel: Ints) -> None:
    """Move every event from a wheel of another size to the world's own, which is empty."""
    clock = world.clock[0]
    clock.hand, clock.first_s = _slice_at(world, clock.now_s), math.inf
    for head in old_wheel:
        while head != NONE:
            slot, head = head, remove(world.events, head, head)
            schedule(world, slot, world.events[slot].rank)


@inline
def _search(world: World, last: int) -> None:
    """Move the hand to the next event, or else to the slice `last`."""
    clock = world.clock[0]
    hand = clock.hand
    while hand <= last:
        onward = _bits_from(world, hand)
        if rarely(onward == 0):
            hand += BUCKETS_PER_WORD
            continue
        hand += Signed(trailing_zeros(onward))
        slot = Index(world.wheel[_bucket(world, hand)])
        if not rarely(world.events[slot].rank * clock.slices_per_s >= hand + 1):  # a later turn's
            clock.hand, clock.first, clock.first_s = hand, slot, world.events[slot].rank
            return
        hand += 1
    clock.hand, clock.first_s = last, math.inf


@inline
def _look_ahead(world: World, start: int) -> None:
    """Ask for the jobs of two words on, and for what those of the next word will touch."""
    for words in range(1, 3):
        first = start + words * BUCKETS_PER_WORD
        bits = _bits_from(world, first)
        while bits:
            slot = world.wheel[_bucket(world, first + Signed(trailing_zeros(bits)))]
            if words == 1:
                prefetch_path(world, slot)
            else:
                prefetch_job(world, slot)
            bits &= bits - np.uint64(1)


@inline
def _bits_from(world: World, start: int) -> np.uint64:
    """A word of the bits of the buckets from a slice on."""
    word, shift = _bucket(world, start) // BUCKETS_PER_WORD, np.uint64(start % BUCKETS_PER_WORD)
    low, high = world.filled[Index(word)], world.filled[Index((word + 1) & (len(world.filled) - 1))]
    return np.uint64(low) >> shift | np.uint64(high) << np.uint64(1) << (np.uint64(63) - shift)


@inline
def _take_out(world: World, bucket: Index, head: int, slot: int) -> None:
    head = world.wheel[bucket] = remove(world.events, head, slot)
    if head == NONE:
        world.filled[bucket // BUCKETS_PER_WORD] ^= _bit(bucket)


@inline
def _slice_at(world: World, time_s: float) -> int:
    return int(min(time_s, _FOREVER_S) * world.clock[0].slices_per_s)


@inline
def _bucket(world: World, slice_: int) -> Index:
    return Index(slice_ & (len(world.wheel) - 1))


@inline
def _bit(bucket: Index) -> np.int64:
    return np.int64(1) << np.int64(bucket % BUCKETS_PER_WORD)
