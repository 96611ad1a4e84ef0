"""From what a user calls a policy to one that can run, training it first if need be."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from importlib import import_module
from os import PathLike
from os.path import isfile
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol, TypeAlias, cast

from offramp.files.inputs import cache_folder
from offramp.messages.errors import InputError, suggest
from offramp.messages.progress import notify
from offramp.models.file import ModelFile, read_model, write_model
from offramp.models.observation import ROUTE_NAMES
from offramp.policies.arguments import Arguments, split_call
from offramp.policies.base import BasePolicy
from offramp.policies.mistakes import raised
from offramp.policies.own.isolation import TURN, Statics, is_users, seeded
from offramp.policies.own.loader import OwnCode, build_in, make_policy, read_own_code
from offramp.policies.rules import Constant
from offramp.scenario.fingerprints import Inputs, fingerprint
from offramp.scenario.schema import Scenario

PolicyLike: TypeAlias = str | Path | BasePolicy | type[BasePolicy]

#: Policies that keep to one route. Where a task has a choice of units, they take the nearest.
CONSTANT = {route: route for route in ROUTE_NAMES} | {"nearest": "edge"}
#: The other policies that need no training.
RULES = {
    "foresight-general": "offramp.policies.foresight.live:General",
    "random": "offramp.policies.rules:Random",
    "least-delay": "offramp.policies.rules:LeastDelay",
    "whole-task": "offramp.policies.rules:WholeTask",
    "heft": "offramp.policies.graphs.heft:Heft",
    "planner": "offramp.policies.graphs.planner:Planner",
    "moving-average": "offramp.policies.edgecloudsim:MovingAverage",
    "bandit": "offramp.policies.edgecloudsim:Bandit",
    "game": "offramp.policies.edgecloudsim:Game",
    "optimal": "offramp.policies.planners:Optimal",
    "q-learning": "offramp.policies.planners:QLearning",
}
#: Learned policies, which are also the kinds of model file, and the `Family` module of each.
LEARNED = {
    "foresight": "offramp.policies.foresight.training",
    "lyapunov": "offramp.policies.lyapunov.tuning",
    "ppo": "offramp.policies.ppo.policy",
    **dict.fromkeys(("svm", "mlp", "dmnet", "fgcnn", "best"), "offramp.policies.predictors.family"),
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
class PolicyFactory:
    """How to make a fresh policy, in any process."""

    name: str
    source: Callable[[], BasePolicy] | OwnCode | BasePolicy
    content: str | None  # a digest of all that decides its behaviour, if that can be known
    metadata: dict[str, Any] | None = None  # of its model file
    cautions: dict[str, list[int]] = field(default_factory=dict)  # the scenarios that each is for
    file: Path | None = None  # the model file, if the user gave one

    def build(self) -> BasePolicy:
        """A policy to look at. One from a user's file must be run inside `fresh`."""
        with self.fresh(0) as policy:
            return policy

    @contextmanager
    def fresh(self, seed: int) -> Iterator[BasePolicy]:
        """A policy for one run, which inherits nothing from another, whichever process it is in."""
        with ExitStack() as stack:
            if isinstance(self.source, OwnCode):
                module = stack.enter_context(self.source.fresh())
                stack.enter_context(seeded(seed))
                policy = build_in(module, self.source.name, self.source.arguments)
            elif isinstance(self.source, BasePolicy):
                if is_users(type(self.source).__module__):
                    stack.enter_context(TURN)
                    stack.enter_context(Statics(type(self.source), self.source).copied())
                    stack.enter_context(seeded(seed))
                policy = _copy_of(self.source)
            else:
                policy = self.source()
            policy.name = self.name
            yield policy


def each_policy(policy: PolicyLike) -> list[PolicyLike]:
    """A class as an object of it, and a sweep of arguments as the text of each case."""
    if isinstance(policy, type):
        return [make_policy(policy, policy.__name__, Arguments())]
    if not isinstance(policy, str | PathLike | BasePolicy):
        raise InputError(
            f"{policy!r:.60} is not a policy. Give a name, a file, or a subclass of offramp.Policy."
        )
    called, cases = _split(policy) if isinstance(policy, str) else ("", [])
    return [f"{called}{arguments}" for arguments in cases] or [policy]


def one_policy(policy: PolicyLike) -> PolicyLike:
    first, *others = each_policy(policy)
    if others:
        raise InputError(f"{policy} is {1 + len(others)} policies. Give one, or use compare.")
    return first


def factories_for(policy: PolicyLike, scenarios: Sequence[Scenario]) -> list[PolicyFactory]:
    """One for each scenario. It is the same one, unless a model is trained for each objective."""
    groups = defaultdict(list)
    for number, scenario in enumerate(scenarios):
        groups[repr(scenario.objective) if needs_training(policy) else ""].append(number)
    found: dict[int, PolicyFactory] = {}
    cautions: dict[str, list[int]] = {}  # which they all share
    for numbers in groups.values():
        factory = factory_for(policy, [scenarios[number] for number in numbers])
        for text, at in factory.cautions.items():
            cautions.setdefault(text, []).extend(numbers[place] for place in at)
        found |= dict.fromkeys(numbers, replace(factory, cautions=cautions))
    return [found[number] for number in range(len(scenarios))]


def factory_for(policy: PolicyLike, scenarios: Sequence[Scenario]) -> PolicyFactory:
    """Raises `UnfitError` if the policy does not fit every one of the scenarios."""
    factory = _look_up(policy := one_policy(policy), scenarios)
    with nullcontext(policy) if isinstance(policy, BasePolicy) else factory.fresh(0) as built:
        told = [built.told_of(scenario) for scenario in scenarios]
        try:
            for scenario in told:
                built.check(scenario)
            for number, scenario in enumerate(told):
                for caution in dict.fromkeys(built.cautions(scenario)):
                    factory.cautions.setdefault(caution, []).append(number)
        except Exception as error:
            raise raised(built, error) from error
    return factory


def needs_training(policy: PolicyLike) -> bool:
    return isinstance(policy, str) and policy in LEARNED


def family_of(name: str) -> Family:
    return cast(Family, import_module(LEARNED[name]))


def trained_model(name: str, scenarios: Sequence[Scenario]) -> ModelFile:
    """The model of a learned policy for these scenarios, from the cache if it is there."""
    for scenario in scenarios:
        family_of(name).check(name, scenario)
    inputs = Inputs(scenarios)
    path = cache_folder() / "models" / f"{name}-{fingerprint(name, scenarios)}.safetensors"
    with suppress(InputError, OSError):
        return read_model(path)
    notify(f"Training {name} for {scenarios[0].name}. The model is kept for next time.")
    model = family_of(name).train(name, scenarios)
    inputs.confirm_named()
    with suppress(InputError, OSError):
        write_model(model, path, force=True)
    return model


def _look_up(policy: PolicyLike, scenarios: Sequence[Scenario]) -> PolicyFactory:
    if isinstance(policy, BasePolicy):
        return PolicyFactory(policy.name, policy, None)
    built_in = [*CONSTANT, *RULES, *LEARNED]
    tiers = [name for scenario in scenarios for name in scenario.tiers]
    text, (arguments, *_) = _split(str(policy))
    if isinstance(policy, str):
        if text in RULES and text not in tiers:
            maker = partial(make_policy, resolve_name(RULES[text]), text, arguments)
            return PolicyFactory(policy, maker, policy)
        if text != policy and text in (*built_in, *tiers):
            raise InputError(f"{text} takes no arguments. Leave out {arguments}.")
        if policy in tiers and policy in built_in:
            raise InputError(f"'{policy}' is both a tier and a built-in policy. Rename the tier.")
        if policy in CONSTANT:
            return PolicyFactory(policy, partial(Constant, CONSTANT[policy]), policy)
        if policy in LEARNED:
            return _from_model(policy, trained_model(policy, scenarios))
        if policy in tiers:
            return PolicyFactory(policy, partial(Constant, policy), policy)
    file, _, name = text.rpartition(":")
    if file.endswith(".py"):
        code = read_own_code(Path(file).absolute(), name, arguments)
        return PolicyFactory(f"{name}{arguments}", code, f"{code.content}:{name}{arguments}")
    if text.endswith(".py"):
        raise InputError(f"Say which policy in {text} to run, as in {text}:MyPolicy.")
    if Path(text).is_file():
        model = read_model(path := Path(text), kinds=LEARNED)
        return replace(_from_model(path.stem, model), file=path.absolute())
    names = dict.fromkeys([*built_in, *tiers])
    raise InputError(f"'{text}' is neither a policy nor a model file. {suggest(text, names)}")


def _split(text: str) -> tuple[str, list[Arguments]]:
    """A model file may have brackets in its name."""
    return (text, [Arguments()]) if isfile(text) else split_call(text)  # noqa: PTH113


def _copy_of(policy: BasePolicy) -> BasePolicy:
    try:
        return copy.deepcopy(policy)
    except Exception as error:
        raise raised(policy, error) from error


def _from_model(name: str, model: ModelFile) -> PolicyFactory:
    content = sha256(model.to_bytes()).hexdigest()
    return PolicyFactory(name, partial(_load, model), content, metadata=dict(model.metadata))


def _load(model: ModelFile) -> BasePolicy:
    return family_of(model.kind).load(model)
