"""The policy interface, in its three forms. The built-in policies use nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp.arrays import Floats, Ints, Records
from offramp.engine.graph_views import Planning
from offramp.engine.snapshot import Snapshot
from offramp.messages.errors import InputError
from offramp.models.actions import Action
from offramp.models.observation import Option, Outcome, Task
from offramp.scenario.schema import Scenario


class UnfitError(InputError):
    """A policy cannot run in a scenario. `compare` leaves it out and gives this reason."""


def never_takes(scenario: Scenario, routes: Collection[str]) -> list[str]:
    """The cautions of a policy that chooses only among `routes`."""
    others = [route for route in scenario.options if route not in routes]
    return [f"It never takes {route} while it has another option." for route in others]


class Swap(NamedTuple):
    """New weights, and the simulated time at which they go live."""

    at_s: float
    weights: Any


class BasePolicy:
    """What all three forms may have. Subclass one of the forms."""

    #: What it sees beyond one task and the broadcast, if anything. Tables mark such a policy.
    sees_more: str | None = None
    #: Set it to choose one option for all of a task graph, and not for each subtask.
    whole_tasks: bool = False
    #: Set it to have `tick` called at this period, from time 0.
    tick_period_s: float | None = None
    #: Shared by all vehicles, and changed only by a `Swap`.
    weights: Any = None
    #: Shared by all vehicles, and changed only by `overhear`.
    fleet: Any = None

    @property
    def name(self) -> str:
        return self.__dict__.get("_name") or type(self).__name__

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    def check(self, scenario: Scenario) -> None:
        """Raise `UnfitError` if the policy cannot run in this scenario."""

    def cautions(self, scenario: Scenario) -> list[str]:
        """What the user should know before trusting the policy here, as whole sentences."""
        if self.defines("overhear") and not self.overhears_in(scenario):
            return ['Its overhear is never called while observations is "client".']
        return []

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        """Get ready for a run, forgetting any earlier one. `rng` is the policy's own."""

    def hear(self, outcome: Outcome) -> None:
        """Learn of one of the vehicle's own outcomes: on arrival, or a drop at its deadline."""

    def overhear(self, outcome: Outcome) -> None:
        """Learn of any vehicle's outcome, once the telemetry is as recent as it."""

    def tick(self, snapshot: Snapshot) -> Swap | None:
        """Forecast or tune, in plain Python."""
        return None

    def in_window(self, window_s: float) -> "BasePolicy":
        """The form to run beside a batched rival. A predictor takes on that rival's staleness."""
        return self

    def told_of(self, scenario: Scenario) -> Scenario:
        """The scenario as the policy may know it: its timed changes are unannounced."""
        return scenario if self.sees_more else scenario.model_copy(update={"changes": []})

    def overhears_in(self, scenario: Scenario) -> bool:
        """Without a broadcast, no news of other vehicles arrives."""
        return self.defines("overhear") and scenario.observations != "client"

    def defines(self, hook: str) -> bool:
        """Whether a subclass has its own version of an optional method."""
        owner = next(cls for cls in type(self).__mro__ if hook in vars(cls))
        return owner.__module__ != __name__


class Policy(BasePolicy, ABC):
    """A policy in plain Python.

    With live telemetry, this one object is the central orchestrator. With aged telemetry each
    vehicle runs its own copy of it, and the copies share only `weights` and `fleet`.
    """

    @abstractmethod
    def choose(self, task: Task, options: Sequence[Option]) -> int | Action:
        """The index of an available option, of which there is always one, or an `Action`."""

    def plan(self, task: Task, options: Sequence[Option], graph: Planning) -> None:
        """Fill `graph.placement`. Without this method, `choose` is asked about each subtask."""


class CompiledPolicy(Policy):
    """A policy whose `choose`, `plan`, `hear` and `overhear` run inside the compiled loop.

    In those methods `self` has four flat arrays and nothing else: `weights` (float32) and `fleet`,
    which `start` may fill, the vehicle's own `memory`, and `scratch` (float32) for one call.
    """

    #: The estimates and telemetry that `choose` reads, if not all. The others go stale, and nothing
    #: would tell a user of a wrong list. So it is for built-in policies, whose lists are tested.
    _reads: Collection[str] | None = None
    memory_size: int = 0
    scratch_size: int = 0
    memory: Floats
    scratch: Floats


class BatchedPolicy(BasePolicy, ABC):
    """A policy that decides many tasks in one call, each from the telemetry at the window's start.

    With `window_s = 0` a batch is the tasks of one instant. A policy that lets one task's row
    sway another's choice is a central planner, and says so in `sees_more`.
    """

    window_s: float = 0.025
    whole_tasks = True

    def cautions(self, scenario: Scenario) -> list[str]:
        cautions = super().cautions(scenario)
        if self.defines("hear") and not (scenario.centralised or self.sees_more):
            cautions.append(
                "It hears every vehicle's outcomes ahead of the telemetry, which is fair only if"
                " each sways no other vehicle's choices."
            )
        return cautions

    @abstractmethod
    def choose_many(self, tasks: Records, options: Records) -> Ints | Action:
        """An available option's index for each of `tasks` (n,), given `options` (n, options)."""
