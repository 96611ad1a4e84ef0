"""Reinforcement learning. Importing this registers the environment `offramp/Offloading-v0`."""

from typing import TYPE_CHECKING

import gymnasium
from lazy_loader import attach

from offramp.gym.agents import AgentPolicy, observe
from offramp.gym.environment import OffloadingEnv
from offramp.gym.vector import OffloadingVectorEnv
from offramp.models.agent_view import OPTION_SCALES, TASK_SCALES

if TYPE_CHECKING:
    from offramp.gym.multiagent import env, parallel_env

# Only these two need PettingZoo.
__getattr__ = attach(__name__, submod_attrs={"multiagent": ["env", "parallel_env"]})[0]

__all__ = [
    "ENV_ID",
    "OPTION_SCALES",
    "TASK_SCALES",
    "AgentPolicy",
    "OffloadingEnv",
    "OffloadingVectorEnv",
    "env",
    "observe",
    "parallel_env",
]

ENV_ID = "offramp/Offloading-v0"

gymnasium.register(
    ENV_ID,
    entry_point="offramp.gym:OffloadingEnv",
    vector_entry_point="offramp.gym:OffloadingVectorEnv",
)
