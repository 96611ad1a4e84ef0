"""Prices on each resource at each time, and the bound that they prove.

Cut every resource's time into bins, and give each bin any price. A task that is on time took one
of its paths, and its uses cost at least the lowest price in their windows. So the tasks on time
number no more than the worth of all the bins, plus what each task would keep of a reward of 1 on
its cheapest path. That holds at any prices, so the search only decides how tight it is.
"""

import numpy as np
from scipy.sparse import csr_array

from offramp.arrays import Floats, Ints
from offramp.models.topology import NONE
from offramp.study.bounds.paths import GRACE_S, Paths

BINS_PER_WINDOW, STEPS, STEPS_PER_CHECK = 8, 150, 10
#: Prices move together over spans of these many bins, or else a long overload would settle slowly.
SPANS = (1, 4, 16, 64)
#: The size of a step, and how sharply the cheapest is preferred: at the first step and the last.
SCHEDULE = np.geomspace((0.02, 10), (0.0003, 150), STEPS)
#: Prices are softened on this range, to whose ends the sharpest power still fits in a float.
_LEAST, _MOST = 0.01, 100.0


def most_on_time(paths: Paths, slot_s: float | None) -> float:
    """No policy has more of these tasks on time. Adam descends a softened form of the bound."""
    most = float(len(np.unique(paths.rows.task)))
    if (paths.uses.row == NONE).all():
        return most
    market = _Market(paths, slot_s)
    prices, movers = np.zeros(len(market.capacity)), [_Adam(group) for group in market.groups]
    for step, (rate, sharpness) in enumerate(SCHEDULE, 1):
        spare = market.spare(prices, sharpness)
        spare[(prices == 0) & (spare > 0)] = 0
        if not spare.any():
            break
        descent = rate * np.maximum(prices, 1) * sum(mover.step(spare) for mover in movers)
        prices = np.clip(prices - descent, 0, _MOST)
        if step % STEPS_PER_CHECK == 0:
            most = min(most, market.most_on_time(prices))
    return most


class _Market:
    """Prices are for a resource's typical use, so that they are near 1 where it is overloaded."""

    def __init__(self, paths: Paths, slot_s: float | None) -> None:
        _, self.firsts, self.task = np.unique(paths.rows.task, True, True)
        path, step = np.nonzero(paths.uses.row != NONE)
        uses = paths.uses[path, step]
        bin_s = np.mean(uses.until_s - uses.from_s) / BINS_PER_WINDOW
        bin_s = max(round(bin_s / slot_s), 1) * slot_s if slot_s else bin_s
        # A window that ends with a bin should not reach into the next, so its rims are let off.
        first = ((uses.from_s + 2 * GRACE_S) // bin_s).astype(int)
        last = np.maximum((uses.until_s - 2 * GRACE_S) // bin_s, first).astype(int)
        used_s = np.maximum(uses.used_s - 4 * GRACE_S, 0)
        row = np.unique(uses.row, return_inverse=True)[1]
        typical_s = np.bincount(row, uses.used_s) / np.bincount(row)

        # Only the bins that some window holds exist, and uses with the same bins share a window.
        period, longest = last.max() + 1, (last - first).max() + 1
        keys = (row * period + first) * longest + last - first
        keys, window = np.unique(keys, return_inverse=True)
        begins, lengths = keys // longest, keys % longest + 1
        ends = np.append(0, np.cumsum(lengths))
        held = np.repeat(begins - ends[:-1], lengths) + np.arange(ends[-1])
        bins, members = np.unique(held, return_inverse=True)
        self.uses = csr_array(
            (used_s / typical_s[row], (path, window)), (len(paths.rows), len(keys))
        )
        self.windows = csr_array((np.repeat(1 / lengths, lengths), members, ends))
        self.capacity = bin_s / typical_s[bins // period]
        self.groups = [np.unique(bins - bins % period % n, return_inverse=True)[1] for n in SPANS]

    def most_on_time(self, prices: Floats) -> float:
        lowest = np.minimum.reduceat(prices[self.windows.indices], self.windows.indptr[:-1])
        kept = np.maximum(1 - np.minimum.reduceat(self.uses @ lowest, self.firsts), 0)
        return float(self.capacity @ prices + kept.sum())

    def spare(self, prices: Floats, sharpness: float) -> Floats:
        """Each bin's capacity less its demand, if tasks only lean towards what is cheapest."""
        appeal = (prices + _LEAST) ** -sharpness
        mean_appeal = self.windows @ appeal
        lowest = mean_appeal ** (-1 / sharpness) - _LEAST
        odds = np.exp(4 * sharpness * (1 - self.uses @ lowest))
        chances = odds / (1 + np.bincount(self.task, odds))[self.task]
        return self.capacity - appeal * ((chances @ self.uses / mean_appeal) @ self.windows)


class _Adam:
    """For prices that move in groups."""

    def __init__(self, group: Ints) -> None:
        self.group, self.steps = group, 0
        self.mean, self.square = np.zeros((2, group.max() + 1))

    def step(self, gradient: Floats) -> Floats:
        summed, self.steps = np.bincount(self.group, gradient), self.steps + 1
        self.mean += (summed - self.mean) / min(self.steps, 4)
        self.square += (summed**2 - self.square) / min(self.steps, 20)
        return (self.mean / np.sqrt(self.square + 1e-12))[self.group]
