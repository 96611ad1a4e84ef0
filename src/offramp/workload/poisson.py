"""Vehicles that each keep one application and send with exponential gaps."""

import math
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Record, Records, record_type, records
from offramp.arrays.kernels import inline, lean_kernel
from offramp.arrays.streams import Stream, generator
from offramp.mobility.motion import Motion, about_during
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import PoissonTasks
from offramp.workload.load import Load
from offramp.workload.requests import BLOCK_S, REQUEST, check_rate, draw_quantities
from offramp.workload.senders import draw_senders, list_kinds, sending

#: What counts as one, where sizes are whole numbers.
WHOLE_KB, WHOLE_GI = 1.0, 0.001
DRAWS_PER_TASK = 6

LOAD_STEP = record_type(time_s=float, share_of_peak=float)
SIZES = record_type(exponential=bool, whole=bool, spread=float)


class Demand(NamedTuple):
    """Who may send during a block, and how much."""

    peak_tasks_per_s: float
    kinds: Records
    senders: Records  # grouped by application
    steps: Records


class PoissonWorkload:
    """Draws the whole fleet's stream at its peak rate, then thins it to those who are sending.

    That is the same process as one stream for each vehicle, and comes out already in order.
    """

    def __init__(self, scenario: Scenario, rule: PoissonTasks, motion: Motion, seed: int) -> None:
        self._scenario, self._motion, self._seed = scenario, motion, seed
        self._load, self._kinds = Load(scenario), list_kinds(scenario)
        self._sizes = records(
            1,
            SIZES,
            exponential=rule.sizes == "exponential",
            whole=rule.sizes == "whole",
            spread=rule.spread_pct / 100,
        )

        senders = draw_senders(scenario, rule, len(motion.movers), generator(seed, Stream.FLEET))
        self._senders = senders[np.argsort(senders.application, kind="stable")]
        self._steady = self._demand(0.0) if motion.lap_s and not scenario.changes else None

    def block(self, number: int) -> Records:
        rng, begin_s = generator(self._seed, Stream.WORKLOAD, number), number * BLOCK_S
        demand = self._steady or self._demand(begin_s)
        count = rng.poisson(demand.peak_tasks_per_s * BLOCK_S)
        times_s = begin_s + BLOCK_S * np.sort(rng.random(count))
        draws, requests = rng.random((count, DRAWS_PER_TASK)), records(count, REQUEST)
        sent = _thin(times_s, draws, demand, self._sizes, self._motion, requests)
        return draw_quantities(self._scenario, requests[:sent], rng)

    def _demand(self, begin_s: float) -> Demand:
        about = about_during(self._motion, begin_s, begin_s + BLOCK_S)
        kinds, senders = self._kinds, self._senders.compress(about[self._senders["vehicle"]])
        users = np.bincount(senders["application"], minlength=len(kinds))
        peak_load, steps = self._load_steps(begin_s)
        rates = np.cumsum(peak_load * users / kinds["interval_s"])
        check_rate(self._scenario, rates[-1], "Lower load or vehicles.")
        kinds["senders"], kinds["first_sender"] = users, np.cumsum(users) - users
        kinds["share_so_far"] = rates / (rates[-1] or 1)
        return Demand(float(rates[-1]), kinds, senders, steps)

    def _load_steps(self, begin_s: float) -> tuple[float, Records]:
        """A block's peak load, and its load from each time at which that may change."""
        steps_s = self._load.steps_s(begin_s, begin_s + BLOCK_S)
        loads = self._load.at(steps_s)
        peak = loads.max()
        return peak, records(len(loads), LOAD_STEP, time_s=steps_s, share_of_peak=loads / peak)


@lean_kernel
def _thin(
    times_s: Floats,
    draws: Floats,
    demand: Demand,
    sizes: Records,
    motion: Motion,
    requests: Records,
) -> int:
    """Write the candidates that are really sent into `requests`, and count them."""
    _, kinds, senders, steps = demand
    sent = step = 0
    for row, time_s in enumerate(times_s):
        while step + 1 < len(steps) and steps[step + 1].time_s <= time_s:
            step += 1
        application = 0
        for earlier in range(len(kinds) - 1):
            application += draws[row, 0] >= kinds[earlier].share_so_far
        kind = kinds[application]
        sender = senders[kind.first_sender + int(draws[row, 1] * kind.senders)]
        if draws[row, 2] >= steps[step].share_of_peak or not sending(motion, kind, sender, time_s):
            continue
        request = requests[sent]
        request.time_s, request.deadline_s = time_s, kind.deadline_s
        request.vehicle, request.application = sender.vehicle, application
        request.upload_kb = _size(sizes[0], kind.upload_kb, WHOLE_KB, draws[row, 3])
        request.download_kb = _size(sizes[0], kind.download_kb, WHOLE_KB, draws[row, 4])
        request.work_gi = _size(sizes[0], kind.work_gi, WHOLE_GI, draws[row, 5])
        sent += 1
    return sent


@inline
def _size(sizes: Record, nominal: float, whole: float, draw: float) -> float:
    if sizes.exponential:
        return -nominal * math.log1p(-draw)
    if not sizes.whole:
        return nominal * (1 + sizes.spread * (2 * draw - 1))
    either_way = np.floor(nominal * sizes.spread / whole + 1e-9)
    return nominal + whole * (np.floor(draw * (2 * either_way + 1)) - either_way)
