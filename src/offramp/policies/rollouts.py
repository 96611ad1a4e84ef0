"""Training episodes: short stretches of a scenario, played under a policy.

An `Episode` starts with empty queues and is cheap to play again, which suits a search among many
candidates. `record` runs up to its stretch from time 0, and records what each task saw.
"""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from offramp.arrays import Floats, Records
from offramp.arrays.kernels import lean_kernel
from offramp.engine.engine import Engine
from offramp.engine.replication import Replication
from offramp.engine.scoring import scorer_of
from offramp.engine.state import World
from offramp.engine.tables import copy_world
from offramp.mobility.traffic import Excerpt, Traffic
from offramp.models.layout import Layout
from offramp.models.observation import Fate
from offramp.policies.base import BasePolicy
from offramp.policies.driver import drive, play
from offramp.policies.objectives import in_misses, learned_layout
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import GeneratedTasks
from offramp.workload.requests import BLOCK_S
from offramp.workload.slots import slot_start_s

#: An episode lasts this many of the longest deadlines, or longer to reach FEWEST_TASKS.
DEADLINES, FEWEST_TASKS, MOST_TASKS = 10, 3000, 100_000
#: This share of it fills the queues, and is not scored.
WARMUP_SHARE = 0.2
#: A whole deadline of delay counts as this much of a miss, which settles ties between safe options.
DELAY_WEIGHT = 0.002


@dataclass(frozen=True)
class ListedTasks:
    requests: Records

    def block(self, number: int) -> Records:
        span_s = (number * BLOCK_S, (number + 1) * BLOCK_S)
        return self.requests[slice(*np.searchsorted(self.requests["time_s"], span_s))]


class Episode(Replication):
    """Every candidate meets the same tasks and the same draws."""

    def __init__(
        self, scenario: Scenario, seed: int, traffic: Traffic, requests: Records, layout: Layout
    ) -> None:
        workload = ListedTasks(requests)
        super().__init__(
            scenario, seed, traffic=traffic, workload=workload, layout=layout, room=1024
        )
        self.requests, self.tasks_per_s = requests, len(requests) / scenario.duration_s
        self._scorer = scorer_of(scenario)

    def new_world(self) -> World:
        return copy_world(self._unused_world)

    @cached_property
    def _unused_world(self) -> World:
        return super().new_world()

    def cost(self, policy: BasePolicy, haste: float = DELAY_WEIGHT) -> float:
        """The mean cost in missed tasks, and a little for delay, under a started policy."""
        totals, warmup_s = np.zeros(2), self.scenario.warmup_s
        objective = self.layout.objective

        def add(outcomes: Records) -> None:
            _add_costs(
                outcomes, self._scorer(outcomes), warmup_s, haste * objective.miss_cost, totals
            )

        with closing(Engine(self, add)) as engine:
            drive(engine, policy)
        return in_misses(objective, totals[0] / max(totals[1], 1))


def cut_episodes(
    scenario: Scenario, seed: int, count: int, *, whole: bool = False, tasks: int = FEWEST_TASKS
) -> list[Episode]:
    """Stretches of the scenario's run on a seed, spread over the time after its warm-up.

    If `whole`, each is the run from its start, up to about MOST_TASKS.
    """
    run = Replication(scenario, seed, layout=learned_layout(scenario))
    if whole:
        return [_cut(run, 0.0, MOST_TASKS)] * count
    latest_s = max(scenario.duration_s - shortest_episode_s(scenario), 0)
    shares = (np.arange(count) + np.random.default_rng(seed).random()) / count
    begins_s = np.interp(shares, (0, 1), (min(scenario.warmup_s, latest_s), latest_s))
    return [_cut(run, slot_start_s(begin_s, scenario.slot_s), tasks) for begin_s in begins_s]


def shortest_episode_s(scenario: Scenario) -> float:
    return DEADLINES * max(kind.deadline_s for kind in scenario.applications.values())


def restarted(scenario: Scenario, begin_s: float, duration_s: float) -> Scenario:
    """The scenario with its clock set back by `begin_s`, and everyone already sending."""
    changes = [
        change.model_copy(update={"at_s": max(change.at_s - begin_s, 0), "until_s": end_s})
        for change in scenario.changes
        if (end_s := change.end_s - begin_s) > 0
    ]
    times = {"duration_s": duration_s, "warmup_s": WARMUP_SHARE * duration_s}
    workload = scenario.workload
    if isinstance(workload, GeneratedTasks):
        workload = workload.model_copy(update={"earliest_start_s": 0.0, "latest_start_s": 0.0})
    return scenario.model_copy(update={**times, "changes": changes, "workload": workload})


def record(
    replication: Replication, run_up: BasePolicy, start_s: float, policy: BasePolicy
) -> tuple[Records, Records]:
    """What each task from `start_s` on saw under `policy`, and how it ended, in order."""
    ended: list[Records] = []
    engine = Engine(replication, lambda rows: ended.append(rows[rows.time_s >= start_s]))
    with closing(engine):
        play(engine, run_up, until_s=start_s)
        blocks = engine.record_observations()
        play(engine, policy)
    seen, outcomes = np.concatenate(blocks), np.concatenate(ended)
    seen, by_id = seen[seen["option"]["available"]], np.argsort(outcomes["id"])
    return seen, outcomes[by_id[np.searchsorted(outcomes["id"], seen["task"]["id"], sorter=by_id)]]


def _cut(whole: Replication, begin_s: float, tasks: int) -> Episode:
    scenario, traffic, shortest_s = (
        whole.scenario,
        whole.traffic,
        shortest_episode_s(whole.scenario),
    )
    blocks: list[Records] = []
    for number in range(int(begin_s // BLOCK_S), math.ceil(scenario.duration_s / BLOCK_S)):
        block = whole.workload.block(number)
        blocks.append(block[(block.time_s >= begin_s) & (block.time_s < scenario.duration_s)])
        if (number + 1) * BLOCK_S >= begin_s + shortest_s and sum(map(len, blocks)) > tasks:
            break
    requests = np.concatenate(blocks).view(np.recarray)
    requests.time_s = slot_start_s(requests.time_s - begin_s, scenario.slot_s)
    duration_s = max(shortest_s, requests.time_s[: tasks + 1].max(initial=0))

    movers, census = traffic.vehicles.movers.copy(), traffic.census.copy()
    movers.head_start_s += begin_s
    census.time_s -= begin_s
    vehicles = traffic.vehicles._replace(movers=movers)
    later = replace(traffic, vehicles=vehicles, census=census, excerpt=Excerpt(begin_s))
    requests = requests[requests.time_s < duration_s]
    return Episode(
        restarted(scenario, begin_s, duration_s), whole.seed, later, requests, whole.layout
    )


@lean_kernel
def _add_costs(
    outcomes: Records, costs: Floats, warmup_s: float, per_deadline: float, totals: Floats
) -> None:
    for row in range(len(outcomes)):
        outcome = outcomes[row]
        if outcome.time_s >= warmup_s:
            on_time = outcome.fate == Fate.ON_TIME
            deadlines = outcome.delay_s / outcome.deadline_s if on_time else 0.0
            totals[0] += costs[row] + per_deadline * deadlines
            totals[1] += 1
