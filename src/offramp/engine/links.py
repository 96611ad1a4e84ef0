"""How long a transfer takes: in a real queue, or by EdgeCloudSim's windowed M/M/1 formula."""

import math

from offramp.arrays import Record
from offramp.compiled import inline, inline_all
from offramp.engine.state import FIRST_WLAN, WINDOW_S
from offramp.models.estimates import LONGEST_FORMULA_S, radio_limit_kb_per_s

inline_all(radio_limit_kb_per_s)

#: In each window the formula's backhaul also carries this much control traffic for each vehicle.
CONTROL_MESSAGES, CONTROL_KB = 5, 25


@inline
def wlan(unit: int) -> int:
    return FIRST_WLAN + 2 * unit


@inline
def sending_time_s(link: Record, size_kb: float, limit_kb_per_s: float) -> float:
    return size_kb * max(link.s_per_kb, 1 / limit_kb_per_s) * link.slowdown


@inline
def quote(rules: Record, link: Record, now_s: float, sending_s: float) -> tuple[float, float]:
    """The wait and the transmission time of a transfer. The wait is infinite if it would drop."""
    if not link.up:
        return math.inf, 0.0
    if not rules.windowed:
        wait_s = max(link.free_at_s - now_s, 0.0)
        return (wait_s if wait_s <= rules.max_backlog_s else math.inf), sending_s
    return link.formula_wait_s, link.formula_service_s


@inline
def apply_formula(link: Record) -> None:
    """Split 1/(μ − λ) into 1/μ and the wait."""
    service_s = sending_time_s(link, link.mean_kb, math.inf)
    wait_s = service_s**2 / (link.gap_s - service_s) if service_s < link.gap_s else math.inf
    link.formula_wait_s = wait_s if wait_s + service_s <= LONGEST_FORMULA_S else math.inf
    link.formula_service_s = service_s


@inline
def occupy(link: Record, size_kb: float, done_s: float) -> None:
    """Count an attempt, and unless `done_s` is infinite, let it take the link until then."""
    link.window_transfers += 1
    link.window_kb += size_kb
    if done_s < math.inf:
        link.free_at_s = done_s
        link.usable_gap_s, link.usable_mean_kb = link.gap_s, link.mean_kb


@inline
def close_window(link: Record, smoothed: bool) -> None:
    """Make the window that has just ended the formula's estimate of the link's load."""
    if link.window_transfers == 0:
        link.gap_s, link.mean_kb = link.usable_gap_s, link.usable_mean_kb
        return
    gap_s = WINDOW_S / link.window_transfers
    if smoothed and gap_s > link.gap_s:
        gap_s = link.gap_s + (gap_s - link.gap_s) / 4
    link.gap_s, link.mean_kb = gap_s, link.window_kb / link.window_transfers
    link.window_transfers = link.window_kb = 0
