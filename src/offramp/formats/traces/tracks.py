"""Samples in any order into plausible tracks, and the period at which each was sampled."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Bools, Floats, Ints
from offramp.formats.omissions import FAULTY_SHARE, Omissions
from offramp.formats.options import Unit
from offramp.formats.places.geography import fit_degrees, resemble_degrees
from offramp.formats.trace import Tracks
from offramp.messages.errors import InputError

#: A receiver may log two fixes under one time stamp. Further apart, one of them is wrong.
_SAME_FIX_M = 50.0
#: So many clashes in a row are no accident.
_CLASHES_IN_A_ROW = 4
#: No receiver errs by this much, beyond what a vehicle can cover.
_LEAP_M, _LEAP_MPS = 500.0, 100.0
#: Wild fixes come this few in a row. At a track's end they lie further off than SUMO teleports.
_WILD_IN_A_ROW, _STALE_M = 3, 20_000.0
#: Typical speeds in a file whose units were understood lie between these.
_SLOWEST_MPS = 0.05
_FASTEST_MPS = {"vehicles": 150.0, "pedestrians": 15.0}
_OWN_IDS = (
    "Give each mover its own id, or name the right columns with --id-column and --time-column."
)


def sorted_tracks(
    path: Path, table: pl.DataFrame, omissions: Omissions, advice: str | None = None
) -> Tracks:
    """Tracks from columns id, time_s, x and y. No order of the rows changes the result."""
    movers = table.group_by("id").agg(pl.col("time_s").min())
    ids = movers.sort("time_s", pl.col("id").cast(pl.String))["id"]
    codes = ids.to_physical().to_numpy()
    place = np.zeros(codes.max(initial=0) + 1, np.uint32)
    place[codes] = np.arange(len(ids))
    mover = place[table["id"].to_physical().to_numpy()]
    order = np.lexsort((table["time_s"].to_numpy(), mover))
    mover = mover[order]
    time_s, x_m, y_m = (table[name].to_numpy()[order] for name in ("time_s", "x", "y"))
    del order
    names = tuple(ids.to_list())
    repeats = np.flatnonzero((mover[1:] == mover[:-1]) & (time_s[1:] == time_s[:-1])) + 1
    if len(repeats):
        firsts = np.delete(np.arange(len(mover)), repeats)
        rows, mover, time_s = len(mover), mover[firsts], time_s[firsts]
        x_m, y_m, apart_m = _one_fix_each(mover, time_s, x_m, y_m, firsts)
        far, at = apart_m > _SAME_FIX_M, apart_m.argmax()
        worst = f"'{names[mover[at]]}' is in two places {apart_m[at]:,.0f} m apart at time "
        worst += f"{time_s[at]:.15g}"
        shared = np.convolve(far, np.ones(_CLASHES_IN_A_ROW), "same").max() == _CLASHES_IN_A_ROW
        if shared or np.count_nonzero(apart_m) > FAULTY_SHARE * rows:
            raise InputError(f"{path}: {worst}. {advice or _OWN_IDS}")
        omissions.add(far.sum(), "row", "whose mover is elsewhere at that time", worst)
        merged = np.count_nonzero(apart_m) - far.sum()
        omissions.add(merged, "row", "by merging two close fixes of one mover and time")
    if len(wild := _wild(mover, time_s, x_m, y_m)):
        first = f"'{names[mover[wild[0]]]}' at time {time_s[wild[0]]:.15g}"
        omissions.add(len(wild), "row", "far off the track", first)
        mover, time_s, x_m, y_m = (np.delete(column, wild) for column in (mover, time_s, x_m, y_m))
    offsets = np.searchsorted(mover, np.arange(len(names) + 1, dtype=np.uint32))
    return Tracks(names, offsets, time_s, x_m, y_m)


def _wild(mover: Ints, time_s: Floats, x_m: Floats, y_m: Floats) -> Ints:
    """Short runs of fixes that a mover leaps to and back from, or that end a track far away."""

    def is_leap(one: Ints, other: Ints, least_m: float = _LEAP_M) -> Bools:
        one, other = one.clip(0), other.clip(max=len(mover) - 1)
        apart_m = np.hypot(x_m[other] - x_m[one], y_m[other] - y_m[one])
        reach_m = least_m + _LEAP_MPS * (time_s[other] - time_s[one])
        return (mover[one] == mover[other]) & (apart_m > reach_m)

    cuts = np.flatnonzero(np.hypot(np.diff(x_m), np.diff(y_m)) > _LEAP_M) + 1
    if not len(cuts := cuts[is_leap(cuts - 1, cuts)]):
        return cuts
    bounds = np.unique(np.r_[0, cuts, np.flatnonzero(np.diff(mover)) + 1, len(mover)])
    first, end, fixes = bounds[:-1], bounds[1:], np.diff(bounds)
    entered, left, short = np.isin(first, cuts), np.isin(end, cuts), fixes <= _WILD_IN_A_ROW
    wild = entered & left & ~is_leap(first - 1, end)
    wild |= ~entered & is_leap(end - 1, end, _STALE_M) & ~np.roll(short, -1)
    wild |= ~left & is_leap(first - 1, first, _STALE_M) & ~np.roll(short, 1)
    return np.flatnonzero(np.repeat(wild & short, fixes))


def _one_fix_each(
    mover: Ints, time_s: Floats, x_m: Floats, y_m: Floats, firsts: Ints
) -> tuple[Floats, Floats, Floats]:
    """The middle of close fixes, or of distant ones that nearest the track; and their distance."""
    low, high = (
        pick.reduceat(x_m, firsts) + 1j * pick.reduceat(y_m, firsts)
        for pick in (np.minimum, np.maximum)
    )
    middle, apart_m = (low + high) / 2, abs(high - low)
    sound: Bools = apart_m <= _SAME_FIX_M
    ends = np.append(firsts[1:], len(x_m))
    for at in np.flatnonzero(~sound).tolist():
        near = np.arange(max(at - 3, 0), min(at + 4, len(firsts)))
        near = near[sound[near] & (mover[near] == mover[at])]
        fixes = np.sort(x_m[firsts[at] : ends[at]] + 1j * y_m[firsts[at] : ends[at]])
        expected = np.interp(time_s[at], time_s[near], middle[near]) if len(near) else fixes[0]
        middle[at] = fixes[abs(fixes - expected).argmin()]
    return middle.real.copy(), middle.imag.copy(), apart_m


def check_scale(path: Path, movers: str, tracks: Tracks, unit: Unit | None) -> None:
    """Stop where the speeds show that positions or times are not in the units assumed."""
    x, y, speeds = tracks.x_m, tracks.y_m, tracks.speeds_mps()
    moving = speeds[speeds > 0]
    creeping = len(moving) > 0 and np.quantile(moving, 0.9) < _SLOWEST_MPS
    suspect = creeping if len(moving) else resemble_degrees(x, y)
    if unit is None and suspect and fit_degrees(x, y):
        raise InputError(
            f"{path}: x {x[0]:g}, y {y[0]:g} may be longitude and latitude, and the file does "
            "not say. Pass --unit degrees or --unit m."
        )
    if len(moving) < max(5, len(speeds) / 4):
        return  # a few teleports among parked vehicles say nothing of the units
    if creeping or np.median(moving) > _FASTEST_MPS[movers]:
        raise InputError(
            f"{path}: read in {unit or 'm'}, its {movers} typically move at "
            f"{np.median(moving):,.4g} m/s. Say what the positions are in with --unit, and what "
            "the times are in with --time-unit or --frame-rate-hz."
        )


def usual_period_s(tracks: Tracks) -> float | None:
    """The usual time between one mover's samples, over all movers."""
    spans = pl.DataFrame({"span_s": tracks.steps(tracks.time_s)})
    if not spans.height:
        return None
    period_s = spans.select(_period_s()).item()
    # Differences of large time stamps carry rounding error in their last digits.
    tidy_s = round(period_s, 4)
    return tidy_s if tidy_s and abs(tidy_s - period_s) < 1e-6 else period_s


def with_own_periods(tracks: Tracks, usual_s: float) -> Tracks:
    """A mover seen too seldom to show its period takes the nearest that another shows."""
    span_s, stepper = tracks.steps(tracks.time_s), tracks.steppers()
    unusual = np.bincount(stepper, abs(span_s - usual_s) > 0.01 * usual_s, len(tracks.ids)) > 0
    if not unusual.any():
        return tracks
    steps = pl.DataFrame({"mover": stepper, "span_s": span_s}).filter(unusual[stepper])
    shown = (pl.len() >= 5) | (_is_usual().sum() >= 2)
    mover, own_s, sure = steps.group_by("mover").agg(own_s=_period_s(), sure=shown)
    known_s = [usual_s, *own_s.filter(sure)]
    periods_s = np.full(len(tracks.ids), usual_s)
    periods_s[mover.to_numpy()] = own_s.clip(min(known_s), max(known_s))
    return tracks if np.allclose(periods_s, usual_s) else replace(tracks, own_periods_s=periods_s)


def _is_usual() -> pl.Expr:
    span_s = pl.col("span_s")
    return (span_s / span_s.quantile(0.5, "lower")).is_between(0.99, 1.01)


def _period_s() -> pl.Expr:
    """The median step, unless the receiver's clock wanders: its ordinary delays are no gaps."""
    span_s = pl.col("span_s")
    median_s, long_s = span_s.quantile(0.5, "lower"), span_s.quantile(0.95, "higher")
    wandering_s = pl.max_horizontal(median_s, pl.min_horizontal(long_s, 4 * median_s) / 1.4)
    return pl.when(_is_usual().mean() >= 0.5).then(median_s).otherwise(wandering_s)
