"""`run`: one policy on one seed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from offramp.files import claim
from offramp.fingerprints import named_files
from offramp.policies.base import BasePolicy
from offramp.policies.catalogue import PolicyLike, recipe_for
from offramp.scenario.loading import ScenarioLike, load_scenario
from offramp.streams import check_evaluation_seed
from offramp.study import RESULT_FILES
from offramp.study.measuring import Summary, measure, rehearse


def run(
    scenario: ScenarioLike,
    policy: PolicyLike,
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    out: Path | str | None = None,
    force: bool = False,
) -> Summary:
    """Simulate, and return the summary. `out` is a folder for it, a report and every task."""
    check_evaluation_seed(seed)
    world = load_scenario(scenario, settings)
    with claim(
        out, force=force, inputs=[scenario, *named_files(world).values()], holds=RESULT_FILES
    ):
        rehearse(world)
        recipe = recipe_for(policy, [world])
        chosen = policy if isinstance(policy, BasePolicy) else recipe.build()
        if out is None:
            return measure(world, chosen, seed, progress=True)
        from offramp.study.saving import save_run  # tables and figures are slow to import

        return save_run(world, chosen, recipe.metadata, seed, Path(out), force=force)
