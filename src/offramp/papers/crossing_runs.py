"""What the experiments on `crossing` share: their methods, and runs kept cycle by cycle."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from offramp.arrays import Floats, Records
from offramp.assignment.delay import PARTS
from offramp.engine.engine import Engine
from offramp.engine.replication import Replication
from offramp.models.observation import Fate
from offramp.papers.verdicts import joint_estimate, ruled_out, sized_verdict
from offramp.policies.base import BasePolicy
from offramp.policies.catalogue import factory_for, trained_model
from offramp.policies.driver import play
from offramp.policies.tuned import FineTuned, Tuning
from offramp.scenario.loader import load_scenario
from offramp.scenario.schema import Scenario
from offramp.study.optimum import TOTALS, OptimumGauge
from offramp.study.store import remembered

#: A policy's name, or how `fine-tuned` is to be set.
Method = str | Tuning
#: The paper's three methods, and the optimum.
DRAWN = ("dqn", "fine-tuned", "q-learning", "optimal")
PE_MEANING = "PE is 0 for q-learning and 1 for dqn, the frozen network."


class Run(NamedTuple):
    """The modelled delay, summed over each cycle's tasks, and what the real queues gave."""

    time_s: Floats
    totals: Floats  # (cycles, TOTALS)
    delay_s: float
    missed_pct: float

    def of(self, key: str) -> Floats:
        """One of TOTALS, or `total` for the whole delay, for each cycle."""
        if key == "total":
            return self.totals[:, -len(PARTS) :].sum(axis=1)
        return self.totals[:, TOTALS.index(key)]

    @property
    def optimum_ratio(self) -> float:
        return float(self.of("total").sum() / self.of("optimum_s").sum())


def performance_evaluation(run: Run, q_learning: Run, frozen: Run) -> float:
    """PE (eq. 8): 0 is as good as Q-learning, and 1 no better than the frozen network."""
    return (run.optimum_ratio - q_learning.optimum_ratio) / (
        frozen.optimum_ratio - q_learning.optimum_ratio
    )


def judged(leads: Floats, comparisons: int, smallest: float) -> dict[str, Any]:
    """The cells that end a claim's row. The paper gives no sizes, so it is held to `smallest`."""
    lead = joint_estimate(leads, comparisons)
    verdict = sized_verdict(lead, claimed=smallest, smallest=smallest)
    return {"Seeds": len(leads), **ruled_out(lead), "Verdict": verdict}


@dataclass(frozen=True)
class Bench:
    """Runs the start of `crossing`, with networks trained once for all of `fleets`."""

    fleets: Sequence[int]
    duration_s: float

    def scenario(self, vehicles: int) -> Scenario:
        return load_scenario("crossing", {"vehicles": vehicles, "duration_s": self.duration_s})

    def policy(self, method: Method) -> BasePolicy:
        whole = [load_scenario("crossing", {"vehicles": vehicles}) for vehicles in self.fleets]
        if method == "fine-tuned":  # it would train the frozen network over again
            method = Tuning()
        if isinstance(method, Tuning):
            return FineTuned(trained_model("dqn", whole).tensors, method)
        return factory_for(method, whole).build()

    def run(self, method: Method, vehicles: int, seed: int) -> Run:
        compute = partial(self._play, method, self.scenario(vehicles), seed)
        kept = remembered(compute, "cycles", repr(self), repr(method), vehicles, seed)
        cycles = np.array(kept["cycles"])
        return Run(cycles[:, 0], cycles[:, 1:], kept["delay_s"], kept["missed_pct"])

    def _play(self, method: Method, scenario: Scenario, seed: int) -> dict[str, Any]:
        with threadpool_limits(1), closing(Engine(Replication(scenario, seed))) as engine:
            engine.sinks.append(log := _CycleLog(engine))
            play(engine, self.policy(method))
        log.summary()
        delay_s, missed_pct = log.delay_s / log.finished, 100 * log.missed / log.tasks
        return {"cycles": log.rows, "delay_s": delay_s, "missed_pct": missed_pct}


class _CycleLog(OptimumGauge):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.rows: list[list[float]] = []
        self.tasks, self.missed, self.finished, self.delay_s = 0, 0, 0, 0.0

    def __call__(self, outcomes: Records) -> None:
        super().__call__(outcomes)
        self.tasks += len(outcomes)
        self.missed += int((outcomes["fate"] != Fate.ON_TIME).sum())
        self.finished += int((outcomes["fate"] <= Fate.LATE).sum())
        self.delay_s += float(np.nansum(outcomes["delay_s"]))

    def add(self, time_s: float, totals: Floats) -> None:
        self.rows.append([float(time_s), *totals.tolist()])
