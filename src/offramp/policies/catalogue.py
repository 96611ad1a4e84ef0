"""From what a user calls a policy to one that can run, training it first if need be."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol, TypeAlias, cast

from offramp.errors import InputError, suggest
from offramp.files import cache_folder
from offramp.fingerprints import fingerprint
from offramp.models.file import ModelFile, read_model, write_model
from offramp.models.observation import ROUTE_NAMES
from offramp.policies.base import BasePolicy
from offramp.policies.mistakes import raised
from offramp.policies.own import build_own, sources_beside
from offramp.policies.rules import Constant
from offramp.progress import notify
from offramp.scenario.schema import Scenario

PolicyLike: TypeAlias = str | Path | BasePolicy

#: Policies that keep to one route. Where a task has a choice of units, they take the nearest.
CONSTANT = {route: route for route in ROUTE_NAMES} | {"nearest": "edge"}
#: The other policies that need no training.
RULES = {
    "random": "offramp.policies.rules:Random",
    "least-delay": "offramp.policies.rules:LeastDelay",
    "moving-average": "offramp.policies.edgecloudsim:MovingAverage",
    "bandit": "offramp.policies.edgecloudsim:Bandit",
    "game": "offramp.policies.edgecloudsim:Game",
    "optimal": "offramp.policies.planners:Optimal",
    "q-learning": "offramp.policies.planners:QLearning",
}
#: Learned policies, which are also the kinds of model file, and the `Family` module of each.
LEARNED = {
    "foresight": "offramp.policies.foresight.training",
    **dict.fromkeys(("svm", "mlp", "dmnet", "fgcnn", "best"), "offramp.policies.predictive"),
    **dict.fromkeys(
        ("dqn", "imitation", "fine-tuned", "fine-tuned-no-forecast", "fine-tuned-as-written"),
        "offramp.policies.tuned",
    ),
}


class Family(Protocol):
    def check(self, name: str, scenario: Scenario) -> None:
        """Raise `UnfitError` if a policy of this name cannot be trained for the scenario."""

    def train(self, name: str, scenarios: Sequence[Scenario]) -> ModelFile:
        """One model, of kind `name`, for all these scenarios. It uses training seeds alone."""

    def load(self, model: ModelFile) -> BasePolicy: ...


@dataclass(frozen=True)
class Recipe:
    """How to make a fresh policy, in any process."""

    name: str
    make: Callable[..., BasePolicy]
    content: str | None  # a digest of all that decides its behaviour, if that can be known
    sources: tuple[Path, ...] = ()  # of a user's policy; `make` is given the first
    metadata: dict[str, Any] | None = None  # of its model file

    def build(self) -> BasePolicy:
        policy = self.make(*self.sources[:1])
        policy.name = self.name
        return policy


def recipe_for(policy: PolicyLike, scenarios: Sequence[Scenario]) -> Recipe:
    """Raises `UnfitError` if the policy does not fit every one of the scenarios."""
    recipe = _look_up(policy, scenarios)
    built = policy if isinstance(policy, BasePolicy) else recipe.build()
    told = [built.told_of(scenario) for scenario in scenarios]
    try:
        for scenario in told:
            built.check(scenario)
        cautions = [text for scenario in told for text in built.cautions(scenario)]
    except Exception as error:
        raise raised(built, error) from error
    for caution in dict.fromkeys(cautions):
        notify(f"{recipe.name}: {caution}")
    return recipe


def needs_training(policy: PolicyLike) -> bool:
    return isinstance(policy, str) and policy in LEARNED


def family_of(name: str) -> Family:
    return cast(Family, import_module(LEARNED[name]))


def trained_model(name: str, scenarios: Sequence[Scenario]) -> ModelFile:
    """The model of a learned policy for these scenarios, from the cache if it is there."""
    for scenario in scenarios:
        family_of(name).check(name, scenario)
    path = cache_folder() / "models" / f"{name}-{fingerprint(name, scenarios)}.safetensors"
    with suppress(InputError, OSError):
        return read_model(path)
    notify(f"Training {name} for {scenarios[0].name}. The model is kept for next time.")
    model = family_of(name).train(name, scenarios)
    with suppress(InputError, OSError):
        write_model(model, path, force=True)
    return model


def _look_up(policy: PolicyLike, scenarios: Sequence[Scenario]) -> Recipe:
    if isinstance(policy, BasePolicy):
        return Recipe(policy.name, partial(_fresh_copy, policy), None)
    if isinstance(policy, str):
        if policy in CONSTANT:
            return Recipe(policy, partial(Constant, CONSTANT[policy]), policy)
        if policy in RULES:
            return Recipe(policy, resolve_name(RULES[policy]), policy)
        if policy in LEARNED:
            model = trained_model(policy, scenarios)
            return _from_model(policy, model, fingerprint(policy, scenarios))
    text = str(policy)
    file, _, name = text.rpartition(":")
    if file.endswith(".py"):
        build_own(path := Path(file).absolute(), name)  # so that its imports are known
        sources = sources_beside(path)
        return Recipe(name, partial(build_own, name=name), fingerprint(name, sources), sources)
    if text.endswith(".py"):
        raise InputError(f"Say which policy in {text} to run, as in {text}:MyPolicy.")
    if Path(text).is_file():
        model = read_model(Path(text), kinds=LEARNED)
        return _from_model(Path(text).stem, model, fingerprint(Path(text)))
    built_in = [*CONSTANT, *RULES, *LEARNED]
    raise InputError(f"'{text}' is neither a policy nor a model file. {suggest(text, built_in)}")


def _fresh_copy(policy: BasePolicy) -> BasePolicy:
    """So that no run inherits another's state, whichever process it is in."""
    try:
        return copy.deepcopy(policy)
    except Exception as error:
        raise raised(policy, error) from error


def _from_model(name: str, model: ModelFile, content: str) -> Recipe:
    return Recipe(name, partial(_load, model), content, metadata=dict(model.metadata))


def _load(model: ModelFile) -> BasePolicy:
    return family_of(model.kind).load(model)
