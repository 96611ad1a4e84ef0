"""SUMO's floating car data as XML. Its tables are read like any other."""

import math
import re
from functools import partial

import numpy as np
import polars as pl

from offramp.formats.streams.xml import walk_xml
from offramp.formats.tables.times import written_seconds
from offramp.formats.traces.persons import Kind
from offramp.formats.traces.samples import Samples

_KINDS = {"vehicle": int(Kind.VEHICLE), "person": int(Kind.PERSON)}
_SETTING = re.compile(r'<(fcd-output[\w.]*)\s+value="([^"]*)"')
_ASK_FOR_POSITIONS = "Include x and y in SUMO's --fcd-output.attributes."
_ON = ("true", "1", "on", "yes", "x", "t")


def read_fcd_xml(samples: Samples) -> None:
    samples.declare(None)
    now_s: float | None = None
    in_metadata, kept = False, samples.timeline
    steps_s: list[float] = []
    ids: list[str] = []
    numbers: list[float] = []  # kind, time, x and y of each sample in turn

    def visit(name: str, attributes: dict[str, str], depth: int) -> None:
        nonlocal now_s, in_metadata
        if depth == 1:
            now_s, in_metadata = None, name == "metadata"
            if name == "timestep":
                steps_s.append(now_s := _time_s(attributes.get("time", "")))
        elif in_metadata and (value := attributes.get("value")):
            _read_settings(samples, f'<{name} value="{value}"')
        # Deeper elements ride inside a vehicle.
        elif depth == 2 and name in _KINDS and not attributes.get("vehicle"):
            if now_s is None:
                raise ValueError(f"a <{name}> stands outside any <timestep>.")
            try:
                mover, x, y = attributes["id"], float(attributes["x"]), float(attributes["y"])
            except KeyError as missing:
                raise ValueError(f"a <{name}> has no {missing}. {_ASK_FOR_POSITIONS}") from None
            except ValueError:
                mover, x, y = attributes["id"], math.nan, math.inf
            ids.append(mover)
            numbers.extend((_KINDS[name], now_s, x, y))
        elif depth == 0 and name != "fcd-export":
            raise ValueError(
                f"this is a <{name}> file, not floating car data. "
                "Have SUMO write a trace with --fcd-output."
            )

    for _ in walk_xml(samples.path, visit, comment=partial(_read_settings, samples)):
        samples.add(pl.Series(ids, dtype=pl.String), *np.reshape(numbers, (-1, 4)).T.copy())
        kept.add(np.array(steps_s))
        del steps_s[:], ids[:], numbers[:]
        # What SUMO itself wrote is in order, so the rest of a long file need not be read.
        if samples.stated_unit and kept.seen_s[1] > kept.end_s and not kept.passes_midnight:
            break


def _read_settings(samples: Samples, text: str) -> None:
    """SUMO lists its options, in a comment or as metadata. Only they say what x and y are."""
    for name, value in _SETTING.findall(text):
        in_degrees = name == "fcd-output.geo" and value.lower() in _ON
        samples.stated_unit = "degrees" if in_degrees else samples.stated_unit or "m"


def _time_s(text: str) -> float:
    try:
        time_s = written_seconds(text) if ":" in text else float(text)
    except ValueError:
        time_s = math.nan
    if not math.isfinite(time_s):
        raise ValueError(f'the time "{text}" is neither seconds nor like 00:00:01.')
    return time_s
