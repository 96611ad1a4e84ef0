"""A scenario's `[metrics]`: users' own measures, each a function of a task's outcome."""

import math

import numpy as np

from offramp.arrays import Records
from offramp.engine.scoring import metric_scorers
from offramp.scenario.schema import Scenario


class Metrics:
    """A sink that sums each of them over the tasks created after the warm-up."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._scorers = scenario, metric_scorers(scenario)
        self._sums, self._tasks = dict.fromkeys(self._scorers, 0.0), dict.fromkeys(self._scorers, 0)

    def __call__(self, outcomes: Records) -> None:
        for name, scorer in self._scorers.items():
            values = scorer(outcomes)[outcomes["time_s"] >= self._scenario.warmup_s]
            self._sums[name] += float(np.nansum(values))
            self._tasks[name] += int(np.count_nonzero(~np.isnan(values)))

    def summary(self, vehicles: int) -> dict[str, float]:
        scenario = self._scenario
        per = {"second": scenario.duration_s - scenario.warmup_s, "vehicle": vehicles}
        return {
            name: self._sums[name] / (per.get(metric.per, self._tasks[name]) or math.nan)
            for name, metric in scenario.metrics.items()
        }
