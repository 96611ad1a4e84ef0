"""The part of a trace that a user keeps: a span of time, an area, a coarser period."""

import math
from contextlib import suppress

import numpy as np
import polars as pl

from offramp.arrays import Bools, Floats
from offramp.formats.options import TraceOptions
from offramp.formats.places.geography import onto_network
from offramp.formats.tables.times import DAY_S, written_seconds
from offramp.formats.trace import Projection
from offramp.messages.errors import InputError


class Selection:
    def __init__(self, options: TraceOptions, network: Projection | None) -> None:
        self.every_s, layout = options.every_s, options.time_format
        self.begin_s = _time_s("--begin", options.begin, layout, -math.inf)
        self.end_s = _time_s("--end", options.end, layout, math.inf)
        if self.end_s <= self.begin_s and not self.passes_midnight:
            raise InputError(f"--end {options.end} does not come after --begin {options.begin}.")
        self._area = None
        if options.area:
            x, y = onto_network(network, *np.reshape(options.area, (2, 2)).T)
            self._area = np.sort(x), np.sort(y)

    @property
    def passes_midnight(self) -> bool:
        return DAY_S > self.begin_s > self.end_s + DAY_S / 2 >= DAY_S / 2

    @property
    def is_open_ended(self) -> bool:
        return math.isfinite(self.begin_s) != math.isfinite(self.end_s)

    def during(self, time_s: Floats) -> Bools:
        after, before = time_s >= self.begin_s, time_s <= self.end_s
        return after | before if self.passes_midnight else after & before

    def holds(self, time_s: Floats, x: Floats, y: Floats) -> Bools:
        held = self.during(time_s)
        for axis, (low, high) in zip((x, y), self._area or (), strict=False):
            held &= (axis >= low) & (axis <= high)
        return held

    def thinned(self, samples: pl.DataFrame) -> pl.DataFrame:
        """Each mover's first sample in each period."""
        if not self.every_s:
            return samples
        slot = ((pl.col("time_s") + 1e-6) / self.every_s).floor()  # rounding must not move a sample
        return samples.filter(pl.col("time_s") == pl.col("time_s").min().over("id", "kind", slot))


def _time_s(option: str, given: float | str | None, layout: str | None, unset_s: float) -> float:
    if given is None:
        return unset_s
    text = str(given)
    for time_s in (written_seconds(text, form) for form in (layout, None)):
        if not math.isnan(time_s):
            return time_s
    with suppress(ValueError):
        if math.isfinite(time_s := float(text)):
            return time_s
    raise InputError(f"{option} is '{text}'. Write seconds, 13:05:00 or 2024-01-31T13:05:00.")
