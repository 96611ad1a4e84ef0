"""What a learning agent observes: a task and its options, as one vector of numbers near 1."""

from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from offramp.arrays import Floats
from offramp.models.layout import Layout
from offramp.models.topology import Way

#: An observation holds log(1 + value / scale) of each.
TASK_SCALES = {
    "upload_kb": 20.0,
    "download_kb": 20.0,
    "work_gi": 5.0,
    "deadline_s": 0.5,
    "speed_mps": 10.0,
    "telemetry_age_s": 0.5,
    "edge_utilisation_pct": 30.0,
}
OPTION_SCALES = {
    "available": 1.0,
    "distance_m": 100.0,
    "coverage_left_s": 10.0,
    "upload_s": 0.2,
    "compute_s": 0.2,
    "download_s": 0.2,
    "delay_s": 0.5,
    "energy_j": 0.1,
    "utilisation_pct": 30.0,
    "recent_tasks": 50.0,
    "upload_share": 0.5,
    "download_share": 0.5,
    "work_share": 0.5,
    "own_delay_s": 0.5,
    "own_missed_share": 0.5,
    "own_in_flight": 1.0,
    "own_recent_sends": 2.0,
}
#: What is shown besides, where a scenario has the feature.
_SIGNALS = {"sinr_db": 100.0, "up_mbps": 10.0, "down_mbps": 10.0, "backlog_s": 0.2}
_CELL, _WLAN = ({f"{link}_{k}": v for k, v in _SIGNALS.items()} for link in ("cell", "wlan"))
_SUBTASK = {"subtask": 1.0, "subtask_gi": 5.0}
TASK_EXTRAS, OPTION_EXTRAS = _CELL | {"battery_j": 1.0} | _SUBTASK, _WLAN
EXTRAS = (*TASK_EXTRAS, *OPTION_EXTRAS)
#: A value counts as no less than this many of its scale. Only decibels come near it.
LEAST_RATIO = -0.5


class View:
    """The fields that agents are shown: the task's, then each option's in turn.

    Those of `extras` are shown besides the usual ones.
    """

    def __init__(self, options: int, extras: Collection[str] = ()) -> None:
        self.options, self.extras = options, tuple(extras)
        self.of_task = TASK_SCALES | {k: v for k, v in TASK_EXTRAS.items() if k in extras}
        self.of_option = OPTION_SCALES | {k: v for k, v in OPTION_EXTRAS.items() if k in extras}
        self.names = [
            *self.of_task,
            *(f"{number}.{name}" for number in range(options) for name in self.of_option),
        ]
        self.scales = np.array(
            [*self.of_task.values(), *options * [*self.of_option.values()]], np.float32
        )
        #: Which of `EXTRAS` are shown.
        self.shown = np.isin(EXTRAS, self.extras)
        self._read_task = attrgetter(*self.of_task)
        self._read_option = attrgetter(*self.of_option)

    def observe(self, task: Any, options: Sequence[Any]) -> Floats:
        values = self._read_task(task)
        for option in options:
            values += self._read_option(option)
        ratios = np.fromiter(values, np.float32, len(values)) / self.scales
        return np.log(1 + (np.maximum(ratios, LEAST_RATIO) if self.extras else ratios))


def view_of(layout: Layout, *, battery: bool, graphs: bool) -> View:
    ways = {resource.way for resource in layout.topology.resources.values()}
    extras = [*(_CELL if Way.CELL_UP in ways else ()), *(_WLAN if Way.WLAN_UP in ways else ())]
    return View(len(layout.options), extras + ["battery_j"] * battery + [*_SUBTASK] * graphs)
