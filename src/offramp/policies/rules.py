"""Fixed rules: the baselines that every learned policy has to beat."""

from collections.abc import Sequence

import numpy as np

from offramp.models.actions import Action
from offramp.models.observation import Option, Route, Task, route_names
from offramp.policies.base import CompiledPolicy, UnfitError
from offramp.policies.choices import least, sample
from offramp.scenario.schema import Scenario

#: Costs that put a constant policy's own route first, then the cellular link, then the rest.
_NOT_OWN, _NOT_CELLULAR = 1e8, 1e9


def idle_estimates(scenario: Scenario) -> list[str]:
    """The caution of a rule that goes by estimated delays."""
    blind = 'It sees no queues while observations is "client", and chooses as on an idle network.'
    return [blind] if scenario.observations == "client" else []


class Rule(CompiledPolicy):
    """A compiled policy with a number of scratch for each option."""

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self.scratch_size = len(scenario.option_routes)


class Random(Rule):
    """Any available option, with equal chances."""

    _reads = ()

    def choose(self, task: Task, options: Sequence[Option]) -> int:
        self.scratch[:] = 1
        return sample(options, self.scratch, task.draw)


class Constant(Rule):
    """Always one route, by the nearest unit. Without coverage, the cellular link."""

    _reads, whole_tasks = (), True

    def __init__(self, route: str) -> None:
        self._route = route

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        super().start(scenario, rng)
        self.weights = [route_names(scenario.options).index(self._route)]

    def check(self, scenario: Scenario) -> None:
        if self._route not in scenario.options:
            raise UnfitError(f"{scenario.name} has no option {self._route}. Add it to options.")

    def choose(self, task: Task, options: Sequence[Option]) -> int:
        for index in range(len(options)):
            option = options[index]
            otherwise = _NOT_OWN if option.route == Route.CLOUD_CELL else _NOT_CELLULAR
            self.scratch[index] = (
                option.distance_m if option.route == self.weights[0] else otherwise
            )
        return least(options, self.scratch)


class LeastDelay(Rule):
    """The option whose delay, estimated from the telemetry, is least."""

    _reads: tuple[str, ...] = ("delay_s",)

    def cautions(self, scenario: Scenario) -> list[str]:
        return idle_estimates(scenario)

    def choose(self, task: Task, options: Sequence[Option]) -> int | Action:
        for index in range(len(options)):
            self.scratch[index] = options[index].delay_s
        return least(options, self.scratch)


class WholeTask(LeastDelay):
    """As `LeastDelay`, with one option for all of a graph."""

    whole_tasks = True
