"""Running totals over outcomes, in memory that does not grow with the run."""

import math

import numpy as np

from offramp.arrays import Bools, Ints, Records, record_type, records
from offramp.compiled import inline, lean_kernel
from offramp.models.observation import DELAY_PARTS, Fate, Route
from offramp.scenario.schema import Scenario

#: Delays are counted in bins that each span a sixteenth of a doubling, from 0.1 ms to 100 s.
SHORTEST_DELAY_S, BINS_PER_DOUBLING, DELAY_BINS = 1e-4, 16, 320
#: The run, warm-up included, is cut into this many equal spells.
SPELLS = 120

SUMS = record_type(delay_s=float, energy_j=float, **dict.fromkeys(DELAY_PARTS, float))
SPELL = record_type(tasks=int, missed=int)


class Tally:
    """A sink for the engine. Only `spells` and `took_part` include the warm-up."""

    def __init__(self, scenario: Scenario, fleet: int) -> None:
        self._warmup_s, self._spell_s = scenario.warmup_s, scenario.duration_s / SPELLS
        # The last route stands for tasks that had no option.
        self.counts = np.zeros((len(scenario.applications), len(Route) + 1, len(Fate)), int)
        self.sums = records(1, SUMS)  # delays over finished tasks, energy over all
        self.delay_counts = np.zeros(DELAY_BINS, int)
        self.spells = records(SPELLS, SPELL)
        self.took_part = np.zeros(fleet, bool)

    def __call__(self, outcomes: Records) -> None:
        _count(outcomes, self._spell_s, self.spells, self.took_part)
        _measure(outcomes, self._warmup_s, self.counts, self.sums, self.delay_counts)


def delay_bin_edges_s() -> list[float]:
    """The upper edge of each bin of `Tally.delay_counts`."""
    return [SHORTEST_DELAY_S * 2 ** ((n + 1) / BINS_PER_DOUBLING) for n in range(DELAY_BINS)]


@lean_kernel
def _count(outcomes: Records, spell_s: float, spells: Records, took_part: Bools) -> None:
    for row in range(len(outcomes)):
        outcome = outcomes[row]
        took_part[outcome.vehicle] = True
        spell = spells[min(int(outcome.time_s / spell_s), SPELLS - 1)]
        spell.tasks += 1
        spell.missed += outcome.fate != Fate.ON_TIME


@lean_kernel
def _measure(
    outcomes: Records, warmup_s: float, counts: Ints, sums: Records, delay_counts: Ints
) -> None:
    total = sums[0]
    for row in range(len(outcomes)):
        outcome = outcomes[row]
        if outcome.time_s < warmup_s:
            continue
        counts[outcome.application, outcome.route, outcome.fate] += 1
        total.energy_j += outcome.energy_j
        if outcome.fate <= Fate.LATE:
            delay_counts[_delay_bin(outcome.delay_s)] += 1
            total.delay_s += outcome.delay_s
            total.transmission_s += outcome.transmission_s
            total.transmission_wait_s += outcome.transmission_wait_s
            total.propagation_s += outcome.propagation_s
            total.computation_s += outcome.computation_s
            total.computation_wait_s += outcome.computation_wait_s


@inline
def _delay_bin(delay_s: float) -> int:
    doublings = math.log2(max(delay_s / SHORTEST_DELAY_S, 1.0))
    return min(int(doublings * BINS_PER_DOUBLING), DELAY_BINS - 1)
