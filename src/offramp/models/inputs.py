"""From features in their own units to what a model takes: scaled numbers, or bins."""

from typing import Any

import numpy as np

from offramp.models.file import Tensors
from offramp.models.networks import Array, namespace

#: The tensors `input.NAME` that `standardised` takes, in order.
SCALING = ("low", "high", "median", "spread", "mean", "deviation")


def compress(distance: Array, xp: Any = np) -> Array:
    """Shorten tails nearly as a signed logarithm would, with square roots, which cost far less."""
    one = np.float32(1)  # a plain 1 would make kernels work in double precision
    return (xp.sqrt(xp.sqrt(xp.sqrt(abs(distance) + one))) - one) * xp.sign(distance)


def standardised(xp: Any, value: Array, scaling: tuple[Array, ...]) -> Array:
    """A value beyond the trained range counts as the end of that range."""
    low, high, median, spread, mean, deviation = scaling
    held = xp.minimum(xp.maximum(value, low), high)
    return (compress((held - median) / spread, xp) - mean) / deviation


def scaled(tensors: Tensors, values: Array) -> Array:
    """(rows, features) to (rows, inputs): each feature standardised, then flags for the missing.

    A missing value counts as the median. Only the features that had gaps in training have a flag.
    """
    xp, scaling = namespace(values), tuple(tensors[f"input.{name}"] for name in SCALING)
    missing = xp.isnan(values)
    standard = standardised(xp, xp.where(missing, tensors["input.median"], values), scaling)
    flags = missing[:, tensors["input.flagged"]]
    return xp.concatenate([standard.astype(np.float32), flags.astype(np.float32)], axis=1)


def binned(tensors: Tensors, values: Array) -> Array:
    """(rows, features) to each value's bin. Bin 0 is for missing values.

    `input.edges` is (features, bins - 1), ascending and padded with infinity.
    """
    xp = namespace(values)
    passed = (values[:, :, None] > tensors["input.edges"]).sum(axis=2, dtype=np.int32)
    return xp.where(xp.isnan(values), 0, 1 + passed)
