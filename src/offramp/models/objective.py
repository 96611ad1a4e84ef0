"""What policies minimise. Training, rewards, results and every model's choice follow it.

    cost = missed × [late or dropped] + delay_s × delay + energy_j × energy

A dropped task has no delay of its own, and is charged its deadline. Were it charged less, dropping
a task would be a way to be quick.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Weights(NamedTuple):
    """What a missed task, a second and a joule each cost. None is negative."""

    missed: float = 1.0
    delay_s: float = 0.0
    energy_j: float = 0.0


@dataclass(frozen=True)
class Fit:
    """How weights stand in for a user's function, which a model file cannot hold."""

    function: str  # its name, and a digest of its file
    explained: float  # the share of its variance, beyond what a task's sizes account for
    floor: float  # its mean, less that of the weighted terms


@dataclass(frozen=True)
class Objective:
    usual: Weights = field(default=Weights())
    applications: Mapping[str, Weights] = field(default_factory=dict)  # those with their own
    #: What a typical missed task costs. Training counts in this unit, so scale changes nothing.
    miss_cost: float = 1.0
    fit: Fit | None = None

    def of(self, applications: Iterable[str]) -> list[Weights]:
        return [self.applications.get(name, self.usual) for name in applications]

    def in_misses(self) -> "Objective":
        """The same preferences, with a typical miss costing 1."""

        def scaled(weights: Weights) -> Weights:
            return Weights(*(weight / self.miss_cost for weight in weights))

        return Objective(scaled(self.usual), {k: scaled(v) for k, v in self.applications.items()})

    def by_application(
        self, xp: Any, names: Iterable[str], application: Any, cost: Callable[[Weights], Any]
    ) -> Any:
        """`cost` for many tasks, each by the weights of its `application`, a place in `names`."""
        costs = cost(self.usual)
        for number, weights in enumerate(self.of(names)):
            if weights != self.usual:
                costs = xp.where(abs(application - number) < 0.5, cost(weights), costs)
        return costs


def weights_from(numbers: Any, application: int) -> Weights:
    """From `Objective.of`, flattened."""
    return Weights(
        numbers[3 * application], numbers[3 * application + 1], numbers[3 * application + 2]
    )


def counts_only_misses(weights: Weights) -> bool:
    return weights.delay_s == 0 and weights.energy_j == 0


def task_cost(weights: Weights, missed: Any, delay_s: Any, energy_j: Any) -> Any:
    """Of numbers, arrays or traced values. A term that does not count need not be known."""
    cost = weights.missed * missed
    if weights.delay_s > 0:
        cost = cost + weights.delay_s * delay_s
    if weights.energy_j > 0:
        cost = cost + weights.energy_j * energy_j
    return cost


def expected_cost(
    xp: Any, weights: Weights, risk: Any, delay_s: Any, deadline_s: Any, energy_j: Any
) -> Any:
    """Of an option with this `risk` of a miss, which would take at least the deadline."""
    if weights.delay_s > 0:
        delay_s = delay_s + risk * xp.maximum(deadline_s - delay_s, 0.0)
    return task_cost(weights, risk, delay_s, energy_j)
