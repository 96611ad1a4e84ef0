"""What a client can measure for itself about each option, with no telemetry.

The engine compiles these functions and the runtime calls them, so both mean the same.
"""

import math

from offramp.arrays import Record, record_type

#: Sends and outcomes are forgotten with this time constant.
MEMORY_S = 2.0
#: The weight of the belief that an option is sound, which lets its bad record fade.
BENEFIT_OF_DOUBT = 0.5

#: One client's dealings with one option. All but `in_flight` are sums decayed to `time_s`.
DEALINGS = record_type(
    time_s=float, in_flight=float, sends=float, heard=float, missed=float, delay_s=float
)


def note_send(dealings: Record, now_s: float) -> None:
    fade(dealings, now_s)
    dealings.in_flight += 1
    dealings.sends += 1


def note_outcome(dealings: Record, now_s: float, waited_s: float, missed: bool) -> None:
    """`waited_s` is the task's delay or, if it was dropped, how long the client waited to know."""
    fade(dealings, now_s)
    dealings.in_flight -= 1
    dealings.heard += 1
    dealings.missed += missed
    dealings.delay_s += waited_s


def show_dealings(dealings: Record, now_s: float, option: Record) -> None:
    """Fill an option's `own_` fields."""
    kept = math.exp((dealings.time_s - now_s) / MEMORY_S)
    weight = kept / (kept * dealings.heard + BENEFIT_OF_DOUBT)
    option.own_delay_s = weight * dealings.delay_s
    option.own_missed_share = weight * dealings.missed
    option.own_in_flight = dealings.in_flight
    option.own_recent_sends = kept * dealings.sends


def fade(dealings: Record, now_s: float) -> None:
    kept = math.exp((dealings.time_s - now_s) / MEMORY_S)
    dealings.time_s = now_s
    dealings.sends *= kept
    dealings.heard *= kept
    dealings.missed *= kept
    dealings.delay_s *= kept
