"""802.11p's medium access in 10 MHz: what frames and collisions leave of the PHY rate.

It is plain DCF without RTS/CTS, by Bianchi's model (IEEE JSAC 18(3), 2000) with a retry limit.
"""

import math
from functools import cache

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.kernels import inline

SLOT_US, SIFS_US, DIFS_US = 13, 32, 58
PREAMBLE_US, SYMBOL_US, SERVICE_AND_TAIL_BITS = 40, 8, 22
#: A frame's data, and what UDP, IP, LLC and the MAC add to it.
PAYLOAD_BYTES, HEADER_BYTES, ACK_BYTES = 1472, 64, 14
FIRST_WINDOW, ATTEMPTS = 16, 7
MEAN_BACKOFF_US = SLOT_US * (FIRST_WINDOW - 1) / 2
#: More senders than this collide as this many do.
MOST_SENDERS = 1024


@inline
def frame_us(size_bytes: float, mbps: float) -> float:
    symbols = math.ceil((SERVICE_AND_TAIL_BITS + 8 * size_bytes) / (SYMBOL_US * mbps))
    return PREAMBLE_US + SYMBOL_US * symbols


@inline
def ack_us(mbps: float) -> float:
    """With the gap before it. It goes at the highest mandatory rate that is no higher."""
    return SIFS_US + frame_us(ACK_BYTES, 12 if mbps >= 12 else 6 if mbps >= 6 else 3)


@inline
def exchange_us(payload_bytes: float, mbps: float) -> float:
    """How long one frame keeps a lone sender."""
    return DIFS_US + MEAN_BACKOFF_US + frame_us(payload_bytes + HEADER_BYTES, mbps) + ack_us(mbps)


@inline
def goodput_mbps(mbps: float) -> float:
    """Of a lone sender of full frames."""
    return 8 * PAYLOAD_BYTES / exchange_us(PAYLOAD_BYTES, mbps) if mbps else 0.0


@inline
def framed_kb(size_kb: float, mbps: float, idle: bool) -> float:
    """The size in full frames that would take as long as a transfer, whose last frame is short.

    On an `idle` medium its first frame needs no backoff, and nobody waits for its last ACK.
    """
    full = math.ceil(1000 * size_kb / PAYLOAD_BYTES) - 1
    last_us = exchange_us(1000 * size_kb - full * PAYLOAD_BYTES, mbps)
    if idle:
        last_us -= MEAN_BACKOFF_US + ack_us(mbps)
    return (full + last_us / exchange_us(PAYLOAD_BYTES, mbps)) * PAYLOAD_BYTES / 1000


@cache
def efficiency(mbps: float) -> Floats:
    """By the number of senders from 0, their total goodput over a lone sender's."""
    senders = np.arange(MOST_SENDERS + 1).clip(1)
    windows = FIRST_WINDOW * 2 ** np.arange(ATTEMPTS)
    low, high = np.zeros(len(senders)), np.ones(len(senders))
    for _ in range(40):  # bisect for the chance that a sender tries in a slot
        tries = (low + high) / 2
        reached = (1 - (1 - tries[:, None]) ** (senders[:, None] - 1)) ** np.arange(ATTEMPTS)
        too_low = tries < reached.sum(axis=1) / (reached @ ((windows + 1) / 2))
        low, high = np.where(too_low, tries, low), np.where(too_low, high, tries)
    idle, success = (1 - tries) ** senders, senders * tries * (1 - tries) ** (senders - 1)
    collision_us = frame_us(PAYLOAD_BYTES + HEADER_BYTES, mbps) + DIFS_US
    slot_us = idle * SLOT_US + (1 - idle) * collision_us + success * ack_us(mbps)
    return success / slot_us / (success / slot_us)[1]
