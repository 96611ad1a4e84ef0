"""Arrivals in time slots. Slot k begins at exactly the float `k * slot_s`."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from offramp.arrays import Records, records
from offramp.workload.requests import BLOCK_S, REQUEST, Workload

#: A time this share of a slot before a slot's start is that start, badly rounded.
_ROUNDING = 1e-6


def slot_of(time_s: Any, slot_s: float) -> Any:
    """The number of the slot that holds each time."""
    return np.floor(time_s / slot_s + _ROUNDING)


def slot_start_s(time_s: Any, slot_s: float | None) -> Any:
    return slot_of(time_s, slot_s) * slot_s if slot_s else time_s


def slots_of_block(number: int, slot_s: float, duration_s: float) -> range:
    """The slots that begin in a block, and before the run ends."""

    def first_from(time_s: float) -> int:
        near = math.ceil(time_s / slot_s)
        return next(slot for slot in (near - 1, near, near + 1) if slot * slot_s >= time_s)

    count = max(math.ceil(duration_s / slot_s - _ROUNDING), 1)
    return range(first_from(number * BLOCK_S), min(first_from((number + 1) * BLOCK_S), count))


class SlottedWorkload:
    """Another workload's tasks, each at the start of the slot in which it falls."""

    def __init__(self, source: Workload, slot_s: float, duration_s: float) -> None:
        self.source, self._slot_s, self._duration_s = source, slot_s, duration_s
        self._source_block = lru_cache(maxsize=3)(source.block)

    def block(self, number: int) -> Records:
        slot_s = self._slot_s
        if not (slots := slots_of_block(number, slot_s, self._duration_s)):
            return records(0, REQUEST)
        # Slots need not fit the blocks, so those at the edges draw on the neighbouring ones.
        first, last = (int((k - _ROUNDING) * slot_s // BLOCK_S) for k in (slots.start, slots.stop))
        last = min(last, math.ceil(self._duration_s / BLOCK_S) - 1)
        tasks = np.concatenate([self._source_block(n) for n in range(max(first, 0), last + 1)])
        slot = slot_of(tasks["time_s"], slot_s)
        tasks["time_s"] = slot * slot_s
        return tasks[slice(*np.searchsorted(slot, [slots.start, slots.stop]))].view(np.recarray)
