"""The assignment with the least total modelled delay, exactly. Deadlines play no part in it.

Waits are convex in a unit's tasks, so this is a flow of least cost. Tasks are added one at a
time, each along the cheapest chain: it joins one unit, which may pass a task on to a second, and
so on, until some unit takes one more. That keeps the assignment so far optimal.
"""

import math

import numpy as np

from offramp.arrays import Floats, Ints
from offramp.arrays.kernels import inline, kernel
from offramp.assignment.delay import Cycle, marginal_wait_s

_NONE = -1
_ROUNDING_S = 1e-13  # a smaller gain could send the search round a ring of equal tasks


@kernel
def optimal_units(cycle: Cycle) -> Ints:
    own_s = cycle.transmission_s + cycle.computation_s
    tasks, units = own_s.shape
    unit_of, given = np.full(tasks, _NONE), np.zeros(units, np.int64)
    # Of the tasks at unit a, the one that moves to b most cheaply, and at what cost.
    mover, move_s = np.full((units, units), _NONE), np.full((units, units), np.inf)
    chain_s, came_from = np.empty(units), np.empty(units, np.int64)
    for task in range(tasks):
        _cheapest_chains(own_s[task], move_s, chain_s, came_from)
        last, least_s = _NONE, math.inf
        for unit in range(units):
            total_s = chain_s[unit] + marginal_wait_s(cycle, unit, given[unit])
            if total_s < least_s:
                last, least_s = unit, total_s
        given[last] += 1

        unit = last
        while came_from[unit] != _NONE:
            unit_of[mover[came_from[unit], unit]] = unit
            unit = came_from[unit]
        unit_of[task] = unit
        if unit == last:
            _offer(own_s, task, unit, mover, move_s)
            continue
        while last != _NONE:
            move_s[last] = math.inf
            for member in range(task + 1):
                if unit_of[member] == last:
                    _offer(own_s, member, last, mover, move_s)
            last = came_from[last]
    return unit_of


@inline
def _cheapest_chains(joining_s: Floats, move_s: Floats, chain_s: Floats, came_from: Ints) -> None:
    """Bellman and Ford: the least cost of bringing each unit one more task, waits aside."""
    units = len(joining_s)
    for unit in range(units):
        chain_s[unit], came_from[unit] = joining_s[unit], _NONE
    for _ in range(units):
        improved = False
        for giver in range(units):
            if chain_s[giver] == math.inf:
                continue
            for taker in range(units):
                if chain_s[giver] + move_s[giver, taker] < chain_s[taker] - _ROUNDING_S:
                    chain_s[taker], came_from[taker] = chain_s[giver] + move_s[giver, taker], giver
                    improved = True
        if not improved:
            return


@inline
def _offer(own_s: Floats, task: int, unit: int, mover: Ints, move_s: Floats) -> None:
    for other in range(own_s.shape[1]):
        if own_s[task, other] - own_s[task, unit] < move_s[unit, other]:
            mover[unit, other], move_s[unit, other] = task, own_s[task, other] - own_s[task, unit]


@kernel
def unit_prices_s(cycle: Cycle, units: Ints) -> Floats:
    """A price for each unit at which every task would itself pick its unit in the optimum `units`.

    It is the least that one more task there would add to the total, after others have made room.
    """
    own_s, count = cycle.transmission_s + cycle.computation_s, len(cycle.server_s)
    mover, move_s = np.full((count, count), _NONE), np.full((count, count), np.inf)
    for task, unit in enumerate(units):
        _offer(own_s, task, unit, mover, move_s)
    given = np.bincount(units, minlength=count)
    taking_s = np.array([marginal_wait_s(cycle, unit, given[unit]) for unit in range(count)])
    prices_s = np.empty(count)
    _cheapest_chains(taking_s, move_s.T.copy(), prices_s, np.empty(count, np.int64))
    return prices_s
