"""A trained actor as a policy. This module is the catalogue's `Family` for it."""

from collections.abc import Sequence

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from offramp.arrays import Floats
from offramp.arrays.kernels import compile_as, inline
from offramp.models.actions import QUANTITIES, UNSET, Action
from offramp.models.agent_view import EXTRAS, View
from offramp.models.file import ModelFile
from offramp.models.layout import Layout
from offramp.models.observation import Option, Task
from offramp.policies.agent_inputs import read_fields
from offramp.policies.base import CompiledPolicy, never_takes
from offramp.policies.choices import sample
from offramp.policies.objectives import objective_cautions
from offramp.policies.ppo.network import (
    encode,
    flat_size,
    flatten,
    output,
    range_table,
    scratch_size,
    set_quantity,
    weigh,
)
from offramp.policies.training_range import TrainingRange
from offramp.runtime.loader import understanding
from offramp.scenario.schema import Scenario

_EXTRAS, _QUANTITIES = len(EXTRAS), len(QUANTITIES)


class PpoPolicy(CompiledPolicy):
    """Draws an option by the actor's chances, so that vehicles do not herd.

    Its weights are the length of an observation, the extras that are shown, their scales, whether
    it knows each option's route, and the actor. `fleet` has the quantities' ranges, which need
    double precision.
    """

    def __init__(self, model: ModelFile) -> None:
        self._actor, about = model.tensors, model.metadata
        self._routes, self._ranges = about["routes"], about["actions"]
        self._fields = about["fields"]["task"], about["fields"]["option"]
        self._objective = Layout.from_json(about["layout"]).objective
        self._trained = TrainingRange(about["layout"], about["settings"])
        view, shapes = self._view(1), [len(self._actor[f"{k}.weight"]) for k in ("task", "option")]
        # Compiled code checks no bounds.
        if shapes != [len(view.of_task), len(view.of_option)]:
            raise ValueError("its weights are not for the fields that it names")
        flat = flatten(self._actor, range(len(self._routes)))
        if len(flat) != flat_size(view, len(self._routes), len(range_table(self._ranges)) // 3):
            raise ValueError("its layers are of other sizes")

    def check(self, scenario: Scenario) -> None:
        self._trained.check(self.name, scenario)

    def cautions(self, scenario: Scenario) -> list[str]:
        cautions = never_takes(scenario, self._routes) + self._trained.cautions(scenario)
        if scenario.offered_ranges != self._ranges:
            cautions.append("It was trained with other continuous actions, or other ranges.")
        return cautions + objective_cautions(self._objective, scenario)

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        view, routes = self._view(len(scenario.option_routes)), scenario.option_routes
        known = [route in self._routes for route in routes]
        rows = [self._routes.index(route) if route in self._routes else 0 for route in routes]
        self.weights = np.r_[
            len(view.names), view.shown, view.scales, known, flatten(self._actor, rows)
        ]
        offered = dict(zip(QUANTITIES, scenario.action_ranges.T, strict=True))
        self.fleet = range_table(
            {k: np.array(v).clip(*offered[k]) for k, v in self._ranges.items()}
        )
        self.scratch_size = 2 * _QUANTITIES + len(view.names) + 2 * view.options
        self.scratch_size += scratch_size(view)

    def choose(self, task: Task, options: Sequence[Option]) -> Action:
        size, count = int(self.weights[0]), len(options)
        shown, rest = _part(self.weights[1:], _EXTRAS)
        scales, rest = _part(rest, size)
        known, actor = _part(rest, count)
        doubles, scratch = _part(self.scratch, 2 * _QUANTITIES)
        observation, scratch = _part(scratch, size)
        odds, scratch = _part(scratch, count)
        mask, scratch = _part(scratch, count)

        read_fields(task, options, shown, scales, observation)
        for index in range(size):
            observation[index] = np.log(observation[index])
        for index in range(count):
            mask[index] = options[index].available and known[index] > 0
        encode(actor, observation, count, scratch)
        if not weigh(actor, scratch, mask, odds) > 0:  # only routes that it never met are open
            odds[:] = 1
        choice = sample(options, odds, task.draw)
        values = doubles.view(np.float64)
        values[:] = UNSET
        for nth in range(len(self.fleet) // 3):
            set_quantity(self.fleet, nth, output(actor, scratch, choice, 1 + nth), values)
        return Action(choice, *_as_tuple(values))

    def _view(self, options: int) -> View:
        return View(options, [name for names in self._fields for name in names])


def check(name: str, scenario: Scenario) -> None:
    """It fits every scenario."""


def train(name: str, scenarios: Sequence[Scenario]) -> ModelFile:
    # Running a stored model needs none of the training libraries.
    from offramp.learning.settings import Ppo
    from offramp.policies.ppo.training import train_ppo

    return train_ppo(scenarios, Ppo())


def load(model: ModelFile) -> PpoPolicy:
    with understanding(model):
        return PpoPolicy(model)


def _as_tuple(values: Floats) -> tuple[float, ...]:
    return tuple(values)


compile_as(_as_tuple, lambda values: to_fixed_tuple(values, _QUANTITIES))


@inline
def _part(flat: Floats, size: int) -> tuple[Floats, Floats]:
    return flat[:size], flat[size:]
