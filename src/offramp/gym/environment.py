"""Any scenario as a Gymnasium environment."""

import math
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from traceback import walk_stack
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from offramp.arrays import Bools, Floats
from offramp.arrays.streams import FIRST_TRAINING_SEED
from offramp.engine.engine import Engine
from offramp.engine.replication import Replication
from offramp.engine.scoring import scorer_of
from offramp.gym.agents import OPTION_SCALES, TASK_SCALES, action_mask, observe, taken_option
from offramp.messages.errors import InputError, suggest
from offramp.models.observation import FATE_NAMES, Fate, Outcome
from offramp.policies.driver import Decision, decisions
from offramp.scenario.loader import ScenarioLike, load_scenario

_BOUNDS = (-1.0, 40.0)  # beyond the logarithm of anything that a scenario allows
#: After a time limit, tasks go where one of this many latest actions went.
_RECENT_ACTIONS = 100


class OffloadingEnv(gymnasium.Env[Floats, int]):
    """One step decides one task, and one episode is one run of the scenario.

    An outcome arrives many steps after its decision. A step's reward is the sum over those that
    arrived during it, and `info["credits"]` splits that sum into pairs of (steps ago, reward).
    Unless `reward` is given, an outcome earns the negative of its cost by the objective.
    `vary` gives values for dotted keys, and each episode draws one of each.
    """

    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        scenario: ScenarioLike = "ring-congested",
        settings: Mapping[str, Any] | None = None,
        vary: Mapping[str, Sequence[Any]] | None = None,
        reward: Callable[[Outcome], float] | None = None,
        render_mode: None = None,
    ) -> None:
        self.scenario = self._base = load_scenario(scenario, settings)
        self._vary, self._own_reward = dict(vary or {}), reward
        routes = self._base.option_routes
        for key, values in self._vary.items():
            worlds = [load_scenario(self._base, {key: value}) for value in values]
            if not worlds or any(world.option_routes != routes for world in worlds):
                raise InputError(f"vary[{key!r}] must list values, and keep the same options.")

        self.action_names = routes
        self.observation_names = [
            *TASK_SCALES,
            *(f"{number}.{name}" for number in range(len(routes)) for name in OPTION_SCALES),
        ]
        self.action_space = gymnasium.spaces.Discrete(len(routes))  # type: ignore[assignment]
        self.observation_space = gymnasium.spaces.Box(*_BOUNDS, (len(self.observation_names),))
        self._run: Generator[Decision, int, None] | None = None
        self._engine: Engine | None = None
        self._heard: list[Outcome] = []
        self._step_of: dict[int, int] = {}  # for each task under way, the step that decided it
        self._steps = 0
        self._actions = deque[int](maxlen=_RECENT_ACTIONS)
        self._limits: list[Any] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start a run on a seed that `run` and `compare` never use.

        To replay one of theirs, pass `options={"scenario_seed": n}`.
        """
        super().reset(seed=seed)
        for key in (options or {}).keys() - {"scenario_seed"}:
            raise InputError(f"reset has no option '{key}'. {suggest(key, ['scenario_seed'])}")
        rng = self.np_random
        drawn = {key: values[int(rng.integers(len(values)))] for key, values in self._vary.items()}
        self.scenario = load_scenario(self._base, drawn)
        training_seed = int(rng.integers(FIRST_TRAINING_SEED, 2**63))
        scenario_seed = (options or {}).get("scenario_seed", training_seed)

        self.close()
        self._heard, self._step_of, self._steps = [], {}, 0
        self._actions.clear()
        self._limits = _time_limits_around(self)
        cost = scorer_of(self.scenario).of
        self._reward = self._own_reward or (lambda outcome: -cost(outcome))
        self._engine = Engine(Replication(self.scenario, scenario_seed))
        run = decisions(self._engine, self._heard.append)
        if not (first := next(run, None)):
            raise InputError(
                f"{self.scenario.name} has no task to decide. Raise load or duration_s."
            )
        self._run, (self.task, self.options) = run, first
        info = {"action_mask": self.action_masks().view(np.int8), "scenario_seed": scenario_seed}
        return observe(self.task, self.options), info

    def step(self, action: int) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if self._run is None:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset.")
        choice, step = taken_option(self.options, action), self._steps
        self._step_of[self.task.id] = step
        self._steps += 1
        self._actions.append(choice)
        try:
            self.task, self.options = self._run.send(choice)
            if any(one._elapsed_steps + 1 >= one._max_episode_steps for one in self._limits):
                self._await_outcomes(self._run)
        except StopIteration:
            self._run = None

        total, credits, outcomes = 0.0, [], []
        for outcome in self._heard:
            if outcome.id in self._step_of:  # a task with no option was never decided
                reward = self._reward_for(outcome)
                total += reward
                credits.append((step - self._step_of.pop(outcome.id), reward))
                outcomes.append(outcome)
        self._heard.clear()
        info = {
            "action_mask": np.array([option.available for option in self.options], np.int8),
            "action_taken": choice,
            "credits": credits,
            "outcomes": outcomes,
        }
        return observe(self.task, self.options), total, False, self._run is None, info

    def action_masks(self) -> Bools:
        """Which actions are available now, under the name that sb3-contrib looks for."""
        return action_mask(self.options)

    def close(self) -> None:
        if self._engine:
            self._engine.close()
        self._run, self._engine, self._limits = None, None, []

    def _await_outcomes(self, run: Generator[Decision, int, None]) -> None:
        """End the episode once its tasks have ended, under the load that the agent was making."""
        self._run, task, options = None, self.task, self.options
        awaited, checked = set(self._step_of), 0
        while True:
            awaited.difference_update(outcome.id for outcome in self._heard[checked:])
            checked = len(self._heard)
            if not awaited:
                return
            action = self._actions[int(task.draw * len(self._actions))]
            task, options = run.send(taken_option(options, action))

    def _reward_for(self, outcome: Outcome) -> float:
        if math.isfinite(reward := float(self._reward(outcome))):
            return reward
        self.close()
        hint = (
            "A dropped task's delay_s is NaN, so give it a reward of its own, as in"
            " `-o.delay_s if o.fate <= Fate.LATE else -3 * o.deadline_s`."
        )
        raise InputError(
            f"The reward is {reward} for a task whose fate is {FATE_NAMES[outcome.fate]}. "
            + (hint if outcome.fate > Fate.LATE else "Return a finite number.")
        )


def _time_limits_around(env: OffloadingEnv) -> list[Any]:
    """The `TimeLimit` wrappers that are resetting `env`.

    One ends an episode without telling the environment, whose last steps would go uncredited.
    Gymnasium has no link from an environment to its wrappers, but they are among its callers.
    """
    resets = (frame for frame, _ in walk_stack(None) if frame.f_code is TimeLimit.reset.__code__)
    return [limit for frame in resets if (limit := frame.f_locals["self"]).unwrapped is env]
