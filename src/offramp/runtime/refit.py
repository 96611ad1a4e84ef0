"""The tuner for predictors: refit each route's last layer to what really happened.

All else stays as trained, so a few hundred outcomes are enough and little is forgotten. A change
is kept only if, fitted on the older outcomes, it predicts the newest ones clearly better.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from offramp.arrays import Floats
from offramp.messages.errors import InputError
from offramp.models import foresight, networks
from offramp.models.file import ModelFile
from offramp.models.predictor import Predictor, RouteModel
from offramp.runtime.decision import Decision

FEWEST_OUTCOMES = 80
HELD_OUT = 0.25
#: The loss on the newest outcomes must fall by this many standard errors, and by this much.
STANDARD_ERRORS, LEAST_GAIN = 2.0, 0.005
#: How hard the weights are held to their trained values, in outcomes' worth of evidence.
STIFFNESS = 1.0
_LOGISTIC_STEPS = 200


def refit(model: ModelFile, decisions: Sequence[Decision]) -> ModelFile | None:
    require_predictor(model)
    predictor, tuned = Predictor.from_file(model), {}
    for route, own in predictor.routes.items():
        taken = [one for one in decisions if one.route == route and not one.trouble]
        if better := _refit_route(own, predictor.features, taken):
            tuned[route] = better
    return replace(predictor, routes={**predictor.routes, **tuned}).to_file() if tuned else None


def require_predictor(model: ModelFile) -> None:
    if model.kind == foresight.KIND:
        raise InputError(
            "foresight is tuned in the simulator. Pass tuner=offramp.SimulatorTuner(SCENARIO)."
        )


def _refit_route(
    model: RouteModel, features: Sequence[str], decisions: Sequence[Decision]
) -> RouteModel | None:
    if len(decisions) < FEWEST_OUTCOMES:
        return None
    values = np.array([decision.features(features) for decision in decisions], np.float32)
    outcomes = np.array([(decision.success, decision.delay_s) for decision in decisions], float)
    outcomes[:, 1] = np.log(np.maximum(outcomes[:, 1], 1e-5))
    scale, shift = model.tensors["output.scale"], model.tensors["output.shift"].copy()
    outputs = model.outputs(model.scores(values))

    *_, last = "", *networks.parts(model.tensors, "layer")
    weight = model.tensors[f"{last}.weight"].copy() if last else np.zeros((0, 0))
    signal = _before(last, model, values) if last else values[:, :0]
    changed = False
    for head in range(2):
        # A head that the last layer does not feed can only be shifted.
        fed = head < weight.shape[1] and scale[head] > 0
        inputs = np.c_[np.ones(len(values)), signal if fed else signal[:, :0]]
        change = _correction(inputs, outputs[:, head], outcomes[:, head], logistic=head == 0)
        shift[head] += change[0]
        if fed:
            weight[:, head] += change[1:] / scale[head]
        changed |= bool(change.any())
    tuned = {"output.shift": shift} | ({f"{last}.weight": weight} if last else {})
    return replace(model, tensors={**model.tensors, **tuned}) if changed else None


def _before(layer: str, model: RouteModel, values: Floats) -> Floats:
    """What the last layer takes in: the network's output, had that layer been the identity."""
    width = len(model.tensors[f"{layer}.weight"])
    weights = {**model.tensors, f"{layer}.weight": np.eye(width), f"{layer}.bias": np.zeros(width)}
    network = networks.fgcnn if model.kind == "fgcnn" else networks.dense
    pieces = np.array_split(values, 1 + len(values) // 256)  # to bound the memory
    return np.concatenate([network(weights, model.inputs(piece))[:, :width] for piece in pieces])


def _correction(inputs: Floats, outputs: Floats, targets: Floats, *, logistic: bool) -> Floats:
    """Weights that bring `outputs + inputs @ weights` nearer the targets, or else zeros."""
    known = np.isfinite(outputs + targets)
    inputs, outputs, targets = inputs[known], outputs[known], targets[known]
    if len(targets) < FEWEST_OUTCOMES:
        return np.zeros(inputs.shape[1])

    def losses(scores: Floats) -> Floats:
        return np.logaddexp(0, scores) - targets * scores if logistic else (scores - targets) ** 2

    older = int((1 - HELD_OUT) * len(targets))
    trial = _fit(inputs[:older], outputs[:older], targets[:older], logistic)
    gains = (losses(outputs) - losses(outputs + inputs @ trial))[older:]
    if gains.mean() <= max(STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)), LEAST_GAIN):
        return np.zeros(inputs.shape[1])
    return _fit(inputs, outputs, targets, logistic)


def _fit(inputs: Floats, outputs: Floats, targets: Floats, logistic: bool) -> Floats:
    """Ridge regression. The logistic loss takes steps by its greatest curvature, a quarter,
    since Newton's own steps overshoot when the model is both sure and wrong."""
    curvature = (0.25 if logistic else 1.0) * inputs.T @ inputs
    inverse = np.linalg.inv(curvature + STIFFNESS * np.eye(len(curvature)))
    weights = np.zeros(len(curvature))
    for _ in range(_LOGISTIC_STEPS if logistic else 1):
        scores = outputs + inputs @ weights
        predicted = (1 + np.tanh(scores / 2)) / 2 if logistic else scores
        weights -= inverse @ (inputs.T @ (predicted - targets) + STIFFNESS * weights)
    return weights
