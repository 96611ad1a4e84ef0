"""Schema: roadside units, servers and links."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from offramp.scenario.actions import Battery
from offramp.scenario.channels import Budget, Channel, MeasuredChannel, ThreeGpp
from offramp.scenario.functions import UserFunction
from offramp.scenario.section import (
    Count,
    Decibels,
    Gips,
    Metres,
    PositiveMetres,
    PositiveSeconds,
    Seconds,
    Section,
)

Watts = Annotated[float, Field(ge=0, le=1e5)]
ServerCount = Annotated[int, Field(ge=1, le=1000)]


class Mast(Section):
    """One cell's site."""

    id: str
    """A name of your choice."""
    x_m: Metres
    """Position, in the coordinates of the road or trace."""
    y_m: Metres
    """Position, in the coordinates of the road or trace."""


class Site(Mast):
    """One roadside unit. Keys left out take the values of [rsus] and [edge]."""

    range_m: PositiveMetres | None = None
    """This unit's own range."""
    servers: ServerCount | None = None
    """This unit's own number of servers."""
    cores: Count | None = None
    """Cores of each of them."""
    core_gips: Gips | None = None
    """Speed of each core."""


class Rsus(Section):
    """Roadside units. A vehicle is served by the nearest one that covers it."""

    range_m: PositiveMetres
    """A unit covers vehicles up to this far away, along the ground."""
    height_m: Annotated[float, Field(ge=0, le=1e4)] = 0.0
    """Height of the antennas, which adds to the radio distance."""
    sites: list[Site] = Field(default=[], max_length=100_000)
    """Where the units stand. A ring with none gets one in the middle of each segment."""

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        _refuse_namesakes(self.sites)
        return self


def _refuse_namesakes(sites: Sequence[Mast]) -> None:
    for name, uses in Counter(site.id for site in sites).items():
        if uses > 1:
            raise ValueError(f"{uses} sites are called '{name}'. Give each its own id.")


_Named = Annotated[Literal["shared", "by-vehicle", "fifo", "edf"], Tag("")]
_Own = Annotated[UserFunction, Tag("own")]


def _kind_of_discipline(value: object) -> str:
    return "own" if isinstance(value, dict | UserFunction) else ""


class Servers(Section):
    """The cloud's servers, which take tasks in turn."""

    servers: Count
    """How many there are."""
    cores: Count
    """Cores of each server. A task runs on one."""
    core_gips: Gips
    """Speed of each core, in billions of instructions a second."""
    discipline: Annotated[_Named | _Own, Discriminator(_kind_of_discipline)] = "shared"
    """shared, by-vehicle (shared among vehicles), fifo, edf, or a ranking's file and function."""


class EdgeServers(Servers):
    """The servers at each roadside unit, which take tasks in turn."""

    servers: ServerCount
    """How many each unit has."""
    placement: Literal["serving", "pool", "choice"] = "serving"
    """serving: the vehicle's own unit. pool: all units in turn. choice: the policy picks."""
    choices: Annotated[int, Field(ge=1, le=64)] = 1
    """With placement = "choice", how many of the nearest units a task chooses among."""
    order: Literal["nearest", "unit"] | None = None
    """Those options are nearest first, or by unit. Left out, by unit only if all are offered."""

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if self.choices > 1 and self.placement != "choice":
            raise ValueError('choices above 1 need placement = "choice".')
        if self.order and self.placement != "choice":
            raise ValueError('order needs placement = "choice".')
        return self


class Onboard(Section):
    """Each vehicle's own processor, which serves in order, and the power the vehicle draws."""

    core_gips: Gips = 1.0
    """Speed of the processor, used by the option local."""
    max_backlog_s: PositiveSeconds = 2.0
    """A task that would wait longer for the processor is dropped."""
    processor_w: Watts = 10.0
    """Power while computing."""
    wlan_send_w: Watts = 1.0
    """Power while sending to a unit."""
    wlan_receive_w: Watts = 0.5
    """Power while receiving from a unit."""
    cell_send_w: Watts = 2.5
    """Power while sending over the cellular network."""
    cell_receive_w: Watts = 1.2
    """Power while receiving over the cellular network."""
    misses_per_j: Annotated[float, Field(ge=0, le=1e6)] = 0.0
    """What learned policies count a joule as, in missed tasks."""
    battery: Battery | None = None


class Link(Section):
    """A link. Each direction has the whole bandwidth to itself."""

    bandwidth_mbps: Annotated[float, Field(ge=1e-3, le=1e8)]
    """Rate of each direction."""
    propagation_s: Seconds = 0.0
    """Added to every transfer, each way."""

    @property
    def measured(self) -> MeasuredChannel | None:
        channel = getattr(self, "channel", None)
        return channel if isinstance(channel, MeasuredChannel) else None


class Wire(Link):
    """A link. Each direction has the whole bandwidth to itself."""

    channel: MeasuredChannel | None = None


class Shannon(Section):
    """A rate that falls with distance: width × log₂(1 + SNR), up to the link's bandwidth."""

    width_mhz: Annotated[float, Field(ge=1e-3, le=1e5)]
    """Width of the channel."""
    power_dbm: Decibels
    """Transmit power."""
    loss_at_1m_db: Decibels
    """Path loss at one metre."""
    loss_per_decade_db: Annotated[float, Field(ge=0, le=100)]
    """Further loss for each tenfold distance."""
    noise_dbm: Decibels
    """Noise power."""


class Radio(Link):
    """A link that vehicles reach over the air. With a channel, the bandwidth is its top rate."""

    access: str | None = None
    channel: Channel | None = None
    handover_s: Annotated[float, Field(ge=0, le=100)] = 0.0
    """How long a vehicle's radio is silent after it changes site."""

    @property
    def cells(self) -> int:
        return 0

    @property
    def budget(self) -> Budget | None:
        """Its channel, if that gives a gain."""
        return self.channel if isinstance(self.channel, Budget) else None

    @property
    def sharing(self) -> str:
        if self.measured:
            return "dedicated"
        return self.access or ("shared" if self.cells else "queue")

    @property
    def varies(self) -> bool:
        """Whether its rate depends on where the vehicle is."""
        return bool(self.channel or self.handover_s or self.cells or getattr(self, "shannon", None))

    @property
    def modelled(self) -> bool:
        """Whether it is more than a queue in which a transfer's end is known as it joins."""
        return not self.measured and (
            bool(self.channel or self.handover_s) or self.sharing != "queue"
        )

    @model_validator(mode="after")
    def _check_measured(self) -> Self:
        if self.measured and (
            self.handover_s or self.cells or self.access in ("shared", "802.11p")
        ):
            raise ValueError(
                "a measured channel includes its sharing and its handovers. Leave out access,"
                " sites and handover_s."
            )
        return self


class Wlan(Radio):
    """The radio between a unit and its vehicles. Each unit has its own."""

    access: Literal["queue", "dedicated", "shared", "802.11p"] = "queue"
    """queue: one for all. dedicated: a link for each vehicle. shared, 802.11p: shared airtime."""
    shannon: Shannon | None = None

    @model_validator(mode="after")
    def _check_rate(self) -> Self:
        if self.shannon and self.channel:
            raise ValueError("shannon and channel both give the rate. Keep one.")
        if self.access == "802.11p" and not 3 <= self.bandwidth_mbps <= 27:
            raise ValueError("802.11p has PHY rates of 3 to 27. Set bandwidth_mbps to one.")
        if self.access == "802.11p" and self.budget and self.budget.width_mhz != 10:
            raise ValueError("802.11p is 10 MHz wide. Leave channel.width_mhz out.")
        return self


class Cellular(Radio):
    """The cellular network: one link that reaches everywhere, or a cell at each site."""

    access: Literal["queue", "dedicated", "shared"] | None = None
    """As the WLAN's. Left out, it is shared if there are sites, and else queue."""
    sites: list[Mast] = Field(default=[], max_length=10_000)
    """Where the masts stand. A vehicle uses the strongest."""
    height_m: Annotated[float, Field(ge=0, le=1e4)] = 25.0
    """Height of the masts."""
    interference: bool = True
    """Whether busy neighbouring cells lower the SINR of a channel."""

    @property
    def cells(self) -> int:
        return len(self.sites)

    @model_validator(mode="after")
    def _check_sites(self) -> Self:
        _refuse_namesakes(self.sites)
        if self.sites and self.access == "queue":
            raise ValueError('cells have no queue. Set access to "shared" or "dedicated".')
        if not self.sites and (isinstance(self.channel, ThreeGpp) or self.handover_s):
            raise ValueError("a 3GPP channel or a handover needs masts. List them in sites.")
        return self


class Sidelink(Link):
    """The radio between two vehicles. Those in one zone of the map take turns on it."""

    channel: ThreeGpp | None = None

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        if self.channel and not self.channel.model.startswith("v2v"):
            raise ValueError(f"{self.channel.model} is for masts. Use v2v-highway or v2v-urban.")
        return self


class Links(Section):
    """The network. All vehicles share the backhaul and the WAN."""

    model: Literal["queue", "windowed"] = "queue"
    """queue: first in, first out. windowed: EdgeCloudSim's M/M/1 formula."""
    max_backlog_s: PositiveSeconds = 2.0
    """A queue drops a transfer that would wait longer."""
    wlan: Wlan
    backhaul: Link = Link(bandwidth_mbps=1000)
    """Between units."""
    wan: Wire | None = None
    """Between the units and the cloud."""
    cell: Cellular | None = None
    """Between vehicles and the cloud."""
    v2v: Sidelink | None = None
    """Between vehicles. Left out, it has the WLAN's rate, latency and 3GPP channel."""

    @property
    def sidelink(self) -> Sidelink:
        wlan = self.wlan
        fits = isinstance(wlan.channel, ThreeGpp) and wlan.channel.model.startswith("v2v")
        keys = {"bandwidth_mbps": wlan.bandwidth_mbps, "propagation_s": wlan.propagation_s}
        return self.v2v or Sidelink.model_validate(
            keys | {"channel": wlan.channel if fits else None}
        )

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        if self.model == "windowed" and self.wlan.shannon:
            raise ValueError('a Shannon rate needs model = "queue".')
        if self.model == "windowed" and any(one and one.modelled for one in (self.wlan, self.cell)):
            raise ValueError('a channel, sites, an access or a handover needs model = "queue".')
        return self


class Tier(Servers):
    """Further servers, behind a link of their own. The tier's name is a route for options."""

    access: Literal["wlan", "cell"] = "wlan"
    """The link that a task takes first, and whose propagation_s it pays too."""
    link: Wire
    """From there to the tier's servers."""
    holds_as: Literal["edge", "cloud"] = "cloud"
    """Whether a task holds its edge_hold_pct of a server here, or its cloud_hold_pct."""
