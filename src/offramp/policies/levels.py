"""What another transmit power or processor speed would do to an option's delay and energy."""

import math

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.kernels import inline
from offramp.models.actions import CPU_GIPS, POWER_W, QUANTITIES, UNSET
from offramp.models.observation import Option, Route, Task
from offramp.models.topology import KB_PER_MBIT, Amount, Topology, When
from offramp.scenario.schema import Scenario

#: A power or a speed is the best of this many, which lie closer together at the low end.
LEVELS = 16

# A table of levels holds these, and then a row for each option.
CAPACITY_J, _NOMINAL_W, LOWEST = range(3)
HIGHEST = LOWEST + len(QUANTITIES)
_ROWS = HIGHEST + len(QUANTITIES)
GIPS, PROPAGATION_S, _CELLULAR, _SEND_W, _WIDTH_MHZ, _TOP_MBPS, _ROW = range(7)


def level_table(scenario: Scenario, topology: Topology) -> Floats:
    battery, ranges = scenario.onboard.battery, np.fmax(scenario.action_ranges, UNSET)
    rows = [_nominal(scenario, topology, route) for route in scenario.option_routes]
    head = battery.capacity_j if battery else 0, scenario.nominal_action[POWER_W]
    return np.concatenate([head, ranges.ravel(), np.ravel(rows)])


def unused_backlog(scenario: Scenario) -> list[str]:
    """The caution of a policy that takes the highest of every share."""
    unused = "It always takes the highest backlog_share, and so does not use it."
    return [unused] if "backlog_share" in scenario.offered_ranges else []


@inline
def row_at(index: int) -> int:
    """Where an option's row starts in the table."""
    return _ROWS + index * _ROW


@inline
def level_count(table: Floats, option: Option) -> int:
    return 1 if table[LOWEST + _quantity(option)] == UNSET else LEVELS


@inline
def at_level(
    table: Floats, task: Task, option: Option, index: int, step: int
) -> tuple[float, float, float]:
    """A power or a speed, and the seconds and joules that it adds to those at the nominal one."""
    row, quantity = table[row_at(index) :], _quantity(option)
    lowest, highest = table[LOWEST + quantity], table[HIGHEST + quantity]
    if lowest == UNSET:
        return UNSET, 0.0, 0.0
    level = min(lowest + (highest - lowest) * (step / (LEVELS - 1)) ** 2, highest)
    if quantity == CPU_GIPS:
        more_s = task.work_gi / level - task.work_gi / row[GIPS]
        return level, more_s, option.energy_j * ((level / row[GIPS]) ** 2 - 1)
    boost = level / table[_NOMINAL_W]
    if not row[_WIDTH_MHZ]:  # a sidelink, whose rate a vehicle is not told
        return min(max(table[_NOMINAL_W], lowest), highest) + 0.0, 0.0, 0.0
    mbps = max(task.cell_up_mbps if row[_CELLULAR] else option.wlan_up_mbps, 1e-6)
    snr = 2 ** (mbps / row[_WIDTH_MHZ]) - 1  # as if the rate were Shannon's
    boosted_mbps = min(row[_WIDTH_MHZ] * math.log2(1 + boost * snr), row[_TOP_MBPS])
    mbit = task.upload_kb / KB_PER_MBIT
    nominal_s, boosted_s = mbit / mbps, mbit / max(boosted_mbps, 1e-6)
    return level, boosted_s - nominal_s, row[_SEND_W] * (boost * boosted_s - nominal_s)


@inline
def _quantity(option: Option) -> int:
    return CPU_GIPS if option.route == Route.LOCAL else POWER_W


def _nominal(scenario: Scenario, topology: Topology, route: str) -> tuple[float, ...]:
    plan = topology.plans[route]
    gips, propagation_s = 1.0, 0.0
    for step in plan:
        resource = topology.resources[step.resource]
        gips = resource.speed if step.amount == Amount.WORK else gips
        propagation_s += resource.propagation_s * (step.when == When.ALWAYS)
    first = topology.resources[plan[0].resource] if plan else None
    if not first or not (radio := scenario.radios.get(first.link)) or not radio.budget:
        return gips, propagation_s, 0, 0, 0, 0
    channel = first.link == "cell", first.vehicle_w, radio.budget.width_mhz, radio.bandwidth_mbps
    return gips, propagation_s, *channel
