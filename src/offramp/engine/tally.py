"""Running totals over outcomes, in memory that does not grow with the run."""

import math
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Index, Ints, Records, record_type, records
from offramp.arrays.intrinsics import either, prefetch
from offramp.arrays.kernels import call, lean_kernel
from offramp.arrays.logarithms import take_log2
from offramp.arrays.references import referenced
from offramp.engine.replication import Replication
from offramp.engine.scoring import scorer_of
from offramp.models.histogram import BINS_PER_DOUBLING, DELAY_BINS, SHORTEST_DELAY_S
from offramp.models.observation import DELAY_PARTS, Fate, route_names

#: For percentiles each bin of delays is cut into this many, and there are twice as many doublings.
FINER = 16
_FINE_BINS = 2 * DELAY_BINS * FINER
#: The run, warm-up included, is cut into this many time bins.
TIME_BINS = 120
#: How many outcomes ahead the rows of a large fleet are asked for.
_AHEAD = 16

SUMS = record_type(cost=float, delay_s=float, energy_j=float, **dict.fromkeys(DELAY_PARTS, float))
COUNTS = record_type(tasks=int, missed=int)
VEHICLE = record_type(tasks=np.uint32, on_time=np.uint32, in_warmup=np.uint32)


@referenced
class _Totals(NamedTuple):
    warmup_s: float
    bin_s: float
    counts: Ints
    sums: Records
    delay_counts: Ints
    time_bins: Records
    by_unit: Records
    vehicles: Records


class Tally:
    """A sink for the engine. Only `time_bins` and `active_vehicles` include the warm-up."""

    def __init__(self, replication: Replication) -> None:
        scenario, fleet = replication.scenario, len(replication.traffic.vehicles.movers)
        routes = len(route_names(scenario.options))
        # The last route stands for tasks that had no option.
        self.counts = np.zeros((len(scenario.applications), routes + 1, len(Fate)), int)
        self.sums = records(1, SUMS)  # delays over finished tasks, the rest over all
        self._fine_counts = np.zeros(_FINE_BINS, int)
        self.time_bins = records(TIME_BINS, COUNTS)
        # By the unit that tasks went through. The first row is for those that used none.
        self.by_unit = records(1 + len(scenario.sites), COUNTS)
        self._vehicles = records(fleet, VEHICLE)
        self._scorer = scorer_of(scenario)
        arrays = self.counts, self.sums, self._fine_counts, self.time_bins, self.by_unit
        bin_s = scenario.duration_s / TIME_BINS
        self._totals = _Totals(float(scenario.warmup_s), bin_s, *arrays, self._vehicles)

    def __call__(self, outcomes: Records) -> None:
        call(
            _add,
            self._totals,
            np.asarray(outcomes),
            self._scorer(outcomes),
            np.empty(len(outcomes)),
        )

    @property
    def active_vehicles(self) -> int:
        return int(np.count_nonzero(self._vehicles.tasks | self._vehicles.in_warmup))

    @property
    def delay_counts(self) -> Ints:
        """The last bin holds every longer delay too."""
        return np.add.reduceat(self._fine_counts, FINER * np.arange(DELAY_BINS))

    def delay_percentile_s(self, pct: float) -> float:
        """The least delay that this share of finished tasks are within, to 0.14%."""
        below = np.cumsum(self._fine_counts)
        middle = int(np.searchsorted(100 * below, pct * below[-1])) + 0.5
        return (
            SHORTEST_DELAY_S * 2 ** (middle / (BINS_PER_DOUBLING * FINER))
            if below[-1]
            else math.nan
        )

    @property
    def fairness(self) -> float:
        """Jain's index of the vehicles' shares of tasks on time: (Σx)² / (n Σx²)."""
        senders = self._vehicles[self._vehicles.tasks > 0]
        shares = senders.on_time / senders.tasks
        return float(shares.mean() ** 2 / np.mean(shares**2)) if shares.any() else math.nan


@lean_kernel
def _add(totals: _Totals, outcomes: Records, costs: Floats, lengths: Floats) -> None:
    """`lengths` is room for the finished tasks' delays, over the shortest."""
    total, delays = totals.sums[0], 0
    for row in range(len(outcomes)):
        outcome = outcomes[row]
        prefetch(totals.vehicles, outcomes[min(row + _AHEAD, len(outcomes) - 1)].vehicle)
        vehicle = totals.vehicles[outcome.vehicle]
        time_bin = totals.time_bins[min(int(outcome.time_s / totals.bin_s), TIME_BINS - 1)]
        time_bin.tasks += 1
        time_bin.missed += outcome.fate != Fate.ON_TIME
        if outcome.time_s < totals.warmup_s:
            vehicle.in_warmup = 1
            continue
        vehicle.tasks += 1
        vehicle.on_time += outcome.fate == Fate.ON_TIME
        at_unit = totals.by_unit[outcome.unit + 1]
        at_unit.tasks += 1
        at_unit.missed += outcome.fate != Fate.ON_TIME
        total.cost += costs[row]
        totals.counts[Index(outcome.application), outcome.route, Index(outcome.fate)] += 1
        total.energy_j += outcome.energy_j
        # A dropped task adds zeros, which is quicker than a branch that cannot be guessed.
        finished = outcome.fate <= Fate.LATE
        delay_s = either(finished, outcome.delay_s, 0.0)
        lengths[delays] = max(delay_s * (1 / SHORTEST_DELAY_S), 1.0)
        delays += finished
        total.delay_s += delay_s
        total.transmission_s += finished * outcome.transmission_s
        total.transmission_wait_s += finished * outcome.transmission_wait_s
        total.propagation_s += finished * outcome.propagation_s
        total.computation_s += finished * outcome.computation_s
        total.computation_wait_s += finished * outcome.computation_wait_s
    take_log2(lengths[:delays])
    for doublings in lengths[:delays]:
        fine_bin = min(doublings * (BINS_PER_DOUBLING * FINER), _FINE_BINS - 1)
        totals.delay_counts[Index(fine_bin)] += 1
