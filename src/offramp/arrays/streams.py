"""Named random streams: what one part draws never shifts another's draws."""

from enum import IntEnum

import numpy as np

from offramp.messages.errors import InputError

#: Users evaluate on seeds below this one and training draws from it upwards, so none is shared.
FIRST_TRAINING_SEED = 2**32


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


def check_evaluation_seed(seed: int) -> None:
    if not 0 <= seed < FIRST_TRAINING_SEED:
        raise InputError(f"The seed is {seed}. Give one from 0 to {FIRST_TRAINING_SEED - 1}.")
