"""Vehicles that send by the clock: in each slot by chance (Bernoulli), or periodically."""

from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np

from offramp.arrays import Bools, Floats, Ints, Records, records
from offramp.arrays.kernels import lean_kernel
from offramp.arrays.streams import Stream, generator
from offramp.mobility.motion import Motion, about_during
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import GeneratedTasks, PeriodicTasks
from offramp.workload.load import Load
from offramp.workload.requests import BLOCK_S, QUANTITIES, REQUEST, check_rate, draw_quantities
from offramp.workload.senders import draw_senders, list_kinds, sending
from offramp.workload.slots import slots_of_block

#: A tick that falls on the start or end of something counts as just after it, however it rounds.
_JUST_S = 1e-8


class _ClockedWorkload(ABC):
    def __init__(self, scenario: Scenario, rule: GeneratedTasks, motion: Motion, seed: int) -> None:
        self._scenario, self._motion, self._seed = scenario, motion, seed
        self._load, self._kinds = Load(scenario), list_kinds(scenario)
        rng, fleet = generator(seed, Stream.FLEET), len(motion.movers)
        self._senders = draw_senders(scenario, rule, fleet, rng)
        self._intervals_s = self._kinds["interval_s"][self._senders["application"]]
        self._phases = rng.random(fleet) * (isinstance(rule, PeriodicTasks) and rule.staggered)

    @abstractmethod
    def _ticks(self, number: int, fleet: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """When in a block one of the `fleet` would send, were it active, and who. In any order."""

    def block(self, number: int) -> Records:
        rng, span_s = generator(self._seed, Stream.WORKLOAD, number), _span_s(number)
        fleet = np.flatnonzero(about_during(self._motion, *span_s))
        peak = self._load.at(self._load.steps_s(*span_s)).max()
        rate = peak * (1 / self._intervals_s[fleet]).sum()
        check_rate(self._scenario, rate, "Lower load or vehicles.")

        time_s, vehicle = self._ticks(number, fleet, rng)
        active = np.empty(len(time_s), bool)
        _find_active(self._motion, self._kinds, self._senders, vehicle, time_s + _JUST_S, active)
        order = np.lexsort((vehicle, time_s))
        order = order[active[order]]
        application = self._senders["application"][vehicle[order]]
        requests = records(
            len(order),
            REQUEST,
            time_s=time_s[order],
            vehicle=vehicle[order],
            application=application,
            **{key: self._kinds[key][application] for key in QUANTITIES},
        )
        return draw_quantities(self._scenario, requests, rng)


class BernoulliWorkload(_ClockedWorkload):
    """A chance above 1 keeps its mean: 2.3 is two tasks, and a third with the chance 0.3."""

    def _ticks(self, number: int, fleet: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
        slot_s = self._scenario.slot_s or 0.0
        block = slots_of_block(number, slot_s, self._scenario.duration_s)
        steps_s = self._load.steps_s(*_span_s(number))
        changes = np.ceil((steps_s[1:] - _JUST_S) / slot_s).astype(int).tolist()
        edges = [min(slot, block.stop) for slot in (block.start, *changes, block.stop)]
        slots, vehicles = [], []
        for (first, end), load in zip(pairwise(edges), self._load.at(steps_s), strict=True):
            for interval_s in np.unique(self._kinds["interval_s"]):
                alike = fleet[self._intervals_s[fleet] == interval_s]
                # A trial is one vehicle in one slot. Drawing only the successes saves the rest.
                trials = max(end - first, 0) * len(alike)
                sure, chance = divmod(round(load * slot_s / interval_s, 12), 1)
                lucky = rng.choice(trials, rng.binomial(trials, chance), False, shuffle=False)
                won = np.append(np.arange(trials * int(sure)) % max(trials, 1), lucky)
                slots.append(first + won // len(alike))
                vehicles.append(alike[won % len(alike)])
        return np.concatenate(slots) * slot_s, np.concatenate(vehicles)


class PeriodicWorkload(_ClockedWorkload):
    """Periods are counted on a clock that runs as fast as the load, so a surge shortens them."""

    def _ticks(self, number: int, fleet: Ints, _: np.random.Generator) -> tuple[Floats, Ints]:
        (begin_s, end_s), period_s = _span_s(number), self._intervals_s[fleet]
        end_s = min(end_s, self._scenario.duration_s - _JUST_S)
        first_s = self._load.total_s(self._senders["start_s"][fleet])
        first_s += self._phases[fleet] * period_s
        # One tick too many at each end: the times below then settle which block each is in.
        from_s, until_s = self._load.total_s(np.array([begin_s, end_s]))
        first = np.floor((from_s - first_s) / period_s).clip(0)
        counts = (np.ceil((until_s - first_s) / period_s) + 1 - first).clip(0).astype(int)
        owner = np.repeat(np.arange(len(fleet)), counts)
        tick = np.arange(len(owner)) + (first + counts - np.cumsum(counts))[owner]
        time_s = self._load.reaching_s(first_s[owner] + tick * period_s[owner])
        within = (time_s >= begin_s) & (time_s < end_s)
        return time_s[within], fleet[owner[within]]


def _span_s(number: int) -> tuple[float, float]:
    return number * BLOCK_S, (number + 1) * BLOCK_S


@lean_kernel
def _find_active(
    motion: Motion, kinds: Records, senders: Records, vehicle: Ints, time_s: Floats, active: Bools
) -> None:
    for row in range(len(active)):
        sender = senders[vehicle[row]]
        active[row] = sending(motion, kinds[sender.application], sender, time_s[row])
