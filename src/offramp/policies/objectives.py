"""The objective as learned policies follow it. A user's function becomes the nearest weights.

A model chooses before the outcome is known, on a vehicle or in ONNX, where no user's code runs. So
it goes by weights, while searches and trials score what it did by the function itself.
"""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from offramp.arrays import Floats, Records
from offramp.arrays.streams import FIRST_TRAINING_SEED
from offramp.engine.engine import Engine
from offramp.engine.replication import Replication
from offramp.engine.scoring import charged_delay_s, scorer_of
from offramp.engine.wiring import layout_of
from offramp.messages.errors import InputError
from offramp.models.layout import Layout
from offramp.models.objective import Fit, Objective, Weights
from offramp.models.observation import Fate
from offramp.policies.driver import play
from offramp.policies.rules import Random
from offramp.scenario.fingerprints import file_digest, fingerprint
from offramp.scenario.objective import miss_cost
from offramp.scenario.schema import Scenario

#: A function is fitted on this many outcomes of a random policy, or on all of a shorter run's.
SAMPLE = 20_000
#: One task in this many is also scored as if dropped, since the run may have missed none.
PROBED = 10
#: An application gets weights of its own from this many outcomes.
FEWEST_OWN = 200
#: Weights that explain less than this share of a function earn a warning.
WELL_EXPLAINED = 0.8
#: Costs are compared by their square roots, offset by this, so that light loads matter too.
SMALL_COST = 0.0005

_fitted: dict[str, Objective] = {}


def learned_layout(scenario: Scenario) -> Layout:
    """The layout that a model trained on the scenario carries."""
    layout = layout_of(scenario)
    if not function_of(scenario):
        return layout
    if (key := fingerprint(scenario)) not in _fitted:
        _fitted[key] = fit_objective(scenario, _sample(scenario))
    return replace(layout, objective=_fitted[key])


def function_of(scenario: Scenario) -> str | None:
    """What names the scenario's function in a model's file, if its objective is one."""
    stated = scenario.objective
    return f"{stated.function} {file_digest(stated.file)[:12]}" if stated and stated.file else None


def in_misses(objective: Objective, mean_cost: float) -> float:
    """A mean cost as training counts it: 1 if all tasks are missed, and near 0 at best."""
    return (mean_cost - (objective.fit.floor if objective.fit else 0)) / objective.miss_cost


def root(costs: Floats) -> Floats:
    """A function's costs may fall a little below their floor."""
    return np.sign(costs) * np.sqrt(np.abs(costs))


def require_one_objective(scenarios: Sequence[Scenario]) -> None:
    if any(scenario.objective != scenarios[0].objective for scenario in scenarios):
        raise InputError("A model follows one objective, so train one for each value that varies.")


def objective_cautions(followed: Objective, scenario: Scenario) -> list[str]:
    """For a model that chooses by `followed`."""
    fit, function, names = followed.fit, function_of(scenario), scenario.applications
    if not (fit or function):
        own, wanted = (one.in_misses().of(names) for one in (followed, scenario.weights))
        if np.allclose(own, wanted, rtol=0.1, atol=0):
            return []
    elif fit and fit.function == function:
        vague = (
            f"It chooses by weights that explain {fit.explained:.0%} of the objective's function."
        )
        return [vague] if fit.explained < WELL_EXPLAINED else []
    terms = ", ".join(f"{key} = {weight:.3g}" for key, weight in followed.usual._asdict().items())
    others = ", and others by application" if followed.applications else ""
    return [f"It was trained for another objective, and chooses by the weights {terms}{others}."]


def fit_objective(scenario: Scenario, outcomes: Records) -> Objective:
    """The weights that come nearest to the scenario's function on these outcomes."""
    probes = outcomes[::PROBED].copy()
    probes.fate, probes.delay_s = Fate.CAPACITY, np.nan
    probes.heard_s = probes.time_s + probes.deadline_s
    outcomes = np.concatenate([outcomes, probes]).view(np.recarray)
    costs, function = scorer_of(scenario)(outcomes), str(function_of(scenario))
    unfit = InputError(
        f"The objective's function {function.split()[0]} does not rise with misses, delay or"
        " energy, so no model can follow it. It is a cost: return the negative of a reward."
    )
    by_dropping = costs[-len(probes) :] - costs[: -len(probes) : PROBED]
    if by_dropping[outcomes.fate[: -len(probes) : PROBED] == Fate.ON_TIME].sum() < 0:
        raise unfit
    delays_s = [charged_delay_s(outcome) for outcome in outcomes]
    terms = np.column_stack([outcomes.fate != Fate.ON_TIME, delays_s, outcomes.energy_j])

    # What a task's own sizes account for is the same under every choice, so it is taken out.
    sizes = [outcomes[key] for key in ("upload_kb", "download_kb", "work_gi", "deadline_s")]
    fixed, rest = np.column_stack([np.ones(len(costs)), *sizes]), np.column_stack([terms, costs])
    groups = [outcomes.application == number for number in range(len(scenario.applications))]
    for rows in filter(np.any, groups):
        rest[rows] -= fixed[rows] @ np.linalg.lstsq(fixed[rows], rest[rows])[0]

    usual = _least_squares(rest)
    own = {
        name: _least_squares(rest[rows])
        for name, rows in zip(scenario.applications, groups, strict=True)
        if rows.sum() >= FEWEST_OWN
    }
    objective = Objective(usual, {k: v for k, v in own.items() if v != usual})
    weights = np.array(objective.of(scenario.applications))[outcomes.application]
    if not (unit := miss_cost(objective, scenario.applications)) > 1e-9 * np.abs(costs).max():
        raise unfit
    left = rest[:, -1] - (weights * rest[:, :-1]).sum(axis=1)
    explained = float(1 - left.var() / rest[:, -1].var())
    floor = float(np.mean(costs - (weights * terms).sum(axis=1)))
    return replace(objective, miss_cost=unit, fit=Fit(function, explained, floor))


def _least_squares(table: Floats) -> Weights:
    """Of the last column on the others, to four figures. A term that adds only noise gets 0."""
    from scipy.optimize import nnls  # slow to import

    weights, spreads = nnls(table[:, :-1], table[:, -1])[0], table.std(axis=0)
    weights[weights * spreads[:-1] <= 1e-9 * spreads[-1]] = 0
    return Weights(*(float(f"{weight:.4g}") for weight in weights))


class _EnoughError(Exception):
    pass


def _sample(scenario: Scenario) -> Records:
    batches: list[Records] = []

    def keep(outcomes: Records) -> None:
        batches.append(outcomes[outcomes.time_s >= scenario.warmup_s])
        if sum(map(len, batches)) >= SAMPLE:
            raise _EnoughError

    with (
        closing(Engine(Replication(scenario, FIRST_TRAINING_SEED), keep)) as engine,
        suppress(_EnoughError),
    ):
        play(engine, Random())
    if not len(sample := np.concatenate(batches).view(np.recarray)):
        raise InputError(f"{scenario.name} has too few tasks to train on. Raise the load.")
    return sample[:SAMPLE]
