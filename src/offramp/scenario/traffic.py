"""Schema: where vehicles drive and what they ask for."""

from typing import Annotated, Literal, Self, cast

from pydantic import Field, model_validator

from offramp.scenario.distributions import READ, WRITE
from offramp.scenario.graphs import TaskGraph
from offramp.scenario.section import (
    File,
    Gigainstructions,
    Kilobytes,
    Metres,
    Percent,
    PositiveMetres,
    PositiveSeconds,
    Seconds,
    Section,
)

#: A cycle counts as an instruction, so this turns kB times cycles a bit into work_gi.
GI_PER_KB_CYCLE = 8e-6
_PAIR = Field(min_length=2, max_length=2)


class RingRoad(Section):
    """A ring of equal segments. Vehicles start uniformly along it."""

    kind: Literal["ring"] = "ring"
    segment_m: PositiveMetres
    """Length of each segment."""
    speeds_kmh: list[Annotated[float, Field(ge=0.1, le=1000)]] = Field(min_length=1)
    """Speed on each segment, in order."""

    @property
    def length_m(self) -> float:
        return self.segment_m * len(self.speeds_kmh)


class Town(Section):
    """A grid of streets from (0, 0). Vehicles turn at random, and stop at half of the junctions."""

    kind: Literal["town"] = "town"
    blocks: Annotated[list[Annotated[int, Field(ge=1, le=1000)]], _PAIR]
    """How many there are along x and along y."""
    block_m: Annotated[float, Field(ge=10, le=1e5)]
    """Side of each block."""
    speed_kmh: Annotated[float, Field(ge=0.1, le=250)] = 40.0
    """Mean speed between stops."""
    longest_stop_s: Seconds = 20.0
    """A stop lasts up to this long."""


class ReplayedTrace(Section):
    """Recorded movements. Time 0 of the scenario is the first step of the trace."""

    kind: Literal["trace"] = "trace"
    file: File
    """The trace, relative to this file."""


class StaticDevices(Section):
    """Devices that stand still. Give one of positions_m, area_m and radius_m."""

    kind: Literal["static"] = "static"
    positions_m: list[Annotated[list[Metres], _PAIR]] = Field(default=[])
    """Each device's x and y."""
    area_m: Annotated[list[PositiveMetres], _PAIR] | None = None
    """They are drawn uniformly between (0, 0) and this x and y."""
    radius_m: PositiveMetres | None = None
    """They are drawn uniformly in a disc round (0, 0)."""

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if sum(map(bool, (self.positions_m, self.area_m, self.radius_m))) != 1:
            raise ValueError("give exactly one of positions_m, area_m and radius_m.")
        return self


class GeneratedTasks(Section):
    """Each vehicle keeps one application, and sends with a mean gap of interval_s over load."""

    kind: str
    earliest_start_s: Seconds = 0.0
    """Each vehicle starts sending at a time drawn between this and latest_start_s."""
    latest_start_s: Seconds = 0.0
    """By this time every vehicle has started."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.latest_start_s < self.earliest_start_s:
            raise ValueError("latest_start_s is before earliest_start_s. Swap them.")
        return self


class PoissonTasks(GeneratedTasks):
    """Each vehicle keeps one application and sends its tasks with exponential gaps."""

    kind: Literal["poisson"] = "poisson"
    spread_pct: Annotated[float, Field(ge=0, lt=100)] = 10.0
    """How far uniform sizes and work stray from nominal."""
    sizes: Literal["uniform", "whole", "exponential"] = "uniform"
    """uniform, whole (uniform, in whole kB and million instructions) or exponential."""


class BernoulliTasks(GeneratedTasks):
    """In each slot, each vehicle sends a task with the chance load × slot_s / interval_s."""

    kind: Literal["bernoulli"] = "bernoulli"


class PeriodicTasks(GeneratedTasks):
    """Each vehicle sends a task every interval_s / load."""

    kind: Literal["periodic"] = "periodic"
    staggered: bool = False
    """Whether each vehicle's first task falls anywhere in its first period, or at its start."""


class Application(Section):
    """One kind of task. A size, the work or the deadline may be a distribution."""

    share_pct: Percent
    """Share of vehicles that run it. The shares add up to 100."""
    interval_s: PositiveSeconds | None = None
    """Mean gap between one vehicle's tasks, at load 1."""
    stated_upload_kb: Annotated[Kilobytes, READ, WRITE] | None = Field(None, alias="upload_kb")
    """Size of the request."""
    stated_download_kb: Annotated[Kilobytes, READ, WRITE] | None = Field(None, alias="download_kb")
    """Size of the result."""
    stated_work_gi: Annotated[Gigainstructions, READ, WRITE] | None = Field(None, alias="work_gi")
    """Work, in billions of instructions."""
    cycles_per_bit: Annotated[float, Field(ge=0, le=1e7), READ, WRITE] | None = None
    """Work for each bit of the request, in place of work_gi."""
    deadline_s: Annotated[PositiveSeconds, READ, WRITE]
    """A result that takes longer is late."""
    edge_hold_pct: Percent = 0.0
    """Share of an edge server that a task holds. A server admits tasks up to 100."""
    cloud_hold_pct: Percent = 0.0
    """The same for a cloud server."""
    active_s: PositiveSeconds = 1e7
    """A vehicle sends for this long, then pauses for idle_s."""
    idle_s: Seconds = 0.0
    """Length of each pause."""
    graph: TaskGraph | None = None

    @property
    def upload_kb(self) -> float:
        """Of a graph, this and the other sizes are those of offloading all that is not pinned."""
        return self.graph.load().upload_kb if self.graph else cast(float, self.stated_upload_kb)

    @property
    def download_kb(self) -> float:
        return self.graph.load().download_kb if self.graph else cast(float, self.stated_download_kb)

    @property
    def work_gi(self) -> float:
        if self.graph:
            return self.graph.load().work_gi
        if self.stated_work_gi is not None:
            return self.stated_work_gi
        return self.upload_kb * (self.cycles_per_bit or 0) * GI_PER_KB_CYCLE

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        sizes = {"upload_kb": self.stated_upload_kb, "download_kb": self.stated_download_kb}
        work = {"work_gi": self.stated_work_gi, "cycles_per_bit": self.cycles_per_bit}
        for key, value in (sizes | work).items():
            if self.graph and value is not None:
                raise ValueError(f"the graph gives the sizes and the work. Leave {key} out.")
            if not self.graph and value is None and key in sizes:
                raise ValueError(f"{key} is missing. Add it, or a graph.")
        if self.graph:
            return self
        if self.stated_work_gi is None and self.cycles_per_bit is None:
            raise ValueError("work_gi is missing. Add it, or cycles_per_bit.")
        if self.stated_work_gi is not None and self.cycles_per_bit is not None:
            raise ValueError("work_gi and cycles_per_bit both give the work. Keep one.")
        return self
