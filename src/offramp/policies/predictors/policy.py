"""Predict each option's success and delay, then choose: the first paper's Algorithm 1."""

from collections.abc import Sequence

import numpy as np

from offramp.arrays import Floats, Ints, Records
from offramp.arrays.kernels import lean_kernel
from offramp.learning.accelerated import accelerated
from offramp.models.costs import ranked
from offramp.models.features import FEATURES_UNDER, OBSERVABLE, observed_many
from offramp.models.layout import Layout
from offramp.models.objective import Objective
from offramp.models.observation import Option, Route, Task, route_names
from offramp.models.predictor import Predictor, predicted_cost
from offramp.policies.base import BasePolicy, BatchedPolicy, CompiledPolicy, UnfitError, never_takes
from offramp.policies.objectives import function_of, objective_cautions
from offramp.policies.predictors.dense import SCRATCH_SIZE, choose_dense, flatten, is_dense
from offramp.policies.training_range import TrainingRange
from offramp.scenario.schema import Scenario

_UNSEEN_UNDER = {
    observations: set(FEATURES_UNDER["both"]) - {*features, "idle_delay_s"}
    for observations, features in FEATURES_UNDER.items()
}


def predictive_policy(predictor: Predictor, window_s: float | None = None) -> BasePolicy:
    """Small networks decide each task inside the loop, and other models decide in batches.

    Given `window_s`, small networks too decide in batches, so that a comparison is of the models
    and not of how fresh their telemetry is.
    """
    if is_dense(predictor) and window_s is None:
        return CompiledPredictive(predictor)
    return BatchedPredictive(predictor, BatchedPolicy.window_s if window_s is None else window_s)


class Predictive(BasePolicy):
    whole_tasks = True  # as its history was gathered

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.name = predictor, predictor.kind
        self._trained = TrainingRange(predictor.layout, predictor.card.get("settings"))

    def check(self, scenario: Scenario) -> None:
        if lacking := [name for name in self.predictor.features if name not in OBSERVABLE]:
            raise UnfitError(
                f"The model {self.name} needs {', '.join(lacking)}, which the simulator does not "
                f"measure. Train it with --features from: {', '.join(OBSERVABLE)}."
            )
        if not set(scenario.options) & set(self.predictor.routes):
            raise UnfitError(
                f"The model {self.name} knows the routes {', '.join(self.predictor.routes)}, and "
                f"{scenario.name} offers {', '.join(scenario.options)}. Train it on those."
            )
        unseen = set(self.predictor.features) & _UNSEEN_UNDER[scenario.observations]
        if unseen and scenario.observations not in self._trained.observations:
            raise UnfitError(
                f"The model {self.name} relies on {', '.join(sorted(unseen))}, which say nothing "
                f'while observations is "{scenario.observations}". Set it to "both", or train a '
                "model on this scenario."
            )

    def cautions(self, scenario: Scenario) -> list[str]:
        cautions = never_takes(scenario, self.predictor.routes) + self._trained.cautions(scenario)
        if "load" not in self._trained and (names := self._far_outside(scenario)):
            cautions.append(
                f"{scenario.name} is far outside what it was trained on, in {', '.join(names)}, "
                "so its predictions there are guesses."
            )
        return cautions + objective_cautions(self._followed(scenario), scenario)

    def _followed(self, scenario: Scenario) -> Objective:
        """Predictions serve any weights. For a function there are only those fitted in training."""
        if not function_of(scenario):
            return scenario.weights
        layout = self.predictor.layout
        return Layout.from_json(layout).objective if layout else Objective()

    def _far_outside(self, scenario: Scenario) -> list[str]:
        """For a model that knows its history's range, but not the settings behind it."""
        predictor = self.predictor
        nominal = [
            {"vehicles": scenario.vehicles, **application.model_dump()}
            for application in scenario.applications.values()
        ]
        values = np.array(
            [[row.get(name) for name in predictor.features] for row in nominal], float
        )
        far = np.all([model.far_outside(values) for model in predictor.routes.values()], axis=0)
        names = np.array(predictor.features)[far.any(axis=0)].tolist()
        loads = predictor.card.get("loads", [1.0])
        return names if 0.5 * min(loads) <= scenario.load <= 1.25 * max(loads) else [*names, "load"]


class CompiledPredictive(Predictive, CompiledPolicy):
    scratch_size = SCRATCH_SIZE

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        weights = self._followed(scenario).in_misses().of(scenario.applications)
        self.weights = flatten(self.predictor, scenario, weights)
        counts_energy = any(one.energy_j for one in weights)
        self._reads = (*self.predictor.features, *["energy_j"] * counts_energy)

    def in_window(self, window_s: float) -> BasePolicy:
        return BatchedPredictive(self.predictor, window_s)

    def choose(self, task: Task, options: Sequence[Option]) -> int:
        return choose_dense(self.weights, self.scratch, task, options)


class BatchedPredictive(Predictive, BatchedPolicy):
    def __init__(self, predictor: Predictor, window_s: float) -> None:
        super().__init__(predictor)
        self.window_s = window_s

    def in_window(self, window_s: float) -> BasePolicy:
        return BatchedPredictive(self.predictor, window_s)

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self._objective, self._names = self._followed(scenario).in_misses(), scenario.applications
        self._routes = route_names(scenario.options)
        if is_dense(self.predictor):
            self.weights = flatten(self.predictor, scenario, self._objective.of(self._names))
        self._models = {route: accelerated(one) for route, one in self.predictor.routes.items()}

    def choose_many(self, tasks: Records, options: Records) -> Ints:
        if self.weights is not None:
            choices = np.empty(len(tasks), np.int64)
            scratch = np.empty(SCRATCH_SIZE, np.float32)
            _choose_each(self.weights, scratch, np.asarray(tasks), np.asarray(options), choices)
            return choices
        options = np.asarray(options)  # whose fields are quicker to read
        values = observed_many(tasks, options, self.predictor.features)
        available, routes = options["available"], options["route"]
        outputs = np.full((*options.shape, 2), np.nan)
        for index, route in enumerate(self._routes):
            model, asked = self._models.get(route), available & (routes == index)
            if model and asked.any():
                outputs[asked] = model.outputs(model.scores(values[asked]))
        each = np.asarray(tasks)[:, None]
        declines = (routes == Route.DECLINE) * 1.0
        known = (
            outputs[:, :, 0],
            outputs[:, :, 1],
            each["deadline_s"],
            options["energy_j"],
            declines,
        )
        costs = self._objective.by_application(
            np, self._names, each["application"], lambda own: predicted_cost(np, own, *known)
        )
        return ranked(np, costs, available).argmin(axis=1)


@lean_kernel
def _choose_each(
    weights: Floats, scratch: Floats, tasks: Records, options: Records, choices: Ints
) -> None:
    for row in range(len(tasks)):
        choices[row] = choose_dense(weights, scratch, tasks[row], options[row])
