"""A log of the fleet's recent tasks, as the broadcast tells of them."""

import numpy as np

from offramp.arrays import Floats, Records, record_type
from offramp.arrays.kernels import inline
from offramp.models.observation import Outcome

ROWS = 2**15
HEARD = record_type(
    vehicle=float,
    application=float,
    upload_kb=float,
    download_kb=float,
    work_gi=float,
    deadline_s=float,
    time_s=float,
    heard_s=float,
)
_FIELDS = HEARD.itemsize // 8


def empty_log() -> Floats:
    """The count of tasks so far, then the last ROWS of them in a ring."""
    return np.zeros(1 + ROWS * _FIELDS)


@inline
def note(log: Floats, outcome: Outcome) -> None:
    row = log[1 + int(log[0]) % ROWS * _FIELDS :]
    row[0], row[1], row[2] = outcome.vehicle, outcome.application, outcome.upload_kb
    row[3], row[4], row[5] = outcome.download_kb, outcome.work_gi, outcome.deadline_s
    row[6], row[7] = outcome.time_s, outcome.heard_s
    log[0] += 1


def between(log: Floats, key: str, from_s: float, to_s: float) -> tuple[Records, float]:
    """The tasks whose time `key` lies in a span, and their rate, as far as the log reaches back."""
    rows = log[1:].view(HEARD)[: int(log[0])]
    if log[0] > ROWS:
        from_s = max(from_s, rows["heard_s"][int(log[0]) % ROWS])
    found = rows[(rows[key] >= from_s) & (rows[key] < to_s)]
    return found, len(found) / (to_s - from_s) if len(found) else 0.0
