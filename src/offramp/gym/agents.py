"""An agent from an environment, as a policy."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from offramp.arrays import Bools, Floats
from offramp.gym.actions import read_actions
from offramp.models.actions import Action
from offramp.models.agent_view import View
from offramp.models.observation import Option, Task
from offramp.policies.agent_inputs import view_for
from offramp.policies.base import Policy
from offramp.policies.lockstep import taken_option
from offramp.policies.mistakes import on_task
from offramp.scenario.schema import Scenario

_view = cache(View)


def observe(task: Task, options: Sequence[Option], extras: tuple[str, ...] = ()) -> Floats:
    """The task's values, then each option's in turn. `extras` are fields beyond the usual."""
    return _view(len(options), extras).observe(task, options)


class AgentPolicy(Policy):
    """An agent as a policy. It sees what it saw in the environment, and its actions mean the same.

    Load the agent into `self.weights`, which all vehicles share, and define `act`.
    """

    _extras: tuple[str, ...] = ()

    def told_of(self, scenario: Scenario) -> Scenario:
        """Agents define their own `start`, so the scenario is noted here."""
        self._scenario = super().told_of(scenario)
        self._extras = view_for(scenario).extras
        return self._scenario

    @abstractmethod
    def act(self, observation: Floats, mask: Bools) -> Any:
        """The action for one observation."""

    def choose(self, task: Task, options: Sequence[Option]) -> int | Action:
        mask = np.array([option.available for option in options])
        action = self.act(observe(task, options, self._extras), mask)
        if type(action) in (int, np.int64) and 0 <= action < len(options):
            return taken_option(options, action)
        (option,), values = read_actions(
            action, 1, self._scenario, lambda _: f"The policy {self.name}, {on_task(task)}"
        )
        return Action(taken_option(options, option), *(() if values is None else values[0]))
