"""The catalogue's `Family` for predictors."""

from collections.abc import Sequence

from offramp.models.file import ModelFile
from offramp.models.predictor import Predictor
from offramp.policies.base import BasePolicy
from offramp.policies.predictors.policy import predictive_policy
from offramp.scenario.schema import Scenario


def check(name: str, scenario: Scenario) -> None:
    """A predictor can be trained for any scenario."""


def train(name: str, scenarios: Sequence[Scenario]) -> ModelFile:
    # Running a stored model needs none of the training libraries.
    from offramp.learning.fitting import Specification
    from offramp.policies.predictors.episodes import Schedule
    from offramp.policies.predictors.training import train_in_rounds

    return train_in_rounds(scenarios, Specification(name), Schedule()).to_file()


def load(model: ModelFile) -> BasePolicy:
    return predictive_policy(Predictor.from_file(model))
