"""GPX, as phones and satellite receivers write it. Each track is a mover."""

import math

import numpy as np
import polars as pl

from offramp.formats.streams.xml import walk_xml
from offramp.formats.tables.cells import as_numbers
from offramp.formats.tables.times import written_seconds
from offramp.formats.traces.samples import Samples
from offramp.messages.errors import InputError


def read_gpx(samples: Samples) -> None:
    """A track is named after its file, and numbered from the second on."""
    samples.declare("degrees")
    stem, tracks, timed = samples.name or samples.path.name.partition(".")[0], 0, False
    within: list[str] = []
    points: list[list[str]] = []  # the mover, longitude, latitude and time of each

    def visit(name: str, attributes: dict[str, str], depth: int) -> None:
        nonlocal tracks
        within[depth:] = [name.rpartition(":")[2]]
        tracks += within[1:] == ["trk"]
        if within[-1] == "trkpt":
            mover = f"{stem}-{tracks}" if tracks > 1 else stem
            points.append([mover, attributes.get("lon", ""), attributes.get("lat", ""), ""])

    def text(content: str, depth: int) -> None:
        if within[depth - 1 : depth + 1] == ["trkpt", "time"]:
            points[-1][3] += content.strip()

    def add(count: int) -> None:
        nonlocal timed
        schema = dict.fromkeys(["id", "x", "y", "time"], pl.String)
        ids, x, y, times = pl.DataFrame(points[:count], schema, orient="row")
        time_s = np.array([written_seconds(time) for time in times], float)
        timed |= not np.isnan(time_s).all()

        def explain(row: int) -> str | None:
            untimed = f"the point at {y[row]}, {x[row]} has no time like 2024-01-31T13:05:00Z."
            return untimed if math.isnan(time_s[row]) else None

        degrees = (as_numbers(axis.str.strip_chars(), samples.path) for axis in (x, y))
        samples.add(ids, samples.usual_kind, time_s, next(degrees), next(degrees), explain)
        del points[:count]

    for _ in walk_xml(samples.path, visit, text=text):
        add(max(len(points) - 1, 0))  # the last may still be waiting for its time
    add(len(points))
    if not timed:
        raise InputError(
            f"{samples.path} has no track point with a time. Export a recorded track, not a route."
        )
