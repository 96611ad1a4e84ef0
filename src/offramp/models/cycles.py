"""What an assigning network sees of a cycle's tasks (eq. 7), and what it makes of each unit."""

from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats
from offramp.models.costs import ranked
from offramp.models.networks import Array, Weights, dense, namespace

#: The kinds of model that assign a cycle's tasks. One draws each unit; the rest take the best.
SAMPLING_KIND = "imitation"
KINDS = ("dqn", SAMPLING_KIND, "fine-tuned", "fine-tuned-no-forecast", "fine-tuned-as-written")

#: A unit further off than this many arrival ranges reads as out of reach.
FURTHEST_RANGES = 3.0
#: A forecast's count of tasks is a little off, and a network that leant on it would be too.
ARRIVALS_WEIGHT = 0.5


class Nominal(NamedTuple):
    """The scenario's own values, by which every input comes to lie near [−1, 1]."""

    upload_kb: float
    work_gi: float
    range_m: float
    utilisation_per_task: Floats  # of each unit, over one cycle


def cycle_states(nominal: Nominal, distance_m: Array, upload_kb: Array, work_gi: Array) -> Array:
    """(tasks, 2 + 2 × units), from `distance_m` (tasks, units), infinite where out of reach."""
    xp, ranges = namespace(distance_m), distance_m / nominal.range_m
    arrivals = (distance_m <= nominal.range_m).sum(axis=0, dtype=np.float32)
    states = [
        upload_kb[:, None] / nominal.upload_kb - 1,
        work_gi[:, None] / nominal.work_gi - 1,
        xp.where(ranges < FURTHEST_RANGES, ranges, FURTHEST_RANGES) - 1,
        xp.zeros_like(ranges) + ARRIVALS_WEIGHT * (arrivals * nominal.utilisation_per_task - 1),
    ]
    return xp.concatenate(states, axis=1).astype(np.float32)


def unit_costs(
    weights: Weights, nominal: Nominal, distance_m: Array, upload_kb: Array, work_gi: Array
) -> Array:
    """(tasks, units), ranked. `SAMPLING_KIND` draws a unit with odds exp(−cost)."""
    scores = dense(weights, cycle_states(nominal, distance_m, upload_kb, work_gi))
    return ranked(namespace(scores), -scores, distance_m < np.inf)
