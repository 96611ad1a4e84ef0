"""`planner`: a search for the placement that costs the fleet least.

    cost = objective of the task itself + Σ toll × time that it keeps each resource

A toll climbs with how busy its resource is, so on an idle network the cost is the makespan's. The
search starts from the best of HEFT's plan and the simple cuts, and anneals from there.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Ints
from offramp.arrays.kernels import inline, kernel
from offramp.engine.graph_views import Planning
from offramp.models import scalars
from offramp.models.actions import UNSET, Action
from offramp.models.objective import Weights, expected_cost, weights_from
from offramp.models.observation import Option, Route, Task
from offramp.models.topology import NONE
from offramp.policies.choices import balanced_split, least
from offramp.policies.graphs.heft import place_by_heft
from offramp.policies.graphs.schedule import Desk, makespan_s, new_desk
from offramp.policies.objectives import learned_layout
from offramp.policies.rules import LeastDelay
from offramp.radio.draws import mixed, uniform
from offramp.scenario.schema import Scenario

#: A search may take this share of the task's deadline, and no more than this time. It is counted
#: in subtasks and edges visited, at a nominal time for each, so that results repeat anywhere.
DEADLINE_SHARE, LONGEST_S, VISIT_S = 1e-3, 0.15, 4e-8
#: It cools this many times, between these shares of the cost.
ROUNDS, HOT, COLD = 4, 0.02, 0.001
_TIE = 1e-9


class Tolls(NamedTuple):
    """In missed tasks. Chosen by a search on training seeds of `perception`, at several loads."""

    safe: float = 0.93  # the share of the deadline at which a miss is as likely as not
    doubt: float = 0.086  # in which the odds of a miss grow by e
    haste: float = 0.009  # for each deadline of makespan
    # For each deadline's time of a resource: when it is full, and for each deadline of its wait.
    full: float = 1.3
    steepness: float = 1.6
    waiting: float = 0.84
    own: float = 0.12  # as `full`, for the vehicle's processor
    helper_share: float = 0.88  # how busy a helper is taken to be, since it tells only of its queue


_TOLLS = len(Tolls._fields)


class Planner(LeastDelay):
    """A task without a graph goes by its least delay, split if the scenario offers that."""

    _reads = ("delay_s", "work_share")
    tolls = Tolls()

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        super().start(scenario, rng)
        kinds, objective = scenario.applications, learned_layout(scenario).objective
        fractions = (scenario.actions and scenario.actions.fraction) or (1, 1)
        rates = [scenario.load / (kind.interval_s or math.inf) for kind in kinds.values()]
        own = np.column_stack([objective.in_misses().of(kinds), rates])
        self.weights = [*self.tolls, *fractions, *own.ravel()]

    def choose(self, task: Task, options: Sequence[Option]) -> Action:
        lowest, highest = self.weights[_TOLLS], self.weights[_TOLLS + 1]
        for index in range(len(options)):
            self.scratch[index] = balanced_split(options, index, lowest, highest)[1]
        choice = least(options, self.scratch)
        fraction = balanced_split(options, choice, lowest, highest)[0]
        return Action(choice, fraction=fraction if lowest < 1 else UNSET)

    def plan(self, task: Task, options: Sequence[Option], graph: Planning) -> None:
        kept = self.weights
        tolls = Tolls(kept[0], kept[1], kept[2], kept[3], kept[4], kept[5], kept[6], kept[7])
        for index in range(len(options)):
            option = options[index]
            if option.route == Route.V2V and option.available:
                graph.resources[graph.processors[index]].share = tolls.helper_share
                if option.coverage_left_s < task.deadline_s:  # it may be gone before the end
                    graph.processors[index] = NONE
        own = kept[_TOLLS + 2 + 4 * task.application :]
        goal = _Goal(
            tolls, weights_from(own, 0), task.deadline_s, own[3], np.zeros(len(graph.resources))
        )
        cost = _search(graph, goal, int(task.draw * 2**32))
        for index in range(len(options)):
            declining = expected_cost(scalars, goal.weights, 1.0, 0.0, task.deadline_s, 0.0)
            if options[index].route == Route.DECLINE and cost > declining:
                graph.placement[:] = index


class _Goal(NamedTuple):
    tolls: Tolls
    weights: Weights
    deadline_s: float
    tasks_per_s: float  # of this vehicle
    per_s: Floats  # each resource's toll


@kernel
def _cost(graph: Planning, placement: Ints, goal: _Goal, desk: Desk) -> float:
    delay_s, tolls, own = (
        makespan_s(graph, placement, desk),
        goal.tolls,
        graph.processors[graph.home],
    )
    energy_j = toll = 0.0
    for row, used_s in enumerate(desk.used_s):
        resource = graph.resources[row]
        used_s *= resource.idle_s_per_unit / resource.s_per_unit if used_s else 0.0
        toll, energy_j = toll + goal.per_s[row] * used_s, energy_j + resource.vehicle_w * used_s
    busy = min(desk.used_s[own] * goal.tasks_per_s, 1.5)  # were each of its tasks placed so
    toll += tolls.own * busy**tolls.steepness * desk.used_s[own] / goal.deadline_s
    risk = 1 / (1 + math.exp((tolls.safe - delay_s / goal.deadline_s) / tolls.doubt))
    own_cost = expected_cost(scalars, goal.weights, risk, delay_s, goal.deadline_s, energy_j)
    return own_cost + toll + tolls.haste * delay_s / goal.deadline_s


@kernel
def _search(graph: Planning, goal: _Goal, key: int) -> float:
    """Fill the placement with the best that is found, and return its cost."""
    tolls, desk = goal.tolls, new_desk(graph)
    for row, resource in enumerate(graph.resources):
        busy = tolls.full * min(resource.share, 1.5) ** tolls.steepness
        goal.per_s[row] = (
            busy + tolls.waiting * resource.wait_s / goal.deadline_s
        ) / goal.deadline_s
    free = np.array([nth for nth, subtask in enumerate(graph.subtasks) if not subtask.pinned])
    usable, best = np.flatnonzero(graph.processors != NONE), graph.placement
    visits = min(DEADLINE_SHARE * goal.deadline_s, LONGEST_S) / VISIT_S
    trials = int(min(visits / len(desk.events), 4.0 * len(usable) ** float(min(len(free), 40))))

    place_by_heft(graph)
    # A simple cut wins a tie, so that nothing is sent for no gain.
    least_cost, trial = _cost(graph, best, goal, desk) * (1 + 2 * _TIE), best.copy()
    stride = 1 + 2 * len(free) * len(usable) // max(trials, 1)
    for option in usable:  # the vehicle takes the first subtasks, and one place all the rest
        for cut in range(0, len(free) if option != graph.home else min(len(free), 1), stride):
            for place, nth in enumerate(free):
                trial[nth] = graph.home if place < cut else option
            cost, trials = _cost(graph, trial, goal, desk), trials - 1
            if cost < least_cost * (1 - _TIE):
                least_cost, best[:] = cost, trial

    present, each = best.copy(), max(trials // ROUNDS, 1)
    present_cost = least_cost
    for step in range(trials if len(usable) > 1 else 0):
        if step % each == 0:
            present[:], present_cost = best, least_cost
        trial[:], bits = present, mixed(key, step)
        _move(graph, trial, free, usable, bits)
        cost = _cost(graph, trial, goal, desk)
        heat = least_cost * HOT * (COLD / HOT) ** (step % each / each)
        if cost <= present_cost - heat * math.log(uniform(mixed(bits, 4))):
            present[:], present_cost = trial, cost
        if cost < least_cost * (1 - _TIE):
            least_cost, best[:] = cost, trial
    return least_cost


@inline
def _move(graph: Planning, placement: Ints, free: Ints, usable: Ints, bits: int) -> None:
    """Move one subtask elsewhere: alone, in exchange for another, or with some that are near it."""
    place, other, kind = mixed(bits, 0) % len(free), mixed(bits, 1) % len(free), bits % 8
    nth, option = free[place], usable[mixed(bits, 2) % (len(usable) - 1)]
    was, subtask = placement[nth], graph.subtasks[nth]
    placement[nth] = option = usable[len(usable) - 1] if option == was else option
    if kind < 3:
        placement[free[other]] = was if placement[free[other]] == option else placement[free[other]]
    elif kind == 3:
        for between in range(min(place, other), max(place, other) + 1):
            placement[free[between]] = option
    elif kind == 4:
        for number in range(subtask.first_out, subtask.end_out):
            child = graph.edges[number].target
            placement[child] = placement[child] if graph.subtasks[child].pinned else option
