"""Users' files as runs: recordings that stand alone, to fit on or to score."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Floats
from offramp.formats.options import METRES_PER, SELECTING, Movers, TraceOptions
from offramp.formats.tables.cells import numbers, texts
from offramp.formats.tables.columns import Header
from offramp.formats.tables.reader import read_table, table_batches
from offramp.formats.trace import Trace, Tracks
from offramp.formats.traces.reader import read_trace
from offramp.formats.traces.trajectories import find_clock
from offramp.messages.errors import InputError
from offramp.messages.progress import notify

_RUNNING_MPS = 3.5
_IMPOSSIBLE_MPS2 = 12.0
_LEADER = "leader_position"
_FOLLOWER = "follower_position"
_PAIR = ("trajectory_number", "pair", "pair_id", "run")
_NOBODY = Tracks((), np.zeros(1, int), np.empty(0), np.empty(0), np.empty(0))


def read_runs(
    paths: Sequence[Path | str],
    options: TraceOptions | None = None,
    *,
    movers: Movers | None = None,
    paired: bool = False,
) -> dict[str, Trace]:
    """One run for each trace, or for each pair in a table of leaders and followers.

    Unlabelled rows are `movers`, or else pedestrians if nobody moves faster than a run. With
    `paired`, every two files are the pedestrians and the vehicles of one recording.
    """
    runs: dict[str, Trace] = {}
    options = options or TraceOptions()
    files = [Path(path) for path in paths]
    if len({file.resolve() for file in files}) < len(files):
        raise InputError("The same file is named twice. Name each once.")
    for file in files:
        if not options.x_column and _holds_pairs(file):
            runs |= _read_pairs(file, options)
        else:
            runs[str(file)] = _read_trace(file, options, movers)
    return _pair_up(runs) if paired else runs


def _read_trace(path: Path, options: TraceOptions, movers: Movers | None) -> Trace:
    movers = movers or options.movers
    trace = read_trace(path, replace(options, movers=movers))
    for note in trace.omissions:
        notify(note)
    speed_mps, change_mps2 = _briskness(trace.vehicles, trace.period_s)
    if not movers and not trace.pedestrians.ids and speed_mps < _RUNNING_MPS:
        trace = read_trace(path, replace(options, movers="pedestrians"))
        if trace.pedestrians.ids:
            notify(f"{path}: taken as pedestrians, by their speed. If not, pass --movers vehicles.")
    if change_mps2 > _IMPOSSIBLE_MPS2 and not options.unit:
        raise InputError(
            f"{path}: read as metres, speeds often change by {change_mps2:.0f} m/s in a second. "
            "Say what x and y are in with --unit, such as cm or m."
        )
    return trace


def _briskness(tracks: Tracks, period_s: float) -> tuple[float, float]:
    """A high speed and a high acceleration among these tracks, over half a second or more."""
    stride = max(round(0.5 / period_s), 1)
    mover = np.repeat(np.arange(len(tracks.ids)), np.diff(tracks.offsets))[::stride]
    span_s = np.where(np.diff(mover) == 0, np.diff(tracks.time_s[::stride]), np.nan)
    with np.errstate(invalid="ignore"):
        velocity = np.diff((tracks.x_m + 1j * tracks.y_m)[::stride]) / span_s
        change = np.diff(velocity) / span_s[1:]
    return _high(abs(velocity), 99), _high(abs(change), 90)


def _high(values: Floats, percentile: float) -> float:
    known = values[np.isfinite(values)]
    return float(np.percentile(known, percentile)) if len(known) else 0.0


def _pair_up(runs: dict[str, Trace]) -> dict[str, Trace]:
    if len(runs) % 2:
        raise InputError(f"--paired needs an even number of files, and there are {len(runs)}.")
    names, joined = list(runs), {}
    for pair in zip(names[::2], names[1::2], strict=True):
        walking, driving = sorted((runs[name] for name in pair), key=lambda run: run.vehicles.ids)
        if walking.vehicles.ids or driving.pedestrians.ids:
            raise InputError(
                f"{' and '.join(pair)} are not one file of pedestrians and one of vehicles. "
                "With --paired, list each recording's two files together."
            )
        joined[" + ".join(pair)] = replace(
            driving,
            pedestrians=walking.pedestrians,
            start_s=min(walking.start_s, driving.start_s),
            end_s=max(walking.end_s, driving.end_s),
            period_s=max(walking.period_s, driving.period_s),
        )
    return joined


def _holds_pairs(path: Path) -> bool:
    try:
        return bool(Header(next(table_batches(path)), path).find(_LEADER, units=METRES_PER))
    except InputError:
        return False  # not a table: the trace reader knows the other formats and their faults


def _read_pairs(path: Path, options: TraceOptions) -> dict[str, Trace]:
    """Car-following studies keep a leader's and a follower's position on one row."""
    options.refuse(path, "a table of leaders and followers", *SELECTING)
    table = read_table(path, text=_PAIR)
    header = Header(table, path)

    def metres(name: str) -> Floats:
        column = header.require(name, units=METRES_PER)
        unit = options.unit or header.found[column] or "m"
        return numbers(table, column, path) * METRES_PER.get(unit, 1.0)

    if options.frame_rate_hz and not options.time_column:
        options = replace(options, time_column=header.peek("frame", "time"))
    pair = header.find(*_PAIR)
    rows = pl.DataFrame(
        {
            "time_s": find_clock(header, options).seconds(table),
            "leader": metres(_LEADER),
            "follower": metres(_FOLLOWER),
        }
    ).with_columns(pair=texts(table, pair, path) if pair else pl.lit("1"))
    runs = {}
    for (name,), run in rows.unique(maintain_order=True).group_by("pair", maintain_order=True):
        time_s, leader_m, follower_m = run.drop("pair").sort("time_s").to_numpy().T
        if len(time_s) < 2 or not np.diff(time_s).all():
            raise InputError(
                f"{path}, pair {name}: each pair needs two or more rows, all at different times. "
                f"Tell pairs apart in a column '{_PAIR[0]}'."
            )
        x_m, offsets = np.append(leader_m, follower_m), np.arange(3) * len(time_s)
        cars = Tracks(("leader", "follower"), offsets, np.tile(time_s, 2), x_m, np.zeros(len(x_m)))
        period_s = float(np.median(np.diff(time_s)))
        runs[f"{path} pair {name}"] = Trace(cars, _NOBODY, time_s[0], time_s[-1], period_s)
    return runs
