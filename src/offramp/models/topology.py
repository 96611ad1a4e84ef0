"""The network as three tables: resources, the steps that use them, and the options on offer.

The engine, the estimator and the bound follow these rows, and know no route by name. A model file
stores them, so their codes and defaults are part of its format.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from offramp.models.observation import route_names

NONE = -1
KB_PER_MBIT = 125


class Discipline(IntEnum):
    """How a resource serves its jobs. Under the first two, a job's end is known as it arrives."""

    SERIAL = 0  # one at a time, first come first served
    FORMULA = 1  # EdgeCloudSim's analytic M/M/1 delay
    FIFO = 2  # first come first served, on several slots
    SHARED = 3  # processor sharing


class Order(IntEnum):
    """Which waiting job a FIFO server takes next."""

    ARRIVAL = 0
    DEADLINE = 1
    OWN = 2  # by a user's function


class Scope(IntEnum):
    """How many there are of a resource."""

    ONE = 0
    UNIT = 1  # one at each roadside unit
    VEHICLE = 2
    HELPER = 3  # one on each vehicle that lends it
    ZONE = 4  # one in each square of the map


class Access(IntEnum):
    """How vehicles take turns on a radio. A server shares its cores likewise, or not at all."""

    QUEUE = 0  # all in one line
    DEDICATED = 1  # each in its own, at the full rate
    SHARED = 2  # each in its own, and those that are sending share the airtime
    CONTENDED = 3  # likewise by 802.11p, where the unit's downlink is one more sender


class Way(IntEnum):
    """The radios that a vehicle has."""

    WLAN_UP = 0
    WLAN_DOWN = 1
    CELL_UP = 2
    CELL_DOWN = 3


class Amount(IntEnum):
    """Which of a task's sizes a step handles."""

    INPUT = 0
    WORK = 1
    OUTPUT = 2


class Place(IntEnum):
    """Which unit a step starts from."""

    GATEWAY = 0  # the one that the task was sent to
    SITE = 1  # the one that its data has come to


class When(IntEnum):
    """Whether a step is taken. One that names a unit moves the job's site there."""

    ALWAYS = 0
    SERVER_ELSEWHERE = 1  # the next step's server stands at another unit
    VEHICLE_ELSEWHERE = 2  # handover: the vehicle is at another unit
    GATEWAY_ELSEWHERE = 3  # the data has come to another unit than its gateway
    VEHICLE_COVERED = 4  # by any unit, or else the job is lost
    HELPER_COVERED = 5  # likewise, and the step uses the helper's radio
    HELPER_NEAR = 6  # or else the job takes the step's `fallback`, or is lost


class Select(IntEnum):
    """Which row serves a step, once its resource is found. It follows from that resource."""

    ITSELF = 0
    NEXT_SERVER = 1
    OWN = 2  # the vehicle's
    HELPER = 3
    ZONE = 4  # that the vehicle is in


class Hold(IntEnum):
    """Which of its application's shares of a server a job holds."""

    NOTHING = 0
    EDGE = 1
    CLOUD = 2


class Gateway(IntEnum):
    """Which unit an option goes through. A vehicle stays with one it chose while in its range."""

    NOT_NEEDED = 0
    SERVING = 1
    NTH_NEAREST = 2
    NUMBERED = 3
    HELPER = 4  # no unit, but the nth nearest vehicle that lends its processor


@dataclass(frozen=True, slots=True)
class Resource:
    """One direction of a link, or a pool of like servers that take jobs in turn.

    A transfer's work is its airtime in seconds, so a link's speed is 1.
    """

    discipline: Discipline
    scope: Scope = Scope.ONE
    servers: int = 0  # 0 for a link
    slots: float = 1.0  # a server's cores
    speed: float = 1.0  # the work that one slot does in a second: a core's GIPS
    max_wait_s: float = 0.0  # SERIAL drops a job that would wait longer
    vehicle_w: float = 0.0  # what the vehicle draws while its job is served
    part_of: str = ""  # a pool that takes in this one's servers
    link: str = ""  # its name in the scenario
    s_per_kb: float = 0.0
    propagation_s: float = 0.0
    ranged: bool = False  # its rate falls with distance, as `Channel` says
    order: Order = Order.ARRIVAL
    access: Access = Access.QUEUE
    replay: int = NONE  # its number among the directions of links that replay measured drives
    # A radio that is more than a plain queue has a `Way`, and these.
    way: int = NONE
    cells: int = 0  # that each have the whole rate
    sensed: bool = False  # it has a channel, so only a measurement tells its rate
    overhead: float = 1.0  # a lone sender's airtime, over what the nominal rate would take

    @property
    def capacity(self) -> float:
        """The work that a pool does in a second."""
        return self.servers * self.slots * self.speed

    @property
    def is_private(self) -> bool:
        """Whether each vehicle has one to itself."""
        return self.scope == Scope.VEHICLE or self.access == Access.DEDICATED

    @property
    def select(self) -> Select:
        if self.scope >= Scope.VEHICLE:
            return Select(self.scope)  # their codes agree
        return Select.ITSELF if self.link else Select.NEXT_SERVER


@dataclass(frozen=True, slots=True)
class Step:
    resource: str
    amount: Amount
    place: Place = Place.GATEWAY
    when: When = When.ALWAYS
    hold: Hold = Hold.NOTHING
    expected: bool = True  # likely enough to count in an estimate
    fragile: bool = False  # the job is lost if its vehicle changes unit meanwhile
    fallback: int = 0  # how many of the next steps are taken only in its place
    # `Topology.steps` fills these in. The resource at unit u is in row + u × stride.
    row: int = NONE
    stride: int = 0
    select: Select = Select.ITSELF
    next: int = NONE


def work_of(plan: Sequence[Step]) -> int:
    """The place of its one step of work, or 0 if it has no steps."""
    return next((place for place, step in enumerate(plan) if step.amount == Amount.WORK), 0)


@dataclass(frozen=True, slots=True)
class Offer:
    """An option as it is offered to every task."""

    route: str
    gateway: Gateway
    nth: int = 0
    # `Topology.numbered_offers` fills these in.
    code: int = NONE
    first_step: int = NONE
    work_step: int = NONE  # those before it carry the input, and those after it the output
    end_step: int = NONE


@dataclass(frozen=True, slots=True)
class Channel:
    """The Shannon rate of ranged links."""

    shannon_kb_per_s: float = 0.0  # for each bit of log₂(1 + SNR); 0 where the rate is fixed
    snr_at_1m: float = 0.0
    path_loss_exponent: float = 0.0
    height_m: float = 0.0


class Probes(NamedTuple):
    """The rows that observations show by name, or NONE. A unit's own are for unit 0."""

    wan_up: int
    wan_down: int
    cell_up: int
    cell_down: int
    edge: int
    wlan_up: int
    wlan_down: int
    unit_servers: int


_PROBED = ("wan.uplink", "wan.downlink", "cell.uplink", "cell.downlink", "edge")
_PROBED_AT_UNIT = ("wlan.uplink", "wlan.downlink", "servers")


@dataclass(frozen=True)
class Topology:
    """Rows are numbered with the fleet's resources first, then each unit's in turn."""

    #: By their places in a `Broadcast`, or in one of its units.
    resources: Mapping[str, Resource]
    #: By route, the steps in order.
    plans: Mapping[str, Sequence[Step]]
    offers: Sequence[Offer]
    radio: Channel = Channel()
    #: By resource and unit, those that differ from the usual one.
    exceptions: Mapping[str, Mapping[int, Resource]] = field(default_factory=dict)

    @cached_property
    def common(self) -> list[str]:
        """The resources that have one row. A vehicle's own processor is the one being asked."""
        return [name for name, kind in self.resources.items() if kind.scope != Scope.UNIT]

    @cached_property
    def at_unit(self) -> list[str]:
        return [name for name, kind in self.resources.items() if kind.scope == Scope.UNIT]

    @cached_property
    def probes(self) -> Probes:
        return Probes(*map(self.row_of, (*_PROBED, *_PROBED_AT_UNIT)))

    @cached_property
    def route_names(self) -> tuple[str, ...]:
        """By their codes."""
        return route_names(offer.route for offer in self.offers)

    @cached_property
    def steps(self) -> list[Step]:
        """All the plans, end to end."""
        return self.numbered(self.plans.values())

    def numbered(self, plans: Iterable[Sequence[Step]]) -> list[Step]:
        steps: list[Step] = []
        for plan in plans:
            for place, step in enumerate(plan, 1):
                stride = len(self.at_unit) * (step.resource in self.at_unit)
                following = len(steps) + 1 + step.fallback
                following = following if place + step.fallback < len(plan) else NONE
                row, select = self.row_of(step.resource), self.resources[step.resource].select
                steps.append(replace(step, row=row, stride=stride, select=select, next=following))
        return steps

    @cached_property
    def numbered_offers(self) -> list[Offer]:
        ends = dict(zip(self.plans, accumulate(map(len, self.plans.values())), strict=True))
        offers = []
        for offer in self.offers:
            plan, end = self.plans[offer.route], ends[offer.route]
            first, code = end - len(plan), self.route_names.index(offer.route)
            work = first + work_of(plan)
            offers.append(replace(offer, code=code, first_step=first, work_step=work, end_step=end))
        return offers

    @cached_property
    def own_processors(self) -> dict[str, Resource]:
        """By route, for those that compute on the vehicle."""
        used = (
            (route, self.resources[s.resource]) for route, plan in self.plans.items() for s in plan
        )
        return {route: resource for route, resource in used if resource.scope == Scope.VEHICLE}

    def row_of(self, name: str, unit: int = 0) -> int:
        if name in self.at_unit:
            return len(self.common) + unit * len(self.at_unit) + self.at_unit.index(name)
        return self.common.index(name) if name in self.common else NONE

    def rows(self, units: int) -> int:
        return len(self.common) + units * len(self.at_unit)

    def rows_of(self, name: str, units: int) -> slice:
        """A resource's one row, or its row at every unit."""
        first = self.row_of(name)
        end = self.rows(units) if name in self.at_unit else first + 1
        return slice(first, end, len(self.at_unit))

    def place_of(self, row: int) -> tuple[str, int]:
        """Its resource, and its unit or NONE."""
        if row < len(self.common):
            return self.common[row], NONE
        unit, nth = divmod(row - len(self.common), len(self.at_unit))
        return self.at_unit[nth], unit

    def resource_in(self, row: int) -> Resource:
        name, unit = self.place_of(row)
        return self.exceptions.get(name, {}).get(unit, self.resources[name])

    def fastest(self, pool: str) -> float:
        """The speed of the quickest core in a pool, at any unit."""
        parts = [name for name, kind in self.resources.items() if pool in (name, kind.part_of)]
        unusual = [kind for name in parts for kind in self.exceptions.get(name, {}).values()]
        return max(kind.speed for kind in [*map(self.resources.__getitem__, parts), *unusual])

    def uses_unit(self, route: str) -> bool:
        return any(one.route == route and one.gateway != Gateway.NOT_NEEDED for one in self.offers)
