"""The one type that every trace reader returns."""

from dataclasses import dataclass

from offramp.arrays import Floats, Ints


@dataclass(frozen=True)
class Projection:
    """How longitude and latitude become a trace's metres: a PROJ definition, then a shift."""

    definition: str
    offset_x_m: float = 0.0
    offset_y_m: float = 0.0


@dataclass(frozen=True)
class Tracks:
    """Sampled positions in metres, sorted by mover and then by strictly rising time.

    Mover `i` is called `ids[i]` and owns samples `offsets[i]` up to `offsets[i + 1]`.
    """

    ids: tuple[str, ...]
    offsets: Ints
    time_s: Floats
    x_m: Floats
    y_m: Floats


@dataclass(frozen=True)
class Trace:
    vehicles: Tracks
    pedestrians: Tracks
    start_s: float
    end_s: float
    period_s: float
    projection: Projection | None = None
    notes: tuple[str, ...] = ()  # what its reader assumed or did not use
