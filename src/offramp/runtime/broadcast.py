"""The telemetry that a vehicle is told. A part left out is unknown; a number left out is idle."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from offramp.messages.errors import InputError
from offramp.models.observation import route_names

NonNegative = Annotated[float, Field(ge=0, le=1e12)]

_checked = with_config(
    ConfigDict(extra="forbid", allow_inf_nan=False, revalidate_instances="always")
)


@_checked
@dataclass(frozen=True, slots=True)
class Lane:
    """One direction of a link."""

    wait_s: NonNegative = 0.0  # before a new transfer would start
    share: NonNegative = 0.0  # of its capacity, lately asked for
    slowdown: Annotated[float, Field(gt=0, le=1e12)] = 1.0  # its nominal rate over its present one
    accepting: bool = True  # false when it is down or drops new transfers
    #: How many times as long a new transfer would take, for sharing the air with those under way.
    crowding: Annotated[float, Field(gt=0, le=1e12)] = 1.0


@_checked
@dataclass(frozen=True, slots=True)
class LinkState:
    uplink: Lane = Lane()
    downlink: Lane = Lane()


@_checked
@dataclass(frozen=True, slots=True)
class ServerState:
    """Means over a group of servers."""

    utilisation_pct: NonNegative = 0.0
    tasks_per_server: NonNegative = 0.0
    mean_work_gi: NonNegative = 0.0  # of the tasks that are there
    work_share: NonNegative = 0.0  # of their capacity, lately asked for
    accepting: bool = True


@_checked
@dataclass(frozen=True, slots=True)
class UnitState:
    wlan: LinkState = LinkState()
    servers: ServerState = ServerState()
    price_s: float | None = None  # the forecast delay that one more typical task costs the others


@_checked
@dataclass(frozen=True, slots=True)
class TierState:
    link: LinkState = LinkState()
    servers: ServerState = ServerState()


@_checked
@dataclass(frozen=True, slots=True)
class Broadcast:
    age_s: NonNegative = 0.0  # when the client hears it
    vehicles: NonNegative | None = None
    recent_tasks: Mapping[str, NonNegative] | None = None  # sent by each route in the last second
    backhaul: LinkState | None = None
    wan: LinkState | None = None
    cell: LinkState | None = None
    edge: ServerState | None = None  # all the units' servers together
    cloud: ServerState | None = None
    units: Mapping[int, UnitState] = field(default_factory=dict)
    tiers: Mapping[str, TierState] = field(default_factory=dict)


# What is unknown is NaN, which spreads to exactly the features that depend on it.
UNKNOWN_UNIT = UnitState(
    LinkState(Lane(math.nan, math.nan), Lane(math.nan, math.nan)),
    ServerState(math.nan, math.nan, math.nan, math.nan),
)
IDLE_UNIT = UnitState(price_s=0.0)
SILENCE = Broadcast()

_SCHEMA = TypeAdapter(Broadcast)


def read_broadcast(
    message: Broadcast | Mapping[str, Any] | str | bytes, known_routes: Iterable[str]
) -> tuple[Broadcast, list[str]]:
    """A checked copy of a broadcast, given as itself, as a dict or as JSON, less its unknown keys.

    Those are listed beside it. A tier that the model does not know is not among them.
    """
    is_text = isinstance(message, str | bytes)
    validate: Any = _SCHEMA.validate_json if is_text else _SCHEMA.validate_python
    unknown = []
    try:
        broadcast = validate(message)
    except ValidationError as error:
        for fault in error.errors():
            place = ".".join(map(str, ("broadcast", *fault["loc"])))
            if fault["type"] != "unexpected_keyword_argument":
                raise InputError(f"{place}: {fault['msg']}.") from error
            unknown.append(place)
        broadcast = validate(message, extra="ignore")
    counted = (broadcast.recent_tasks or {}).keys() - route_names([*known_routes, *broadcast.tiers])
    return broadcast, unknown + [f"broadcast.recent_tasks.{route}" for route in counted]
