"""Named random streams: what one part draws never shifts another's draws."""

from enum import IntEnum
from typing import Any

import numpy as np

from offramp.messages.errors import InputError

#: Users evaluate on seeds below this one and training draws from it upwards, so none is shared.
FIRST_TRAINING_SEED = 2**32
_STRIDE, _FIRST_MIX, _SECOND_MIX = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


class Stream(IntEnum):
    MOBILITY = 0
    FLEET = 1  # what each vehicle keeps for the whole run
    WORKLOAD = 2
    POLICY = 3
    TUNING = 4
    CHANNEL = 5
    MEASURED = 6
    HELPERS = 7


def generator(seed: int, stream: Stream, block: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, block)))


def key_of(seed: int, stream: Stream) -> np.uint64:
    """What `draw` knows a stream by."""
    sequence = np.random.SeedSequence(seed, spawn_key=(stream,))
    return np.uint64(sequence.generate_state(1, np.uint64)[0])


def draw(key: np.uint64, block: int, number: Any) -> Any:
    """A stream's numbered draw in a block, or an array of them: uniform in [0, 1), by SplitMix64.

    It needs no state, so a kernel can make each draw where it is used.
    """
    bits = key + np.uint64((block << 32) + number) * _STRIDE
    bits = (bits ^ bits >> np.uint64(30)) * _FIRST_MIX
    bits = (bits ^ bits >> np.uint64(27)) * _SECOND_MIX
    return ((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53


def check_evaluation_seed(seed: int) -> None:
    if not 0 <= seed < FIRST_TRAINING_SEED:
        raise InputError(f"The seed is {seed}. Give one from 0 to {FIRST_TRAINING_SEED - 1}.")
