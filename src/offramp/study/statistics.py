"""Means and intervals over seeds."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def student_t(count: int) -> float:
    """How many standard errors a 95% interval reaches from the mean of this many values."""
    return float(stdtrit(count - 1, 0.975))


def estimate(values: Iterable[float | None]) -> Estimate:
    """The mean of the values that are defined, with Student's 95% interval.

    The interval is NaN unless the values differ: repeats of one run say nothing of its precision.
    """
    sample = np.array(list(values), float)
    sample = sample[~np.isnan(sample)]
    mean = float(sample.mean()) if len(sample) else math.nan
    if len(sample) < 2 or not np.ptp(sample):
        return Estimate(mean, math.nan, math.nan)
    margin = student_t(len(sample)) * float(sample.std(ddof=1)) / math.sqrt(len(sample))
    return Estimate(mean, mean - margin, mean + margin)
