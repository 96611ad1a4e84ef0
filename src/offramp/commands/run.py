"""`run`: one policy on one seed."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from offramp.arrays.streams import check_evaluation_seed
from offramp.commands import RESULT_FILES
from offramp.files.outputs import claim
from offramp.policies.base import BasePolicy
from offramp.policies.catalogue import PolicyLike, factory_for
from offramp.policies.own.isolation import seeded
from offramp.scenario.fingerprints import named_files
from offramp.scenario.loader import ScenarioLike, load_scenario
from offramp.study.cautions import gather_cautions
from offramp.study.summary import Summary, dry_run, measure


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
        replication = dry_run(world, seed)
        factory = factory_for(policy, [world])
        cautions = gather_cautions([{}], [world], [factory], replication)
        # An object is run itself, so that its owner can look at what it has kept.
        made = nullcontext(policy) if isinstance(policy, BasePolicy) else factory.fresh(seed)
        with seeded(seed), made as chosen:
            if out is None:
                summary = measure(replication, chosen, progress=True)
            else:
                from offramp.commands.results import (
                    save_run,  # tables and figures are slow to import
                )

                summary = save_run(
                    replication, chosen, factory.metadata, cautions, Path(out), force=force
                )
    unfair = [f"† {chosen.name} sees more: {chosen.sees_more}."] if chosen.sees_more else []
    return summary | {"warnings": unfair + cautions}
