"""What an agent sees and what its actions mean, in the environment and as a policy alike."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from operator import attrgetter, index

import numpy as np

from offramp.arrays import Bools, Floats
from offramp.messages.errors import InputError
from offramp.models.observation import Option, Route, Task
from offramp.policies.base import Policy

#: An observation holds log(1 + value / scale) of each, which keeps ordinary values near 1.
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
_of_task, _of_option = attrgetter(*TASK_SCALES), attrgetter(*OPTION_SCALES)


def observe(task: Task, options: Sequence[Option]) -> Floats:
    """The task's values, then each option's in turn."""
    values = _of_task(task)
    for option in options:
        values += _of_option(option)
    return np.log1p(np.fromiter(values, np.float32, len(values)) / _scales(len(options)))


@cache
def _scales(options: int) -> Floats:
    return np.array([*TASK_SCALES.values(), *options * [*OPTION_SCALES.values()]], np.float32)


class AgentPolicy(Policy):
    """An agent as a policy. It sees what it saw in the environment, and its actions mean the same.

    Load the agent into `self.weights`, which all vehicles share, and define `act`.
    """

    @abstractmethod
    def act(self, observation: Floats, mask: Bools) -> int:
        """The action for one observation."""

    def choose(self, task: Task, options: Sequence[Option]) -> int:
        return taken_option(options, self.act(observe(task, options), action_mask(options)))


def action_mask(options: Sequence[Option]) -> Bools:
    return np.array([option.available for option in options])


def taken_option(options: Sequence[Option], action: int) -> int:
    """The action, or in place of a masked one the cellular link or else the first available."""
    action = index(action)
    if not 0 <= action < len(options):
        raise InputError(f"The action is {action}, and this scenario has 0 to {len(options) - 1}.")
    if options[action].available:
        return action
    available = [number for number, option in enumerate(options) if option.available]
    return min(available, key=lambda number: options[number].route != Route.CLOUD_CELL)
