"""What policies minimise. Training, rewards and every model's choice follow this one definition."""

from typing import Any, NamedTuple


class Objective(NamedTuple):
    misses_per_j: float = 0.0


def counts_energy(objective: Objective) -> bool:
    return objective.misses_per_j > 0


def task_cost(objective: Objective, missed: Any, energy_j: Any) -> Any:
    """In missed tasks. `missed` is a fact or a chance; numbers and arrays serve alike.

    Energy that does not count need not be known.
    """
    return missed + (objective.misses_per_j * energy_j if counts_energy(objective) else 0.0)
