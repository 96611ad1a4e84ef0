"""Schema: the continuous actions on offer, and the vehicle's battery."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from offramp.scenario.section import Section


def _check_order(ends: list[float]) -> list[float]:
    if ends[0] > ends[1]:
        raise ValueError("a range is [lowest, highest]. Swap them.")
    return ends


_RANGE = Field(min_length=2, max_length=2), AfterValidator(_check_order)
Range = Annotated[list[Annotated[float, Field(ge=1e-9, le=1e7)]], *_RANGE]
ShareRange = Annotated[list[Annotated[float, Field(ge=1e-6, le=1)]], *_RANGE]
Portions = Annotated[list[Annotated[float, Field(ge=0, le=1)]], *_RANGE]
Joules = Annotated[float, Field(ge=0, le=1e12)]


class Actions(Section):
    """What a policy may choose for each task beside its option, each as [lowest, highest]."""

    power_w: Range | None = None
    """Transmit power of the upload. It is nominally the channel's power_dbm."""
    cpu_gips: Range | None = None
    """Speed of the vehicle's processor. It is nominally onboard.core_gips."""
    server_share: ShareRange | None = None
    """Share of one of the server's cores. It is nominally 1."""
    band_share: ShareRange | None = None
    """Share of the uplink's airtime. It is nominally 1."""
    backlog_share: Portions | None = None
    """Share of the task that is taken on now, nominally 1. The rest joins the vehicle's next."""
    fraction: Portions | None = None
    """Share of the task that goes by the option, nominally 1. The vehicle computes the rest."""


class Battery(Section):
    """Each vehicle's battery. A task whose next step it cannot pay for is dropped."""

    capacity_j: Joules
    """The most that it holds."""
    initial_j: Joules | None = None
    """What it holds at first. Left out, it is full."""
    harvest_w: Annotated[float, Field(ge=0, le=1e6)] = 0.0
    """The power at which it is charged."""

    @property
    def first_j(self) -> float:
        return self.capacity_j if self.initial_j is None else self.initial_j

    @model_validator(mode="after")
    def _check_charge(self) -> Self:
        if (self.initial_j or 0) > self.capacity_j:
            raise ValueError("initial_j is above capacity_j. Lower it.")
        return self
