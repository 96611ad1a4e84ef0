"""SUMO's floating car data as XML. Its tables are read like any other."""

import math
import re

import numpy as np
import polars as pl

from offramp.formats.streams.xml import walk_xml
from offramp.formats.tables.times import written_seconds
from offramp.formats.traces.persons import Kind
from offramp.formats.traces.samples import Samples

_KINDS = {"vehicle": int(Kind.VEHICLE), "person": int(Kind.PERSON)}
_SETTING = re.compile(r'<(fcd-output[\w.]*)\s+value="([^"]*)"')
_ON = ("true", "1", "on", "yes", "x", "t")


def read_fcd_xml(samples: Samples) -> None:
    reader = _Reader(samples)
    samples.declare(None)
    for _ in walk_xml(samples.path, reader.visit, comment=reader.read_header):
        reader.flush()
        if reader.is_done:
            break


class _Reader:
    def __init__(self, samples: Samples) -> None:
        self.samples, self.is_done = samples, False
        self._time_s: float | None = None
        self._in_metadata = False
        self._steps_s: list[float] = []
        self._ids: list[str] = []
        self._numbers: list[float] = []  # kind, time, x and y of each sample in turn

    def read_header(self, comment: str) -> None:
        for name, value in _SETTING.findall(comment):
            self._read_setting(name, value)

    def _read_setting(self, name: str, value: str) -> None:
        """SUMO lists its options, in a comment or as metadata. Only they say what x and y are."""
        if name == "fcd-output.geo" and value.lower() in _ON:
            self.samples.stated_unit = "degrees"
        elif name.startswith("fcd-output"):
            self.samples.stated_unit = self.samples.stated_unit or "m"

    def visit(self, name: str, attributes: dict[str, str], depth: int) -> None:
        if depth == 1:
            self._step(name, attributes)
        elif self._in_metadata:
            self._read_setting(name, attributes.get("value", ""))
        elif depth == 2:  # deeper elements ride inside a vehicle
            if name in _KINDS and not attributes.get("vehicle"):
                self._sample(name, attributes)
        elif depth == 0 and name != "fcd-export":
            raise ValueError(
                f"this is a <{name}> file, not floating car data. "
                "Have SUMO write a trace with --fcd-output."
            )

    def _step(self, name: str, attributes: dict[str, str]) -> None:
        self._in_metadata = name == "metadata"
        self._time_s = _time_s(attributes.get("time", "")) if name == "timestep" else None
        if self._time_s is not None:
            self._steps_s.append(self._time_s)
            # What SUMO itself wrote is in order, so the rest of a long file need not be read.
            kept = self.samples.selection
            past = self._time_s > kept.end_s and not kept.passes_midnight
            self.is_done = past and self.samples.stated_unit is not None

    def _sample(self, name: str, attributes: dict[str, str]) -> None:
        if self._time_s is None:
            raise ValueError(f"a <{name}> stands outside any <timestep>.")
        try:
            mover, x, y = attributes["id"], float(attributes["x"]), float(attributes["y"])
        except KeyError as missing:
            raise ValueError(
                f"a <{name}> has no {missing}. Include x and y in SUMO's --fcd-output.attributes."
            ) from None
        except ValueError:
            mover, x, y = attributes["id"], math.nan, math.inf
        self._ids.append(mover)
        self._numbers += (_KINDS[name], self._time_s, x, y)

    def flush(self) -> None:
        kinds, time_s, x, y = np.array(self._numbers).reshape(-1, 4).T.copy()
        self.samples.add(pl.Series(self._ids, dtype=pl.String), kinds, time_s, x, y)
        self.samples.add_steps(np.array(self._steps_s))
        self._steps_s, self._ids, self._numbers = [], [], []


def _time_s(text: str) -> float:
    try:
        time_s = written_seconds(text) if ":" in text else float(text)
    except ValueError:
        time_s = math.nan
    if not math.isfinite(time_s):
        raise ValueError(f'the time "{text}" is neither seconds nor like 00:00:01.')
    return time_s
