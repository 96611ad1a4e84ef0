"""foresight-general: one small model that gives the network for any scenario, without training.

It describes each route by numbers without units, such as how long a typical task holds its slowest
link, in deadlines. A radial basis network turns that description into the route's weights.
"""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.streams import FIRST_TRAINING_SEED
from offramp.models.capacities import (
    Nominal,
    holding_s,
    nominal_routes,
    total_tasks_per_s,
    usual_steps,
)
from offramp.models.costs import MOST_LOG
from offramp.models.file import read_model
from offramp.models.foresight import HEADS, INPUTS, STAGES, Network, Scales
from offramp.models.layout import Layout
from offramp.models.topology import Amount, Discipline, Hold, Scope
from offramp.policies.foresight.search import (
    FIRST_BATTERY_PRICE,
    FIRST_SHARPNESS,
    PLACES,
    STARTS,
    TERMS,
    learnable,
    moved,
    offered,
)
from offramp.policies.objectives import learned_layout
from offramp.policies.rollouts import cut_episodes
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import GeneratedTasks

NAME = "foresight-general"
FILE = Path(__file__).with_name("general.safetensors")


class Traits(NamedTuple):
    """Of one route. Each lies between about −1 and 1, and times are in typical deadlines."""

    one: float
    local: float
    helper: float
    at_each_unit: float  # its servers
    several: float  # options take it
    in_order: float  # its servers' discipline
    admits: float  # by the share that a task holds
    formula: float  # this and the next three are of its slowest link
    own_link: float
    channel: float
    link_grain: float  # how long a typical task holds it, against the time that it can wait
    pool_grain: float
    sending: float  # on an idle network
    computing: float
    fits: float  # the share of tasks that it could serve in time, less 1
    capacity: float  # its share of the whole network's
    own_duty: float  # how busy a vehicle would be with all its own tasks
    # The rest describe the scenario.
    can_stay: float  # how well a vehicle could do a task itself
    deadline: float  # against the time over which telemetry is averaged
    aged: float  # the telemetry, by even a little of the time that a task can wait
    stale: float  # by more than all of it
    aged_formula: float
    aged_capacity: float
    declines: float
    aborts: float
    blind: float  # there is no broadcast
    subtasks: float
    other_costs: float  # the share of a miss's cost that is delay and energy


TRAITS = Traits._fields


#: A route whose squared distance from every prototype is more than this has little of any.
_FAR = 3.0


class Mapping(NamedTuple):
    """From routes' traits to a move of their weights from `first_network`'s."""

    prototypes: Floats  # (prototypes, TRAITS)
    matrix: Floats  # (TRAITS and prototypes, the columns of a move)

    def features(self, traits: Floats) -> Floats:
        """The traits, and how much each route resembles each prototype."""
        nearness = np.exp(-((traits[:, None] - self.prototypes) ** 2).sum(axis=2))
        total = nearness.sum(axis=1, keepdims=True) + math.exp(-_FAR)
        return np.hstack([traits, nearness / total])


@cache
def shipped() -> Mapping:
    tensors = read_model(FILE, [NAME]).tensors
    return Mapping._make(tensors[name].astype(float) for name in Mapping._fields)


def general_network(scenario: Scenario) -> Network:
    layout, mapping = learned_layout(scenario), shipped()
    first = first_network(scenario, layout)
    move = mapping.features(traits(scenario, layout, first.scales)) @ mapping.matrix
    return moved(first, offered([scenario]), move * learnable([scenario]))


def first_network(scenario: Scenario, layout: Layout) -> Network:
    """With the weights that learning starts from."""
    routes = layout.topology.route_names
    weights = np.zeros((len(routes), len(HEADS), len(INPUTS)))
    weights[:, *PLACES] = STARTS * learnable([scenario])[: len(TERMS)]
    scales, links = typical(scenario, layout), [HEADS.index(f"{one}_price") for one in STAGES[:2]]
    # A price is for a typical transfer, which in the lighter direction takes less of the link.
    weights[:, links, INPUTS.index("one")] += np.log(np.divide(scales[:2], max(scales[:2])))
    weights[routes.index("local"), links, INPUTS.index("one")] = -MOST_LOG
    nominal = nominal_routes(layout.topology, scales[:3])
    return Network(
        weights,
        FIRST_SHARPNESS,
        scales,
        routes,
        layout.objective,
        {route: _leeway(scenario, nominal[route], scales)[1] for route in offered([scenario])},
        acts=bool(scenario.offered_ranges or scenario.onboard.battery),
        battery_price=FIRST_BATTERY_PRICE,
    )


def typical(scenario: Scenario, layout: Layout) -> Scales:
    """The mean task, and the rate of such tasks that would fill the network."""
    keys, kinds = Scales._fields[:4], scenario.applications.values()
    means = np.average(
        [[getattr(kind, key) for key in keys] for kind in kinds], 0, _rates(scenario)
    )
    if not isinstance(scenario.workload, GeneratedTasks):  # whose tasks have sizes of their own
        episodes = cut_episodes(scenario, FIRST_TRAINING_SEED, 3)
        if len(tasks := np.concatenate([one.requests for one in episodes])):
            means = np.array([tasks[key].mean() for key in keys])
    full = total_tasks_per_s(layout.topology, means.tolist())
    return Scales._make(number or 1.0 for number in (*means.tolist(), full))


def traits(scenario: Scenario, layout: Layout, scales: Scales) -> Floats:
    """(routes on offer, TRAITS)"""
    described = [_described(scenario, layout, scales, route) for route in offered([scenario])]
    return np.array(described, float).reshape(-1, len(TRAITS))


def _described(scenario: Scenario, layout: Layout, scales: Scales, route: str) -> Traits:
    topology, deadline_s, kinds = layout.topology, scales.deadline_s, scenario.applications.values()
    steps = [(one, topology.resources[one.resource]) for one in usual_steps(topology, route)]
    work, pool = next(pair for pair in steps if pair[0].amount == Amount.WORK)
    links = [(holding_s(used, one, scales[:3]), used) for one, used in steps if used.link]
    link_s, link = max(links, key=lambda pair: pair[0], default=(0.0, None))
    shared, formula = pool.scope <= Scope.UNIT, bool(link and link.discipline == Discipline.FORMULA)
    hold = "edge_hold_pct" if work.hold == Hold.EDGE else "cloud_hold_pct"

    nominal = nominal_routes(topology, scales[:3])
    own = nominal[route]
    sending_s, (fits, slack_s) = own.delay_s(*scales[:2], 0), _leeway(scenario, own, scales)
    computing_s = own.s_per_gi * scales.work_gi
    onboard_s = nominal["local"].s_per_gi * scales.work_gi if "local" in nominal else math.inf
    capacity = _decades(1 / (own.s_per_task * scales.tasks_per_s), 0.35) if own.s_per_task else 0.0
    rate = scenario.load * sum(
        kind.share_pct / 100 / (kind.interval_s or math.inf) for kind in kinds
    )

    blind = scenario.observations == "client"
    age_s = layout.telemetry_age_s and layout.telemetry_age_s - scenario.telemetry_period_s / 2
    age_s = 0.0 if blind else age_s + layout.slot_s / 2
    aged = age_s / (age_s + 0.15 * slack_s)
    goals = layout.objective.in_misses().of(layout.applications)
    return Traits(
        one=1.0,
        local=route == "local",
        helper=route == "v2v",
        at_each_unit=pool.scope == Scope.UNIT,
        several=layout.routes.count(route) > 1,
        in_order=pool.discipline == Discipline.FIFO,
        admits=shared and any(getattr(kind, hold) for kind in kinds),
        formula=formula,
        own_link=bool(link and link.is_private),
        channel=bool(link and link.sensed),
        link_grain=_decades(link_s / slack_s, 0.07) if link else 0.0,
        pool_grain=_decades(holding_s(pool, work, scales[:3]) / slack_s, 0.07) * shared,
        sending=2 * min(sending_s / deadline_s, 1.0) - 0.6,
        computing=2 * min(computing_s / deadline_s, 1.2) - 0.6,
        fits=fits - 1,
        capacity=capacity,
        own_duty=min(rate * computing_s, 2.0) * (route == "local"),
        can_stay=min(deadline_s / onboard_s, 2.0) / 2,
        deadline=min(_decades(deadline_s, 0.6), 0.8),
        aged=aged,
        stale=1.5 * age_s / (age_s + 1.5 * slack_s),
        aged_formula=aged * formula,
        aged_capacity=(aged + blind) * capacity,
        declines="decline" in scenario.options,
        aborts=scenario.abort_at_deadline,
        blind=blind,
        subtasks=bool(scenario.graphs),
        other_costs=1 - float(np.mean([min(goal.missed, 1.0) for goal in goals])),
    )


def _rates(scenario: Scenario) -> Floats:
    """Each application's share of the tasks."""
    rates = [kind.share_pct / (kind.interval_s or 1) for kind in scenario.applications.values()]
    return np.divide(rates, sum(rates))


def _leeway(scenario: Scenario, route: Nominal, scales: Scales) -> tuple[float, float]:
    """The share of tasks that an idle route would serve in time, and how long those could wait.

    That is a harmonic mean, since a queue hurts the tasks with least to spare first.
    """
    kinds, rates = scenario.applications.values(), _rates(scenario)
    deadlines_s = np.array([kind.deadline_s for kind in kinds])
    idle_s = [route.delay_s(one.upload_kb, one.download_kb, one.work_gi) for one in kinds]
    # A graph need not go all one way.
    slacks_s = np.where([bool(one.graph) for one in kinds], deadlines_s / 3, deadlines_s - idle_s)
    if not (fits := float(rates @ (slacks_s > 0))):
        return 0.0, scales.deadline_s / 3
    return fits, fits / float(rates @ ((slacks_s > 0) / np.maximum(slacks_s, deadlines_s / 8)))


def _decades(value: float, usual: float) -> float:
    return min(max(math.log10(max(value, 1e-9) / usual), -1.3), 1.3)
