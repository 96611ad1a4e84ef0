"""foresight's decision. A NumPy call takes a microsecond, so Python does all but the product."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from offramp.arrays import Floats
from offramp.models import scalars
from offramp.models.features import FEATURES_UNDER
from offramp.models.file import ModelFile
from offramp.models.foresight import INPUTS, LIMITS, Network, cost, fleet_tasks_per_s, inputs
from offramp.models.layout import Layout
from offramp.runtime.model import BlindError, Features, Model, require_finite


class ForesightModel(Model):
    def __init__(self, stored: ModelFile) -> None:
        layout = Layout.from_json(stored.metadata["layout"])
        super().__init__(stored, layout, layout.routes)
        self.network = Network.from_model(stored)
        self.features = FEATURES_UNDER[layout.observations]
        require_finite(stored.tensors.values())
        # A client always keeps its own record, which a model trained without it must not see.
        self.slopes = self.network.slopes(layout.topology, layout.observations)
        self._by_input = self.slopes.swapaxes(1, 2).copy()
        self._limits = np.tile(LIMITS, len(self.options))
        self._unweighed = np.flatnonzero(~self.slopes.any(axis=1))

    def probabilities(self, task: Any, options: Sequence[Any], given: Features) -> list[float]:
        scales, sharpness = self.network.scales, self.network.sharpness
        seen, weights = self._inputs(task, options), self.weights_of(task)
        costs = [
            cost(scalars, task, option, scales, heads, weights) if option.available else math.inf
            for option, (heads,) in zip(options, (seen @ self._by_input).tolist(), strict=True)
        ]
        least = min(costs)
        odds = [math.exp(sharpness * (least - each)) for each in costs]
        if not (total := sum(odds)) > 0:
            unknown = np.isnan(seen[[option.available for option in options], 0]).any(axis=0)
            raise BlindError(f"the model has no value for {', '.join(np.array(INPUTS)[unknown])}")
        return [each / total for each in odds]

    def _inputs(self, task: Any, options: Sequence[Any]) -> Floats:
        """(options, 1, INPUTS), with 0 for those that have no weight and so need not be known."""
        scales, tasks_per_s = self.network.scales, fleet_tasks_per_s(options)
        seen: list[float] = []
        for option in options:
            seen += inputs(scalars, task, option, scales, tasks_per_s, option.price_s)
        held = np.minimum(np.fromiter(seen, float, len(seen)), self._limits)
        held[self._unweighed] = 0.0
        return held.reshape(len(options), 1, -1)
