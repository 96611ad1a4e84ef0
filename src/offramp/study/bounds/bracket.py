"""The share of tasks that no policy can miss less than, and a share that a plan does reach."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from offramp.engine.replication import Replication
from offramp.messages.errors import InputError
from offramp.messages.progress import track
from offramp.policies.catalogue import PolicyLike, factory_for
from offramp.scenario.loader import ScenarioLike, load_scenario
from offramp.scenario.schema import Scenario
from offramp.study.bounds.paths import paths_of, stretches
from offramp.study.bounds.planner import plan_run
from offramp.study.bounds.prices import most_on_time
from offramp.study.jobs import Job
from offramp.study.sweep import on_workers


def miss_bound_pct(
    scenario: ScenarioLike, *, settings: Mapping[str, Any] | None = None, seed: int = 0
) -> float:
    """No policy misses a smaller share of this seed's tasks, even one that knows the future."""
    check_bounded(world := load_scenario(scenario, settings))
    replication, tasks, on_time = Replication(world, seed), 0, 0.0
    for some in stretches(replication, world.warmup_s):
        on_time += most_on_time(paths_of(replication, some), world.slot_s)
        tasks += len(some)
    return 100 * (tasks - on_time) / tasks if tasks else math.nan


def miss_planned_pct(
    scenario: ScenarioLike,
    start: PolicyLike = "least-delay",
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> float:
    """The share of this seed's tasks that a planner misses, which sees them all ahead.

    It improves on the choices of the policy `start`, and so misses no more than that.
    """
    check_bounded(world := load_scenario(scenario, settings))
    return _planned_pct(Job(world, factory_for(start, [world]), seed))


def check_bounded(scenario: Scenario) -> None:
    if scenario.graphs:
        raise InputError(f"{scenario.name}: the bound does not cover task graphs. Leave it out.")


def brackets_pct(starts: Sequence[Job], workers: int | None) -> list[tuple[float, float]]:
    """For each job's run: the bound, and the planner's misses when it starts from that job."""
    with closing(on_workers(_numbered_bracket, [*enumerate(starts)], workers)) as found:
        return [pair for _, pair in sorted(track(found, "Planning", len(starts)))]


def _numbered_bracket(number: int, job: Job) -> tuple[int, tuple[float, float]]:
    return number, (miss_bound_pct(job.scenario, seed=job.seed), _planned_pct(job))


def _planned_pct(job: Job) -> float:
    with job.policy() as policy:
        fared = plan_run(Replication(job.scenario, job.seed), policy)
    tasks = int(fared.counted.sum())
    return 100 * int(fared.missed.sum()) / tasks if tasks else math.nan
