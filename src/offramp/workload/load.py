"""The multiplier of task rates over time, surges included."""

from functools import cached_property

import numpy as np

from offramp.arrays import Floats
from offramp.scenario.changes import Surge, change_times_s
from offramp.scenario.schema import Scenario

_LATEST_S = 1e9  # after every run, and finite


class Load:
    def __init__(self, scenario: Scenario) -> None:
        surges = [change for change in scenario.changes if isinstance(change, Surge)]
        times_s = [-np.inf, *change_times_s(surges)]
        self._times_s, self._loads = np.array(times_s), np.full(len(times_s), scenario.load, float)
        for surge in surges:
            self._loads[surge.span_in(times_s)] *= surge.factor

    def at(self, times_s: Floats) -> Floats:
        return self._loads[np.searchsorted(self._times_s, times_s, "right") - 1]

    def total_s(self, times_s: Floats) -> Floats:
        """The load's integral from time 0: how long the same tasks would take at load 1."""
        starts_s, totals_s = self._totals_s
        step = np.searchsorted(starts_s, times_s, "right") - 1
        return totals_s[step] + (times_s - starts_s[step]) * self._loads[step]

    def reaching_s(self, total_s: Floats) -> Floats:
        """The inverse of `total_s`."""
        starts_s, totals_s = self._totals_s
        step = np.searchsorted(totals_s, total_s, "right") - 1
        return starts_s[step] + (total_s - totals_s[step]) / self._loads[step]

    @cached_property
    def _totals_s(self) -> tuple[Floats, Floats]:
        starts_s = self._times_s.clip(0, _LATEST_S)
        return starts_s, np.append(0.0, np.cumsum(np.diff(starts_s) * self._loads[:-1]))

    def steps_s(self, begin_s: float, end_s: float) -> Floats:
        """`begin_s`, and the times before `end_s` at which the load changes."""
        first = np.searchsorted(self._times_s, begin_s, "right")
        return np.append(begin_s, self._times_s[first : np.searchsorted(self._times_s, end_s)])
