"""The agent that train.py saved, as a policy. Its file is a pickle: load only your own."""

from pathlib import Path

from sb3_contrib import MaskablePPO

from offramp.gym import AgentPolicy


class Agent(AgentPolicy):
    def start(self, scenario, rng):
        self.weights = MaskablePPO.load(Path(__file__).with_name("agent.zip"), device="cpu")

    def act(self, observation, mask):
        action, _ = self.weights.predict(observation, action_masks=mask, deterministic=True)
        return action
