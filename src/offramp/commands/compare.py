"""`compare`: policies side by side, on the same tasks, over a sweep and several seeds."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from offramp.commands import RESULT_FILES
from offramp.commands.results import TaskParts, kept_tasks, save_comparison
from offramp.files.outputs import claim
from offramp.messages.errors import InputError
from offramp.policies.base import BatchedPolicy
from offramp.policies.catalogue import PolicyLike
from offramp.report.display import Comparison
from offramp.scenario.fingerprints import Inputs, versions
from offramp.scenario.loader import ScenarioLike
from offramp.study.bounds.bracket import brackets_pct, check_bounded
from offramp.study.cautions import gather_cautions
from offramp.study.entrants import ROUTE_POLICIES, entrants, listed
from offramp.study.jobs import Failure, Job
from offramp.study.points import rank, scenarios_at, sweep_points, usual_sweep
from offramp.study.ranking import ranking
from offramp.study.recipe import recipe_of
from offramp.study.replay import gather_replay, watch_sizes
from offramp.study.statistics import estimate
from offramp.study.store import forget
from offramp.study.summary import WATCHED, Summary
from offramp.study.sweep import own_code_keys, run_jobs

_Case = tuple[int, str, int]  # a point, a policy and a seed


def compare(
    scenario: ScenarioLike,
    policies: PolicyLike | Sequence[PolicyLike] = (),
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    settings: Mapping[str, Any] | None = None,
    seeds: int = 5,
    out: Path | str | None = None,
    force: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    bound: bool = False,
    rank_by: str | None = None,
    keep_tasks: bool = False,
) -> Comparison:
    """Run each policy at each combination of `vary`, on seeds 0 to `seeds` − 1.

    With no `policies`, the usual ones are run, and with no `vary` either, over a range of loads.
    `out` is a folder for the results and their report, and `cluster` a Dask scheduler's address.
    `bound` adds a lower bound on the misses of any policy, and the misses of a planner that sees
    the future. `rank_by` is a measure, with `:lower` or `:higher` if need be. `keep_tasks` keeps
    every task's record, as the result's `tasks`.
    """
    settings, policies = dict(settings or {}), listed(policies)
    if seeds < 1:
        raise InputError(f"The number of seeds is {seeds}. Give 1 or more.")
    with (
        claim(out, force=force, inputs=[scenario], holds=RESULT_FILES),
        closing(TaskParts()) as parts,
    ):
        if not vary and not policies:
            vary = usual_sweep(scenario, settings)
        points = sweep_points(vary or {}, settings, seeds * len(policies or ROUTE_POLICIES))
        scenarios = scenarios_at(scenario, settings, points)
        for one in scenarios if bound else ():
            check_bounded(one)
        inputs, (rank_by, higher_is_better) = Inputs(scenarios), ranking(rank_by, scenarios)
        # A model is trained on them in this order, which must not be the order of typing.
        order = sorted(range(len(points)), key=lambda point: rank(points[point]))
        in_order = [scenarios[point] for point in order]
        rows, left_out = entrants(policies, in_order)
        factories = [row[0] for row in rows]
        cautions = gather_cautions([points[point] for point in order], in_order, factories)

        built = [factory.build() for factory in factories]
        windows_s = [p.window_s for p in built if isinstance(p, BatchedPolicy) and not p.sees_more]
        watches = watch_sizes(len(points), len(rows))
        jobs = {
            (point, row[place].name, seed): Job(
                scenarios[point],
                row[place],
                seed,
                max(windows_s, default=None),
                keep_tasks,
                watch=watches[point] * (out is not None and seed == 0),
            )
            for place, point in sorted(enumerate(order), key=lambda pair: pair[1])
            for row in rows
            for seed in range(seeds)
        }
        provisional = own_code_keys(jobs.values())
        recipe = recipe_of("compare", settings, points, scenarios, factories)
        results = run_jobs(list(jobs.values()), inputs, workers, cluster, parts.add)
        runs, failures, watched = _gather(jobs, results)
        bounds_pct, planned_pct = _brackets_pct(jobs, runs, workers) if bound else ([], [])
        comparison = Comparison(
            scenarios[0],
            points,
            runs,
            versions(),
            {policy.name: policy.sees_more for policy in built if policy.sees_more},
            left_out,
            failures,
            {factory.name: factory.metadata for factory in factories if factory.metadata},
            bounds_pct,
            cautions=cautions,
            rank_by=rank_by,
            higher_is_better=higher_is_better,
            kept_tasks=parts.scan(list(jobs)),
            recipe=recipe,
            planned_pct=planned_pct,
        )
        if out is not None:
            comparison = replace(comparison, replay=gather_replay(scenarios, watched))
            inputs.confirm_named()
            save_comparison(comparison, Path(out), force=force)
        if (tasks := comparison.kept_tasks) is not None:  # whose parts are about to go
            tasks = tasks.collect().lazy() if out is None else kept_tasks(Path(out))
            comparison = replace(comparison, kept_tasks=tasks)
    for key in provisional:
        forget(key)
    return comparison


def _gather(
    jobs: Mapping[_Case, Job], results: Sequence[Summary | Failure]
) -> tuple[pl.DataFrame, list[dict[str, Any]], dict[_Case, dict[str, Any]]]:
    """The runs, the failures, and what was seen of the runs that were watched."""
    rows, failures, watched = [], [], dict[_Case, dict[str, Any]]()
    for ((point, policy, seed), job), result in zip(jobs.items(), results, strict=True):
        case = {"policy": policy, "point": point, "seed": seed}
        if isinstance(result, Failure):
            failures.append(case | {"reason": result.reason})
        else:
            record = result.pop(WATCHED, None)  # which a stored run may have unasked
            watched |= {(point, policy, seed): record} if job.watch else {}
            rows.append(case | result)
    if not rows:
        raise InputError(str(failures[0]["reason"]))
    return pl.DataFrame(rows, infer_schema_length=None), failures, watched


def _brackets_pct(
    jobs: Mapping[_Case, Job], runs: pl.DataFrame, workers: int | None
) -> list[list[float]]:
    """The mean bound at each point, and the planner's mean. It starts from each seed's best run."""
    best = runs.sort("missed_pct", maintain_order=True).unique(["point", "seed"], keep="first")
    cases = best.select("point", "policy", "seed").sort("point", "seed").rows()
    found = [*zip(cases, brackets_pct([jobs[case] for case in cases], workers), strict=True)]
    points = sorted({point for point, _, _ in jobs})
    return [
        [estimate(ends[end] for case, ends in found if case[0] == point).mean for point in points]
        for end in (0, 1)
    ]
