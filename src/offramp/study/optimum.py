"""How a run's decisions fare in the modelled delay, beside the best that they could have been."""

import math

import numpy as np

from offramp.arrays import Floats, Ints, Records, record_type
from offramp.assignment.delay import PARTS, Cycle, DelayModel, delay_parts, only_assigns
from offramp.assignment.optimum import optimal_units
from offramp.engine.engine import Engine
from offramp.mobility.motion import locate_many, own_cursors

_KEPT = {"id": int, "vehicle": int, "unit": int, "time_s": float}
_KEPT |= {"upload_kb": float, "work_gi": float, "deadline_s": float}
_DECISION = record_type(**_KEPT)
#: What is summed over a cycle's tasks.
TOTALS = ("tasks", "late", "optimum_s", *PARTS)


class OptimumGauge:
    """A sink of outcomes, which come in any order. It scores each cycle once all of it is in."""

    def __init__(self, engine: Engine) -> None:
        self._model, self._warmup_s = DelayModel(engine.scenario), engine.scenario.warmup_s
        self._engine, self._vehicles = engine, own_cursors(engine.replication.traffic.vehicles)
        self._waiting, self._totals = np.empty(0, _DECISION), np.zeros(len(TOTALS))

    def __call__(self, outcomes: Records) -> None:
        fresh = np.asarray(outcomes)[list(_KEPT)].astype(_DECISION)
        waiting = np.concatenate([self._waiting, fresh])
        waiting = waiting[np.lexsort((waiting["id"], waiting["vehicle"], waiting["time_s"]))]
        whole = int(np.searchsorted(waiting["time_s"], self._engine.settled_s))
        self._score(waiting[:whole])
        self._waiting = waiting[whole:]

    def summary(self) -> dict[str, float]:
        """Call it after the run."""
        self._score(self._waiting)
        self._waiting = self._waiting[:0]
        tasks, late, optimum_s, *parts_s = self._totals.tolist()
        tasks = tasks or math.nan
        return {
            "optimum_ratio": sum(parts_s) / (optimum_s or math.nan),
            "modelled_delay_s": sum(parts_s) / tasks,
            **{
                f"modelled_{part}": part_s / tasks
                for part, part_s in zip(PARTS, parts_s, strict=True)
            },
            "modelled_late_pct": 100 * late / tasks,
        }

    def add(self, time_s: float, totals: Floats) -> None:
        """Take in one cycle's TOTALS."""
        self._totals += totals

    def _score(self, decisions: Records) -> None:
        decisions = decisions[(decisions["time_s"] >= self._warmup_s) & (decisions["unit"] >= 0)]
        if not len(decisions):
            return
        time_s, units = decisions["time_s"], np.array(decisions["unit"])
        places, _ = locate_many(self._vehicles, decisions["vehicle"], time_s)
        distance_m = self._model.distances_m(places.x_m, places.y_m)
        firsts = np.flatnonzero(np.diff(time_s, prepend=-1))
        for rows in map(slice, firsts, [*firsts[1:], len(time_s)]):
            tasks = decisions[rows]
            cycle = self._model.cycle_at(distance_m[rows], tasks["upload_kb"], tasks["work_gi"])
            self.add(time_s[rows.start], _totals(cycle, units[rows], tasks["deadline_s"]))


def _totals(cycle: Cycle, units: Ints, deadline_s: Floats) -> Floats:
    parts_s, optimum_s = delay_parts(cycle, units), delay_parts(cycle, optimal_units(cycle)).sum()
    late = np.count_nonzero(parts_s.sum(axis=1) > deadline_s)
    return np.array([len(units), late, optimum_s, *parts_s.sum(axis=0)])


def optimum_gauge(engine: Engine) -> OptimumGauge | None:
    """None unless every task is assigned among units in cycles, which is all the model covers."""
    return OptimumGauge(engine) if only_assigns(engine.scenario) else None
