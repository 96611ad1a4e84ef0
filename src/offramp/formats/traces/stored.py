"""A trace as offramp keeps it: Parquet, in metres, sorted, and quick to load."""

import json
from dataclasses import astuple
from pathlib import Path

import numpy as np
import polars as pl

from offramp.formats.tables.reader import UNREADABLE, scan_parquet
from offramp.formats.trace import Projection, Trace, Tracks
from offramp.messages.errors import InputError

FORMAT_VERSION = 1
_KEY = "offramp.trace"
_KINDS = ("vehicle", "pedestrian")


def write_trace(trace: Trace, path: Path) -> None:
    """Write to `path` directly. Callers make it atomic, with the scenario that names it."""
    tables = []
    own_periods = any(t.own_periods_s is not None for t in (trace.vehicles, trace.pedestrians))
    for kind, tracks in zip(_KINDS, (trace.vehicles, trace.pedestrians), strict=True):
        movers = tracks.movers()
        ids = pl.Series(tracks.ids, dtype=pl.String).gather(movers)
        columns = {"id": ids, "time_s": tracks.time_s, "x_m": tracks.x_m, "y_m": tracks.y_m}
        if own_periods:
            columns["period_s"] = tracks.periods_s(trace.period_s)[movers]
        tables.append(pl.LazyFrame(columns).select(pl.lit(kind).alias("kind"), pl.all()))
    header = {
        "format_version": FORMAT_VERSION,
        "start_s": trace.start_s,
        "end_s": trace.end_s,
        "period_s": trace.period_s,
        "projection": trace.projection and astuple(trace.projection),
    }
    with path.open("wb") as file:
        pl.concat(tables).sink_parquet(file, metadata={_KEY: json.dumps(header)})


def read_stored_trace(path: Path) -> Trace | None:
    """The trace in a Parquet file, or None if `write_trace` did not write it."""
    try:
        with path.open("rb") as file:
            stored = pl.read_parquet_metadata(file).get(_KEY)
        if stored is None:
            return None
        header = json.loads(stored)
        if (version := header["format_version"]) == FORMAT_VERSION:
            table = scan_parquet(path)
            vehicles, pedestrians = (_tracks(table.filter(kind=kind)) for kind in _KINDS)
            start_s, end_s, period_s = (float(header[k]) for k in ("start_s", "end_s", "period_s"))
            projection = Projection(*header["projection"]) if header["projection"] else None
            return Trace(vehicles, pedestrians, start_s, end_s, period_s, projection)
    except InputError:
        raise
    except (*UNREADABLE, KeyError, TypeError, ValueError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(
            f"{path} is cut short or damaged: {cause}. Copy or import it again."
        ) from None
    raise InputError(
        f"{path} is in trace format {version}, and this offramp reads {FORMAT_VERSION}. "
        "Import the trace again."
    )


def _tracks(samples: pl.LazyFrame) -> Tracks:
    table = samples.drop("kind").collect()
    runs = table["id"].rle().struct.unnest()
    offsets = np.concatenate([[0], runs["len"].to_numpy().cumsum(dtype=np.int64)])
    time_s, x_m, y_m = (table[name].to_numpy(writable=True) for name in ("time_s", "x_m", "y_m"))
    # Compiled code trusts this order.
    rising = np.delete(np.diff(time_s) > 0, offsets[1:-1] - 1).all()
    if not (rising and np.isfinite(time_s + x_m + y_m).all()):
        raise ValueError("its samples are out of order or not finite")
    periods_s = table["period_s"].to_numpy()[offsets[:-1]] if "period_s" in table else None
    return Tracks(tuple(runs["value"]), offsets, time_s, x_m, y_m, periods_s)
