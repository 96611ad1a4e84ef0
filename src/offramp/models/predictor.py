"""A trained predictor: for each route, the chance of success and the delay to expect."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from offramp.arrays import Bools, Floats, Ints
from offramp.messages.errors import InputError
from offramp.models import networks
from offramp.models.costs import bounded_exp, chance, ranked
from offramp.models.file import ModelFile, Tensors, read_model, write_model
from offramp.models.inputs import binned, scaled
from offramp.models.networks import Array
from offramp.models.objective import Weights, counts_only_misses, expected_cost

KINDS = ("dmnet", "fgcnn", "svm", "mlp")
#: Not a model of its own: for each route, whichever of `KINDS` does best on validation rows.
BEST = "best"
#: A chance of a tenth. Below it a task is given up, where that is an option.
HOPELESS_LOG_ODDS = -2.1972
#: A route with too few rows to learn from predicts the same for every task.
CONSTANT = "constant"
#: A user's own classifier and regressor.
OWN = "own"

#: A value is far outside training when it passes the trained range by this share of that range.
FAR = 0.25

_SCORERS: dict[str, Callable[[Tensors, Any], Floats]] = {
    "dmnet": networks.dense,
    "mlp": networks.dense,
    CONSTANT: networks.dense,
    "svm": networks.support_vectors,
    "fgcnn": networks.fgcnn,
}
_ROWS_AT_ONCE = 1024  # bounds the memory that a long table takes


class Prediction(NamedTuple):
    success: Floats
    #: The median delay if the task finishes. NaN if the route's history had no delays.
    delay_s: Floats


@dataclass(frozen=True, eq=False)
class RouteModel:
    """One route's model. Its two scores, times `output.scale` plus `output.shift`, are the log
    odds of success and the logarithm of the delay."""

    kind: str
    tensors: Tensors
    #: Gives the scores, for a model that is more than its tensors.
    scorer: Callable[[Tensors, Any], Floats] | None = None

    def inputs(self, values: Array) -> Array:
        return (binned if self.kind == "fgcnn" else scaled)(self.tensors, values)

    def scores(self, values: Floats) -> Floats:
        values = np.asarray(values, np.float32)
        scores = np.empty((len(values), 2))
        for start in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            scores[rows] = self.scores_at_once(values[rows])
        return scores

    def scores_at_once(self, values: Array) -> Array:
        return (self.scorer or _SCORERS[self.kind])(self.tensors, self.inputs(values))

    def outputs(self, scores: Array) -> Array:
        return scores * self.tensors["output.scale"] + self.tensors["output.shift"]

    def predict(self, values: Floats) -> Prediction:
        """Predict for (rows, features), in the features' own units."""
        log_odds, log_delay = self.outputs(self.scores(values)).T
        return Prediction(np.exp(-np.logaddexp(0, -log_odds)), np.exp(log_delay))

    @property
    def familiar(self) -> tuple[Floats, Floats]:
        """Each feature's least and greatest value that is not far from the training rows."""
        low, high = self.tensors["input.low"], self.tensors["input.high"]
        margin = FAR * np.where(high > low, high - low, np.abs(high))
        return low - margin, high + margin

    def far_outside(self, values: Floats) -> Bools:
        """Which of (rows, features) lie so far from the training rows that the model is blind."""
        low, high = self.familiar
        return (values < low) | (values > high)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model for each route over the same features, with the card that says how good each is."""

    kind: str
    features: tuple[str, ...]
    routes: Mapping[str, RouteModel]
    card: Mapping[str, Any] = field(default_factory=dict)
    #: The scenario's options, if it was trained in one: see `models.layout`.
    layout: Mapping[str, Any] | None = None

    def save(self, path: str | PathLike[str], *, force: bool = False) -> None:
        write_model(self.to_file(), Path(path), force=force)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return cls.from_file(read_model(Path(path), kinds=(*KINDS, BEST)))

    def to_file(self) -> ModelFile:
        if self.kind == OWN:
            raise InputError(
                "Your own estimators cannot go into a model file, which holds only arrays. "
                "Keep them with your own tools, or train one of: " + ", ".join(KINDS) + "."
            )
        tensors = {
            f"{index}/{name}": tensor
            for index, model in enumerate(self.routes.values())
            for name, tensor in model.tensors.items()
        }
        routes = {route: model.kind for route, model in self.routes.items()}
        metadata = {"features": self.features, "routes": routes, "card": self.card}
        return ModelFile(self.kind, tensors, metadata | {"layout": self.layout})

    @classmethod
    def from_file(cls, stored: ModelFile) -> Self:
        routes = {
            route: RouteModel(kind, _within(stored.tensors, f"{index}/"))
            for index, (route, kind) in enumerate(stored.metadata["routes"].items())
        }
        features, card, layout = (stored.metadata[key] for key in ("features", "card", "layout"))
        return cls(stored.kind, tuple(features), routes, card, layout)


def predicted_cost(
    xp: Any,
    weights: Weights,
    log_odds: Any,
    log_delay: Any,
    deadline_s: Any,
    energy_j: Any,
    declines: Any,
) -> Any:
    """Algorithm 1: the quickest of the options predicted to succeed costs least.

    Where none is, or none of those has a predicted delay, the one most likely to succeed does.
    The option that `declines`, which is 1 or else 0, goes before those that are hopeless.
    Where more than misses count, the cost is the objective's own, as far as it can be expected.
    """
    if not counts_only_misses(weights):
        delay_s = xp.where(log_delay < np.inf, bounded_exp(xp, log_delay), deadline_s)
        return expected_cost(xp, weights, chance(xp, -log_odds), delay_s, deadline_s, energy_j)
    log_odds = log_odds * (1 - declines) + HOPELESS_LOG_ODDS * declines
    likely = (log_odds >= 0) & (log_delay < np.inf)
    measure = xp.where(likely, log_delay, log_odds)
    size = 1 + abs(measure)
    falling = xp.where(measure < 0, size, 1 / size)  # as exp(−measure), but never overflows
    return xp.where(likely, -falling, falling)


def quickest_likely(success: Floats, delay_s: Floats) -> Ints:
    """Algorithm 1 over (tasks, options). It goes by predictions alone."""
    with np.errstate(divide="ignore"):
        log_odds, log_delay = np.log(success) - np.log1p(-success), np.log(delay_s)
    costs = predicted_cost(np, Weights(), log_odds, log_delay, 0.0, 0.0, 0)
    return ranked(np, costs, True).argmin(axis=1)


def _within(tensors: Tensors, prefix: str) -> Tensors:
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }
