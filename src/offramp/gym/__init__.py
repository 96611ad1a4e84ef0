"""Reinforcement learning. Importing this registers the environment `offramp/Offloading-v0`."""

import gymnasium

from offramp.gym.agents import OPTION_SCALES, TASK_SCALES, AgentPolicy, observe
from offramp.gym.environment import OffloadingEnv

__all__ = ["ENV_ID", "OPTION_SCALES", "TASK_SCALES", "AgentPolicy", "OffloadingEnv", "observe"]

ENV_ID = "offramp/Offloading-v0"

gymnasium.register(ENV_ID, entry_point="offramp.gym:OffloadingEnv")
