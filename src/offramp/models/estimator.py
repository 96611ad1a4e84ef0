"""What a policy is shown of each option, from the topology and one set of telemetry.

The engine compiles these functions over record arrays, and the runtime calls them on plain objects
with the same fields. There, what is unknown is NaN, and spreads to the estimates that depend on
it. A decision on the vehicle has microseconds, so comparisons stand in for `min` and `max`.
"""

import math
from typing import Any, NamedTuple, Protocol

from offramp.arrays import Record, Records
from offramp.models.observation import NO_UNIT, OUT_OF_REACH
from offramp.models.topology import KB_PER_MBIT, NONE, Discipline, Select, Way, When

#: A server is full at 100%. The margin absorbs rounding in the running sum.
FULL_PCT = 100 + 1e-6
#: The time left in a unit's range reads no more than this.
LONGEST_STAY_S = 60.0
#: Declining reads as this many deadlines: worse than being on time, and better than being late.
JUST_LATE = 1.001

# Python takes longer to look a member up in its enum than to use it.
_OWN, _FORMULA, _FIFO = int(Select.OWN), int(Discipline.FORMULA), int(Discipline.FIFO)
_ALWAYS, _SERVER_ELSEWHERE = int(When.ALWAYS), int(When.SERVER_ELSEWHERE)
_WLAN_UP, _WLAN_DOWN, _CELL_UP = int(Way.WLAN_UP), int(Way.WLAN_DOWN), int(Way.CELL_UP)


class Network(NamedTuple):
    """A `Topology`'s rows, by their numbers."""

    #: One row: `unit_stride`, `delay_cap_s`, `slot_s`, `broadcasting`, the `Probes` and `Channel`.
    constants: Records
    resources: Records
    steps: Records
    offers: Records


class Telemetry(Protocol):
    """By a resource's row, the fields of a broadcast's `Lane` or `ServerState`."""

    def lane(self, row: int, /) -> Record: ...

    def servers(self, row: int, /) -> Record: ...


def show_links(network: Network, telemetry: Telemetry, task: Record, options: Records) -> None:
    """Fill in the fields that name a link or a pool, for options that have their units already."""
    constants, up_kb, down_kb = network.constants[0], task.upload_kb, task.download_kb
    task.edge_utilisation_pct = utilisation_pct(telemetry.servers(constants.edge))
    first = options[0]
    task.wan_up_s = link_delay_s(network, telemetry, constants.wan_up, task, first, up_kb, 0.0)
    task.wan_down_s = link_delay_s(
        network, telemetry, constants.wan_down, task, first, down_kb, 0.0
    )
    task.cell_up_s = link_delay_s(network, telemetry, constants.cell_up, task, first, up_kb, 0.0)
    task.cell_down_s = link_delay_s(
        network, telemetry, constants.cell_down, task, first, down_kb, 0.0
    )

    unit, up_s, down_s, busy_pct = NO_UNIT, 0.0, 0.0, 0.0
    for index in range(len(options)):
        option = options[index]
        if option.distance_m == OUT_OF_REACH:
            unit, up_s, down_s, busy_pct = (
                NO_UNIT,
                constants.delay_cap_s,
                constants.delay_cap_s,
                0.0,
            )
        elif option.unit != unit:  # neighbouring options mostly go through the same one
            unit, airtime = option.unit, least_s_per_kb(constants, option.distance_m)
            shift = unit * constants.unit_stride
            up, down = constants.wlan_up + shift, constants.wlan_down + shift
            up_s = link_delay_s(network, telemetry, up, task, option, up_kb, airtime)
            down_s = link_delay_s(network, telemetry, down, task, option, down_kb, airtime)
            busy_pct = utilisation_pct(telemetry.servers(constants.unit_servers + shift))
        option.wlan_up_s, option.wlan_down_s, option.unit_utilisation_pct = up_s, down_s, busy_pct


def estimate(
    network: Network,
    telemetry: Telemetry,
    own_wait_s: float,
    holds_pct: Any,
    task: Record,
    offer: Record,
    option: Record,
) -> None:
    """Add up the steps of an option's plan. Its busiest link gives each share.

    `own_wait_s` is at the vehicle's own processor. `holds_pct` is the application's, by `Hold`.
    """
    constants, cap_s = network.constants[0], network.constants[0].delay_cap_s
    up_s = down_s = 0.0 if option.available else cap_s
    idle_s = energy_j = up_share = down_share = 0.0
    if offer.first_step == offer.end_step:
        compute_s = idle_s = JUST_LATE * task.deadline_s
        option.utilisation_pct = option.work_share = 0.0
    else:
        step, unit = network.steps[offer.work_step], option.unit
        row = constants.edge if unit == NO_UNIT and step.stride else step.row + unit * step.stride
        pool = network.resources[row]
        idle_s = task.work_gi / pool.speed
        energy_j = pool.vehicle_w * idle_s
        if step.select == _OWN:
            compute_s = onboard_time_s(pool, own_wait_s, task, option)
        else:
            state = telemetry.servers(row)
            compute_s = pool_time_s(pool, state, holds_pct[step.hold], task, option)
        if option.available:
            first, work, end = offer.first_step, offer.work_step, offer.end_step
            up = _over_links(network, telemetry, task, option, first, work, task.upload_kb)
            down = _over_links(network, telemetry, task, option, work + 1, end, task.download_kb)
            up_s, up_share, down_s, down_share = up[0], up[1], down[0], down[1]
            idle_s, energy_j = up[2] + idle_s + down[2], up[3] + energy_j + down[3]
        if constants.slot_s:
            up_s, down_s = in_slots_s(constants, up_s), in_slots_s(constants, down_s)
            compute_s = in_slots_s(constants, compute_s)

    option.upload_s = up_s = cap_s if up_s > cap_s else up_s
    option.compute_s = compute_s = cap_s if compute_s > cap_s else compute_s
    option.download_s = down_s = cap_s if down_s > cap_s else down_s
    total_s = up_s + compute_s + down_s
    option.delay_s = cap_s if total_s > cap_s else total_s
    option.idle_delay_s, option.energy_j = idle_s, energy_j
    # A link that is unknown has made its direction's delay NaN.
    option.upload_share, option.download_share = up_share + 0 * up_s, down_share + 0 * down_s


def _over_links(
    network: Network,
    telemetry: Telemetry,
    task: Record,
    option: Record,
    first: int,
    end: int,
    size_kb: float,
) -> tuple[float, float, float, float]:
    """For some steps of a plan: the delay, the largest share, the idle delay and the energy."""
    constants = network.constants[0]
    airtime_s_per_kb = least_s_per_kb(constants, option.distance_m)
    total_s = share = idle_s = energy_j = 0.0
    for index in range(first, end):
        step = network.steps[index]
        if step.expected:
            row = step.row + option.unit * step.stride
            link, lane = network.resources[row], telemetry.lane(row)
            sending_s, delay_s = transfer_times_s(
                constants, link, lane, task, option, size_kb, airtime_s_per_kb
            )
            total_s += delay_s
            if step.when == _ALWAYS:
                idle_s += sending_s + link.propagation_s
                energy_j += sending_s * link.vehicle_w
                share = share if lane.share < share else lane.share
            elif step.when == _SERVER_ELSEWHERE:
                idle_s += link.propagation_s  # stored models expect no more of a detour
    return total_s, share, idle_s, energy_j


def in_slots_s(constants: Record, delay_s: float) -> float:
    """Rounded up to whole time slots."""
    if not 0 < delay_s < math.inf:
        return delay_s
    return math.ceil(delay_s / constants.slot_s - 1e-9) * constants.slot_s


def link_delay_s(
    network: Network,
    telemetry: Telemetry,
    row: int,
    task: Record,
    option: Record,
    size_kb: float,
    airtime_s_per_kb: float,
) -> float:
    """What a transfer that joined now would take. A link that is absent reads the cap."""
    constants = network.constants[0]
    if row == NONE:
        return constants.delay_cap_s
    link, lane = network.resources[row], telemetry.lane(row)
    return transfer_times_s(constants, link, lane, task, option, size_kb, airtime_s_per_kb)[1]


def sending_time_s(link: Record, lane: Record, size_kb: float, airtime_s_per_kb: float) -> float:
    """The transmission alone. `airtime_s_per_kb` is the least that the radio's channel allows."""
    slower = link.ranged and airtime_s_per_kb > link.s_per_kb
    return size_kb * (airtime_s_per_kb if slower else link.s_per_kb) * lane.slowdown


def transfer_times_s(
    constants: Record,
    link: Record,
    lane: Record,
    task: Record,
    option: Record,
    size_kb: float,
    airtime_s_per_kb: float,
) -> tuple[float, float]:
    """The transmission alone, and the whole delay."""
    busy_s = sending_s = sending_time_s(link, lane, size_kb, airtime_s_per_kb)
    cap_s = constants.delay_cap_s
    if link.way != NONE:
        mbps, backlog_s = measured(link.way, task, option)
        sending_s *= link.overhead
        if link.sensed and size_kb:
            sending_s = size_kb * lane.slowdown / (KB_PER_MBIT * mbps) if mbps else cap_s
            sending_s = cap_s if sending_s > cap_s else sending_s
        busy_s = (backlog_s * lane.slowdown + sending_s) * lane.crowding
    # The formula's wait covers the transmission too. A client without telemetry is not told it.
    included = link.discipline == _FORMULA and constants.broadcasting
    delay_s = (lane.wait_s if included else lane.wait_s + busy_s) + link.propagation_s
    return sending_s, cap_s if delay_s > cap_s or not lane.accepting else delay_s


def measured(way: int, task: Record, option: Record) -> tuple[float, float]:
    """A radio's rate, and the vehicle's own backlog on it."""
    if way == _WLAN_UP:
        return option.wlan_up_mbps, option.wlan_backlog_s
    if way == _CELL_UP:
        return task.cell_up_mbps, task.cell_backlog_s
    return option.wlan_down_mbps if way == _WLAN_DOWN else task.cell_down_mbps, 0.0


def onboard_time_s(processor: Record, wait_s: float, task: Record, option: Record) -> float:
    """Infinite if the task would be refused. `option` is told how full the queue is."""
    full = wait_s > processor.max_wait_s
    option.utilisation_pct = 100.0 if full else 100 * (wait_s / processor.max_wait_s)
    option.work_share = 0.0
    return math.inf if full else wait_s + task.work_gi / processor.speed


def pool_time_s(
    pool: Record, state: Record, hold_pct: float, task: Record, option: Record
) -> float:
    """Likewise, on a server with its pool's mean load, of which `option` is told."""
    option.utilisation_pct, option.work_share = utilisation_pct(state), state.work_share
    if not state.accepting:
        return math.inf
    rivals, in_order = (state.tasks_per_server + 1) * (1 / pool.slots) - 1, pool.discipline == _FIFO
    each_gi = state.mean_work_gi if in_order and state.mean_work_gi != 0 else task.work_gi
    time_s = (task.work_gi + (0.0 if rivals <= 0 else rivals * each_gi)) * (1 / pool.speed)
    return math.inf if option.utilisation_pct + hold_pct > FULL_PCT else time_s


def utilisation_pct(state: Record) -> float:
    return state.utilisation_pct if state.accepting else 100.0


def least_s_per_kb(radio: Record, distance_m: float) -> float:
    """The airtime of a kilobyte at the Shannon rate, or 0 where the rate is fixed."""
    if radio.shannon_kb_per_s == 0:
        return 0.0
    kb_per_s = shannon_rate_kb_per_s(radio, distance_m)
    return 1 / kb_per_s if kb_per_s else math.inf


def shannon_rate_kb_per_s(radio: Record, distance_m: float) -> float:
    """Width × log₂(1 + SNR), over a distance along the ground."""
    slant_m = max(math.hypot(distance_m, radio.height_m), 1.0)
    snr = radio.snr_at_1m / slant_m**radio.path_loss_exponent
    return radio.shannon_kb_per_s * math.log2(1 + snr)
