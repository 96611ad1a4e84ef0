"""What every workload hands to the engine: one fixed block of time after another."""

from typing import Protocol

from offramp.arrays import Index, Records, record_type

#: Draws are keyed by block, so this length is part of what a seed means.
BLOCK_S = 20.0
#: Keeps one block within a few hundred megabytes.
MAX_TASKS_PER_S = 250_000

REQUEST = record_type(
    time_s=float,
    vehicle=Index,
    application=Index,
    upload_kb=float,
    download_kb=float,
    work_gi=float,
    deadline_s=float,
)


class Workload(Protocol):
    def block(self, number: int) -> Records:
        """The REQUEST rows from `number * BLOCK_S` up to the next block, in order of time."""
