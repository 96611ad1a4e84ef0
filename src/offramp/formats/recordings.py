"""A measured link as offramp keeps it: Parquet, with a row for each request of its drives."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from offramp.formats.drives import Kind
from offramp.formats.tables.reader import UNREADABLE, scan_parquet
from offramp.messages.errors import InputError

FORMAT_VERSION = 1
#: A request's time is kept for this many sizes, of which the first is 0.
SIZES = 7
_KEY = "offramp.link"
_SCHEMA = pl.Schema(
    {
        "down": pl.Boolean(),
        "network": pl.String(),
        "area": pl.String(),
        "drive": pl.UInt32(),
        "period_s": pl.Float32(),
        "x_m": pl.Float64(),
        "y_m": pl.Float64(),
        "sinr_db": pl.Float32(),
        "sizes_kb": pl.Array(pl.Float32, SIZES),
        "times_s": pl.Array(pl.Float32, SIZES),
        "answered": pl.UInt32(),
        "unanswered_s": pl.Float32(),
    }
)


@dataclass(frozen=True)
class Recording:
    kind: Kind
    rows: pl.DataFrame
    """In order of direction, network and drive, and within a drive `period_s` apart.

    `times_s` is what the request would have taken at each of its network's `sizes_kb`, and is
    infinite if it was lost. The rest is what its sender knew: the newest request to have been
    `answered` was that many rows back, or 0 if none was, and the one after that had gone
    `unanswered_s`.
    """


def write_recording(recording: Recording, path: Path) -> None:
    """Write to `path` directly. Callers make it atomic, with the scenario that names it."""
    header = {"format_version": FORMAT_VERSION, "kind": recording.kind}
    with path.open("wb") as file:
        rows = recording.rows.select(_SCHEMA.names()).cast(_SCHEMA)
        rows.write_parquet(file, metadata={_KEY: json.dumps(header)})


def read_recording(path: Path) -> Recording:
    try:
        with path.open("rb") as file:
            header = json.loads(pl.read_parquet_metadata(file)[_KEY])
        if (version := header["format_version"]) == FORMAT_VERSION:
            recording = Recording(header["kind"], scan_parquet(path).collect())
            if _is_sound(recording):
                return recording
            raise ValueError
    except (*UNREADABLE, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is damaged, or is not a measured link. `offramp calibrate` makes one from a"
            " drive log."
        ) from None
    raise InputError(
        f"{path} is in link format {version}, and this offramp reads {FORMAT_VERSION}."
        " Upgrade offramp."
    )


def _is_sound(recording: Recording) -> bool:
    """Compiled code trusts all this."""
    rows = recording.rows
    if recording.kind not in get_args(Kind) or rows.schema != _SCHEMA or not rows.height:
        return False
    complete = not any(cells.has_nulls() for cells in rows.drop("x_m", "y_m"))
    sizes_kb, times_s = rows["sizes_kb"].to_numpy(), rows["times_s"].to_numpy()
    return bool(
        complete
        and rows.select("down", "network").equals(rows.select("down", "network").sort(pl.all()))
        and (times_s >= 0).all()
        and (np.diff(sizes_kb) >= 0).all()
        and (sizes_kb[:, 0] == 0).all()
        and rows.select(
            (pl.col("answered") <= pl.int_range(pl.len()).over("down", "network", "area")).all()
            & pl.col("period_s").is_between(1e-9, 1e9).all()
            & (pl.col("x_m") + pl.col("y_m")).is_finite().all()
            & (pl.col("x_m").is_null() == pl.col("y_m").is_null()).all()
        ).item()
    )
