"""A trace's span of time: what its files hold, what the user keeps, and how its clock runs."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Bools, Floats
from offramp.formats.omissions import FAULTY_SHARE, Omissions
from offramp.formats.options import TraceOptions
from offramp.formats.tables.times import DAY_S, HOUR_S, past_midnight, written_seconds
from offramp.messages.errors import InputError

MAX_SPAN_S = 1e7


class Timeline:
    def __init__(self, source: Path, options: TraceOptions) -> None:
        self._source = source
        self.begin_s = _time_s("--begin", options.begin, options.time_format, -math.inf)
        self.end_s = _time_s("--end", options.end, options.time_format, math.inf)
        self.passes_midnight = DAY_S > self.begin_s > self.end_s + DAY_S / 2 >= DAY_S / 2
        if self.end_s <= self.begin_s and not self.passes_midnight:
            raise InputError(f"--end {options.end} does not come after --begin {options.begin}.")
        self.counts_days = False  # whether the files' clock runs on past midnight
        #: The first and last instant of the files, and of the part that is kept.
        self.seen_s = self.kept_s = (math.inf, -math.inf)

    def add(self, time_s: Floats) -> Bools:
        """Count these instants as part of the trace, even if nobody is there. Which are kept?"""
        after, before = time_s >= self.begin_s, time_s <= self.end_s
        known = np.isfinite(time_s)
        kept = known & (after | before if self.passes_midnight else after & before)
        self.seen_s = _ends(time_s[known], *self.seen_s)
        self.kept_s = _ends(time_s[kept], *self.kept_s)
        return kept

    def on_one_clock(self, samples: pl.DataFrame, omissions: Omissions) -> pl.DataFrame:
        """The samples with times that run on past midnight, and without stray dates."""
        source, time_s = self._source, samples["time_s"].to_numpy()
        if self.counts_days and self.passes_midnight:
            raise InputError(f"{source} counts on past midnight, so --end must follow --begin.")
        if not self.counts_days:
            all_day = 0 <= self.seen_s[0] < HOUR_S and DAY_S - HOUR_S < self.seen_s[1] <= DAY_S
            if all_day and math.isfinite(self.begin_s) != math.isfinite(self.end_s):
                raise InputError(f"{source} may pass midnight, so give --begin with --end.")
            followed_s = past_midnight(source, time_s, samples["id"].to_physical().to_numpy())
            if followed_s.max() > time_s.max():
                samples, self.kept_s = samples.with_columns(time_s=followed_s), _ends(followed_s)
        start_s, end_s = self.kept_s
        if end_s - start_s > MAX_SPAN_S:  # as when a receiver starts in 1970
            stray = abs(time_s - np.median(time_s)) > MAX_SPAN_S
            if stray.mean() > FAULTY_SHARE or np.ptp(time_s[~stray]) > MAX_SPAN_S:
                raise InputError(
                    f"{source} runs from {start_s:.15g} s to {end_s:.15g} s, and the limit is "
                    f"{MAX_SPAN_S:,.0f} s. Look for a stray time, pass --time-unit, or keep part "
                    "of it with --begin and --end."
                )
            omissions.add(stray.sum(), "row", "dated months from the rest")
            samples, self.kept_s = samples.filter(~stray), _ends(time_s[~stray])
        if self.kept_s[0] == self.kept_s[1]:
            raise InputError(f"{source} holds one instant only. A trace needs two or more.")
        return samples


def _ends(time_s: Floats, low_s: float = np.inf, high_s: float = -np.inf) -> tuple[float, float]:
    return float(time_s.min(initial=low_s)), float(time_s.max(initial=high_s))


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
