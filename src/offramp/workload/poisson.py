"""Vehicles that each keep one application and send with exponential gaps."""

import math
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Index, Record, Records, record_type, records, unfilled
from offramp.arrays.intrinsics import either, prefetch
from offramp.arrays.kernels import call, inline, lean_kernel
from offramp.arrays.logarithms import take_log2
from offramp.arrays.references import referenced
from offramp.arrays.streams import Stream, draw, generator, key_of
from offramp.mobility.motion import Motion, spans_s
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import PoissonTasks
from offramp.workload.load import Load
from offramp.workload.requests import BLOCK_S, REQUEST, SIZES, check_rate, draw_quantities, drawn
from offramp.workload.senders import draw_senders, list_kinds, sending

#: What counts as one of each of the SIZES, where they are whole numbers.
WHOLE = (1.0, 1.0, 0.001)
#: A block has room for this many deviations over its mean count, which no run will ever see.
_DEVIATIONS = 9
#: How many candidates ahead the senders of a large fleet are asked for.
_AHEAD = 16
_GAP, _SENDER, _THINNING, _FIRST_SIZE, _DRAWS = 0, 1, 2, 3, 3 + len(SIZES)

#: An application's part of the fleet's stream in a block, which goes from `begins_per_s` up.
SHARE = record_type(first_sender=Index, senders=Index, begins_per_s=float)
SPREAD = record_type(exponential=bool, whole=bool, either_way=(float, len(SIZES)))


@referenced
class Demand(NamedTuple):
    """Who may send during a block, and how much."""

    motion: Motion
    kinds: Records  # this and the next two are by application
    spreads: Records
    shares: Records
    senders: Records  # grouped by application
    loads: Floats  # (steps, 2): from each time on, the load


class PoissonWorkload:
    """Draws the whole fleet's stream at its peak rate, then thins it to those who are sending.

    That is the same process as one stream for each vehicle, and comes out already in order.
    """

    def __init__(self, scenario: Scenario, rule: PoissonTasks, motion: Motion, seed: int) -> None:
        self._scenario, self._seed, self._key = scenario, seed, key_of(seed, Stream.WORKLOAD)
        self._load, self._drawn, kinds = (
            Load(scenario),
            drawn(scenario),
            np.asarray(list_kinds(scenario)),
        )
        senders = draw_senders(scenario, rule, len(motion.movers), generator(seed, Stream.FLEET))
        order = np.argsort(senders["application"], kind="stable")
        self._senders, self._spans_s = (
            np.asarray(senders).take(order),
            [s[order] for s in spans_s(motion)],
        )
        shares, self._rate_at_load_1 = np.zeros(len(kinds), SHARE), 0.0
        loads = np.array([[0.0, scenario.load]])
        self._demand = Demand(motion, kinds, _spreads(rule, kinds), shares, self._senders, loads)
        self._muster(0.0)

    def block(self, number: int) -> Records:
        begin_s, peak = number * BLOCK_S, self._scenario.load
        if not self._demand.motion.lap_s:
            self._muster(begin_s)
        if self._scenario.changes:
            steps_s = self._load.steps_s(begin_s, begin_s + BLOCK_S)
            peak = (loads := self._load.at(steps_s)).max()
            self._demand = self._demand._replace(loads=np.column_stack([steps_s, loads]))
        check_rate(self._scenario, peak * self._rate_at_load_1, "Lower load or vehicles.")
        mean = peak * self._rate_at_load_1 * BLOCK_S
        room = unfilled(int(mean + _DEVIATIONS * (math.sqrt(mean) + _DEVIATIONS)), REQUEST)
        given = (
            self._demand,
            self._key,
            number,
            float(peak),
            self._rate_at_load_1,
            np.empty(len(room)),
            room,
        )
        requests = room[: call(_thin, *given) if mean else 0].view(np.recarray)
        if self._drawn:
            draw_quantities(
                self._scenario, requests, generator(self._seed, Stream.WORKLOAD, number)
            )
        return requests

    def _muster(self, begin_s: float) -> None:
        """Keep to the senders that are about during a block."""
        (first_s, last_s), (_, kinds, _, shares, *_) = self._spans_s, self._demand
        senders = self._senders.compress((first_s < begin_s + BLOCK_S) & (last_s > begin_s))
        users = np.bincount(senders["application"], minlength=len(kinds))
        ends = (users / kinds["interval_s"]).cumsum()
        shares["senders"], shares["first_sender"] = users, users.cumsum() - users
        shares["begins_per_s"] = np.where(users, np.append(0.0, ends[:-1]), np.inf)
        self._demand, self._rate_at_load_1 = self._demand._replace(senders=senders), float(ends[-1])


def _spreads(rule: PoissonTasks, kinds: Records) -> Records:
    """How far each size may stray, in wholes if it is a whole number."""
    reach = np.column_stack([kinds[key] for key in SIZES]) * (rule.spread_pct / 100)
    whole, exponential = rule.sizes == "whole", rule.sizes == "exponential"
    either_way = np.floor(reach / WHOLE + 1e-9) if whole else reach
    return records(len(kinds), SPREAD, exponential=exponential, whole=whole, either_way=either_way)


@lean_kernel
def _thin(
    demand: Demand,
    key: np.uint64,
    block: int,
    peak: float,
    rate: float,
    gaps: Floats,
    room: Records,
) -> int:
    """Write the candidates that are really sent into `room`, and count them.

    `rate` is the fleet's at load 1, and `peak` the block's highest load.
    """
    for row in range(len(gaps)):
        gaps[row] = 1 - draw(key, block, _DRAWS * row + _GAP)
    take_log2(gaps)
    time_s, count, median_gap_s = block * BLOCK_S, 0, math.log(2) / (peak * rate)
    while count < len(gaps):
        time_s -= median_gap_s * gaps[count]
        if time_s >= (block + 1) * BLOCK_S:
            break
        room[count].time_s = time_s
        _pick_sender(demand, rate * draw(key, block, _DRAWS * count + _SENDER), room[count])
        count += 1

    loads, sent, step = demand.loads, 0, 0
    for row in range(count):
        prefetch(demand.senders, room[min(row + _AHEAD, count - 1)].vehicle)
        time_s, application, first = room[row].time_s, room[row].application, _DRAWS * row
        while step + 1 < len(loads) and loads[step + 1, 0] <= time_s:
            step += 1
        if len(loads) > 1 and peak * draw(key, block, first + _THINNING) >= loads[step, 1]:
            continue
        kind, sender = demand.kinds[application], demand.senders[room[row].vehicle]
        if sending(demand.motion, kind, sender, time_s):
            request, spread, sizes = room[sent], demand.spreads[application], first + _FIRST_SIZE
            request.time_s, request.deadline_s = time_s, kind.deadline_s
            request.vehicle, request.application = sender.vehicle, application
            request.upload_kb = _size(spread, 0, kind.upload_kb, draw(key, block, sizes))
            request.download_kb = _size(spread, 1, kind.download_kb, draw(key, block, sizes + 1))
            request.work_gi = _size(spread, 2, kind.work_gi, draw(key, block, sizes + 2))
            sent += 1
    return sent


@inline
def _pick_sender(demand: Demand, place_per_s: float, candidate: Record) -> None:
    """By a place in the fleet's stream. For now its `vehicle` is a row of the senders."""
    shares, application = demand.shares, 0
    for later in range(len(shares)):
        application = either(place_per_s >= shares[later].begins_per_s, later, application)
    share, interval_s = shares[application], demand.kinds[application].interval_s
    nth = min(int((place_per_s - share.begins_per_s) * interval_s), share.senders - 1)
    candidate.application, candidate.vehicle = application, share.first_sender + nth


@inline
def _size(spread: Record, nth: int, nominal: float, share: float) -> float:
    """That of the SIZES, at the quantile `share`."""
    either_way = spread.either_way[nth]
    if spread.exponential:
        return -nominal * math.log(1 - share)
    if spread.whole:
        return nominal + WHOLE[nth] * (np.floor(share * (2 * either_way + 1)) - either_way)
    return nominal + either_way * (2 * share - 1)
