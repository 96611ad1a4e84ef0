"""What ended tasks cost by a scenario's objective, and their values under a user's function.

Rewards, training and results all come from here. `scorer_of(scenario)` scores OUTCOME rows, whether
the objective is weights or a function. A kernel calls `outcome_cost` with its `weights`.
"""

import math
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from offramp.arrays import Floats, Record, Records
from offramp.arrays.intrinsics import either
from offramp.arrays.kernels import inline, inline_all, lean_kernel, mapped
from offramp.messages.errors import InputError, describe, suggest
from offramp.models.objective import task_cost, weights_from
from offramp.models.observation import FATE_NAMES, OUTCOME, Fate, Outcome
from offramp.scenario.functions import load_function
from offramp.scenario.schema import Scenario

inline_all(task_cost, weights_from)

_ON_TIME, _LATE = int(Fate.ON_TIME), int(Fate.LATE)


def scorer_of(scenario: Scenario) -> "WeightedScorer | FunctionScorer":
    if (stated := scenario.objective) and stated.file and stated.function:
        return FunctionScorer(stated.file, stated.function)
    return WeightedScorer(np.ravel(scenario.weights.of(scenario.applications)).astype(float))


def metric_scorers(scenario: Scenario) -> dict[str, "FunctionScorer"]:
    return {
        name: FunctionScorer(metric.file, metric.function, gaps=True)
        for name, metric in scenario.metrics.items()
    }


@inline
def charged_delay_s(outcome: Record) -> float:
    """A dropped task's is its deadline, or the time that it lasted if that is longer."""
    lasted_s = max(outcome.deadline_s, outcome.heard_s - outcome.time_s)
    return either(outcome.fate <= _LATE, outcome.delay_s, lasted_s)


@inline
def outcome_cost(weights: Floats, outcome: Record) -> float:
    own = weights_from(weights, outcome.application)
    return task_cost(own, outcome.fate != _ON_TIME, charged_delay_s(outcome), outcome.energy_j)


class WeightedScorer:
    def __init__(self, weights: Floats) -> None:
        self.weights, self._listed = weights, weights.tolist()

    def __call__(self, outcomes: Records) -> Floats:
        _weigh(self.weights, np.asarray(outcomes), costs := np.empty(len(outcomes)))
        return costs

    def of(self, outcome: Outcome) -> float:
        return outcome_cost(self._listed, outcome)


class FunctionScorer:
    """A user's function of one outcome. It is compiled if Numba can, and else called in Python.

    With `gaps`, it may return NaN or nothing.
    """

    #: A kernel cannot follow it.
    weights = None

    def __init__(self, file: Path, name: str, *, gaps: bool = False) -> None:
        self._function, self._gaps = load_function(file, name), gaps
        self._name = f"{name} in {file.name}"

    def __call__(self, outcomes: Records) -> Floats:
        rows, values = np.asarray(outcomes), np.empty(len(outcomes))
        with redirect_stdout(sys.stderr):  # what it prints would break the JSON
            if each := _compiled(self._function):
                with suppress(Exception):  # Python will say which task and line are at fault
                    each(rows, values)
                    if not np.isinf(values).any() and (self._gaps or not np.isnan(values).any()):
                        return values
            return np.array([self.of(tuple.__new__(Outcome, row)) for row in rows.tolist()], float)

    def of(self, outcome: Outcome) -> float:
        try:
            given = self._function(outcome)
        except Exception as error:
            raise self._fault(outcome, f"raised {describe(error)}", _hint(error)) from error
        with suppress(TypeError, ValueError):
            value = math.nan if given is None else given + 0.0
            if math.isfinite(value) or (self._gaps and math.isnan(value)):
                return float(value)
        advice = "Return a finite number."
        if outcome.fate > _LATE:
            advice += " A dropped task's delay_s is NaN, so use its deadline_s."
        raise self._fault(outcome, f"returned {given!r:.40}.", advice)

    def _fault(self, outcome: Outcome, did: str, advice: str) -> InputError:
        task = f"task {outcome.id}, whose fate is {FATE_NAMES[outcome.fate]}"
        return InputError(f"The function {self._name}, on {task}, {did} {advice}".strip())


def _hint(error: Exception) -> str:
    if isinstance(error, AttributeError) and isinstance(error.obj, Outcome):
        return suggest(error.name or "", Outcome._fields)
    return "It takes one argument, the outcome." if "positional argument" in str(error) else ""


@lru_cache(maxsize=32)
def _compiled(function: Callable[..., Any]) -> Callable[[Records, Floats], None] | None:
    with suppress(Exception):
        (each := mapped(function))(np.empty(0, OUTCOME), np.empty(0))
        return each
    return None


@lean_kernel
def _weigh(weights: Floats, outcomes: Records, costs: Floats) -> None:
    for row in range(len(outcomes)):
        costs[row] = outcome_cost(weights, outcomes[row])
