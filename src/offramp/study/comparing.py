"""`compare`: policies side by side, on the same tasks, over a sweep and several seeds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from offramp.assignment.delay import unsuitable
from offramp.errors import InputError
from offramp.files import refuse_filled_folder
from offramp.fingerprints import versions
from offramp.policies.base import BatchedPolicy, UnfitError
from offramp.policies.catalogue import PolicyLike, Recipe, needs_training, recipe_for
from offramp.progress import notify
from offramp.scenario.loading import ScenarioLike
from offramp.scenario.schema import Scenario
from offramp.study.comparison import Comparison
from offramp.study.points import scenarios_at, sweep_points, usual_sweep
from offramp.study.saving import save_comparison
from offramp.study.sweep import Failure, Job, run_jobs

#: The usual rivals for a choice among routes, and for a cycle's tasks to be assigned to units.
ROUTE_POLICIES = ("random", "edge", "cloud-rsu", "cloud-cell", "local", "least-delay", "dmnet")
CYCLE_POLICIES = ("random", "nearest", "optimal", "q-learning", "dqn", "imitation", "fine-tuned")


def compare(
    scenario: ScenarioLike,
    policies: Sequence[PolicyLike] = (),
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    settings: Mapping[str, Any] | None = None,
    seeds: int = 5,
    out: Path | str | None = None,
    force: bool = False,
    workers: int | None = None,
) -> Comparison:
    """Run each policy at each combination of `vary`, on seeds 0 to `seeds` − 1.

    With no `policies`, the usual ones are run, and with no `vary` either, over a range of loads.
    `out` is a folder for the results and their report.
    """
    settings = dict(settings or {})
    if out is not None:
        refuse_filled_folder(Path(out), force=force)
    if seeds < 1:
        raise InputError(f"The number of seeds is {seeds}. Give 1 or more.")
    if not vary and not policies:
        vary = usual_sweep(scenario, settings)
    points = sweep_points(vary or {}, settings, seeds * len(policies or ROUTE_POLICIES))
    scenarios = scenarios_at(scenario, settings, points)
    recipes, left_out = _recipes(policies, scenarios)

    built = [recipe.build() for recipe in recipes]
    windows_s = [p.window_s for p in built if isinstance(p, BatchedPolicy) and not p.sees_more]
    cases = list(product(range(len(points)), recipes, range(seeds)))
    window_s = max(windows_s, default=None)
    jobs = [Job(scenarios[point], recipe, seed, window_s) for point, recipe, seed in cases]

    rows, failures = [], []
    for (point, recipe, seed), result in zip(cases, run_jobs(jobs, workers), strict=True):
        case = {"policy": recipe.name, "point": point, "seed": seed}
        if isinstance(result, Failure):
            failures.append(case | {"reason": result.reason})
        else:
            rows.append(case | result)
    if not rows:
        raise InputError(str(failures[0]["reason"]))
    comparison = Comparison(
        scenarios[0],
        points,
        pl.DataFrame(rows, infer_schema_length=None),
        versions(),
        {policy.name: policy.sees_more for policy in built if policy.sees_more},
        left_out,
        failures,
        {recipe.name: recipe.metadata for recipe in recipes if recipe.metadata},
    )
    if out is not None:
        save_comparison(comparison, Path(out), force=force)
    return comparison


def _recipes(
    policies: Sequence[PolicyLike], scenarios: Sequence[Scenario]
) -> tuple[list[Recipe], dict[str, str]]:
    """The policies that fit, each under its own name, and why the others were left out."""
    usual = ROUTE_POLICIES if unsuitable(scenarios[0]) else CYCLE_POLICIES
    wanted = list(dict.fromkeys(policies or usual))
    found, left_out = {}, {}
    for policy in sorted(wanted, key=needs_training):  # a typing mistake shows before any training
        try:
            found[policy] = recipe_for(policy, scenarios)
        except UnfitError as reason:
            if policies:
                name = str(getattr(policy, "name", policy))
                left_out[name] = str(reason)
                notify(f"Leaving out {name}: {reason}")
    if not found:
        raise InputError(f"No policy fits {scenarios[0].name}. Choose others.")

    recipes, uses = [], Counter[str]()
    for recipe in (found[policy] for policy in wanted if policy in found):
        uses[recipe.name] += 1
        suffix = f" ({uses[recipe.name]})" if uses[recipe.name] > 1 else ""
        recipes.append(replace(recipe, name=recipe.name + suffix))
    return recipes, left_out
