"""What a policy sees and hears, under the same names in Python, in kernels and in tables."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from offramp.arrays import record_type

NO_UNIT = -1
OUT_OF_REACH = -1.0


class Route(IntEnum):
    """The routes that every scenario may offer. Its own tiers take the codes after these."""

    EDGE = 0
    CLOUD_RSU = 1
    CLOUD_CELL = 2
    LOCAL = 3
    DECLINE = 4  # give the task up at once
    V2V = 5  # another vehicle's spare processor


class Fate(IntEnum):
    """How a task ended. From NETWORK on, it was dropped for that cause."""

    ON_TIME = 0
    LATE = 1
    NETWORK = 2
    CAPACITY = 3
    MOBILITY = 4
    NO_COVERAGE = 5
    DEADLINE = 6  # under abort_at_deadline
    DECLINED = 7
    BATTERY = 8


ROUTE_NAMES = tuple(route.name.lower().replace("_", "-") for route in Route)
MAX_TIERS = 12
MAX_ROUTES = len(Route) + MAX_TIERS
FATE_NAMES = tuple(fate.name.lower() for fate in Fate)


def route_names(offered: Iterable[str]) -> tuple[str, ...]:
    """The name of each route code, where these routes are offered."""
    return tuple(dict.fromkeys((*ROUTE_NAMES, *offered)))


def route_key(route: str) -> str:
    """The key of a route's share of the tasks, in results."""
    return f"{route.replace('-', '_')}_pct"


class Task(NamedTuple):
    """A task, its vehicle, and the telemetry that is the same for all its options.

    A link's delay includes propagation. It reads a cap, far beyond every deadline, when the link
    is saturated, down, out of reach or absent.
    """

    id: int  # unique in the run; see `engine.arrivals`
    vehicle: int
    application: int  # its place in the scenario
    time_s: float
    upload_kb: float
    download_kb: float
    work_gi: float
    deadline_s: float
    draw: float  # uniform in [0, 1) and this task's own: all the randomness a policy needs
    x_m: float
    y_m: float
    speed_mps: float
    telemetry_age_s: float
    vehicles: float  # on the road
    edge_utilisation_pct: float  # mean over all edge servers
    wan_up_s: float
    wan_down_s: float
    cell_up_s: float
    cell_down_s: float
    # What the vehicle measures of its cell. These are 0 where the link is a plain queue.
    cell_sinr_db: float  # of the downlink; 0 without a channel
    cell_up_mbps: float  # with the air to itself
    cell_down_mbps: float
    cell_backlog_s: float  # the airtime of its own uploads that are not yet sent
    battery_j: float  # 0 without a battery
    # A subtask is shown with the sizes and the work of its longest path on, and the time left.
    subtask: int  # its number in its graph, or 0 for a whole task
    subtask_gi: float  # its own work


class Option(NamedTuple):
    """One place where the task could go, and its telemetry."""

    route: int  # a Route, or a tier's code
    available: bool  # false only without coverage, or without a helper
    unit: int  # the unit that the task would be sent to, or else the serving one, or NO_UNIT
    distance_m: float  # to that unit, or OUT_OF_REACH
    coverage_left_s: float  # until the vehicle leaves its range, at the present velocity
    wlan_up_s: float
    wlan_down_s: float
    unit_utilisation_pct: float
    upload_s: float  # estimates for this task over the whole route
    compute_s: float
    download_s: float
    delay_s: float  # their sum
    idle_delay_s: float  # what that would be with no other traffic
    energy_j: float  # what the vehicle would spend
    utilisation_pct: float  # mean over the servers that the route leads to
    recent_tasks: float  # sent by this route in the last second
    upload_share: float  # lately sent, as a share of the busiest link's or the servers' capacity
    download_share: float
    work_share: float
    # The vehicle's own recent experience of the option, as `local_statistics` defines it. These are
    # 0 unless the scenario's observations are "client" or "both".
    own_delay_s: float
    own_missed_share: float
    own_in_flight: float
    own_recent_sends: float
    # What the vehicle measures of the option's unit, as a `Task` has it for the cell.
    wlan_sinr_db: float
    wlan_up_mbps: float
    wlan_down_mbps: float
    wlan_backlog_s: float
    helper: int  # the vehicle of a v2v option, to which distance and coverage then refer; or -1


class Outcome(NamedTuple):
    """How a task ended. The five parts of a finished task's delay add up to `delay_s`."""

    id: int
    vehicle: int
    application: int
    time_s: float  # when it was created
    upload_kb: float
    download_kb: float
    work_gi: float
    deadline_s: float
    option: int  # this, route and unit are -1 for a task that had no option
    route: int
    unit: int
    fate: int  # a Fate
    heard_s: float  # when its vehicle learned of it
    delay_s: float  # NaN if dropped
    transmission_s: float
    transmission_wait_s: float
    propagation_s: float
    computation_s: float
    computation_wait_s: float
    energy_j: float  # the vehicle's radio and processor
    backlog_kb: float  # the input that its action's backlog_share left waiting


DELAY_PARTS = (
    "transmission_s",
    "transmission_wait_s",
    "propagation_s",
    "computation_s",
    "computation_wait_s",
)


def _record_like(fields: type) -> np.dtype[Any]:
    return record_type(**get_type_hints(fields))


TASK = _record_like(Task)
OPTION = _record_like(Option)
OUTCOME = _record_like(Outcome)
