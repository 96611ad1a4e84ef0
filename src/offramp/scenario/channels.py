"""Schema: where a radio's rate comes from."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from offramp.scenario.functions import UserFunction
from offramp.scenario.section import Decibels, File, Section

Age = Annotated[float, Field(ge=0, le=1e4)]


class Budget(Section):
    """What turns a path's gain into a rate."""

    width_mhz: Annotated[float, Field(ge=1e-3, le=1e5)] = 10.0
    """Width of the channel."""
    power_dbm: Decibels = 23.0
    """A vehicle's transmit power."""
    site_power_dbm: Decibels | None = None
    """A unit's or a mast's. Left out, it is the model's usual one, or else the vehicle's."""
    antenna_gain_db: Decibels | None = None
    """Of both antennas together. Left out, it is the model's usual one, or else 0."""
    noise_dbm: Decibels | None = None
    """Noise power. Left out, it is thermal noise over the width, with a noise figure of 9 dB."""
    rate: Literal["shannon", "attenuated-shannon", "802.11p", "nr"] | None = None
    """How SINR gives a rate. Left out, it is 802.11p under that access, and else shannon."""
    fading: Literal["none", "rayleigh", "rician"] = "none"
    """Fast fading, drawn anew for each coherence_s."""
    rician_k_db: Annotated[float, Field(ge=-30, le=30)] = 9.0
    """Under Rician fading, the direct ray's power over that of the scattered ones."""
    coherence_s: Annotated[float, Field(ge=1e-4, le=1e4)] | None = None
    """How long a fade, or a gain of your own, lasts. Left out: slot_s, 0.1, or 0.01 if it fades."""
    report_age_s: Age = 0.1
    """How old the signal and rate are that a policy sees."""

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if self.rate == "nr" and not 5 <= self.width_mhz <= 100:
            raise ValueError(f"NR has widths of 5 to 100 MHz, and width_mhz is {self.width_mhz:g}.")
        return self


class Equipment(NamedTuple):
    frequency_ghz: float
    site_power_dbm: float
    antenna_gain_db: float


#: What the reports calibrate with. A vehicle's or a unit's antenna has 3 dBi, and a mast's 8.
USUAL = {
    "v2v-highway": Equipment(5.9, 23, 6),
    "v2v-urban": Equipment(5.9, 23, 6),
    "umi": Equipment(3.5, 44, 11),
    "uma": Equipment(3.5, 49, 11),
    "rma": Equipment(0.7, 49, 11),
}


class ThreeGpp(Budget):
    """Path loss, line of sight and shadowing from 3GPP's TR 37.885 or TR 38.901."""

    kind: Literal["3gpp"] = "3gpp"
    model: Literal["v2v-highway", "v2v-urban", "umi", "uma", "rma"]
    """For units, v2v-highway or v2v-urban. For masts, umi (street), uma (town) or rma (country)."""
    frequency_ghz: Annotated[float, Field(ge=0.5, le=100)] | None = None
    """Left out, it is 5.9 for units, 3.5 for umi and uma, and 0.7 for rma."""
    vehicle_height_m: Annotated[float, Field(ge=0.1, le=10)] = 1.6
    """Height of a vehicle's antenna."""
    line_of_sight: Literal["modelled", "always", "never"] = "modelled"
    """modelled: by the buildings and the model's probability."""
    shadowing: bool = True
    """Whether the loss varies from place to place."""

    @model_validator(mode="after")
    def _check_height(self) -> Self:
        if self.vehicle_height_m <= 1 and self.model in ("umi", "uma", "rma"):
            raise ValueError(f"{self.model} needs a vehicle_height_m above 1.")
        return self


class GainTable(Budget):
    """Gains from a table, by any of site, vehicle, time, position and distance."""

    kind: Literal["table"] = "table"
    file: File
    """The table, relative to this file."""


class GainFunction(UserFunction, Budget):
    """Gains in dB from a function of yours, which is compiled into the simulator."""

    kind: Literal["function"] = "function"


class MeasuredChannel(Section):
    """Measured drives, which each vehicle replays. `offramp calibrate` writes them."""

    kind: Literal["measured"] = "measured"
    file: File
    """The measured link, relative to this file."""
    by_place: bool = False
    """Whether a vehicle meets what was measured where it is. It must drive the same roads."""
    network: str | None = None
    """The one operator or band that all vehicles use. Left out, each keeps one of the file's."""
    area: str | None = None
    """The one area whose drives are used. Left out, all are."""
    report_age_s: Age = 0.0
    """How long the vehicle's own measurements take to reach its policy."""


Channel = Annotated[
    ThreeGpp | GainTable | GainFunction | MeasuredChannel, Field(discriminator="kind")
]


class Buildings(Section):
    """Buildings, which block the line of sight of 3GPP channels."""

    file: File
    """SUMO's polygons, in the trace's coordinates, relative to this file."""
