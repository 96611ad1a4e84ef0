"""Any trace, in one file or many, told apart by its content."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl

from offramp.formats.options import FOR_TABLES, SELECTING, TraceOptions
from offramp.formats.streams.opening import begins_with, open_text
from offramp.formats.tables.reader import PARQUET
from offramp.formats.trace import Trace
from offramp.formats.traces.gpx import read_gpx
from offramp.formats.traces.ns2 import read_ns2
from offramp.formats.traces.persons import Kind
from offramp.formats.traces.samples import Samples
from offramp.formats.traces.stored import read_stored_trace
from offramp.formats.traces.sumo import read_fcd_xml
from offramp.formats.traces.trajectories import read_trajectories
from offramp.messages.errors import InputError

Files: TypeAlias = Path | str | Sequence[Path | str]

_HEAD_CHARS = 2**14


def read_trace(path: Files, options: TraceOptions | None = None) -> Trace:
    """Read SUMO floating car data, ns-2 movements, GPX or tables of positions, gzipped or not.

    Several files, or a folder, are one trace. Positions come back in metres, and times in seconds
    on the files' own clock.
    """
    options = options or TraceOptions()
    given = _paths(path)
    files, others = trace_files(given)
    several = len(files) > 1 or given[0].is_dir()
    samples = Samples(_folder(files) if len(given) > 1 else given[0], options)
    samples.omissions.add(len(others), "file", "of another kind", others[0].name if others else "")
    for file, name in zip(files, _names(files), strict=True):
        samples.open(file, name if several else None)
        if not begins_with(file, PARQUET):
            _read_text(samples)
        elif stored := read_stored_trace(file):
            options.refuse(file, "an imported trace", *FOR_TABLES, "unit")
            if options.net:
                stored = replace(stored, projection=samples.projection)
            if not (several or options.given(*SELECTING, "period_s")):
                return stored
            _add_stored(samples, stored)
        else:
            read_trajectories(samples)
    return samples.trace()


def _read_text(samples: Samples) -> None:
    file, options = samples.path, samples.options
    with open_text(file, "replace", _HEAD_CHARS) as text:
        head = text.read(_HEAD_CHARS).lstrip()
    if samples.name and "\n" not in head.strip() and not re.search(r"\d", head):
        samples.omissions.add(1, "file", "with no rows", file.name)
    elif re.match(r"<[?!a-zA-Z]", head) and not re.match(r"<\w+>[,;\t]", head):
        options.refuse(file, "XML", *FOR_TABLES)
        (read_gpx if re.search(r"<(\w+:)?gpx\b", head) else read_fcd_xml)(samples)
    elif re.search(r"^[ \t]*\$(node_?\(|ns_?\s+at\s)", head, re.MULTILINE):
        options.refuse(file, "an ns-2 script", *FOR_TABLES)
        read_ns2(samples)
    else:
        read_trajectories(samples, head)


def trace_files(path: Files) -> tuple[list[Path], list[Path]]:
    """The files to read, and those of a folder that do not end as most of its files do."""
    files: list[Path] = []
    others: list[Path] = []
    for given in _paths(path):
        if not given.is_dir():
            files.append(given)
            continue
        inside = [
            file
            for file in sorted(given.rglob("*"))
            if file.is_file() and not any(p.startswith(".") for p in file.relative_to(given).parts)
        ]
        if not inside:
            raise InputError(f"{given} is an empty folder.")
        largest_first = sorted(inside, key=lambda file: -file.stat().st_size)
        usual = Counter(map(_ending, largest_first)).most_common(1)[0][0]
        for file in inside:
            (files if _ending(file) == usual else others).append(file)
    if len({file.resolve() for file in files}) < len(files):
        raise InputError("The same file is named twice. Name each once.")
    return files, others


def _paths(path: Files) -> list[Path]:
    if not (paths := [Path(one) for one in ([path] if isinstance(path, str | Path) else path)]):
        raise InputError("There is no trace to read. Give a file, several files or a folder.")
    return paths


def _folder(files: list[Path]) -> Path:
    return Path(os.path.commonpath([file.absolute() for file in files]))


def _ending(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def _names(files: list[Path]) -> list[str]:
    """Each file's name without its ending, or if two are alike, its path."""
    stems = [Path(file.name.removesuffix(".gz")).stem for file in files]
    if len(set(stems)) == len(stems):
        return stems
    folder = _folder(files)
    return [file.absolute().relative_to(folder).as_posix() for file in files]


def _add_stored(samples: Samples, trace: Trace) -> None:
    if samples.projection not in (None, trace.projection):
        raise InputError(f"{samples.path} is on another map. Import the original files together.")
    samples.projection = trace.projection
    samples.declare("m")
    samples.timeline.add(np.array([trace.start_s, trace.end_s]))
    for tracks, kind in (trace.vehicles, Kind.VEHICLE), (trace.pedestrians, Kind.PERSON):
        ids = pl.Series(tracks.ids, dtype=pl.String).gather(tracks.movers())
        samples.add(ids, kind, tracks.time_s, tracks.x_m, tracks.y_m)
