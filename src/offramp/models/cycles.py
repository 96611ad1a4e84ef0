"""What an assigning network sees of a cycle's tasks (eq. 7): sizes, distances and arrival rates."""

from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats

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


def cycle_states(
    nominal: Nominal, distance_m: Floats, upload_kb: Floats, work_gi: Floats
) -> Floats:
    """(tasks, 2 + 2 × units), from `distance_m` (tasks, units), infinite where out of reach."""
    tasks, units = distance_m.shape
    utilisation = (distance_m <= nominal.range_m).sum(axis=0) * nominal.utilisation_per_task
    states = np.empty((tasks, 2 + 2 * units), np.float32)
    states[:, 0], states[:, 1] = upload_kb / nominal.upload_kb - 1, work_gi / nominal.work_gi - 1
    states[:, 2 : 2 + units] = np.minimum(distance_m / nominal.range_m, FURTHEST_RANGES) - 1
    states[:, 2 + units :] = ARRIVALS_WEIGHT * (utilisation - 1)
    return states
