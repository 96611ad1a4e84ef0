"""What a client can measure for itself about each option, with no telemetry.

The engine compiles these functions and the runtime calls them, so both mean the same.
"""

import math

from offramp.arrays import Record, record_type

#: Sends and outcomes are forgotten with this time constant.
MEMORY_S = 2.0
#: The weight of the belief that an option is sound, which lets its bad record fade.
BENEFIT_OF_DOUBT = 0.5

#: One client's record of one option. All but `in_flight` are sums decayed to `time_s`.
LOCAL_STATISTICS = record_type(
    time_s=float, in_flight=float, sends=float, heard=float, missed=float, delay_s=float
)


def note_send(own: Record, now_s: float) -> None:
    fade(own, now_s)
    own.in_flight += 1
    own.sends += 1


def note_outcome(own: Record, now_s: float, waited_s: float, missed: bool) -> None:
    """`waited_s` is the task's delay or, if it was dropped, how long the client waited to know."""
    fade(own, now_s)
    own.in_flight -= 1
    own.heard += 1
    own.missed += missed
    own.delay_s += waited_s


def show_statistics(own: Record, now_s: float, option: Record) -> None:
    """Fill an option's `own_` fields."""
    kept = math.exp((own.time_s - now_s) / MEMORY_S)
    weight = kept / (kept * own.heard + BENEFIT_OF_DOUBT)
    option.own_delay_s = weight * own.delay_s
    option.own_missed_share = weight * own.missed
    option.own_in_flight = own.in_flight
    option.own_recent_sends = kept * own.sends


def fade(own: Record, now_s: float) -> None:
    kept = math.exp((own.time_s - now_s) / MEMORY_S)
    own.time_s = now_s
    own.sends *= kept
    own.heard *= kept
    own.missed *= kept
    own.delay_s *= kept
