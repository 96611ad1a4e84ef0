"""`run`: one policy on one seed."""

from collections.abc import Mapping
from contextlib import nullcontext
from html import escape
from pathlib import Path
from typing import Any

from offramp.arrays.streams import check_evaluation_seed
from offramp.commands import RESULT_FILES
from offramp.files.outputs import claim
from offramp.policies.base import BasePolicy
from offramp.policies.catalogue import PolicyLike, factory_for, one_policy
from offramp.policies.own.isolation import seeded
from offramp.scenario.fingerprints import named_files
from offramp.scenario.loader import ScenarioLike, load_scenario
from offramp.study.cautions import gather_cautions
from offramp.study.summary import dry_run, measure


class RunResult(dict[str, Any]):
    """A run's summary. It is shown without its histograms, which hold hundreds of numbers."""

    def shown(self) -> dict[str, Any]:
        return {k: v for k, v in self.items() if k == "warnings" or not isinstance(v, list)}

    def __repr__(self) -> str:
        return f"{repr(self.shown())[:-1]}, ...}}"

    def _repr_html_(self) -> str:
        shown = self.shown()
        notes = "".join(f"<p>{escape(warning)}</p>" for warning in shown.pop("warnings", ()))
        texts = {k: f"{v:.4g}" if isinstance(v, float) else str(v) for k, v in shown.items()}
        rows = (f"<tr><th>{escape(k)}</th><td>{escape(v)}</td></tr>" for k, v in texts.items())
        return f"<table>{''.join(rows)}</table>{notes}"


def run(
    scenario: ScenarioLike,
    policy: PolicyLike,
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    out: Path | str | None = None,
    force: bool = False,
) -> RunResult:
    """Simulate, and return the summary. `out` is a folder for it, a report and every task."""
    check_evaluation_seed(seed)
    world, policy = load_scenario(scenario, settings), one_policy(policy)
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
                from offramp.commands.saved_run import save_run  # Polars is slow to import

                summary = save_run(
                    replication, chosen, factory, settings or {}, cautions, Path(out), force=force
                )
    unfair = [f"† {chosen.name} sees more: {chosen.sees_more}."] if chosen.sees_more else []
    return RunResult(summary, warnings=unfair + cautions)
