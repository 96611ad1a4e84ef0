"""The steps that decided each task under way, as a hash table that kernels can use.

A task with parts is decided in several steps, so one id may have several entries.
"""

from typing import NamedTuple

import numpy as np

from offramp.arrays import Ints, Records, record_type
from offramp.arrays.kernels import inline, lean_kernel
from offramp.models.topology import NONE

_ENTRY = record_type(id=int, step=int, next=int)


class Ledger(NamedTuple):
    heads: Ints  # of each bucket's chain, and then of the chain of spare entries
    entries: Records


def new_ledger(room: int) -> Ledger:
    """`room` is a power of two."""
    heads, entries = np.full(room + 1, NONE), np.zeros(room, _ENTRY)
    heads[room], entries["next"] = room - 1, np.arange(room) - 1
    return Ledger(heads, entries)


def enlarged(full: Ledger) -> Ledger:
    _enter_all(larger := new_ledger(2 * len(full.entries)), full.entries)
    return larger


@inline
def enter(ledger: Ledger, task_id: int, step: int) -> None:
    """There must be room."""
    heads, room = ledger.heads, len(ledger.entries)
    place, bucket = heads[room], task_id & (room - 1)
    entry = ledger.entries[place]
    heads[room] = entry.next
    entry.id, entry.step, entry.next = task_id, step, heads[bucket]
    heads[bucket] = place


@inline
def withdraw(ledger: Ledger, task_id: int) -> int:
    """Take out one of a task's steps, or give NONE if it has no more."""
    heads, entries, room = ledger.heads, ledger.entries, len(ledger.entries)
    bucket = task_id & (room - 1)
    before, place = NONE, heads[bucket]
    while place != NONE and entries[place].id != task_id:
        before, place = place, entries[place].next
    if place == NONE:
        return NONE
    if before == NONE:
        heads[bucket] = entries[place].next
    else:
        entries[before].next = entries[place].next
    entries[place].next, heads[room] = heads[room], place
    return entries[place].step


@lean_kernel
def _enter_all(ledger: Ledger, entries: Records) -> None:
    for entry in entries:
        enter(ledger, entry.id, entry.step)
