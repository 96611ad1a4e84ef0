"""Support vector machines for both stages, made to scale by Nyström's kernel approximation."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import LinearSVC, LinearSVR

from offramp.arrays import Floats, Ints
from offramp.learning.preparation import Examples
from offramp.learning.settings import Svm
from offramp.messages.progress import track
from offramp.models.file import Tensors

#: Kernel widths, as gamma times the number of inputs, and penalties. Validation rows choose.
_GRID = list(product([0.03, 0.2, 1.0], [1.0, 30.0]))
_SEARCH_ROWS = 6000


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
    mapped = kernel.transform(rows.inputs)
    machine = LinearSVC(C=penalty, dual=False, tol=1e-3).fit(mapped, rows.target)
    margins = machine.decision_function(mapped)[:, None]
    platt = LogisticRegression().fit(margins, rows.target, rows.weight)
    chance = platt.predict_proba(
        machine.decision_function(kernel.transform(checks.inputs))[:, None]
    )
    loss = log_loss(checks.target, chance, sample_weight=checks.weight, labels=[0, 1])
    slope, offset = platt.coef_.item(), platt.intercept_.item()
    return _fold(kernel, slope * machine.coef_[0], slope * machine.intercept_.item() + offset, loss)


def _regress(kernel: Nystroem, penalty: float, rows: _Rows, checks: _Rows) -> _Machine:
    machine = LinearSVR(
        C=penalty, epsilon=0.05, loss="squared_epsilon_insensitive", dual=False, tol=1e-3
    ).fit(kernel.transform(rows.inputs), rows.target)
    loss = np.mean((machine.predict(kernel.transform(checks.inputs)) - checks.target) ** 2)
    return _fold(kernel, machine.coef_, machine.intercept_.item(), loss)


def _fold(kernel: Any, weights: Floats, intercept: float, loss: float) -> _Machine:
    """One coefficient for each landmark, in the landmarks' own order."""
    coefficient = np.empty(len(weights))
    coefficient[kernel.component_indices_] = kernel.normalization_.T @ weights
    return _Machine(kernel.gamma, coefficient, intercept, loss)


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
