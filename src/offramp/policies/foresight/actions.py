"""An option's cost at its best transmit power or processor speed, and its best split."""

import math
from typing import Any, NamedTuple

from offramp.arrays import Floats
from offramp.arrays.kernels import inline
from offramp.models import scalars
from offramp.models.actions import FRACTION, UNSET
from offramp.models.costs import MOST_LOG, chance
from offramp.models.objective import Weights, expected_cost
from offramp.models.observation import Option, Route, Task
from offramp.policies.levels import (
    CAPACITY_J,
    GIPS,
    HIGHEST,
    LOWEST,
    PROPAGATION_S,
    at_level,
    level_count,
    row_at,
)

#: A fraction is the best of this many, evenly spaced, and the one at which both parts end together.
FRACTIONS = 6


class Part(NamedTuple):
    """What an option would come to for a whole task."""

    miss: float  # the log odds
    miss_per_s: float
    delay_s: float
    busy_s: float  # the part of that which grows with the task
    energy_j: float
    toll: float  # on later tasks, the battery's included


class Goal(NamedTuple):
    weights: Weights
    per_j: float
    battery_j: float


@inline
def goal_for(table: Floats, task: Task, weights: Weights, battery_price: float) -> Goal:
    """A joule is priced by the charge that the battery lacks."""
    capacity_j, per_j, battery_j = table[CAPACITY_J], 0.0, math.inf
    if capacity_j > 0:
        battery_j = task.battery_j
        per_j = battery_price * (capacity_j - battery_j) / capacity_j**2
    return Goal(weights, per_j, battery_j)


@inline
def best_level(
    table: Floats, goal: Goal, task: Task, option: Option, index: int, nominal: Part, tolls: Any
) -> tuple[float, Part]:
    """The upload's toll grows with its airtime, and the vehicle's own processor's with its time."""
    row, local = table[row_at(index) :], option.route == Route.LOCAL
    computing_s = task.work_gi / row[GIPS]
    busy_s = max(option.idle_delay_s - row[PROPAGATION_S], 0.0)
    going_up = task.upload_kb / max(task.upload_kb + task.download_kb, 1e-9)
    timed_s = computing_s if local else going_up * (busy_s - computing_s)
    toll_per_s = tolls[2 if local else 0] / timed_s if timed_s > 0 else 0.0

    least, chosen, best = math.inf, UNSET, nominal
    for step in range(level_count(table, option)):
        level, more_s, more_j = at_level(table, task, option, index, step)
        energy_j = nominal.energy_j + more_j
        part = Part(
            nominal.miss + nominal.miss_per_s * more_s,
            nominal.miss_per_s,
            nominal.delay_s + more_s,
            busy_s + more_s,
            energy_j,
            nominal.toll + toll_per_s * more_s + goal.per_j * energy_j,
        )
        cost = split_cost(goal, task, part, part, 1.0)
        if cost < least or step == 0:
            least, chosen, best = cost, level, part
    return chosen, best


@inline
def best_fraction(
    table: Floats, goal: Goal, task: Task, away: Part, home: Part
) -> tuple[float, float]:
    """And its cost."""
    lowest, highest = table[LOWEST + FRACTION] + 0.0, table[HIGHEST + FRACTION] + 0.0
    together = (home.delay_s - away.delay_s + away.busy_s) / max(home.busy_s + away.busy_s, 1e-12)
    best = min(max(together, lowest), highest)
    least = split_cost(goal, task, away, home, best)
    for step in range(FRACTIONS):
        fraction = min(lowest + (highest - lowest) * step / (FRACTIONS - 1), highest)
        cost = split_cost(goal, task, away, home, fraction)
        if cost < least:
            best, least = fraction, cost
    return best, least


@inline
def split_cost(goal: Goal, task: Task, away: Part, home: Part, fraction: float) -> float:
    on_time, delay_s, energy_j, toll = 1.0, 0.0, 0.0, 0.0
    for part, share in ((away, fraction), (home, 1 - fraction)):
        if share > 0:
            saved_s = (1 - share) * part.busy_s
            on_time *= 1 - chance(scalars, max(part.miss - part.miss_per_s * saved_s, -MOST_LOG))
            delay_s = max(delay_s, part.delay_s - saved_s)
            energy_j, toll = energy_j + share * part.energy_j, toll + share * part.toll
    risk = 1.0 if energy_j > goal.battery_j else 1 - on_time
    return expected_cost(scalars, goal.weights, risk, delay_s, task.deadline_s, energy_j) + toll
