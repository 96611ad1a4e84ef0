"""Schema: where vehicles drive and what they ask for."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from offramp.scenario.section import (
    File,
    Gigainstructions,
    Kilobytes,
    Percent,
    PositiveMetres,
    PositiveSeconds,
    Seconds,
    Section,
)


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


class ReplayedTrace(Section):
    """Recorded movements. Time 0 of the scenario is the first step of the trace."""

    kind: Literal["trace"] = "trace"
    file: File
    """The trace, relative to this file."""


class PoissonTasks(Section):
    """Each vehicle keeps one application and sends its tasks with exponential gaps."""

    kind: Literal["poisson"] = "poisson"
    earliest_start_s: Seconds = 0.0
    """Each vehicle starts sending at a time drawn between this and latest_start_s."""
    latest_start_s: Seconds = 0.0
    """By this time every vehicle has started."""
    spread_pct: Annotated[float, Field(ge=0, lt=100)] = 10.0
    """How far uniform sizes and work stray from nominal."""
    sizes: Literal["uniform", "whole", "exponential"] = "uniform"
    """uniform, whole (uniform, in whole kB and million instructions) or exponential."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.latest_start_s < self.earliest_start_s:
            raise ValueError("latest_start_s is before earliest_start_s. Swap them.")
        return self


class Application(Section):
    """One kind of task."""

    share_pct: Percent
    """Share of vehicles that run it. The shares add up to 100."""
    interval_s: PositiveSeconds | None = None
    """Mean gap between one vehicle's tasks, at load 1."""
    upload_kb: Kilobytes
    """Size of the request."""
    download_kb: Kilobytes
    """Size of the result."""
    work_gi: Gigainstructions
    """Work, in billions of instructions."""
    deadline_s: PositiveSeconds
    """A result that takes longer is late."""
    edge_hold_pct: Percent = 0.0
    """Share of an edge server that a task holds. A server admits tasks up to 100."""
    cloud_hold_pct: Percent = 0.0
    """The same for a cloud server."""
    active_s: PositiveSeconds = 1e7
    """A vehicle sends for this long, then pauses for idle_s."""
    idle_s: Seconds = 0.0
    """Length of each pause."""
