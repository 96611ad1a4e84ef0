"""Scaling, bins and targets, all fitted on training rows alone."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

from offramp.arrays import Bools, Floats, Ints
from offramp.models.file import Tensors
from offramp.models.history import History
from offramp.models.inputs import compress

_DELAY_CLASSES = 8
_FEWEST_IN_A_BIN = 20


class Examples(NamedTuple):
    """Rows as a model takes them."""

    inputs: NDArray[Any]
    success: Floats
    #: The standardised logarithm of the delay, and NaN for a task that never finished.
    delay: Floats


def fit_scaling(values: Floats) -> Tensors:
    """What `models.inputs.scaled` needs.

    A link's delay sits just above its propagation time until the link saturates, and then jumps
    to a cap. Mean and deviation alone would squeeze all the ordinary values into one point, so
    distances are first measured from the median in interquartile ranges, and compressed.
    """
    missing = np.isnan(values)
    known = np.where(missing.all(axis=0), 0, values)
    low, first, median, third, high = np.nanpercentile(known, [0, 25, 50, 75, 100], axis=0)
    distance = np.nan_to_num(known - median)
    # A feature that is mostly one value has no interquartile range.
    usual = np.abs(distance).sum(axis=0) / np.maximum(np.count_nonzero(distance, axis=0), 1)
    spread = _or_one(np.where(third > first, third - first, usual))
    compressed = compress(distance / spread)
    fitted = {"low": low, "high": high, "median": median, "spread": spread}
    fitted |= {"mean": compressed.mean(axis=0), "deviation": _or_one(compressed.std(axis=0))}
    tensors: dict[str, NDArray[Any]] = {
        f"input.{name}": tensor.astype(np.float32) for name, tensor in fitted.items()
    }
    return tensors | {"input.flagged": np.flatnonzero(missing.any(axis=0))}


def fit_bins(history: History, bins: int, binning: str) -> Tensors:
    """What `models.inputs.binned` needs: at most `bins` for each feature, besides the missing."""
    edges = np.full((len(history.features), bins - 1), np.inf, np.float32)
    outcome = _outcome_classes(history)
    for feature, column in enumerate(history.values.T):
        known = ~np.isnan(column)
        if not known.any():
            continue
        if binning == "entropy":
            cuts = _entropy_cuts(column[known], outcome[known], bins)
        else:
            cuts = np.unique(np.quantile(column[known], np.arange(1, bins) / bins))
        edges[feature, : len(cuts)] = cuts
    return {"input.edges": edges}


def fit_outputs(history: History) -> Tensors:
    """Scale and shift such that scores of zero predict the route's averages.

    A scale of zero fixes an output that has nothing to learn from: success, where there was only
    one outcome, and delay, where there was at most one value.
    """
    successes = int(history.success.sum())
    failures = len(history) - successes
    log_delay = _log_delay(history.delay_s[~np.isnan(history.delay_s)])
    mean, deviation = (log_delay.mean(), log_delay.std()) if len(log_delay) else (np.nan, 0)
    scale = [bool(successes and failures), deviation if deviation > 1e-6 else 0]
    # Laplace's rule of succession: n successes in a row are no proof that none can fail.
    shift = [np.log((successes + 1) / (failures + 1)), mean]
    return {
        "output.scale": np.array(scale, np.float32),
        "output.shift": np.array(shift, np.float32),
    }


def examples(
    inputs: NDArray[Any], success: Bools | Floats, delay_s: Floats, tensors: Tensors
) -> Examples:
    scale, shift = tensors["output.scale"][1], tensors["output.shift"][1]
    delay = (_log_delay(delay_s) - shift) / (scale or np.nan)
    return Examples(inputs, success.astype(np.float32), delay.astype(np.float32))


def _log_delay(delay_s: Floats) -> Floats:
    return np.log(np.maximum(delay_s, 1e-5, dtype=np.float64))


def _or_one(divisor: Floats) -> Floats:
    return np.where(divisor > 0, divisor, 1)


def _outcome_classes(history: History) -> Ints:
    """Failure, or how quick a success was: bins must serve the delay head too."""
    delay_s = np.nan_to_num(history.delay_s)
    if not history.success.any():
        return np.zeros(len(history), int)
    shares = np.arange(1, _DELAY_CLASSES) / _DELAY_CLASSES
    quickness = np.searchsorted(np.quantile(delay_s[history.success], shares), delay_s)
    return np.where(history.success, quickness, -1)


def _entropy_cuts(column: Floats, outcome: Ints, bins: int) -> Floats:
    """Cut where it lowers the outcome's entropy most, again and again."""
    # Trees take values closer than 1e-7 for equal, so they are given ranks.
    levels, ranks = np.unique(column, return_inverse=True)
    splitter = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=bins, min_samples_leaf=_FEWEST_IN_A_BIN, random_state=0
    )
    tree = splitter.fit(ranks[:, None], outcome).tree_
    below = np.sort(tree.threshold[tree.feature >= 0]).astype(int)
    return (levels[below] + levels[below + 1]) / 2
