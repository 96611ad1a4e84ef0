"""Sampled tracks, read two ways: what an observer knew at a time, and what was true then."""

import numpy as np

from offramp.arrays import Floats, Ints, Records, records
from offramp.arrays.kernels import kernel
from offramp.forecast.roads import STEP_M
from offramp.formats.trace import Tracks
from offramp.mobility.motion import IMPOSSIBLE_SPEED_MPS, POSITION

_LONGEST_STRIDE_M = 100.0  # samples further apart do not show the road between them
_MOST_TRAIL_POINTS = 2_000_000  # past this, only some vehicles leave trails


class Recording:
    """Tracks cut at their gaps and teleports. Each unbroken piece is one mover."""

    def __init__(self, tracks: Tracks, period_s: float) -> None:
        self.period_s, self._slack_s = period_s, period_s * 1e-3
        self.time_s, self.x_m, self.y_m = tracks.time_s, tracks.x_m, tracks.y_m
        span_s = np.diff(self.time_s, prepend=-np.inf)
        stride_m = np.hypot(np.diff(self.x_m, prepend=0), np.diff(self.y_m, prepend=0))
        begins = ~np.roll(tracks.joined(period_s), 1) | (stride_m > IMPOSSIBLE_SPEED_MPS * span_s)
        self.mover = np.cumsum(begins) - 1  # of each sample
        self._first = np.flatnonzero(begins)
        self._last = np.append(self._first[1:], len(begins))[: len(self._first)] - 1
        owner = np.searchsorted(tracks.offsets, self._first, "right") - 1
        self._periods_s = tracks.periods_s(period_s)[owner]

    def seen_at(self, time_s: float, window_s: float) -> Records:
        """From samples up to `time_s` alone, with velocities measured over the last `window_s`."""
        fresh = self.time_s[self._last] > time_s - self._periods_s + self._slack_s
        movers = np.flatnonzero(fresh & (self.time_s[self._first] < time_s - self._slack_s))
        latest = self._sample_at(movers, time_s)
        measured = latest > self._first[movers]
        movers, latest = movers[measured], latest[measured]
        earlier = np.minimum(self._sample_at(movers, time_s - window_s), latest - 1)
        return self._on_line(movers, earlier, latest, time_s)

    def true_at(self, time_s: float) -> Records:
        """Positions between the samples on either side of `time_s`."""
        begun = self.time_s[self._first] <= time_s + self._slack_s
        unfinished = self.time_s[self._last] >= time_s - self._slack_s
        movers = np.flatnonzero(begun & unfinished & (self._last > self._first))
        before = np.minimum(self._sample_at(movers, time_s), self._last[movers] - 1)
        return self._on_line(movers, before, before + 1, time_s)

    def trails(self, window_s: float) -> tuple[Records, Floats]:
        """Points a few metres apart along every track, and the time from which each was known."""
        one, other = _strides(self.time_s, self.x_m + 1j * self.y_m, self.mover, window_s).T
        length_m = np.hypot(self.x_m[other] - self.x_m[one], self.y_m[other] - self.y_m[one])
        pieces = np.round(length_m / STEP_M).astype(int) * (length_m <= _LONGEST_STRIDE_M)
        pieces *= self.mover[one] % (1 + pieces.sum() // _MOST_TRAIL_POINTS) == 0
        order = np.argsort(self.time_s[other], kind="stable")
        pieces = pieces[order]
        one, other = one[order].repeat(pieces), other[order].repeat(pieces)
        left = (pieces.cumsum().repeat(pieces) - np.arange(len(one)) - 0.5) / pieces.repeat(pieces)
        time_s = self.time_s[other] - left * (self.time_s[other] - self.time_s[one])
        return self._on_line(self.mover[one], one, other, time_s), self.time_s[other]

    def _sample_at(self, movers: Ints, time_s: float) -> Ints:
        first, last = self._first[movers], self._last[movers]
        return _latest_samples(self.time_s, first, last, time_s + self._slack_s)

    def _on_line(self, movers: Ints, one: Ints, other: Ints, time_s: Floats | float) -> Records:
        span_s, since_s = self.time_s[other] - self.time_s[one], time_s - self.time_s[other]
        vx_mps, vy_mps = ((axis[other] - axis[one]) / span_s for axis in (self.x_m, self.y_m))
        x_m, y_m = self.x_m[other] + vx_mps * since_s, self.y_m[other] + vy_mps * since_s
        return records(
            len(movers), POSITION, mover=movers, x_m=x_m, y_m=y_m, vx_mps=vx_mps, vy_mps=vy_mps
        )


@kernel
def _latest_samples(times_s: Floats, first: Ints, last: Ints, time_s: float) -> Ints:
    """Each mover's last sample up to a time, or else its first."""
    found = first.copy()
    for row in range(len(first)):
        found[row] += np.searchsorted(times_s[first[row] + 1 : last[row] + 1], time_s, "right")
    return found


@kernel
def _strides(times_s: Floats, places: Floats, mover: Ints, window_s: float) -> Ints:
    """Pairs of samples that cut tracks into strides of a step or more, and `window_s` or more."""
    strides, count, first = np.empty((len(mover), 2), np.int64), 0, 0
    for sample in range(len(mover)):
        far = abs(places[sample] - places[first]) >= STEP_M
        if mover[sample] != mover[first]:
            first = sample
        elif far and times_s[sample] - times_s[first] > window_s - 1e-6:
            strides[count], count, first = (first, sample), count + 1, sample
    return strides[:count]
