"""Running totals over outcomes, in memory that does not grow with the run."""

import math

import numpy as np

from offramp.arrays import Floats, Ints, Records, record_type, records
from offramp.arrays.kernels import inline, lean_kernel
from offramp.engine.replication import Replication
from offramp.engine.scoring import scorer_of
from offramp.models.histogram import BINS_PER_DOUBLING, DELAY_BINS, SHORTEST_DELAY_S
from offramp.models.observation import DELAY_PARTS, Fate, route_names

#: For percentiles each bin of delays is cut into this many, and there are twice as many doublings.
FINER = 16
_FINE_BINS = 2 * DELAY_BINS * FINER
#: The run, warm-up included, is cut into this many time bins.
TIME_BINS = 120

SUMS = record_type(cost=float, delay_s=float, energy_j=float, **dict.fromkeys(DELAY_PARTS, float))
COUNTS = record_type(tasks=int, missed=int)
VEHICLE = record_type(tasks=np.uint32, on_time=np.uint32, in_warmup=np.uint32)


class Tally:
    """A sink for the engine. Only `time_bins` and `active_vehicles` include the warm-up."""

    def __init__(self, replication: Replication) -> None:
        scenario, fleet = replication.scenario, len(replication.traffic.vehicles.movers)
        self._warmup_s, self._bin_s = float(scenario.warmup_s), scenario.duration_s / TIME_BINS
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

    def __call__(self, outcomes: Records) -> None:
        totals = self.counts, self.sums, self._fine_counts, self.time_bins, self.by_unit
        _add(outcomes, self._scorer(outcomes), self._warmup_s, self._bin_s, *totals, self._vehicles)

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
def _add(
    outcomes: Records,
    costs: Floats,
    warmup_s: float,
    bin_s: float,
    counts: Ints,
    sums: Records,
    delay_counts: Ints,
    time_bins: Records,
    by_unit: Records,
    vehicles: Records,
) -> None:
    total = sums[0]
    for row in range(len(outcomes)):
        outcome = outcomes[row]
        vehicle = vehicles[outcome.vehicle]
        time_bin = time_bins[min(int(outcome.time_s / bin_s), TIME_BINS - 1)]
        time_bin.tasks += 1
        time_bin.missed += outcome.fate != Fate.ON_TIME
        if outcome.time_s < warmup_s:
            vehicle.in_warmup = 1
            continue
        vehicle.tasks += 1
        vehicle.on_time += outcome.fate == Fate.ON_TIME
        at_unit = by_unit[outcome.unit + 1]
        at_unit.tasks += 1
        at_unit.missed += outcome.fate != Fate.ON_TIME
        total.cost += costs[row]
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
    return min(int(doublings * (BINS_PER_DOUBLING * FINER)), _FINE_BINS - 1)
