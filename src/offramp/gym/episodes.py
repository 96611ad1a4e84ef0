"""What all the environments share: their arguments, their spaces, and how an episode starts."""

import math
from collections import UserList
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from offramp.arrays import Floats, Records
from offramp.arrays.streams import FIRST_TRAINING_SEED
from offramp.engine.replication import Replication
from offramp.engine.wiring import layout_of
from offramp.gym.actions import read_actions
from offramp.messages.errors import InputError, suggest
from offramp.models.actions import UNSET
from offramp.models.observation import FATE_NAMES, Fate, Option, Outcome, Task
from offramp.policies.agent_inputs import view_for
from offramp.policies.lockstep import ROOM, Lockstep, Scorer
from offramp.policies.mistakes import on_task
from offramp.scenario.loader import ScenarioLike, load_scenario
from offramp.scenario.schema import Scenario

Settings: TypeAlias = Mapping[str, Any] | None
Varied: TypeAlias = Mapping[str, Sequence[Any]] | None
Reward: TypeAlias = Callable[[Outcome], float] | None

RESET_OPTIONS = ("scenario_seed",)
NO_EPISODE = "No episode is under way. Call reset."


class Outcomes(UserList[Outcome]):
    """Equal lists are equal here despite the NaN of a drop, as the libraries' checks require."""

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Sequence) and np.array_equal(self.data, other, equal_nan=True)


class Episodes(Lockstep):
    """Runs of a scenario, each with one value drawn for every key of `vary`."""

    def __init__(
        self, count: int, scenario: ScenarioLike, settings: Settings, vary: Varied, reward: Reward
    ) -> None:
        self.scenario = load_scenario(scenario, settings)
        self._vary, self._reward = dict(vary or {}), reward
        #: The scenario with each of those values alone.
        self.variations = [self.scenario] * (not vary)
        for key, values in self._vary.items():
            self.variations += (each := [load_scenario(self.scenario, {key: v}) for v in values])
            if set(map(_face, each)) != {_face(self.scenario)}:
                raise InputError(
                    f"vary[{key!r}] must list values, and keep the same options, ranges of actions"
                    " and observations."
                )
        self._acts = self.scenario.actions is not None
        self.action_names = list(layout_of(self.scenario).options)
        super().__init__(count, view_for(self.scenario))

    def begin(
        self, number: int, rng: np.random.Generator, options: Settings, limit: int | None
    ) -> Replication:
        """Start a copy on a seed that `run` and `compare` never use, unless `options` names one."""
        for key in (options or {}).keys() - RESET_OPTIONS:
            raise InputError(no_such_option(key))
        drawn = {key: values[int(rng.integers(len(values)))] for key, values in self._vary.items()}
        scenario = load_scenario(self.scenario, drawn)
        seed = (options or {}).get("scenario_seed", int(rng.integers(FIRST_TRAINING_SEED, 2**63)))
        if not self.start(number, replication := Replication(scenario, seed, room=ROOM), limit):
            raise InputError(f"{scenario.name} has no task to decide. Raise load or duration_s.")
        return replication

    def scorer_for(self, scenario: Scenario) -> Scorer:
        return partial(_costs, self._reward) if self._reward else super().scorer_for(scenario)

    def act(self, actions: Any) -> None:
        """Step every copy, or none if an action is at fault."""
        if not self.engines:
            raise ResetNeeded(NO_EPISODE)
        plain = isinstance(actions, np.ndarray) and actions.dtype.kind == "i"
        if not (plain and actions.shape == self.batch.going.shape and self.send(actions, None)):
            blame = partial(self._blame, "The agent in copy {}")
            self.send(*read_actions(actions, len(self.batch.going), self.scenario, blame))

    def act_once(self, action: Any, agent: str) -> None:
        """Step the only copy."""
        if not self.batch.going[0]:
            raise ResetNeeded(NO_EPISODE)
        if type(action) in (int, np.int64) and 0 <= action < self.view.options:
            self.send(action, None)
        else:
            self.send(*read_actions(action, 1, self.scenario, partial(self._blame, agent)))

    def send(self, options: Any, quantities: Floats | None) -> bool:
        """As `step`, by these."""
        self.batch.actions[:] = options
        if self._acts:
            self.batch.quantities[:] = UNSET if quantities is None else quantities
        return self.step()

    def task(self, number: int = 0) -> Task:
        return Task._make(self.engines[number].world.task.item())

    def options(self, number: int = 0) -> list[Option]:
        return list(map(Option._make, self.engines[number].world.options.tolist()))

    def _blame(self, agent: str, number: int) -> str:
        return f"{agent.format(number)}, {on_task(self.task(number))}"


def scaled_space(names: Sequence[str]) -> spaces.Space[Any]:
    """Its bounds are beyond the logarithm of anything that a scenario allows."""
    return spaces.Box(-1.0, 40.0, (len(names),))


def no_such_option(key: str) -> str:
    return f"reset has no option '{key}'. {suggest(key, RESET_OPTIONS)}"


def _costs(reward: Callable[[Outcome], float], rows: Records) -> Floats:
    costs = []
    for outcome in map(Outcome._make, rows.tolist()):
        if not math.isfinite(earned := float(reward(outcome))):
            hint = (
                "A dropped task's delay_s is NaN, so give it a reward of its own, as in"
                " `-o.delay_s if o.fate <= Fate.LATE else -3 * o.deadline_s`."
            )
            raise InputError(
                f"The reward is {earned} for a task whose fate is {FATE_NAMES[outcome.fate]}. "
                + (hint if outcome.fate > Fate.LATE else "Return a finite number.")
            )
        costs.append(-earned)
    return np.array(costs)


def _face(scenario: Scenario) -> Hashable:
    """What settles an environment's spaces."""
    return layout_of(scenario).options, view_for(scenario).extras, scenario.action_ranges.tobytes()


def check_limit(max_episode_steps: int | None) -> int | None:
    if max_episode_steps is not None and not max_episode_steps >= 1:
        raise InputError(f"max_episode_steps is {max_episode_steps}. Give 1 or more, or None.")
    return max_episode_steps
