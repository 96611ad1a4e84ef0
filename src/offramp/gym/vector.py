"""Many copies of the Gymnasium environment, stepped in one compiled call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from offramp.arrays import Bools, Floats, Records, copied
from offramp.gym.actions import action_space
from offramp.gym.episodes import Episodes, Reward, Settings, Varied, check_limit, scaled_space
from offramp.messages.errors import InputError
from offramp.scenario.loader import ScenarioLike


class OffloadingVectorEnv(VectorEnv[Floats, Any, Any]):
    """A step decides one task in each copy. Each has its own clock, and gives what a single
    environment would. A copy whose episode has ended starts another in the next step.
    """

    metadata = {"render_modes": [], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        scenario: ScenarioLike = "ring-congested",
        settings: Settings = None,
        vary: Varied = None,
        reward: Reward = None,
        max_episode_steps: int | None = None,
        render_mode: None = None,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs is {num_envs}. Give 1 or more.")
        episodes = self._episodes = Episodes(num_envs, scenario, settings, vary, reward)
        self.num_envs, self._limit = num_envs, check_limit(max_episode_steps)
        self.action_names, self.observation_names = episodes.action_names, episodes.view.names
        self.single_action_space = action_space(episodes.scenario)
        self.single_observation_space = scaled_space(self.observation_names)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self._rngs = [np_random()[0] for _ in range(num_envs)]
        self._ended: list[int] = []

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Floats, dict[str, Any]]:
        """One `seed` gives the copies that one and those after it."""
        count = self.num_envs
        seeds = range(seed, seed + count) if isinstance(seed, int) else seed or [None] * count
        if len(seeds) != count:
            raise InputError(f"There are {len(seeds)} seeds for {count} copies. Give one for each.")
        runs, self._ended = [], []
        for number, own in enumerate(seeds):
            if own is not None:
                self._rngs[number] = np_random(own)[0]
            runs.append(self._episodes.begin(number, self._rngs[number], options, self._limit))
        info = self._shown() | {"scenario_seed": np.array([run.seed for run in runs])}
        return self._episodes.observations(), info

    def step(self, actions: Any) -> tuple[Floats, Floats, Bools, Bools, dict[str, Any]]:
        episodes = self._episodes
        episodes.act(actions)
        taken = episodes.batch.taken.copy()
        for number in self._ended:
            episodes.begin(number, self._rngs[number], None, self._limit)
            taken[number] = -1
        batch, info = episodes.batch, self._shown()
        info["action_taken"], truncated = taken, ~batch.going
        self._ended = truncated.nonzero()[0].tolist()
        terminated = np.zeros(self.num_envs, bool)
        return episodes.observations(), batch.rewards.copy(), terminated, truncated, info

    def credits(self) -> Records:
        """The last step's rewards, split into rows with `copy`, `steps_ago` and `reward`."""
        return copied(self._episodes.credits())

    def action_masks(self) -> Bools:
        return self._episodes.batch.masks.astype(bool)

    def close_extras(self, **_: Any) -> None:
        self._episodes.close()

    def _shown(self) -> dict[str, Any]:
        batch = self._episodes.batch
        return {
            "action_mask": batch.masks.copy(),
            "vehicle": batch.vehicles.copy(),
        }
