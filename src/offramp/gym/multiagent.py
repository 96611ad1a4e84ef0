"""Any scenario as a PettingZoo environment, in which each vehicle is an agent."""

import warnings
from collections import defaultdict, deque
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.utils.seeding import np_random
from pettingzoo import AECEnv, ParallelEnv

from offramp.arrays import Floats, Records
from offramp.arrays.streams import FIRST_TRAINING_SEED
from offramp.gym.actions import action_space, read_actions
from offramp.gym.episodes import (
    NO_EPISODE,
    RESET_OPTIONS,
    Episodes,
    Outcomes,
    Reward,
    Settings,
    Varied,
    check_limit,
    no_such_option,
    scaled_space,
)
from offramp.gym.global_state import GlobalState, resource_rows
from offramp.messages.errors import InputError, suggest
from offramp.mobility.traffic import build_traffic
from offramp.models.observation import Outcome, Task
from offramp.policies.lockstep import taken_option
from offramp.policies.mistakes import on_task
from offramp.scenario.loader import ScenarioLike

Observation: TypeAlias = dict[str, Any]
Info: TypeAlias = dict[str, Any]
ByAgent: TypeAlias = dict[str, Any]


class _Fleet:
    """What both forms share. Results come late, so every agent stays until the episode ends."""

    def __init__(
        self,
        scenario: ScenarioLike = "ring-congested",
        settings: Settings = None,
        vary: Varied = None,
        reward: Reward = None,
        max_episode_steps: int | None = None,
        render_mode: None = None,
    ) -> None:
        episodes = self._episodes = Episodes(1, scenario, settings, vary, reward)
        self.scenario, self.render_mode = episodes.scenario, render_mode
        self._limit, self._rng = check_limit(max_episode_steps), np_random()[0]
        if any(resource_rows(one) != resource_rows(self.scenario) for one in episodes.variations):
            raise InputError("vary must keep the same units and links, which the state lists.")
        fleet = max(
            len(build_traffic(one, FIRST_TRAINING_SEED).vehicles.movers)
            for one in episodes.variations
        )
        self.possible_agents = [f"vehicle_{number}" for number in range(fleet)]
        self.agents: list[str] = []
        self._state = GlobalState(self.scenario, self.possible_agents)
        self.action_names, self.observation_names = episodes.action_names, episodes.view.names
        self.state_names, self.state_space = self._state.names, scaled_space(self._state.names)
        mask = spaces.MultiBinary(len(self.action_names))
        seen = spaces.Dict(observation=scaled_space(self.observation_names), action_mask=mask)
        self.observation_spaces: ByAgent = dict.fromkeys(self.possible_agents, seen)
        self.action_spaces: ByAgent = {
            agent: action_space(self.scenario) for agent in self.possible_agents
        }

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def state(self) -> Floats:
        if not self._episodes.engines:
            raise ResetNeeded(NO_EPISODE)
        return self._state.of(self._episodes.engines[0], self._in_flight, self._due())

    def close(self) -> None:
        self._episodes.close()
        self.agents = []

    def _begin(self, seed: int | None, options: Settings, limit: int | None) -> int:
        """Returns the scenario's seed."""
        if seed is not None:
            self._rng = np_random(seed)[0]
        known = dict(options or {})
        for key in known.keys() - RESET_OPTIONS:  # PettingZoo requires that any be accepted
            warnings.warn(no_such_option(key), stacklevel=3)
            del known[key]
        run = self._episodes.begin(0, self._rng, known, limit)
        self.scenario, self.agents = run.scenario, self.possible_agents.copy()
        self._in_flight = np.zeros(len(self.agents), int)
        #: For each decision that awaits its reward, the turn in which its agent made it.
        self._turn_of: dict[int, int] = {}
        self._decided = 0
        return run.seed

    def _note(self, vehicle: int, turn: int) -> list[tuple[str, int, float, Outcome]]:
        """After a decision: the agent, turn, reward and outcome of each that has since ended."""
        self._turn_of[self._decided] = turn
        self._in_flight[vehicle] += 1
        earned = []
        for _, steps_ago, reward, _, row in self._episodes.credits().tolist():
            outcome, made = Outcome._make(row), self._turn_of.pop(self._decided - steps_ago)
            self._in_flight[outcome.vehicle] -= 1
            earned.append((self.possible_agents[outcome.vehicle], made, reward, outcome))
        self._decided += 1
        return earned

    def _idle(self) -> Observation:
        """Only one action is allowed, so a masked policy has nothing to learn from it."""
        mask = np.zeros(len(self.action_names), np.int8)
        mask[0] = 1
        return {"observation": np.zeros(len(self.observation_names), "f"), "action_mask": mask}

    def _due(self) -> Records:
        """The tasks that are on show."""
        raise NotImplementedError


class OffloadingAECEnv(_Fleet, AECEnv[str, Observation, Any]):  # type: ignore[misc]
    """The agent whose turn it is has the next task. `last` gives its reward since it last acted.

    Its `info["credits"]` splits that into pairs of (its own turns ago, reward).
    """

    metadata = {"name": "offloading_v0", "render_modes": [], "is_parallelizable": False}  # noqa: RUF012

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.scenario_seed = self._begin(seed, options, self._limit)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = self.rewards.copy()
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = self.terminations.copy()
        self.infos = {agent: _no_news() for agent in self.agents}
        self._turns, self._paid = defaultdict[str, int](int), list[str]()
        self._select()

    def observe(self, agent: str) -> Observation:
        episodes = self._episodes
        if not (episodes.batch.going[0] and agent == self.agent_selection):
            return self._idle()
        mask = episodes.batch.masks[0].copy()
        return {"observation": episodes.observations()[0], "action_mask": mask}

    def step(self, action: Any) -> None:
        if not self.agents:
            raise ResetNeeded(NO_EPISODE)
        agent, episodes = self.agent_selection, self._episodes
        if self.truncations[agent]:
            self._retire(action)
            return
        vehicle = episodes.batch.vehicles.item()
        episodes.act_once(action, f"The agent {agent}")
        self._clear_rewards()
        self._cumulative_rewards[agent], self.infos[agent] = 0.0, _no_news()
        self.infos[agent]["action_taken"] = episodes.batch.taken.item()
        self._turns[agent] += 1
        for owner, turn, reward, outcome in self._note(vehicle, self._turns[agent]):
            self.rewards[owner] += reward
            self.infos[owner]["credits"].append((self._turns[owner] - turn, reward))
            self.infos[owner]["outcomes"].append(outcome)
            self._paid.append(owner)
        for owner in set(self._paid):
            self._cumulative_rewards[owner] += self.rewards[owner]
        self._select()

    def _select(self) -> None:
        if self._episodes.batch.going[0]:
            task = self._episodes.task()
            self.agent_selection = self.possible_agents[task.vehicle]
            self.infos[self.agent_selection]["task"] = task
        else:
            self.truncations = dict.fromkeys(self.agents, True)
            self.agent_selection = self.agents[-1]

    def _retire(self, action: Any) -> None:
        """PettingZoo's own way takes time with the square of the fleet."""
        if action is not None:
            raise InputError(f"The episode of {self.agent_selection} has ended. Step with None.")
        self._clear_rewards()
        agent, ended = self.agents.pop(), (self.terminations, self.truncations)
        for table in (*ended, self.rewards, self._cumulative_rewards, self.infos):
            del table[agent]
        self.agent_selection = self.agents[-1] if self.agents else agent

    def _clear_rewards(self) -> None:
        while self._paid:
            self.rewards[self._paid.pop()] = 0.0

    def _due(self) -> Records:
        return self._episodes.engines[0].world.task[: int(self._episodes.batch.going[0])]


class OffloadingParallelEnv(_Fleet, ParallelEnv[str, Observation, Any]):  # type: ignore[misc]
    """A step decides the tasks of one instant, which under `slot_s` are those of a time slot.

    An agent with several decides the others in further steps, before the clock moves on. One with
    none has `info["task"]` None, and its action is not read.
    """

    metadata = {"name": "offloading_v0", "render_modes": []}  # noqa: RUF012

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        # The run is told of a time limit when it comes, which is not known in tasks.
        self.scenario_seed = self._begin(seed, options, self._limit and 2**62)
        self._steps = 0
        self._gather()
        infos = {agent: _no_news() for agent in self.agents}
        return self._show(infos), infos

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ...]:
        if not (self.agents and self._episodes.batch.going[0]):
            raise ResetNeeded(NO_EPISODE)
        for agent in actions.keys() - self.action_spaces.keys():
            raise InputError(f"There is no agent {agent!r}. {suggest(str(agent), self.agents)}")
        rows, turn = self._rounds[0], self._steps + 1
        chosen = {row: (turn, *self._read(actions, agent)) for agent, row in rows.items()}
        self._steps = turn
        self._chosen |= chosen
        rewards = dict.fromkeys(self.agents, 0.0)
        infos = {agent: _no_news() for agent in self.agents}
        for agent, row in rows.items():
            infos[agent]["action_taken"] = chosen[row][1]
        self._rounds.popleft()
        if not self._rounds:
            self._send(rewards, infos)
            self._gather()
        observations, ended = self._show(infos), not self._rounds
        flags = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, ended)
        self.agents = [] if ended else self.agents
        return observations, rewards, *flags, infos

    def _gather(self) -> None:
        """Sort this instant's tasks into rounds, with one task at most for each agent."""
        self._rounds = deque[dict[str, int]]()
        self._chosen: dict[int, tuple[int, int, Floats | None]] = {}
        self._tasks, self._options, self._seen = self._episodes.look_ahead(0)
        counts = defaultdict[int, int](int)
        for row, vehicle in enumerate(self._tasks["vehicle"].tolist()):
            if counts[vehicle] == len(self._rounds):
                self._rounds.append({})
            self._rounds[counts[vehicle]][self.possible_agents[vehicle]] = row
            counts[vehicle] += 1

    def _show(self, infos: ByAgent) -> ByAgent:
        rows = self._rounds[0] if self._rounds else {}
        masks = self._options["available"].astype(np.int8)
        observations = {}
        for agent in self.agents:
            if (row := rows.get(agent)) is None:
                observations[agent] = self._idle()
            else:
                observations[agent] = {"observation": self._seen[row], "action_mask": masks[row]}
                infos[agent]["task"] = Task._make(self._tasks.item(row))
        return observations

    def _read(self, actions: Mapping[str, Any], agent: str) -> tuple[int, Floats | None]:
        row = self._rounds[0][agent]
        blame = partial(_blame, agent, self._tasks[row])
        if agent not in actions:
            raise InputError(f"{blame(0)}, has no action. Give one for each agent with a task.")
        (option,), values = read_actions(actions[agent], 1, self.scenario, blame)
        return taken_option(self._options[row], int(option)), values

    def _send(self, rewards: dict[str, float], infos: ByAgent) -> None:
        episodes = self._episodes
        if self._limit and self._steps >= self._limit:
            episodes.batch.copies["limit"] = self._decided + len(self._tasks)
        for row, vehicle in enumerate(self._tasks["vehicle"].tolist()):
            turn, option, quantities = self._chosen[row]
            episodes.send(option, quantities)
            for owner, made, reward, outcome in self._note(vehicle, turn):
                rewards[owner] += reward
                infos[owner]["credits"].append((self._steps - made, reward))
                infos[owner]["outcomes"].append(outcome)

    def _due(self) -> Records:
        return self._tasks[[*self._rounds[0].values()] if self._rounds else []]


def _no_news() -> Info:
    return {"task": None, "credits": [], "outcomes": Outcomes()}


def _blame(agent: str, task: Any, _: int) -> str:
    return f"The agent {agent}, {on_task(task)}"


env, parallel_env = OffloadingAECEnv, OffloadingParallelEnv
