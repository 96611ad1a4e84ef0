"""The multiplier of task rates over time, surges included."""

import numpy as np

from offramp.arrays import Floats
from offramp.scenario.changes import Surge, change_times_s
from offramp.scenario.schema import Scenario


class Load:
    def __init__(self, scenario: Scenario) -> None:
        surges = [change for change in scenario.changes if isinstance(change, Surge)]
        times_s = [-np.inf, *change_times_s(surges)]
        self._times_s, self._loads = np.array(times_s), np.full(len(times_s), scenario.load, float)
        for surge in surges:
            self._loads[surge.span_in(times_s)] *= surge.factor

    def at(self, times_s: Floats) -> Floats:
        return self._loads[np.searchsorted(self._times_s, times_s, "right") - 1]

    def steps_s(self, begin_s: float, end_s: float) -> Floats:
        """`begin_s`, and the times before `end_s` at which the load changes."""
        first = np.searchsorted(self._times_s, begin_s, "right")
        return np.append(begin_s, self._times_s[first : np.searchsorted(self._times_s, end_s)])
