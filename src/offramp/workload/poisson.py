"""Vehicles that each keep one application and send with exponential gaps."""

import numpy as np

from offramp.arrays import Bools, Floats, Ints, Records, records
from offramp.errors import InputError
from offramp.mobility.motion import Motion, locate_many
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import PoissonTasks
from offramp.streams import Stream, generator
from offramp.workload.requests import BLOCK_S, MAX_TASKS_PER_S, REQUEST

#: What counts as one, where sizes are whole numbers.
GRAINS = {"upload_kb": 1.0, "download_kb": 1.0, "work_gi": 0.001}


class PoissonWorkload:
    """Draws the whole fleet's stream at its peak rate, then thins it to those who are sending.

    That is the same process as one stream for each vehicle, and comes out already in order.
    """

    def __init__(self, scenario: Scenario, rule: PoissonTasks, motion: Motion, seed: int) -> None:
        self._scenario, self._rule, self._motion, self._seed = scenario, rule, motion, seed
        kinds = [kind.model_dump() for kind in scenario.applications.values()]
        self._nominal = {key: np.array([kind[key] for kind in kinds], float) for key in kinds[0]}

        rng, fleet = generator(seed, Stream.FLEET), len(motion.movers)
        share = self._nominal["share_pct"] / self._nominal["share_pct"].sum()
        self._application = rng.choice(len(share), fleet, p=share)
        self._start_s = rng.uniform(rule.earliest_start_s, rule.latest_start_s, fleet)
        self._by_application = np.argsort(self._application, kind="stable")

    def block(self, number: int) -> Records:
        rng, begin_s = generator(self._seed, Stream.WORKLOAD, number), number * BLOCK_S
        senders = self._on_road_during(begin_s)
        users = np.bincount(self._application[senders], minlength=len(self._nominal["share_pct"]))
        steps_s, loads = self._load_steps(begin_s)
        rates = loads.max() * users / self._nominal["interval_s"]
        self._check_rate(rates.sum())

        application = np.repeat(np.arange(len(rates)), rng.poisson(rates * BLOCK_S))
        rng.shuffle(application)
        count = len(application)
        time_s = begin_s + BLOCK_S * np.sort(rng.random(count))
        among_users = (rng.random(count) * users[application]).astype(int)
        vehicle = senders[(np.cumsum(users) - users)[application] + among_users]

        sent = self._sending(vehicle, application, time_s)
        if len(loads) > 1:
            load = loads[np.searchsorted(steps_s, time_s, "right") - 1]
            sent &= rng.random(count) * loads.max() < load
        application = application[sent]
        return records(
            len(application),
            REQUEST,
            time_s=time_s[sent],
            vehicle=vehicle[sent],
            application=application,
            deadline_s=self._nominal["deadline_s"][application],
            **{key: self._draw_sizes(key, application, rng) for key in GRAINS},
        )

    def _on_road_during(self, begin_s: float) -> Ints:
        """The vehicles that may send in a block, grouped by application."""
        legs, movers, lap_s = self._motion
        if lap_s:
            return self._by_application
        arrived = legs.time_s[movers.first_leg] < begin_s + BLOCK_S
        on_road = arrived & (legs.time_s[movers.last_leg] > begin_s)
        return self._by_application[on_road[self._by_application]]

    def _load_steps(self, begin_s: float) -> tuple[Floats, Floats]:
        """The times in a block at which the load may change, and its value from each."""
        edges_s = {s for change in self._scenario.changes for s in (change.at_s, change.end_s)}
        steps_s = [begin_s, *sorted(s for s in edges_s if begin_s < s < begin_s + BLOCK_S)]
        loads = np.array([self._scenario.load_at(step_s) for step_s in steps_s])
        changed = np.diff(loads, prepend=np.nan) != 0
        return np.array(steps_s)[changed], loads[changed]

    def _sending(self, vehicle: Ints, application: Ints, time_s: Floats) -> Bools:
        since_start_s = time_s - self._start_s[vehicle]
        sending = since_start_s >= 0
        active_s, idle_s = self._nominal["active_s"], self._nominal["idle_s"]
        if since_start_s.max(initial=0) > active_s.min():
            sending &= since_start_s % (active_s + idle_s)[application] <= active_s[application]
        if not self._motion.lap_s:
            sending &= locate_many(self._motion, vehicle, time_s)[1]
        return sending

    def _draw_sizes(self, key: str, application: Ints, rng: np.random.Generator) -> Floats:
        nominal, spread = self._nominal[key], self._rule.spread_pct / 100
        if self._rule.sizes == "exponential":
            return rng.exponential(nominal[application])
        uniform = rng.random(len(application))
        if self._rule.sizes == "uniform":
            return nominal[application] * (1 + spread * (2 * uniform - 1))
        grains = np.floor(nominal * spread / GRAINS[key] + 1e-9)[application]
        return nominal[application] + GRAINS[key] * (np.floor(uniform * (2 * grains + 1)) - grains)

    def _check_rate(self, tasks_per_s: float) -> None:
        if tasks_per_s > MAX_TASKS_PER_S:
            raise InputError(
                f"{self._scenario.name}: the fleet would send {tasks_per_s:,.0f} tasks a second,"
                f" and the limit is {MAX_TASKS_PER_S:,}. Lower load or vehicles."
            )
