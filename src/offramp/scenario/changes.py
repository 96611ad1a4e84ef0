"""Schema: things that happen during a run, unannounced."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from offramp.scenario.section import Factor, Seconds, Section


class Timed(Section):
    at_s: Seconds
    """When it begins."""
    until_s: Seconds | None = None
    """When it ends. Left out, it lasts."""

    @property
    def end_s(self) -> float:
        return math.inf if self.until_s is None else self.until_s

    def span_in(self, times_s: list[float]) -> slice:
        """Those of some sorted times at which it holds."""
        return slice(bisect_left(times_s, self.at_s), bisect_left(times_s, self.end_s))

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.end_s <= self.at_s:
            raise ValueError("until_s must come after at_s.")
        return self


class BandwidthChange(Timed):
    """A link runs at another rate. Transfers already queued keep theirs."""

    kind: Literal["bandwidth"] = "bandwidth"
    link: str
    """wlan (every unit's), backhaul, wan, cell, or the name of a tier."""
    factor: Factor
    """Multiplies the rate in both directions."""


class Outage(Timed):
    """A unit, a cell or a link goes down. The tasks that are on it are dropped."""

    kind: Literal["outage"] = "outage"
    rsu: str | None = None
    """A unit's id. A ring's own units are "0", "1" and so on."""
    cell: str | None = None
    """The id of a cellular site."""
    link: str | None = None
    """wlan (every unit's), backhaul, wan, cell (every site's), or the name of a tier."""

    @property
    def target(self) -> tuple[str, str]:
        """The key that is given, and its value."""
        named = {"rsu": self.rsu, "cell": self.cell, "link": self.link}
        return next((key, name) for key, name in named.items() if name is not None)

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if [self.rsu, self.cell, self.link].count(None) != 2:
            raise ValueError("an outage takes one of rsu, cell and link. Give just one.")
        return self


class Surge(Timed):
    """Vehicles send at another rate."""

    kind: Literal["surge"] = "surge"
    factor: Factor
    """Multiplies every task rate."""


Change = Annotated[BandwidthChange | Outage | Surge, Field(discriminator="kind")]


def change_times_s(changes: Iterable[Timed]) -> list[float]:
    """When any of them begins or ends, in order. One that lasts ends at infinity."""
    return sorted({time_s for change in changes for time_s in (change.at_s, change.end_s)})
