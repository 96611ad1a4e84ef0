"""Running totals over outcomes, in memory that does not grow with the run."""

import math

import numpy as np

from offramp.arrays import Bools, Ints, Records, record_type, records
from offramp.arrays.kernels import inline, lean_kernel
from offramp.engine.replication import Replication
from offramp.models.observation import DELAY_PARTS, Fate, route_names

#: Delays are counted in bins that each span a sixteenth of a doubling, from 0.1 ms to 100 s.
SHORTEST_DELAY_S, BINS_PER_DOUBLING, DELAY_BINS = 1e-4, 16, 320
#: The run, warm-up included, is cut into this many time bins.
TIME_BINS = 120

SUMS = record_type(delay_s=float, energy_j=float, **dict.fromkeys(DELAY_PARTS, float))
TIME_BIN = record_type(tasks=int, missed=int)


class Tally:
    """A sink for the engine. Only `time_bins` and `took_part` include the warm-up."""

    def __init__(self, replication: Replication) -> None:
        scenario, fleet = replication.scenario, len(replication.traffic.vehicles.movers)
        self._warmup_s, self._bin_s = float(scenario.warmup_s), scenario.duration_s / TIME_BINS
        routes = len(route_names(scenario.options))
        # The last route stands for tasks that had no option.
        self.counts = np.zeros((len(scenario.applications), routes + 1, len(Fate)), int)
        self.sums = records(1, SUMS)  # delays over finished tasks, energy over all
        self.delay_counts = np.zeros(DELAY_BINS, int)
        self.time_bins = records(TIME_BINS, TIME_BIN)
        self.took_part = np.zeros(fleet, bool)

    def __call__(self, outcomes: Records) -> None:
        totals = self.counts, self.sums, self.delay_counts, self.time_bins, self.took_part
        _add(outcomes, self._warmup_s, self._bin_s, *totals)


def delay_bin_edges_s() -> list[float]:
    """The upper edge of each bin of `Tally.delay_counts`."""
    return [SHORTEST_DELAY_S * 2 ** ((n + 1) / BINS_PER_DOUBLING) for n in range(DELAY_BINS)]


@lean_kernel
def _add(
    outcomes: Records,
    warmup_s: float,
    bin_s: float,
    counts: Ints,
    sums: Records,
    delay_counts: Ints,
    time_bins: Records,
    took_part: Bools,
) -> None:
    total = sums[0]
    for row in range(len(outcomes)):
        outcome = outcomes[row]
        took_part[outcome.vehicle] = True
        time_bin = time_bins[min(int(outcome.time_s / bin_s), TIME_BINS - 1)]
        time_bin.tasks += 1
        time_bin.missed += outcome.fate != Fate.ON_TIME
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
