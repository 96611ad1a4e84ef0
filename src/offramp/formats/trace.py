"""The one type that every trace reader returns."""

from dataclasses import dataclass

import numpy as np

from offramp.arrays import Bools, Floats, Ints

#: Samples further apart than this many of their mover's periods have a gap between them.
GAP_PERIODS = 1.5


@dataclass(frozen=True)
class Projection:
    """How longitude and latitude become a trace's metres: a PROJ definition, then a shift."""

    definition: str
    offset_x_m: float = 0.0
    offset_y_m: float = 0.0


@dataclass(frozen=True)
class Tracks:
    """Sampled positions in metres, sorted by mover and then by strictly rising time.

    Mover `i` is called `ids[i]` and owns samples `offsets[i]` up to `offsets[i + 1]`.
    """

    ids: tuple[str, ...]
    offsets: Ints
    time_s: Floats
    x_m: Floats
    y_m: Floats
    own_periods_s: Floats | None = None  # of each mover, unless all have the trace's

    def periods_s(self, usual_s: float) -> Floats:
        """The time between each mover's samples, given the trace's."""
        own_s = self.own_periods_s
        return np.full(len(self.ids), usual_s) if own_s is None else own_s

    def joined(self, usual_s: float) -> Bools:
        """For each sample, whether its mover's next follows with no gap."""
        longest_s = np.repeat(GAP_PERIODS * self.periods_s(usual_s), np.diff(self.offsets))
        joined = np.diff(self.time_s, append=np.inf) <= longest_s
        joined[self.offsets[1:] - 1] = False
        return joined

    def steps(self, values: Floats) -> Floats:
        """The change in `values` from each sample to the same mover's next."""
        return np.delete(np.diff(values), self.offsets[1:-1] - 1)

    def movers(self) -> Ints:
        """The mover of each sample."""
        return np.repeat(np.arange(len(self.ids), dtype=np.uint32), np.diff(self.offsets))

    def steppers(self) -> Ints:
        """The mover that takes each step."""
        return np.repeat(np.arange(len(self.ids)), np.diff(self.offsets) - 1)

    def strides_m(self) -> Floats:
        return np.hypot(self.steps(self.x_m), self.steps(self.y_m))

    def speeds_mps(self) -> Floats:
        return self.strides_m() / self.steps(self.time_s)


@dataclass(frozen=True, eq=False)
class Trace:
    vehicles: Tracks
    pedestrians: Tracks
    start_s: float
    end_s: float
    period_s: float
    projection: Projection | None = None
    notes: tuple[str, ...] = ()  # what its reader assumed or did not use
    omissions: tuple[str, ...] = ()  # the faulty rows and files that it left out


def sampled_tracks(kind: str, time_s: Floats, x_m: Floats, y_m: Floats) -> Tracks:
    """From arrays that broadcast to (movers, samples), with y NaN while a mover is absent."""
    time_s, x_m, y_m = np.broadcast_arrays(time_s, x_m, y_m)
    present = ~np.isnan(y_m)
    counts = present.sum(axis=1)
    ids = tuple(f"{kind}-{number}" for number in np.flatnonzero(counts))
    offsets = np.concatenate([[0], np.cumsum(counts[counts > 0])])
    return Tracks(ids, offsets, time_s[present], x_m[present], y_m[present])
