"""Schema: vehicles that lend a spare processor to those nearby."""

from typing import Annotated

from pydantic import Field

from offramp.scenario.section import Gips, Metres, Percent, PositiveMetres, Section

MAX_CHOICES = 8
_Position = Annotated[list[Metres], Field(min_length=2, max_length=2)]


class Helpers(Section):
    """The option v2v: vehicles with a spare processor, which serves in order."""

    range_m: PositiveMetres = 150.0
    """Two vehicles reach each other up to this far apart."""
    choices: Annotated[int, Field(ge=1, le=MAX_CHOICES)] = 2
    """How many of the nearest helpers a task chooses among."""
    share_pct: Percent = 100.0
    """Share of the driving vehicles that help."""
    core_gips: Gips | None = None
    """Speed of a helper's spare processor. Left out, it is onboard.core_gips."""
    parked: Annotated[int, Field(ge=0, le=1_000_000)] = 0
    """How many more helpers stand at random places along the roads. They send no tasks."""
    parked_at_m: list[_Position] = Field(default=[], max_length=100_000)
    """The x and y of further ones."""

    @property
    def parked_count(self) -> int:
        return self.parked + len(self.parked_at_m)
