"""`collect`: history from the simulator, to train a predictor on."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from offramp.files.outputs import claim
from offramp.formats.tables.writer import check_table_name, write_batches
from offramp.models.predictor import Predictor
from offramp.policies.predictors.episodes import Episodes, Schedule
from offramp.policies.predictors.policy import predictive_policy
from offramp.scenario.loader import ScenarioLike
from offramp.study.points import training_scenarios


def collect(
    scenario: ScenarioLike,
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    settings: Mapping[str, Any] | None = None,
    model: Predictor | str | Path | None = None,
    episodes: int = Schedule.episodes,
    seed: int = 0,
    out: Path | str | None = None,
    force: bool = False,
    counts: bool = False,
) -> pl.DataFrame:
    """History from short runs over a range of loads: a row for each task.

    Routes are drawn at random, or mostly chosen by `model` if one is given. With `counts`, the rows
    go only to `out`, and the result has the number of `tasks` of each `run` and `route`.
    """
    if out is not None:
        check_table_name(Path(out))
    with claim(out, force=force, inputs=[scenario, model]):
        scenarios, policy = training_scenarios(scenario, vary, settings), None
        if model is not None:
            policy = predictive_policy(
                model if isinstance(model, Predictor) else Predictor.load(model)
            )
            for one in scenarios:
                policy.check(one)
        runs, kept = Episodes(scenarios, Schedule(episodes=episodes), seed), []

        def gathered() -> Iterator[pl.DataFrame]:
            for rows in runs.each(policy, bool(policy)):
                counted = rows.group_by("run", "route").len("tasks").sort("route")
                kept.append(counted if counts else rows)
                yield rows

        if out is None:
            deque(gathered(), maxlen=0)
        else:
            write_batches(gathered(), Path(out), force=force)
    return pl.concat(kept)
