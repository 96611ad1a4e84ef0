"""Schema: what policies minimise, and what else a user wants measured."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from offramp.messages.errors import suggest
from offramp.models.objective import Objective, Weights
from offramp.scenario.functions import UserFunction
from offramp.scenario.section import File, Section
from offramp.scenario.traffic import Application

Weight = Annotated[float, Field(ge=0, le=1e9)]


class Weighting(Section):
    """An application's own weights. One that is left out is that of [objective]."""

    missed: Weight | None = None
    """The cost of a task that is late or dropped."""
    delay_s: Weight | None = None
    """The cost of a second of delay. A dropped task is charged its deadline."""
    energy_j: Weight | None = None
    """The cost of a joule that the vehicle spends."""

    @property
    def given(self) -> dict[str, float]:
        return self.model_dump(include=set(Weights._fields), exclude_none=True)


class StatedObjective(Weighting):
    """What policies minimise: weights, of which missed is 1 if left out, or else a function."""

    file: File | None = None
    """The Python file of a function, relative to this one."""
    function: str | None = None
    """Its name. It takes a task's outcome, and returns the cost."""
    applications: dict[str, Weighting] = Field(default={}, max_length=100)

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if (self.file is None) != (self.function is None):
            raise ValueError("file and function go together. Give both.")
        if self.file and (self.given or self.applications):
            raise ValueError("there are weights and a function. Give one or the other.")
        return self


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise ValueError(f"the metric '{name}' needs a name of letters, digits and underscores.")
    return name


MetricName = Annotated[str, AfterValidator(_check_name)]


class Metric(UserFunction):
    """A measure of your own: a function of a task's outcome, which is NaN to leave the task out."""

    per: Literal["task", "second", "vehicle"] = "task"
    """What its sum over a run is divided by."""
    better: Literal["lower", "higher"] | None = None
    """Which way is better, for ranking."""


def weighted_objective(
    stated: StatedObjective | None, applications: Mapping[str, Application], misses_per_j: float
) -> Objective:
    """Raises ValueError if they do not go together. A function leaves the default weights."""
    if stated is None:
        return Objective(Weights(energy_j=float(misses_per_j)))
    tables = [stated, *stated.applications.values()]
    if misses_per_j and (stated.file or any(table.energy_j is not None for table in tables)):
        raise ValueError(
            "onboard.misses_per_j and [objective] both say what energy costs. Set the first to 0."
        )
    for name in stated.applications.keys() - applications.keys():
        raise ValueError(
            f"objective.applications has '{name}', and no application is called that. "
            + suggest(name, applications)
        )

    def weights(table: Weighting) -> Weights:
        given = stated.given | table.given
        return Weights(**{"energy_j": misses_per_j * given.get("missed", 1.0)} | given)

    usual, own = weights(stated), {k: weights(table) for k, table in stated.applications.items()}
    if not (cost := miss_cost(Objective(usual, own), applications)):
        raise ValueError("every weight of [objective] is 0. Give one above 0.")
    return Objective(usual, own, cost)


def miss_cost(objective: Objective, applications: Mapping[str, Application]) -> float:
    """The mean over applications, by their shares. Where misses are free, a joule's cost."""
    kinds = applications.values()
    costs = (
        kind.share_pct * (weights.missed + weights.delay_s * kind.deadline_s or weights.energy_j)
        for kind, weights in zip(kinds, objective.of(applications), strict=True)
    )
    return sum(costs) / sum(kind.share_pct for kind in kinds)
