"""The runs of a study, and what follows from them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from offramp.messages.errors import InputError, suggest
from offramp.scenario.schema import Scenario
from offramp.study.statistics import Estimate, estimate

#: Columns of `runs` that say which run a row is. The rest are its measurements.
IDENTITY = ("policy", "point", "seed")
_INTERVALS = {"missed_pct": "missed_ci", "delay_s": "delay_ci", "energy_j": "energy_ci"}


def interval_key(measure: str) -> str:
    return _INTERVALS.get(measure, f"{measure}_ci")


@dataclass(frozen=True, repr=False)
class Comparison:
    scenario: Scenario
    points: list[dict[str, Any]]  # the values of the varied keys at each
    runs: pl.DataFrame  # a row for each policy, point (by its place in `points`) and seed
    versions: dict[str, str]
    sees_more: dict[str, str] = field(default_factory=dict)  # by policy
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by policy
    failures: list[dict[str, Any]] = field(default_factory=list)  # policy, point, seed, reason
    models: dict[str, dict[str, Any]] = field(default_factory=dict)  # metadata, by policy
    bounds_pct: list[float] = field(default_factory=list)  # on misses at each point, if asked for
    replay: dict[str, Any] | None = None  # as `study.replay` gathers it, for a report
    cautions: list[str] = field(default_factory=list)  # about the scenario and the policies
    rank_by: str = "missed_pct"
    higher_is_better: bool = False
    kept_tasks: pl.LazyFrame | None = None
    recipe: dict[str, Any] | None = None  # as `study.recipe` records it, for a report
    planned_pct: list[float] = field(default_factory=list)  # the planner's, beside the bounds

    @cached_property
    def policies(self) -> list[str]:
        return self.runs["policy"].unique(maintain_order=True).to_list()

    @cached_property
    def seeds(self) -> list[int]:
        return self.runs["seed"].unique().sort().to_list()

    @property
    def shown_points(self) -> list[dict[str, Any]]:
        """The points for a reader, who has no use for the folders that files were in."""
        return self.recipe["points"] if self.recipe else self.points

    @cached_property
    def measures(self) -> list[str]:
        return [
            name
            for name, kind in self.runs.schema.items()
            if kind.is_numeric() and name not in (*IDENTITY, "tasks_per_s")
        ]

    @cached_property
    def tasks(self) -> pl.DataFrame:
        """A row for each task of each run."""
        if self.kept_tasks is None:
            raise InputError("This study kept no tasks. Compare again with keep_tasks=True.")
        return self.kept_tasks.collect()

    @cached_property
    def results(self) -> list[dict[str, Any]]:
        """A row for each point and policy: means over seeds, with the chief ones' intervals."""
        chief = dict.fromkeys([*_INTERVALS, "cost", self.rank_by, *self.scenario.metrics])
        rows = []
        for (point, policy), runs in self._groups.items():
            row = {"policy": policy, **self.points[point], "point": point, "seeds": len(runs)}
            row |= {name: estimate(runs[name]).mean for name in self.measures}
            for name in filter(self.measures.__contains__, chief):
                _, low, high = estimate(runs[name])
                row[interval_key(name)] = None if math.isnan(low) else [low, high]
            if self.bounds_pct:
                row["missed_bound_pct"] = self.bounds_pct[point]
            if self.planned_pct:
                row["missed_planned_pct"] = self.planned_pct[point]
            rows.append(row | {"sees_more": self.sees_more.get(policy)})
        return rows

    @cached_property
    def failed_runs(self) -> Counter[str]:
        return Counter(failure["policy"] for failure in self.failures)

    @cached_property
    def warnings(self) -> list[str]:
        """All that a reader of the figures has to know."""
        notes = [f"† {policy} sees more: {what}." for policy, what in self.sees_more.items()]
        notes += [f"{policy} was left out: {reason}" for policy, reason in self.left_out.items()]
        for policy, count in self.failed_runs.items():
            first = next(failure for failure in self.failures if failure["policy"] == policy)
            place = ", ".join(filter(None, [self.describe_point(first["point"]), "seed"]))
            rest = ", and its figures are of the others" if policy in self.policies else ""
            notes.append(
                f"‡ {count} of {policy}'s runs failed{rest}."
                f" The first, at {place} {first['seed']}: {first['reason']}"
            )
        repeats = dict.fromkeys(
            policy
            for (_, policy), runs in self._groups.items()
            if len(runs) > 1 and runs.drop(*IDENTITY, "tasks_per_s").n_unique() == 1
        )
        if repeats:
            notes.append(
                f"Every seed gave the same run of {', '.join(repeats)} where no interval is shown."
                " Such a figure is exact for these tasks, and says nothing of others."
            )
        return notes + self.cautions

    def runs_of(self, policy: str, point: int) -> pl.DataFrame:
        runs = self._groups.get((point, policy))
        return self.runs.clear() if runs is None else runs

    def difference(
        self, policy: str, rival: str, point: int | Sequence[int] = 0, key: str | None = None
    ) -> Estimate:
        """`policy` less `rival`, seed by seed, at a point or as the mean of several.

        Both had the same tasks, so the pairing is exact. `key` is any measure, by default the
        one that the study is ranked by.
        """
        points, key = point if isinstance(point, Sequence) else [point], key or self.rank_by
        if key not in self.runs:
            raise self.no_measure(key)
        for name in {policy, rival} - {*self.policies, *self.failed_runs}:
            raise InputError(f"The study has no policy '{name}'. {suggest(name, self.policies)}")
        own, other = (
            pl.concat(self.runs_of(name, at).select("point", "seed", key) for at in points)
            for name in (policy, rival)
        )
        pairs = own.join(other, on=("point", "seed"), maintain_order="left")
        lead = (pl.col(key) - pl.col(f"{key}_right")).sort().mean()
        return estimate(pairs.group_by("seed", maintain_order=True).agg(lead)[key])

    def no_measure(self, key: str) -> InputError:
        return InputError(f"The study has no measure '{key}'. {suggest(key, self.measures)}")

    def label(self, policy: str) -> str:
        """A policy's name, marked if it sees more than the others, or if a run of it failed."""
        return policy + " †" * (policy in self.sees_more) + " ‡" * (policy in self.failed_runs)

    def describe_point(self, point: int) -> str:
        return ", ".join(f"{key} = {value}" for key, value in self.shown_points[point].items())

    @cached_property
    def _groups(self) -> dict[Any, pl.DataFrame]:
        return self.runs.partition_by("point", "policy", as_dict=True)
