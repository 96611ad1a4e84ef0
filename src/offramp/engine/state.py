"""Everything the event loop reads and writes, as record arrays."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Index, Ints, Records, record_type
from offramp.arrays.references import referenced
from offramp.mobility.coverage import Coverage
from offramp.mobility.motion import Motion
from offramp.models.actions import QUANTITIES
from offramp.models.estimator import Network
from offramp.models.observation import MAX_ROUTES, OPTION, OUTCOME, TASK
from offramp.models.topology import NONE, Channel, Probes
from offramp.radio.measured import Measured
from offramp.radio.sidelink import Sidelink
from offramp.radio.state import Radios
from offramp.scenario.helpers import MAX_CHOICES

#: A job's next step while it is on its last one, and once it has been dropped.
NO_MORE, DROPPED = NONE, -2
#: Formula links re-estimate their load, and counters roll over, at this period.
WINDOW_S = 0.5
#: "Lately sent" forgets with this time constant.
RECENT_S = 0.25
#: How many jobs can be under way before the arrays need to grow.
ROOM = 4096
#: The event queue keeps a bit for each bucket of events, in words of this many.
BUCKETS_PER_WORD = 64


#: The fields of a task and its options that take work to show, in groups that are worked out
#: together. A built-in policy says which it reads, and the rest are skipped.
SHOWN = {
    "links": (
        *("wan_up_s", "wan_down_s", "cell_up_s", "cell_down_s", "wlan_up_s", "wlan_down_s"),
        *("edge_utilisation_pct", "unit_utilisation_pct"),
    ),
    "estimates": (
        *("upload_s", "compute_s", "download_s", "delay_s", "idle_delay_s", "energy_j"),
        *("utilisation_pct", "upload_share", "download_share", "work_share"),
    ),
    "shares": ("upload_share", "download_share", "work_share"),
    "context": (
        *("speed_mps", "vehicles", "recent_tasks", "coverage_left_s", "battery_j"),
        *("own_delay_s", "own_missed_share", "own_in_flight", "own_recent_sends"),
    ),
}
#: Links' delays are estimated from these.
_SIGNALS = ("sinr_db", "up_mbps", "down_mbps", "backlog_s")
SHOWN["signals"] = (
    *(f"{link}_{signal}" for link in ("wlan", "cell") for signal in _SIGNALS),
    *SHOWN["links"],
    *SHOWN["estimates"],
)


class Status(IntEnum):
    """Why the loop handed control back."""

    DECIDE = 0  # the next request is due
    PAUSED = 1
    FULL = 2  # an array needs more room
    ENDED = 3
    REFUSED = 4  # the policy's choice was not an available option, or out of range


class Placing(IntEnum):
    """How a policy places a task graph."""

    SUBTASKS = 0  # each as it becomes ready
    WHOLE = 1  # all that is not pinned by one option
    PLANNED = 2


class Delivery(IntEnum):
    """How far an edge's data has got."""

    UNSENT = 0
    UNDER_WAY = 1
    ARRIVED = 2
    NEEDLESS = 3  # nothing had to move


RULES = record_type(
    warmup_s=float,
    telemetry_age_s=float,
    telemetry_period_s=float,
    live=bool,  # telemetry is read off the resources as they are now
    common_rows=int,  # of resources, before the first unit's
    first_vehicle=int,  # the row of vehicle 0's processor, or NONE if no plan uses them
    formula=bool,  # some resource has that discipline
    slot_s=float,  # or 0
    aborts=bool,
    **dict.fromkeys(("lowest", "highest", "nominal"), (float, len(QUANTITIES))),  # of an action
    battery_j=float,  # its capacity
    harvest_w=float,
    home=int,  # the option local, where tasks have parts
    home_node=int,  # its row of the resources
    headroom=int,  # the most jobs that one event can launch
    # The rest says how the policy is called.
    choose_at=int,  # the address of a compiled method, or 0
    acts=bool,  # it returns an Action
    hear_at=int,
    overhear_at=int,
    plan_at=int,
    placing=np.int8,
    **dict.fromkeys(SHOWN, bool),  # whether it reads any of those fields
    ends_early=bool,  # see Engine.change_policy
    batched=bool,
    batch_window_s=float,
)
CLOCK = record_type(
    now_s=float,
    pause_s=float,
    window_ends_s=float,
    next_broadcast_s=float,
    broadcasts=int,
    slices_per_s=float,
    hand=int,  # the slice that the wheel has come to
    first=Index,  # the slot of the next event
    first_s=float,  # its time, or infinity if it is still to be sought
    census_row=Index,
    next_request=Index,
    decided_requests=int,  # by a batched policy, ahead of their time
    tasks_begun=int,
    closing=bool,  # no requests come after the present ones
    alarm=np.int32,  # the slot whose deadline is next, or NONE
    asking=np.int32,  # the slot of the subtask that is next to be placed, or NONE
    finished=np.int32,  # that of a part that has just ended, or NONE
    acted=bool,  # the present choice comes with an action
    action=(float, len(QUANTITIES)),
    refused=int,  # the choice, if the status is REFUSED
    # How much of each array is in use.
    spare_slots=Index,
    outcomes=Index,
    **dict.fromkeys(("spare_flights", "loads", "spans"), int),
    # How many of those outcomes the policy has been told of.
    heard=Index,
    overheard=Index,
)

# The rows of `models.topology`, with what changes as a run goes on.
CONSTANTS = record_type(
    **dict.fromkeys(Probes._fields, int),
    **dict.fromkeys(Channel.__slots__, float),
    unit_stride=int,
    delay_cap_s=float,
    slot_s=float,
    broadcasting=bool,
)
RESOURCE = record_type(
    discipline=np.int8,
    ranged=bool,
    up=bool,
    formula_stale=bool,
    carries_control=bool,
    way=np.int8,
    replay=np.int8,
    sensed=bool,
    order=np.int8,
    by_vehicle=bool,  # each has a line of its own here
    collides=bool,
    to_medium=np.int8,  # how many rows on is the one whose airtime it uses
    cells=np.int16,  # which have rows of their own, as servers do
    site=np.int32,  # the unit where it stands, or NONE
    first_line=np.int32,  # or NONE if jobs come straight to it
    overhead=np.float32,
    queued_kb=np.float32,  # in its line, if it has just one
    usual_kb_per_s=np.float32,  # of its latest transfers
    usual_s=np.float32,  # what a measured wire is expected to add to its bandwidth's time
    failed_s=float,  # when it last went down
    s_per_kb=float,
    slowdown=float,  # by timed changes
    propagation_s=float,
    vehicle_w=float,
    booked=float,  # work lately sent its way; see telemetry.book
    free_at_s=float,
    max_wait_s=float,
    ranking_at=int,  # the address of a user's function
    speed=float,
    slots=float,
    # A pool's servers have rows of their own, in a run from the first.
    pool=np.int32,  # that it is part of, or NONE
    first_server=np.int32,
    servers=np.int32,
    turn=np.int32,
    # The jobs that it has admitted.
    jobs=np.int32,
    head=np.int32,  # the slot at the head of its queue
    held_pct=float,
    shares=float,  # that they ask for, in slots
    work=float,
    served=float,  # what a job sharing it since it was last idle would have received
    settled_s=float,  # when that was last worked out
    speed_each=float,  # at which it grows
    # What the formula gives, unless that is stale; its estimates; the last usable ones; and the
    # window that will replace them.
    formula_wait_s=float,
    formula_service_s=float,
    gap_s=float,
    mean_kb=float,
    usable_gap_s=float,
    usable_mean_kb=float,
    window_transfers=float,
    window_kb=float,
)
STEP = record_type(
    **dict.fromkeys(("amount", "place", "when", "hold", "select"), np.int8),
    **dict.fromkeys(("expected", "fragile"), bool),
    **dict.fromkeys(("row", "stride", "next", "fallback"), np.int32),
)
OFFER = record_type(
    **dict.fromkeys(("gateway", "nth", "code", "first_step", "work_step", "end_step"), np.int32)
)

#: What telemetry holds besides resources. Tasks `sent` are by route, for the last three windows.
FRAME = record_type(
    time_s=float,
    vehicles=float,
    window_began_s=float,
    **dict.fromkeys(("sent_now", "sent_last", "sent_before"), (float, MAX_ROUTES)),
)
_ARRIVAL = {
    "id": int,
    "draw": float,
    "x_m": float,
    "y_m": float,
    "vx_mps": float,
    "vy_mps": float,
    "same_unit_until_s": float,  # before this its vehicle cannot have changed unit
    "distance_m": float,  # to the unit
    "unit": np.int32,  # the serving one
    "option": np.int32,  # if a batched policy has chosen ahead
    "cell": np.int32,  # the one that its vehicle has measured
}
ARRIVAL = record_type(**_ARRIVAL)
EXTENDED_ARRIVAL = record_type(**_ARRIVAL, helpers=(np.int32, MAX_CHOICES))  # the nearest
SEEN = record_type(task=TASK, option=OPTION)
_JOB = {
    "outcome": OUTCOME,
    "age": int,  # counts up in order of creation, and breaks every tie
    "step": np.int32,  # the next to start
    "resource": np.int32,  # that it is using
    "server": np.int32,  # if one was picked ahead of its step
    "site": np.int32,  # the unit that its data has come to
    "amount": np.int8,  # this and `fragile` are its present step's
    "fragile": bool,
    "queued": bool,  # then its resource says when its next event is
    "served": bool,  # it has a core of a FIFO server, or a stretch in its line
    "work": float,  # of its present step
    "hold_pct": float,
    "since_s": float,  # when that began
    "due_s": float,  # of the event in hand, and then of its next
    "same_unit_until_s": float,  # as its arrival has it, if it went by that unit
}
JOB = record_type(**_JOB)
EXTENDED_JOB = record_type(
    **_JOB,
    action=(float, len(QUANTITIES)),  # each over its nominal value
    share=float,  # of a slot, that it asks of its present resource
    effort=float,  # the vehicle's power meanwhile, over the nominal
    line=np.int32,  # that it is in, or NONE. The rest is for there.
    joined=np.int32,  # the resource. A stretch may use another: a cell, or the uplink's medium.
    left=float,  # kB or billions of instructions, with the present stretch
    stretch=float,
    service_s=float,  # so far
    moved_s=float,  # when it joined, or last ended a stretch
    from_helper=np.int32,  # that its data comes from, and that it goes to
    to_helper=np.int32,
    on_sidelink=bool,  # this and the next are its present step's
    by_helper=bool,  # on the helper's radio
    whole=np.int32,  # the slot of the task that it is a part of, or NONE
    parts_left=np.int32,
    flight=np.int32,  # its task's row of `Graphs.flights`, or NONE
    subtask=np.int32,  # that it computes, or takes data to
    edge=np.int32,  # that it carries, or NONE
)
LINE = record_type(holder=np.int32, waiting=np.int32, left=float)
BATTERY = record_type(charge_j=float, time_s=float)
BACKLOG = record_type(upload_kb=float, download_kb=float, work_gi=float)
NODE = record_type(rank=float, age=int, left=np.int32, right=np.int32, parent=np.int32)


_RUNS = dict.fromkeys(("first_subtask", "subtasks", "first_edge", "edges"), int)
GRAPH_KIND = record_type(**_RUNS, upload_kb=float, download_kb=float, work_gi=float)
WAY_BETWEEN = record_type(first_step=np.int32, end_step=np.int32)
FLIGHT = record_type(
    **_RUNS,
    **dict.fromkeys(("upload_scale", "download_scale", "work_scale"), float),  # of its graph's
    arrival=EXTENDED_ARRIVAL,
    most_gi=float,  # of a subtask that has been placed
    given_up=bool,
)
PART = record_type(
    **dict.fromkeys(("option", "unit", "helper", "node", "parents_left", "edges_left"), np.int32),
    distance_m=float,
    action=(float, len(QUANTITIES)),
)
LOAD = record_type(
    row=int,
    **dict.fromkeys(("wait_s", "s_per_unit", "idle_s_per_unit", "propagation_s"), float),
    **dict.fromkeys(("vehicle_w", "share", "slots"), float),
)
#: The last step of a subtask, or of an edge's way to one.
SPAN = record_type(subtask=int, edge=int, option=int, start_s=float, end_s=float)


class Graphs(NamedTuple):
    kinds: Records  # by application: its runs of the next two, which are empty without a graph
    subtasks: Records
    edges: Records
    works: Ints  # by option, its step of work alone
    ways: Records  # (options, options)

    flights: Records  # task graphs under way
    spare_flights: Ints
    parts: Records  # (flights, subtasks)
    deliveries: Ints  # (flights, edges)

    request: Records  # one row: the subtask on show
    # What a planner is shown; see `graph_views.Planning`.
    placement: Ints
    size_kb: Floats
    compute_s: Floats
    loads: Records
    processors: Ints
    hops: Ints
    spans: Records  # filled as far as there is room


class PolicyArrays(NamedTuple):
    """What a compiled policy keeps. Only `overhear` is given the fleet's array to write."""

    weights: Floats
    fleet: Floats
    fleet_to_read: Floats
    memories: Floats  # (vehicles, memory_size)
    scratch: Floats


@referenced
class World(NamedTuple):
    rules: Records  # one row
    clock: Records  # one row
    motion: Motion
    coverage: Coverage
    census: Records
    network: Network  # its resources go on past the topology's: cells, servers and vehicles
    holds_pct: Floats  # (applications, Hold)
    policy: PolicyArrays

    frames: Records  # the live one, then each broadcast's
    broadcasts: Records  # (those under way, the topology's resources and the cells)
    local_statistics: Records  # (vehicles, options); empty unless clients measure for themselves

    requests: Records  # the present block
    arrivals: Records  # one for each request
    seen: Records  # likewise if they are recorded, or else empty
    task: Records  # one row: what the policy sees of the request being decided
    options: Records

    jobs: Records  # tasks under way, each in a slot
    spare_slots: Ints
    queues: Records  # a NODE by slot: its place in a resource's queue or in a line
    events: Records  # a NODE by slot, ranked by time
    wheel: Ints  # the head of each bucket of events; a power of two of them
    filled: Ints  # a bit for each of those buckets
    outcomes: Records

    # These are None in a basic world; see `extensions`.
    radios: Radios
    measured: Measured
    sidelink: Sidelink
    lines: Records
    alarms: Records  # a NODE by slot, ranked by deadline
    batteries: Records  # by vehicle, or none
    backlogs: Records  # likewise
    actions: Floats  # (requests, QUANTITIES), if a batched policy may choose them
    graphs: Graphs  # None too unless tasks have parts
