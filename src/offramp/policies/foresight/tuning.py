"""Noticing that the world has changed, and tuning a copy of the network for the world as seen."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offramp.arrays import Records, records
from offramp.arrays.streams import FIRST_TRAINING_SEED
from offramp.engine.snapshot import Snapshot
from offramp.messages.progress import notify
from offramp.mobility.coverage import map_coverage
from offramp.mobility.motion import LEG, MOVER, Motion, nobody
from offramp.mobility.traffic import CENSUS, Excerpt, Traffic, build_traffic
from offramp.models.foresight import Network
from offramp.models.routes import LINKS
from offramp.policies.foresight.general import general_network
from offramp.policies.foresight.search import batches_for, effort, improve, score
from offramp.policies.objectives import learned_layout
from offramp.policies.rollouts import FEWEST_TASKS, Episode, restarted, shortest_episode_s
from offramp.scenario.changes import BandwidthChange, Change, Outage
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import ReplayedTrace
from offramp.workload.requests import REQUEST

#: A capacity that moves by more than this share, or demand this far past any trained for, is news.
TOLERANCE = 0.15
#: One round of tuning simulates about this many tasks, and a change gets at most this many rounds.
TASKS_PER_ROUND, ROUNDS = 1_500_000, 2
#: All of a run's rounds may simulate as many as one change's, and this many for each of its own.
TASKS_PER_TASK = 10
#: Tuning is charged simulated time at this rate, which one core keeps up.
TASKS_PER_CHARGED_S = 1_000_000
#: Networks are compared on at most this many episodes.
TRIALS = 6


class Conditions(NamedTuple):
    capacities: list[float]  # each link's rate in Mbit/s, how many units are up, each tier's rate
    tasks_per_s: float

    def surprised_by(self, seen: "Conditions", tasks_heard: int) -> bool:
        if len(seen.capacities) != len(self.capacities):  # there are other tiers
            return True
        moved = np.abs(np.subtract(seen.capacities, self.capacities))
        chance = 4 / np.sqrt(max(tasks_heard, 1))  # four standard errors of the rate
        busier = seen.tasks_per_s > self.tasks_per_s * (1 + TOLERANCE + chance)
        return bool(busier or (moved > TOLERANCE * np.array(self.capacities)).any())


def nominal_capacities(scenario: Scenario) -> list[float]:
    links = (getattr(scenario.links, name) for name in LINKS)
    tiers = (tier.link.bandwidth_mbps for tier in scenario.tiers.values())
    return [*(link.bandwidth_mbps if link else 0.0 for link in links), len(scenario.sites), *tiers]


def seen_capacities(snapshot: Snapshot) -> list[float]:
    radios = snapshot.units["wlan"]["rate_mbps"]
    shared = (link["rate_mbps"] for link in (snapshot.backhaul, snapshot.wan, snapshot.cell))
    tiers = (link["rate_mbps"] for link in snapshot.tiers.values())
    return [radios.max(), *shared, int(np.count_nonzero(radios)), *tiers]


class Tuner:
    def __init__(
        self,
        scenario: Scenario,
        network: Network,
        known: Sequence[Conditions],
        rng: np.random.Generator,
    ) -> None:
        self._scenario = scenario
        self.network, self._known, self._rng = network, known, rng
        self._rounds_left, self._free_s, self._asked_s = 0, 0.0, 0.0
        self._allowance = float(ROUNDS * TASKS_PER_ROUND)

    def consider(self, snapshot: Snapshot, heard: Records, tasks_per_s: float) -> float | None:
        """Tune if there is cause. If `network` is now a better one, the time when it is ready."""
        self._allowance += TASKS_PER_TASK * tasks_per_s * (snapshot.time_s - self._asked_s)
        self._asked_s = snapshot.time_s
        if snapshot.time_s < self._free_s or not len(heard) or not len(snapshot.vehicles):
            return None
        seen = Conditions(seen_capacities(snapshot), tasks_per_s)
        if all(known.surprised_by(seen, len(heard)) for known in self._known):
            self._known = [seen._replace(tasks_per_s=max(tasks_per_s, self._known[0].tasks_per_s))]
            self._rounds_left = ROUNDS
        if not self._rounds_left or self._allowance < TASKS_PER_ROUND:
            return None
        self._allowance -= TASKS_PER_ROUND
        self._rounds_left -= 1
        notify(
            f"At {snapshot.time_s:g} s, {self._scenario.name} has other links, units or demand than"
            " foresight was trained for. It is tuning itself on up to"
            f" {TASKS_PER_ROUND:,} simulated tasks."
        )
        future = _RolloutModel(self._scenario, snapshot, heard, tasks_per_s, self._rng)
        best = self._round(future.episode)
        self._free_s = snapshot.time_s + TASKS_PER_ROUND / TASKS_PER_CHARGED_S
        if best is self.network:
            self._rounds_left = 0
            return None
        self.network = best
        return self._free_s

    def _round(self, new_episode: Callable[[], Episode]) -> Network:
        """It searches from the present network or the general one, whichever does better."""
        each = effort(first := new_episode())
        count = min(int(TASKS_PER_ROUND / (4 * each)), TRIALS)
        if not count:  # not even a comparison is affordable
            return self.network
        general = replace(general_network(self._scenario), acts=self.network.acts)
        starts, trials = (
            (self.network, general),
            [first, *(new_episode() for _ in range(count - 1))],
        )
        start = starts[score(starts, trials).mean(axis=1).argmin()]
        batches = batches_for(TASKS_PER_ROUND - 4 * count * each, each)
        tuned, _ = improve(start, new_episode, batches, [self._scenario], self._rng)
        fresh = [new_episode() for _ in range(count)]
        return (start, tuned)[score([start, tuned], fresh).mean(axis=1).argmin()]


class _RolloutModel:
    """Near futures in which vehicles stand where they were seen and send what they lately sent."""

    def __init__(
        self,
        scenario: Scenario,
        snapshot: Snapshot,
        heard: Records,
        tasks_per_s: float,
        rng: np.random.Generator,
    ) -> None:
        self._heard, self._tasks_per_s, self._rng = heard, tasks_per_s, rng
        self._cycle_s = getattr(scenario.workload, "cycle_s", 0.0)
        duration_s = max(shortest_episode_s(scenario), FEWEST_TASKS / tasks_per_s)
        changed = scenario.model_copy(update={"changes": _changes_seen(scenario, snapshot)})
        self._scenario, self._layout = restarted(changed, 0, duration_s), learned_layout(scenario)

        seen, each = snapshot.vehicles, np.arange(len(snapshot.vehicles))
        legs = records(len(seen), LEG, x_m=seen["x_m"], y_m=seen["y_m"], present=True)
        standing = Motion(
            legs, records(len(seen), MOVER, first_leg=each, last_leg=each, leg=each), 0.0
        )
        census = records(1, CENSUS, vehicles=len(seen))
        replayed = isinstance(scenario.mobility, ReplayedTrace)
        trace = build_traffic(scenario, 0).trace if replayed else None  # for its vehicles' ids
        excerpt = Excerpt(snapshot.taken_s, 0.0, np.array(seen["mover"], np.int64))
        self._traffic = Traffic(standing, nobody(), map_coverage(scenario), census, trace, excerpt)
        self._senders = np.searchsorted(seen["mover"], heard["vehicle"]).clip(max=len(seen) - 1)

    def episode(self) -> Episode:
        rng, duration_s = self._rng, self._scenario.duration_s
        times_s = np.sort(rng.uniform(0, duration_s, rng.poisson(self._tasks_per_s * duration_s)))
        if self._cycle_s:
            times_s = times_s // self._cycle_s * self._cycle_s
        rows = rng.integers(len(self._heard), size=len(times_s))
        like = {name: self._heard[name][rows] for name in REQUEST.names or ()}
        like |= {"vehicle": self._senders[rows], "time_s": times_s}
        requests = records(len(rows), REQUEST, **like)
        seed = FIRST_TRAINING_SEED + int(rng.integers(2**31))
        return Episode(self._scenario, seed, self._traffic, requests, self._layout)


def _changes_seen(scenario: Scenario, snapshot: Snapshot) -> list[Change]:
    names = (*LINKS, None, *scenario.tiers)  # None is the count of units
    rates = [*zip(names, seen_capacities(snapshot), nominal_capacities(scenario), strict=True)]
    radios = zip(scenario.sites, snapshot.units["wlan"]["rate_mbps"], strict=True)
    return [
        *(
            BandwidthChange.model_construct(at_s=0, link=name, factor=seen / nominal)
            for name, seen, nominal in rates
            if name and seen
        ),
        *(
            Outage(at_s=0, link=name)
            for name, seen, nominal in rates
            if name and nominal > seen == 0
        ),
        *(Outage(at_s=0, rsu=site.id) for site, rate_mbps in radios if not rate_mbps),
    ]
