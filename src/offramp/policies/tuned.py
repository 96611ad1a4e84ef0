"""Networks that assign tasks to units: frozen, or fine-tuned ahead of the traffic.

This module is the catalogue's `Family` for them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from offramp.arrays import Floats, Ints, Records
from offramp.arrays.streams import FIRST_TRAINING_SEED, Stream, generator
from offramp.assignment.delay import DelayModel, unsuitable
from offramp.assignment.demand import DemandModel
from offramp.assignment.qlearning import Sampling
from offramp.assignment.training import (
    best_stride,
    fine_tune,
    gather_samples,
    learn_by_imitation,
    learn_by_q,
    sample_of,
)
from offramp.engine.snapshot import Snapshot
from offramp.engine.wiring import layout_of
from offramp.forecast.following import CarFollowing
from offramp.forecast.scene import Forecaster, Persistence
from offramp.messages.errors import InputError
from offramp.models.cycles import SAMPLING_KIND, unit_costs
from offramp.models.file import ModelFile
from offramp.models.networks import Weights, parts
from offramp.policies.base import Swap, UnfitError
from offramp.policies.planners import Planner
from offramp.policies.training_range import TrainingRange, settings_beyond_layout
from offramp.scenario.fingerprints import versions
from offramp.scenario.schema import Scenario


class Dqn(Planner):
    """Each task takes the unit with the highest Q."""

    sees_more: str | None = "how many of a cycle's tasks are near each unit"
    #: Of its model file, if it came from one.
    metadata: Mapping[str, Any] = {}

    def __init__(self, weights: Weights) -> None:
        self.weights = weights

    def check(self, scenario: Scenario) -> None:
        super().check(scenario)
        *_, heads = parts(self.weights, "layer")
        if (units := len(self.weights[f"{heads}.bias"])) != len(scenario.sites):
            raise UnfitError(
                f"{self.name} was trained for {units} units, and {scenario.name} has"
                f" {len(scenario.sites)}. Train it for this scenario."
            )

    def cautions(self, scenario: Scenario) -> list[str]:
        trained = TrainingRange(self.metadata.get("layout"), self.metadata.get("settings"))
        cautions = super().cautions(scenario)
        if any(self.metadata.get(key, own) != own for key, own in _units_of(scenario).items()):
            cautions.append("It was trained for other units, or for these in other places.")
        return cautions + trained.cautions(scenario, ("servers", "links", "tasks"))

    def costs(self, tasks: Records, distance_m: Floats) -> Floats:
        sizes = tasks["upload_kb"], tasks["work_gi"]
        return unit_costs(self.weights, self.model.nominal, distance_m, *sizes)

    def assign(self, tasks: Records, distance_m: Floats) -> Ints:
        return self.costs(tasks, distance_m).argmin(axis=1)


class Imitation(Dqn):
    """Draws each task's unit from a classifier's chances, so that like tasks do not herd."""

    def assign(self, tasks: Records, distance_m: Floats) -> Ints:
        costs = self.costs(tasks, distance_m)
        return (costs - self.rng.gumbel(size=costs.shape)).argmin(axis=1)


@dataclass(frozen=True)
class Tuning:
    sampling: Sampling = field(default_factory=Sampling)
    steps: int = 300  # the paper's F
    period_s: float = 0.5  # the simulated time that one fine-tuning takes
    forecaster: Forecaster = field(default_factory=CarFollowing)
    #: Multiples of the change in weights to try on the forecast cycle. The paper has only 1.
    strides: tuple[float, ...] = (1.0, 0.5, 1.5, 0.25, 2.0)


AS_WRITTEN = Tuning(Sampling(learn_from_losses=False), strides=(1.0,))


class FineTuned(Dqn):
    """Tunes a copy of the network on a forecast while the live one decides, then swaps them.

    The copy is live from one period ahead to two, so the forecast is for the middle of that.
    """

    sees_more: str | None = "everyone's position, and how many tasks are near each unit"

    def __init__(self, weights: Weights, tuning: Tuning | None = None) -> None:
        super().__init__(weights)
        self.tuning = tuning or Tuning()
        self.tick_period_s = self.tuning.period_s

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        super().start(scenario, rng)
        self._demand, self._newest = DemandModel(scenario, self.model, rng), self.weights

    def tick(self, snapshot: Snapshot) -> Swap | None:
        tuning, live_s = self.tuning, snapshot.time_s + self.tuning.period_s
        scene = self._demand.scene(snapshot.vehicles, snapshot.pedestrians)
        horizon_s = live_s + tuning.period_s / 2 - snapshot.taken_s
        cycle = self._demand.cycle(tuning.forecaster.predict(scene, horizon_s))
        if not len(cycle.work_gi):
            return None
        sample = sample_of(cycle, self.model.nominal)
        tuned = fine_tune(self._newest, [sample], tuning.sampling, tuning.steps, self.rng)
        self._newest = best_stride(self._newest, tuned, sample, tuning.strides)
        return Swap(live_s, self._newest)


KINDS: dict[str, Callable[[Weights], Dqn]] = {
    "dqn": Dqn,
    SAMPLING_KIND: Imitation,
    "fine-tuned": FineTuned,
    "fine-tuned-no-forecast": partial(FineTuned, tuning=Tuning(forecaster=Persistence())),
    "fine-tuned-as-written": partial(FineTuned, tuning=AS_WRITTEN),
}


def check(name: str, scenario: Scenario) -> None:
    if reason := unsuitable(scenario):
        raise UnfitError(reason)


def train(name: str, scenarios: Sequence[Scenario]) -> ModelFile:
    """`imitation` sees crowds. The rest share one network that never has, as in the paper."""
    if len({len(scenario.sites) for scenario in scenarios}) > 1:
        raise UnfitError(f"One {name} network cannot serve different numbers of units.")
    rng, imitating = generator(FIRST_TRAINING_SEED, Stream.TUNING), name == SAMPLING_KIND
    samples = gather_samples(scenarios, rng, crowds=imitating)
    weights = (learn_by_imitation if imitating else learn_by_q)(samples, rng)
    nominal = DelayModel(scenarios[0]).nominal
    metadata = {
        "nominal": {key: np.asarray(value).tolist() for key, value in nominal._asdict().items()},
        "scenario": scenarios[0].name,
        **_units_of(scenarios[0]),
        "layout": layout_of(scenarios[0]).to_json(),
        "settings": settings_beyond_layout(scenarios),
        "saw_crowds": imitating,
        "simulated_tasks": sum(len(sample.states) for sample in samples),
        "versions": versions(),
    }
    return ModelFile(name, weights, metadata)


def load(model: ModelFile) -> Dqn:
    if "layer0.weight" not in model.tensors:
        raise InputError(f"This {model.kind} model holds no network. Train it again.")
    policy = KINDS[model.kind](model.tensors)
    policy.metadata = model.metadata
    return policy


def _units_of(scenario: Scenario) -> dict[str, list[Any]]:
    """A network has an output for each unit, in this order."""
    sites = scenario.sites
    return {"units": [one.id for one in sites], "places_m": [[one.x_m, one.y_m] for one in sites]}
