"""Support vector machines for both stages, made to scale by Nyström's kernel approximation."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from offramp.arrays import Floats, Ints
from offramp.learning.preparation import Examples
from offramp.learning.settings import Svm
from offramp.messages.progress import track
from offramp.models.file import Tensors

#: Kernel widths, as gamma times the number of inputs, and penalties. Validation rows choose.
_GRID = list(product([0.03, 0.2, 1.0], [1.0, 30.0]))
_SEARCH_ROWS = 6000
#: The regressor ignores errors below this, in deviations of the log delay.
_EPSILON = 0.05
#: Newton's method stops once a step lowers the cost by less than this share.
_TOLERANCE = 1e-5


class _Machine(NamedTuple):
    gamma: float
    coefficient: Floats
    intercept: float
    validation_loss: float


class _Rows(NamedTuple):
    inputs: Floats
    target: Floats
    weight: Floats  # how many rows each stands for, once thinned


_Stage = Callable[[Nystroem, float, _Rows, _Rows], _Machine]


def fit_svm(
    training: Examples,
    validation: Examples,
    outputs: Tensors,
    settings: Svm,
    random: np.random.Generator,
    doing: str,
) -> Tensors:
    """What `models.networks.support_vectors` needs."""
    balanced, _ = _thin(training.success, settings.landmarks, random)
    landmarks = training.inputs[balanced]
    search = partial(_search, landmarks, settings.max_rows, random, doing)
    classifier = regressor = _Machine(1, np.zeros(len(landmarks)), 0, 0)
    if outputs["output.scale"][0]:
        classifier = search(_classify, training, validation)
        intercept = classifier.intercept - outputs["output.shift"][0]
        classifier = classifier._replace(intercept=intercept)
    if outputs["output.scale"][1]:
        checks = validation if np.isfinite(validation.delay).any() else training
        regressor = search(_regress, training, checks)
    gamma, coefficient, intercept, _ = map(np.array, zip(classifier, regressor, strict=True))
    # Nyström's coefficients are large and cancel, so single precision would not do.
    landmarks = landmarks.astype(np.float64)
    return {
        "landmarks": landmarks,
        "gamma": gamma,
        "coefficient": coefficient,
        "intercept": intercept,
    }


def _search(
    landmarks: Floats,
    max_rows: int,
    random: np.random.Generator,
    doing: str,
    stage: _Stage,
    training: Examples,
    validation: Examples,
) -> _Machine:
    """Try the grid on a few rows, then fit its best point on many."""

    def thinned(rows: Examples, most: int) -> _Rows:
        target = rows.success if stage is _classify else rows.delay
        known = np.flatnonzero(np.isfinite(target))
        classes = target[known] if stage is _classify else np.zeros(len(known))
        kept, weight = _thin(classes, most, random)
        return _Rows(rows.inputs[known[kept]].astype(np.float64), target[known[kept]], weight)

    def fit(point: tuple[float, float], rows: _Rows) -> _Machine:
        gamma = point[0] / landmarks.shape[1]
        kernel = Nystroem(gamma=gamma, n_components=len(landmarks), random_state=0)
        return stage(kernel.fit(landmarks.astype(np.float64)), point[1], rows, checks)

    few, checks = thinned(training, _SEARCH_ROWS), thinned(validation, _SEARCH_ROWS)
    best = min(track(_GRID, doing), key=lambda point: fit(point, few).validation_loss)
    return fit(best, thinned(training, max_rows))


def _classify(kernel: Nystroem, penalty: float, rows: _Rows, checks: _Rows) -> _Machine:
    """The outcomes weigh as they were kept. Platt's scaling then restores their true shares."""
    mapped = _mapped(kernel, rows)
    low, high = np.where(rows.target, 1, -np.inf), np.where(rows.target, np.inf, -1)
    weights = linear_machine(mapped, low, high, penalty)
    platt = LogisticRegression().fit(mapped @ weights[:, None], rows.target, rows.weight)
    chance = platt.predict_proba(_mapped(kernel, checks) @ weights[:, None])
    loss = log_loss(checks.target, chance, sample_weight=checks.weight, labels=[0, 1])
    weights *= platt.coef_.item()
    weights[-1] += platt.intercept_.item()
    return _fold(kernel, weights, loss)


def _regress(kernel: Nystroem, penalty: float, rows: _Rows, checks: _Rows) -> _Machine:
    low, high = rows.target - _EPSILON, rows.target + _EPSILON
    weights = linear_machine(_mapped(kernel, rows), low, high, penalty)
    loss = np.mean((_mapped(kernel, checks) @ weights - checks.target) ** 2)
    return _fold(kernel, weights, float(loss))


def linear_machine(inputs: Floats, low: Floats, high: Floats, penalty: float) -> Floats:
    """The w that minimises |w|² / 2 + `penalty` × Σ (how far a row's score is out of its bounds)².

    That is the squared hinge or the squared ε-insensitive loss. With this few columns, exact
    Newton steps are several times as quick as LIBLINEAR's conjugate gradients.
    """
    ridge = np.eye(inputs.shape[1]) / (2 * penalty)

    def excess(weights: Floats) -> Floats:
        scores = inputs @ weights
        return scores - np.clip(scores, low, high)

    def cost(weights: Floats) -> float:
        return float(weights @ ridge @ weights + np.sum(excess(weights) ** 2))

    weights = np.zeros(inputs.shape[1])
    while True:
        errors, before = excess(weights), cost(weights)
        support = inputs[errors != 0]
        step = np.linalg.solve(support.T @ support + ridge, errors @ inputs + ridge @ weights)
        while (after := cost(weights - step)) > before:
            step /= 2
        weights -= step
        if not after < before * (1 - _TOLERANCE):
            return weights


def _mapped(kernel: Nystroem, rows: _Rows) -> Floats:
    """With a last column of ones, for the intercept."""
    return np.column_stack([kernel.transform(rows.inputs), np.ones(len(rows.inputs))])


def _fold(kernel: Any, weights: Floats, loss: float) -> _Machine:
    """One coefficient for each landmark, in the landmarks' own order."""
    coefficient = np.empty(len(weights) - 1)
    coefficient[kernel.component_indices_] = kernel.normalization_.T @ weights[:-1]
    return _Machine(kernel.gamma, coefficient, weights[-1], loss)


def _thin(classes: Floats, most: int, random: np.random.Generator) -> tuple[Ints, Floats]:
    """At most `most` rows, as evenly from the classes as can be, and how many each stands for."""
    members = sorted((np.flatnonzero(classes == label) for label in np.unique(classes)), key=len)
    kept: list[Ints] = []
    for index, rows in enumerate(members):
        room = (most - sum(map(len, kept))) // (len(members) - index)
        kept.append(random.permutation(rows)[:room])
    weights = [
        np.full(len(few), len(rows) / len(few)) for few, rows in zip(kept, members, strict=True)
    ]
    return np.concatenate(kept), np.concatenate(weights)
