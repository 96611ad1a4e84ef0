"""Algorithm 1 over small dense networks, for kernels: all the routes in one flat array.

The array starts with the place of each route's network, or 0 if it has none, and each
application's weights. A network is a run of blocks, each its length and then its numbers: where
each input comes from; the inputs' scaling; the number of hidden layers; each one's biases and
weights; and the two heads' biases and weights.
"""

import math
from collections.abc import Sequence

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.kernels import inline, inline_vectorised
from offramp.models import scalars
from offramp.models.costs import MASKED, ranked
from offramp.models.features import OBSERVABLE, observed
from offramp.models.file import Tensors
from offramp.models.inputs import SCALING, compress, standardised
from offramp.models.networks import parts
from offramp.models.objective import Weights, weights_from
from offramp.models.observation import MAX_ROUTES, Option, Route, Task, route_names
from offramp.models.predictor import Predictor, predicted_cost
from offramp.policies.choices import inline_costs
from offramp.scenario.schema import Scenario

#: Inputs are padded to this many, which fill a vector register or two.
_LANES = 16
#: The widest layer, and the most inputs, that `scratch` has room for.
_WIDEST = 1024
SCRATCH_SIZE = 3 * _WIDEST

inline_costs(observed, compress, standardised, predicted_cost)


def is_dense(predictor: Predictor) -> bool:
    models = predictor.routes.values()
    return all("layer0.weight" in model.tensors and model.kind != "fgcnn" for model in models)


def flatten(predictor: Predictor, scenario: Scenario, weights: Sequence[Weights]) -> Floats:
    places, networks = np.r_[np.zeros(MAX_ROUTES), np.ravel(weights)], list[Floats]()
    for index, route in enumerate(route_names(scenario.options)):
        if model := predictor.routes.get(route):
            places[index] = len(places) + sum(map(len, networks))
            networks += [
                np.r_[part.size, part.ravel()] for part in _blocks(predictor, model.tensors)
            ]
    return np.concatenate([places, *networks], dtype=np.float32)


def _blocks(predictor: Predictor, tensors: Tensors) -> list[Floats]:
    features = len(predictor.features)
    padding = -features % _LANES

    def by_input(weight: Floats) -> Floats:
        """Telemetry is never missing, so the weights of the flags for that are left out."""
        return np.pad(weight[:features], ((0, padding), (0, 0)))

    sources = np.pad([OBSERVABLE.index(name) for name in predictor.features], (0, padding))
    scaling = [np.pad(tensors[f"input.{name}"], (0, padding), "edge") for name in SCALING]
    layers = [
        (tensors[f"{name}.bias"], tensors[f"{name}.weight"]) for name in parts(tensors, "layer")
    ]
    layers[0] = (layers[0][0], by_input(layers[0][1]))
    bias, weight = layers.pop()
    direct: Floats = np.zeros((features + padding, 1))
    if "linear.weight" in tensors:
        bias, weight = np.r_[bias, tensors["linear.bias"]], np.pad(weight, ((0, 0), (0, 1)))
        direct = by_input(tensors["linear.weight"])
    scale, shift = tensors["output.scale"], tensors["output.shift"]
    hidden = [block for biases, weights in layers for block in (biases, weights.T)]
    heads = [bias * scale + shift, (weight * scale).T, direct * scale[1]]
    return [sources, np.array(scaling), np.array([len(layers)]), *hidden, *heads]


@inline
def choose_dense(weights: Floats, scratch: Floats, task: Task, options: Sequence[Option]) -> int:
    """As `BatchedPredictive.choose_many`, for one task."""
    objective, cheapest, least = weights_from(weights[MAX_ROUTES:], task.application), -1, MASKED
    for index in range(len(options)):
        option = options[index]
        if option.available:
            log_odds, log_delay = _predict(weights, scratch, task, option)
            declines = 1.0 if option.route == Route.DECLINE else 0.0
            its = predicted_cost(
                scalars, objective, log_odds, log_delay, task.deadline_s, option.energy_j, declines
            )
            cost = ranked(scalars, its, option.available)
            if cost < least:
                cheapest, least = index, cost
    return cheapest


@inline
def _predict(flat: Floats, scratch: Floats, task: Task, option: Option) -> tuple[float, float]:
    """The log odds of success and the logarithm of the delay."""
    place = int(flat[option.route])
    if place == 0:
        return math.nan, math.nan
    sources, rest = _next_block(flat[place:])
    inputs, values = scratch[: len(sources)], observed(task, option)
    for index in range(len(inputs)):
        inputs[index] = values[int(sources[index])]
    scaling, rest = _next_block(rest)
    _scale(inputs, scaling)

    depth, rest = _next_block(rest)
    signal = inputs
    for layer in range(int(depth[0])):
        biases, rest = _next_block(rest)
        weights, rest = _next_block(rest)
        outputs = scratch[_WIDEST * (1 + layer % 2) :][: len(biases)]
        for row in range(len(outputs)):
            outputs[row] = max(biases[row] + _dot(weights, row, signal), np.float32(0))
        signal = outputs

    biases, rest = _next_block(rest)
    weights, rest = _next_block(rest)
    direct, _ = _next_block(rest)
    log_delay = biases[1] + _dot(weights, 1, signal) + _dot(direct, 0, inputs)
    return np.float64(biases[0] + _dot(weights, 0, signal)), np.float64(log_delay)


@inline_vectorised
def _scale(inputs: Floats, scaling: Floats) -> None:
    n = len(inputs)
    low, high, median = scaling, scaling[n:], scaling[2 * n :]
    spread, mean, deviation = scaling[3 * n :], scaling[4 * n :], scaling[5 * n :]
    for i in range(n):
        its = low[i], high[i], median[i], spread[i], mean[i], deviation[i]
        inputs[i] = standardised(np, inputs[i], its)


@inline_vectorised
def _dot(matrix: Floats, row: int, vector: Floats) -> float:
    weights, total = matrix[row * len(vector) :], np.float32(0)
    for index in range(len(vector)):
        total += weights[index] * vector[index]
    return total  # type: ignore[return-value]


@inline
def _next_block(rest: Floats) -> tuple[Floats, Floats]:
    end = 1 + int(rest[0])
    return rest[1:end], rest[end:]
