"""A paper's claim that one thing beats others, judged by paired differences over seeds."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.special import stdtrit

from offramp.arrays import Floats
from offramp.study.statistics import Estimate, estimate

HOLDS, FAILS = "holds", "does not hold"
SMALLER, UNDECIDED = "smaller than claimed", "too small to tell"
#: Each verdict, to follow "that claim" in a sentence.
PREDICATES = {
    HOLDS: HOLDS,
    FAILS: FAILS,
    SMALLER: f"is of an effect {SMALLER}",
    UNDECIDED: f"stays open, as the experiment is {UNDECIDED}",
}


def critical_t(seeds: int, comparisons: int) -> float:
    """Student's, with Bonferroni's correction: all the intervals hold together 95% of the time."""
    return float(stdtrit(seeds - 1, 1 - 0.025 / comparisons))


def joint_estimate(leads: Floats, comparisons: int) -> Estimate:
    """As `estimate`, with an interval widened for being one of several."""
    mean, _, high = estimate(leads)
    seeds = int(np.count_nonzero(~np.isnan(leads)))
    widening = critical_t(seeds, comparisons) / critical_t(seeds, 1) if seeds > 1 else math.nan
    margin = (high - mean) * widening
    return Estimate(mean, mean - margin, mean + margin)


def sized_verdict(lead: Estimate, claimed: float, smallest: float) -> str:
    """For a lead that is claimed to be of some size, where one below `smallest` is of no interest.

    An interval that takes in both zero and the claim decides nothing.
    """
    if lead.low > 0:
        return SMALLER if lead.high < claimed else HOLDS
    if lead.high < claimed:
        return FAILS if lead.high < smallest else SMALLER
    return UNDECIDED


def weakest(verdicts: Iterable[str]) -> str:
    """The verdict on a claim that needs all of some leads."""
    return min(verdicts, key=(FAILS, UNDECIDED, SMALLER, HOLDS).index)


def ruled_out(lead: Estimate) -> dict[str, float]:
    """The cells that give a lead and its interval."""
    return {"Lead": lead.mean, "Rules out below": lead.low, "Rules out above": lead.high}


def in_words(items: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last
