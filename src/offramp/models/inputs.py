"""From features in their own units to what a model takes: scaled numbers, or bins."""

import numpy as np

from offramp.arrays import Floats, Ints
from offramp.models.file import Tensors


def compress(distance: Floats) -> Floats:
    """Shorten tails nearly as a signed logarithm would, with square roots, which cost far less."""
    one = np.float32(1)  # a plain 1 would make kernels work in double precision
    return np.copysign(np.sqrt(np.sqrt(np.sqrt(one + np.abs(distance)))) - one, distance)


def scaled(tensors: Tensors, values: Floats) -> Floats:
    """(rows, features) to (rows, inputs): each feature standardised, then flags for the missing.

    A value beyond the trained range counts as the end of that range, and a missing one as the
    median. Only the features that had gaps in training have a flag.
    """
    missing = np.isnan(values)
    held = np.clip(values, tensors["input.low"], tensors["input.high"])
    distance = np.where(missing, 0, (held - tensors["input.median"]) / tensors["input.spread"])
    standard = (compress(distance) - tensors["input.mean"]) / tensors["input.deviation"]
    return np.hstack([standard, missing[:, tensors["input.flagged"]]], dtype=np.float32)


def binned(tensors: Tensors, values: Floats) -> Ints:
    """(rows, features) to each value's bin. Bin 0 is for missing values.

    `input.edges` is (features, bins - 1), ascending and padded with infinity.
    """
    passed = (values[:, :, None] > tensors["input.edges"]).sum(axis=2, dtype=np.int32)
    return np.where(np.isnan(values), 0, 1 + passed)
