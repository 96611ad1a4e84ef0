"""What every workload hands to the engine: one fixed block of time after another."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from offramp.arrays import Bools, Floats, Index, Ints, Records, record_type
from offramp.messages.errors import InputError
from offramp.scenario.distributions import Distribution
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import GI_PER_KB_CYCLE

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


def draw_quantities(
    scenario: Scenario,
    requests: Records,
    rng: np.random.Generator,
    blank: Mapping[str, Bools] | None = None,
) -> Records:
    """Overwrite what applications give as distributions or for each bit, or only the `blank`."""
    for number, key, stated, per_bit in drawn(scenario):
        own = requests["application"] == number
        rows = np.flatnonzero(own & blank[key] if blank else own)
        values = stated.draw(rng, len(rows)) if isinstance(stated, Distribution) else stated
        scale = requests["upload_kb"][rows] * GI_PER_KB_CYCLE if per_bit else 1.0
        requests[key][rows] = scale * values
    return requests


def drawn(scenario: Scenario) -> list[tuple[int, str, Any, bool]]:
    """Each such quantity's application, key and statement, and whether that is for each bit."""
    found = []
    for number, kind in enumerate(scenario.applications.values()):
        for key in QUANTITIES:
            per_bit = key == "work_gi" and kind.cycles_per_bit is not None
            stated = kind.cycles_per_bit if per_bit else getattr(kind, key)
            if per_bit or isinstance(stated, Distribution):
                found.append((number, key, stated, per_bit))
    return found


def check_rate(scenario: Scenario, tasks_per_s: float, fix: str) -> None:
    if tasks_per_s > MAX_TASKS_PER_S:
        raise InputError(
            f"{scenario.name}: the fleet could send {tasks_per_s:,.0f} tasks a second, "
            f"and the limit is {MAX_TASKS_PER_S:,}. {fix}"
        )
