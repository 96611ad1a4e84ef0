"""A policy's misses, estimated from what another policy did: doubly robust, with an interval.

    miss = mean of  Σ π(a) q(a)  +  π(taken) / μ(taken) × (missed − q(taken))

π is the new policy, μ the logging one, and q a model of the chance of a miss. The estimate is
unbiased if μ is right, whatever q is; a good q narrows it (Dudík, Langford and Li, 2011).
"""

import math
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from offramp.arrays import Bools, Floats, Ints
from offramp.messages.errors import InputError
from offramp.study.statistics import Estimate, estimate

#: Tasks that are near in time share their luck, so the interval is over this many stretches.
STRETCHES, FOLDS = 20, 4
#: The log cannot tell of a choice so rare in it that one row would stand for this share of all.
HEAVIEST = 0.05
#: It is refused past this share of such choices, or below this many tasks' worth of evidence.
MOST_UNTRIED, FEWEST_EFFECTIVE = 0.02, 50
_MOST_FITTED = 100_000
_EXPLORE = "Log more tasks, or with a higher explore."


class Trial(NamedTuple):
    """A row for each logged task, in order of time."""

    options: list[str]
    taken: Ints
    missed: Bools
    logged: Floats  # (tasks, options): μ, and NaN where it is unknown
    proposed: Floats  # (tasks, options): π
    context: Floats  # (tasks, options, values): what was known of each option
    declines: Bools  # (options,): a sure miss, which needs no evidence


class OffPolicy(NamedTuple):
    missed: Estimate
    change: Estimate  # from the logged misses
    effective_tasks: float
    untried: float


def doubly_robust(trial: Trial) -> OffPolicy:
    """As shares of the tasks. Raises `InputError` if the log cannot tell."""
    count, rows = len(trial.taken), np.arange(len(trial.taken))
    if count < FEWEST_EFFECTIVE:
        raise InputError(f"The log has {count} tasks, and at least {FEWEST_EFFECTIVE} are needed.")
    open_ended = trial.proposed * ~trial.declines
    untried = open_ended * _is_untried(trial)
    if (gap := untried.sum() / count) > MOST_UNTRIED:
        raise InputError(
            f"The log cannot tell. For {gap:.0%} of its tasks the model would take an option that "
            f"had next to no chance there, most often '{trial.options[untried.sum(0).argmax()]}'. "
            + _EXPLORE
        )
    tried = open_ended - untried
    weights = np.nan_to_num(tried[rows, trial.taken] / trial.logged[rows, trial.taken])
    _check_weights(weights, tried.sum(axis=1))
    # Tasks that the model would surely miss are evidence too.
    evidence = np.r_[weights, 1 - open_ended.sum(axis=1)]
    effective = min(evidence.sum() ** 2 / (evidence**2).sum(), count)
    if effective < FEWEST_EFFECTIVE:
        raise InputError(
            f"The log cannot tell. Its {count:,} tasks are worth only {effective:.0f} of the "
            f"model's own, and {FEWEST_EFFECTIVE} are needed. {_EXPLORE}"
        )

    risks = np.where(trial.declines, 1.0, _risks(trial))
    scores = 1 - (trial.proposed * (1 - risks)).sum(axis=1)  # a task with no option is missed
    scores += weights * (trial.missed - risks[rows, trial.taken])
    guessed = (untried * risks).sum() / count

    def interval(values: Floats, least: float) -> Estimate:
        mean, low, _ = estimate(part.mean() for part in np.array_split(values, STRETCHES))
        # Rare misses may not have shown at all, as by the rule of three.
        margin, mean = math.hypot(np.nan_to_num(mean - low), 3 / effective), values.mean()
        ends = mean, mean - margin - guessed, mean + margin + gap - guessed
        return Estimate(*np.clip(ends, least, least + 1).tolist())

    change = interval(scores - trial.missed, -trial.missed.mean())
    return OffPolicy(interval(scores, 0), change, float(effective), float(gap))


def _is_untried(trial: Trial) -> Bools:
    """An option whose chance is unknown counts as tried if the log ever took it."""
    logged, rows = trial.logged, np.arange(len(trial.taken))
    never = ~np.isin(np.arange(len(trial.options)), trial.taken)
    unweighable = np.isnan(logged[rows, trial.taken])[:, None]
    return (trial.proposed > HEAVIEST * len(rows) * logged) | never | unweighable


def _check_weights(weights: Floats, expected: Floats) -> None:
    """With true probabilities, the weights add up to the tasks that they stand for."""
    error = np.sqrt(((weights - expected) ** 2).sum())
    if abs(weights.sum() - expected.sum()) > 4 * error + MOST_UNTRIED * len(weights):
        raise InputError(
            "The log cannot tell. Weighted by their probabilities, its tasks come to "
            f"{weights.sum() / expected.sum():.0%} of what they should. Either those are not the "
            "chances that the choices had, or the model's choices were not tried. Log every "
            "option's true probability."
        )


def _risks(trial: Trial) -> Floats:
    """q for (tasks, options). Each task's comes from a fit to other stretches of time."""
    count, options = trial.proposed.shape
    numbers = np.broadcast_to(np.arange(options)[:, None], (count, options, 1))
    inputs, rows = np.concatenate([numbers, trial.context], axis=2, dtype="f4"), np.arange(count)
    fold, risks = rows * STRETCHES // count % FOLDS, np.empty((count, options))
    for held_out in range(FOLDS):
        fitted = rows[fold != held_out][:: 1 + count // _MOST_FITTED]
        known, missed = inputs[fitted, trial.taken[fitted]], trial.missed[fitted]
        if missed.all() or not missed.any():
            risks[fold == held_out] = missed.mean()
            continue
        told = ~np.isnan(known).all(axis=0)
        trees = HistGradientBoostingClassifier(
            max_iter=40, max_leaf_nodes=8, max_bins=63, l2_regularization=1, early_stopping=False
        ).fit(known[:, told], missed)
        asked = inputs[fold == held_out][:, :, told].reshape(-1, told.sum())
        risks[fold == held_out] = trees.predict_proba(asked)[:, 1].reshape(-1, options)
    return risks
