"""Any scenario as a Gymnasium environment."""

from traceback import walk_stack
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from offramp.arrays import Bools, Floats
from offramp.gym.actions import action_space
from offramp.gym.episodes import Episodes, Outcomes, Reward, Settings, Varied, scaled_space
from offramp.models.observation import Option, Outcome, Task
from offramp.scenario.loader import ScenarioLike


class OffloadingEnv(gymnasium.Env[Floats, Any]):
    """One step decides one task, and one episode is one run of the scenario.

    An outcome arrives many steps after its decision. A step's reward is the sum over those that
    arrived during it, and `info["credits"]` splits that sum into pairs of (steps ago, reward).
    Unless `reward` is given, an outcome earns minus its cost under the scenario's objective.
    `vary` gives values for dotted keys, and each episode draws one of each.
    """

    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        scenario: ScenarioLike = "ring-congested",
        settings: Settings = None,
        vary: Varied = None,
        reward: Reward = None,
        render_mode: None = None,
    ) -> None:
        episodes = self._episodes = Episodes(1, scenario, settings, vary, reward)
        self.scenario = episodes.scenario
        self.action_names, self.observation_names = episodes.action_names, episodes.view.names
        self.action_space = action_space(self.scenario)
        self.observation_space = scaled_space(self.observation_names)

    @property
    def task(self) -> Task:
        """The task that the next step decides. Its `vehicle` is the one that acts."""
        return self._episodes.task()

    @property
    def options(self) -> list[Option]:
        return self._episodes.options()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start a run on a seed that `run` and `compare` never use.

        To replay one of theirs, pass `options={"scenario_seed": n}`.
        """
        super().reset(seed=seed)
        run = self._episodes.begin(0, self.np_random, options, _time_limit_around(self))
        self.scenario = run.scenario
        return self._episodes.observations()[0], self._shown() | {"scenario_seed": run.seed}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        episodes = self._episodes
        episodes.act_once(action, "The agent")
        batch, credits, info = episodes.batch, episodes.credits().tolist(), self._shown()
        info["action_taken"] = batch.taken.item()
        info["credits"] = [(steps_ago, reward) for _, steps_ago, reward, _, _ in credits]
        info["outcomes"] = Outcomes([Outcome._make(outcome) for *_, outcome in credits])
        return episodes.observations()[0], batch.rewards.item(), False, not batch.going[0], info

    def action_masks(self) -> Bools:
        """Which actions are available now, under the name that sb3-contrib looks for."""
        return self._episodes.batch.masks[0].astype(bool)

    def close(self) -> None:
        self._episodes.close()

    def _shown(self) -> dict[str, Any]:
        batch = self._episodes.batch
        return {
            "action_mask": batch.masks[0].copy(),
            "vehicle": batch.vehicles.item(),
        }


def _time_limit_around(env: OffloadingEnv) -> int | None:
    """The least of the `TimeLimit` wrappers that are resetting `env`.

    One ends an episode without telling the environment, whose last steps would go uncredited.
    Gymnasium has no link from an environment to its wrappers, but they are among its callers.
    """
    resets = (frame for frame, _ in walk_stack(None) if frame.f_code is TimeLimit.reset.__code__)
    wrappers = (frame.f_locals["self"] for frame in resets)
    return min((one._max_episode_steps for one in wrappers if one.unwrapped is env), default=None)
