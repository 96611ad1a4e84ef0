"""Experiments over seeds: how many a pilot calls for, and running them on every core."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple, TypeVar

import numpy as np
from joblib import Parallel, cpu_count, delayed
from scipy.special import stdtrit

from offramp.arrays import Floats
from offramp.messages.progress import track
from offramp.papers.verdicts import critical_t
from offramp.study.sweep import end_with

T = TypeVar("T")

POWER = 0.8


class Seeds(NamedTuple):
    fewest: int
    most: int
    #: The first seeds are an internal pilot: their spread alone sets the number within the bounds.
    pilot: int = 0


class Design(NamedTuple):
    """What is fixed before any result is seen."""

    seeds: Seeds
    #: The smallest lead worth finding.
    smallest: float
    #: How many leads share one 5% chance of an interval that misses.
    comparisons: int

    def sample(
        self, measure: Callable[[range], T], leads: Callable[[T], Mapping[str, Floats]]
    ) -> tuple[T, str]:
        """`measure` on as many seeds as its most variable lead needs, and that choice in words."""
        fewest, most, pilot = self.seeds
        if not pilot:
            return measure(range(most)), f"There are {most} seeds, and no pilot at this size."
        tried = leads(measure(range(pilot)))
        deviation = max(float(np.nanstd(lead, ddof=1)) for lead in tried.values())
        needed = self.seeds_needed(deviation)
        used = min(max(needed, fewest), most)
        return measure(range(used)), (
            f"On the first {pilot} seeds, the most variable lead had a standard deviation of"
            f" {deviation:.2g}. Finding a lead of {self.smallest:g} with {POWER:.0%} power then"
            f" takes {needed} seeds. This size allows {fewest} to {most}, so {used} were run."
        )

    def seeds_needed(self, deviation: float) -> int:
        def findable(seeds: int) -> float:
            factor = critical_t(seeds, self.comparisons) + stdtrit(seeds - 1, POWER)
            return factor * deviation / math.sqrt(seeds)

        return next(seeds for seeds in count(2) if not findable(seeds) > self.smallest)


def on_every_core(function: Callable[..., T], jobs: Sequence[Iterable[Any]], doing: str) -> list[T]:
    """`function(*job)` for each job, in order."""
    # Otherwise the first worker to meet a GPU takes most of its memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    pool = Parallel(
        min(cpu_count(), len(jobs)),
        return_as="generator",
        batch_size=1,
        initializer=end_with,
        initargs=(os.getpid(),),
    )
    return list(track(pool(delayed(function)(*job) for job in jobs), doing, len(jobs)))
