"""A roadside planner's policy: give every task of one cycle a unit."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from offramp.arrays import Floats, Ints
from offramp.messages.errors import InputError
from offramp.models.cycles import KINDS, SAMPLING_KIND, Nominal, cycle_states, unit_costs
from offramp.models.file import ModelFile
from offramp.models.networks import dense
from offramp.models.observation import NO_UNIT
from offramp.runtime.counters import Counters
from offramp.runtime.loader import ModelLike, stored_model, understanding
from offramp.runtime.model import require_finite


class Assigner(NamedTuple):
    stored: ModelFile
    nominal: Nominal
    units: tuple[str, ...]


def load_assigner(source: ModelLike) -> Assigner:
    stored = stored_model(source, KINDS)
    with understanding(source):
        nominal, units = Nominal(**stored.metadata["nominal"]), tuple(stored.metadata["units"])
        nominal = nominal._replace(utilisation_per_task=np.array(nominal.utilisation_per_task))
        trial = cycle_states(nominal, np.zeros((1, len(units))), np.ones(1), np.ones(1))
        require_finite([dense(stored.tensors, trial).reshape(len(units))])
    return Assigner(stored, nominal, units)


class Dispatcher:
    """Runs `dqn`, `imitation` or a `fine-tuned` network as trained. Safe to share among threads.

    `distance_m` is (tasks, units), and infinite where a unit is out of reach. The sizes are one
    for each task or one for all; left out, they are those of the scenario trained on.
    """

    def __init__(self, model: ModelLike, *, seed: int | None = None) -> None:
        self._assigner = load_assigner(model)
        self._random, self._counters = np.random.default_rng(seed), Counters()

    @property
    def units(self) -> tuple[str, ...]:
        """The units' ids, in the order of their numbers."""
        return self._assigner.units

    @property
    def counters(self) -> Counter[str]:
        return self._counters.snapshot()

    def assign(self, distance_m: ArrayLike, upload_kb: Any = None, work_gi: Any = None) -> Ints:
        """Each task's unit, or −1 if it reaches none."""
        reached = self.probabilities(distance_m, upload_kb, work_gi).cumsum(axis=1)
        total = reached[:, -1:]
        passed = (reached <= self._random.random(total.shape) * total).sum(axis=1)
        return np.where(total[:, 0] > 0, passed, NO_UNIT)

    def probabilities(
        self, distance_m: ArrayLike, upload_kb: Any = None, work_gi: Any = None
    ) -> Floats:
        """(tasks, units). Only `imitation` gives other chances than 0 and 1."""
        stored, nominal, units = self._assigner
        distance_m = np.asarray(distance_m, float)
        if distance_m.size == 0:
            return np.zeros((0, len(units)))
        if distance_m.shape[1:] != (len(units),):
            raise InputError(f"distance_m is {distance_m.shape}. Give (tasks, {len(units)}).")
        distance_m = self._sound("distance_m", distance_m, distance_m >= 0, np.inf)
        upload_kb = self._sizes("upload_kb", upload_kb, nominal.upload_kb, len(distance_m))
        work_gi = self._sizes("work_gi", work_gi, nominal.work_gi, len(distance_m))

        costs = unit_costs(stored.tensors, nominal, distance_m, upload_kb, work_gi).astype(float)
        if stored.kind == SAMPLING_KIND:
            odds = np.exp(costs.min(axis=1, keepdims=True) - costs)
        else:
            odds = np.eye(len(units))[costs.argmin(axis=1)]
        return odds / odds.sum(axis=1, keepdims=True) * (distance_m < np.inf)

    def swap(self, model: ModelLike) -> None:
        """Put a new network for the same units in force, or raise `InputError` and keep the old."""
        assigner = load_assigner(model)
        if assigner.units != self.units:
            raise InputError(
                f"The new model's units are not {', '.join(self.units)}. Train it anew."
            )
        self._assigner = assigner
        self._counters.add("swaps")

    def _sizes(self, name: str, given: Any, nominal: float, tasks: int) -> Floats:
        sizes = np.asarray(nominal if given is None else given, float)
        return np.full(tasks, self._sound(name, sizes, (sizes >= 0) & (sizes < 1e12), nominal))

    def _sound(self, name: str, values: Floats, good: Any, stand_in: float) -> Floats:
        if bad := int(good.size - np.count_nonzero(good)):
            self._counters.trouble("bad_requests", f"a bad {name} was taken as {stand_in}", bad)
        return np.where(good, values, stand_in)
