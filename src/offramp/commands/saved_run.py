"""One run, stored as a comparison of one, beside the record of every task."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from offramp.commands.results import kept_tasks, outdated, write_results
from offramp.engine.replication import Replication
from offramp.files.outputs import atomic_folder
from offramp.policies.base import BasePolicy
from offramp.policies.catalogue import PolicyFactory
from offramp.report.display import Comparison
from offramp.scenario.fingerprints import versions
from offramp.study.ranking import ranking
from offramp.study.recipe import recipe_of
from offramp.study.replay import MANY_TASKS, gather_replay
from offramp.study.summary import WATCHED, Summary, measure
from offramp.study.task_log import TaskLog


def save_run(
    replication: Replication,
    policy: BasePolicy,
    factory: PolicyFactory,
    settings: Mapping[str, Any],
    cautions: list[str],
    folder: Path,
    *,
    force: bool,
) -> Summary:
    with atomic_folder(folder, force=force, outdates=outdated(folder)) as draft:
        scenario, log = replication.scenario, TaskLog(replication, draft)
        recipe = recipe_of("run", settings, [{}], [scenario], [replace(factory, name=policy.name)])
        summary = measure(replication, policy, log, progress=True, watch=MANY_TASKS)
        watched = {(0, policy.name, int(replication.seed)): summary.pop(WATCHED)}
        log.write(draft / "tasks.parquet")
        alone = Comparison(
            scenario,
            [{}],
            pl.DataFrame([{"point": 0, **summary}]),
            versions(),
            sees_more={policy.name: policy.sees_more} if policy.sees_more else {},
            models={policy.name: factory.metadata} if factory.metadata else {},
            replay=gather_replay([scenario], watched),
            cautions=cautions,
            rank_by=ranking(None, [scenario])[0],
            kept_tasks=kept_tasks(draft),
            recipe=recipe,
        )
        write_results(alone, draft, folder)
    return summary
