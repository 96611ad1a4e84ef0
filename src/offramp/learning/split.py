"""Holding rows out by run or by time. Neighbouring rows are alike, so never by shuffling."""

import numpy as np

from offramp.arrays import Bools
from offramp.models.history import History

#: With fewer runs than this, holding whole ones out would leave gaps in what is learnt.
ENOUGH_RUNS = 10


def can_hold_out_runs(history: History) -> bool:
    return len(np.unique(history.run)) >= ENOUGH_RUNS


def hold_out(history: History, share: float, *, whole_runs: bool) -> tuple[History, History]:
    """What is left, and about `share` of the runs, or that share at the end of each run."""
    held = _some_runs(history, share) if whole_runs else _ends_of_runs(history, share)
    return history[~held], history[held]


def _some_runs(history: History, share: float) -> Bools:
    """Runs evenly spaced from the hardest to the easiest, so that both sides see every kind."""
    _, run, rows = np.unique(history.run, return_inverse=True, return_counts=True)
    ranked = np.argsort(np.bincount(run, history.success) / rows, kind="stable")
    count = max(1, round(share * len(ranked)))
    places = ((np.arange(count) + 0.5) * len(ranked) / count).astype(int)
    return np.isin(run, ranked[places])


def _ends_of_runs(history: History, share: float) -> Bools:
    _, run, rows = np.unique(history.run, return_inverse=True, return_counts=True)
    place = np.empty(len(run), int)
    place[np.argsort(run, kind="stable")] = np.arange(len(run))
    place -= (np.cumsum(rows) - rows)[run]
    return place >= np.ceil((1 - share) * rows)[run]
