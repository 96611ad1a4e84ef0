"""SUMO's floating car data as XML. Its tables are read like any other."""

import math
import re
from pathlib import Path

import numpy as np
import polars as pl

from offramp.formats.options import TraceOptions
from offramp.formats.samples import Kind, Samples
from offramp.formats.times import clock_seconds
from offramp.formats.xml import walk_xml

_KINDS = {"vehicle": int(Kind.VEHICLE), "person": int(Kind.PERSON)}
_GEO = re.compile(r'<fcd-output\.geo\s+value="(true|1|on|yes|x|t)"', re.IGNORECASE)


def read_fcd_xml(path: Path, options: TraceOptions) -> Samples:
    reader = _Reader(Samples(path, options))
    for _ in walk_xml(path, reader.visit, comment=reader.read_header):
        reader.flush()
    return reader.samples


class _Reader:
    def __init__(self, samples: Samples) -> None:
        self.samples, samples.states_time_unit = samples, True
        self._time_s: float | None = None
        self._steps_s: list[float] = []
        self._ids: list[str] = []
        self._numbers: list[float] = []  # kind, time, x and y of each sample in turn

    def read_header(self, comment: str) -> None:
        """SUMO lists its options in a comment, and nothing else says what x and y are."""
        if "<fcd-output" in comment:
            self.samples.stated_unit = "degrees" if _GEO.search(comment) else "m"

    def visit(self, name: str, attributes: dict[str, str], depth: int) -> None:
        if depth == 2:  # deeper elements ride inside a vehicle
            if name in _KINDS and not attributes.get("vehicle"):
                self._sample(name, attributes)
        elif depth == 1:
            self._time_s = _time_s(attributes.get("time", "")) if name == "timestep" else None
            if self._time_s is not None:
                self._steps_s.append(self._time_s)
        elif depth == 0 and name != "fcd-export":
            raise ValueError(
                f"this is a <{name}> file, not floating car data. "
                "Have SUMO write a trace with --fcd-output."
            )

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
            mover, x, y = attributes["id"], math.nan, math.nan
        if not math.isfinite(x + y):
            raise ValueError(
                f'{name} \'{mover}\' is at x="{attributes["x"]}" y="{attributes.get("y")}". '
                "Both must be finite numbers."
            )
        self._ids.append(mover)
        self._numbers += (_KINDS[name], self._time_s, x, y)

    def flush(self) -> None:
        kinds, time_s, x, y = np.array(self._numbers).reshape(-1, 4).T.copy()
        self.samples.add(pl.Series(self._ids, dtype=pl.String), kinds, time_s, x, y)
        self.samples.add_steps(np.array(self._steps_s))
        self._steps_s, self._ids, self._numbers = [], [], []


def _time_s(text: str) -> float:
    try:
        time_s = clock_seconds(text) if ":" in text else float(text)
    except ValueError:
        time_s = math.nan
    if not math.isfinite(time_s):
        raise ValueError(f'the time "{text}" is neither seconds nor like 00:00:01.')
    return time_s
