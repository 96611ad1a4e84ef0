"""Training a predictor in the simulator: gather history, fit, and again.

A policy changes the traffic that it was trained on, and a better fit is not always a better
policy. So later rounds gather history under the policy, and a trial picks the round to keep.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from offramp.learning.fitting import Specification, fit_predictor
from offramp.models.features import OBSERVABLE
from offramp.models.history import History
from offramp.models.predictor import Predictor
from offramp.policies.objectives import learned_layout, require_one_objective, root
from offramp.policies.predictors.episodes import MAX_EPISODES, MAX_ROUNDS, Episodes, Schedule
from offramp.policies.predictors.policy import predictive_policy
from offramp.policies.training_range import settings_beyond_layout
from offramp.scenario.schema import Scenario


def train_in_rounds(
    scenarios: Sequence[Scenario],
    spec: Specification,
    schedule: Schedule,
    teacher: Predictor | None = None,
) -> Predictor:
    """A student goes through rounds as its teacher did, on episodes that are new to both.

    It thus learns what the teacher would predict in the traffic that the student itself causes.
    Students that predict almost alike can differ widely as policies, and theirs are cheap rounds,
    so there are twice as many to choose from, and twice as large.
    """
    require_one_objective(scenarios)
    layout = learned_layout(scenarios[0]).to_json()
    if spec.distil:
        teacher = teacher or train_in_rounds(scenarios, replace(spec, distil=False), schedule)
        rounds, count = (
            min(2 * schedule.rounds, MAX_ROUNDS),
            min(2 * schedule.episodes, MAX_EPISODES),
        )
        schedule = replace(schedule, rounds=rounds, episodes=count)
    episodes = Episodes(scenarios, schedule, spec.seed)
    episodes.tasks += teacher.card["simulated_tasks"] if teacher else 0
    tables, predictors = [], list[Predictor]()
    first = (1 + schedule.rounds) * bool(teacher)
    for number in range(first, first + 1 + schedule.rounds):
        policy = predictive_policy(predictors[-1], schedule.window_s) if predictors else None
        tables.append(episodes.gather(policy, number))
        fitted = fit_predictor(as_history(pl.concat(tables)), spec, teacher=teacher)
        predictors.append(replace(fitted, layout=layout))
    kept, trials = schedule.rounds, []
    if schedule.rounds > 1:
        # Round 0 has never seen the traffic that it causes, and can jam a whole run in ways that
        # a short trial misses, so it is no candidate.
        policies = (predictive_policy(one, schedule.window_s) for one in predictors[1:])
        trials = [episodes.trial(policy) for policy in policies]
        # Roots give every load a say, without letting a few misses in light traffic decide.
        kept = 1 + int(root(np.array(trials)).sum(axis=1).argmin())
    provenance = {
        "trained_on": list(dict.fromkeys(scenario.name for scenario in scenarios)),
        "loads": sorted({scenario.load for scenario in scenarios}),
        "settings": settings_beyond_layout(scenarios),
        "schedule": vars(schedule),
        "round_kept": kept,
        "trial_costs": trials,
        "simulated_tasks": episodes.tasks,
        # A route that the scenario lacks is no gap, and exploring leaves no other.
        "notes": [note for note in predictors[kept].card["notes"] if note.startswith("Route ")],
    }
    card = {**predictors[kept].card, **provenance}
    return replace(predictors[kept], card=card)


def as_history(table: pl.DataFrame) -> History:
    features = tuple(name for name in table.columns if name in OBSERVABLE)
    return History(
        features,
        table.select(features).to_numpy(order="c"),
        table["route"].to_numpy().astype(str),
        *(table[name].to_numpy() for name in ("success", "delay_s", "run")),
    )
