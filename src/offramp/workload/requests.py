"""What every workload hands to the engine: one fixed block of time after another."""

from typing import Protocol

import numpy as np

from offramp.arrays import Floats, Index, Ints, Records, record_type
from offramp.messages.errors import InputError
from offramp.scenario.schema import Scenario

#: Draws are keyed by block, so this length is part of what a seed means.
BLOCK_S = 20.0
#: Keeps one block within a few hundred megabytes.
MAX_TASKS_PER_S = 250_000
SIZES = ("upload_kb", "download_kb", "work_gi")
QUANTITIES = (*SIZES, "deadline_s")

REQUEST = record_type(
    time_s=float, vehicle=Index, application=Index, **dict.fromkeys(QUANTITIES, float)
)


class Workload(Protocol):
    def block(self, number: int) -> Records:
        """The REQUEST rows from `number * BLOCK_S` up to the next block, in order of time."""


def nominal(scenario: Scenario, key: str) -> Floats:
    """One value of each application."""
    return np.array([getattr(kind, key) for kind in scenario.applications.values()], float)


def draw_applications(scenario: Scenario, vehicles: int, rng: np.random.Generator) -> Ints:
    shares = nominal(scenario, "share_pct")
    return rng.choice(len(shares), vehicles, p=shares / shares.sum())


def check_rate(scenario: Scenario, tasks_per_s: float, fix: str) -> None:
    if tasks_per_s > MAX_TASKS_PER_S:
        raise InputError(
            f"{scenario.name}: the fleet could send {tasks_per_s:,.0f} tasks a second, "
            f"and the limit is {MAX_TASKS_PER_S:,}. {fix}"
        )
