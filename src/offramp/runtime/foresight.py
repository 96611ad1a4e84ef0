"""foresight's decision. A NumPy call takes a microsecond, so Python does all but the product."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from offramp.arrays import Floats
from offramp.models.features import FEATURES_UNDER
from offramp.models.file import ModelFile
from offramp.models.foresight import (
    HEADS,
    INPUTS,
    LEAST_SIZE,
    MOST_LOG,
    Network,
    fleet_tasks_per_s,
    inputs,
)
from offramp.models.layout import Layout
from offramp.runtime.model import BlindError, Features, Model, require_finite

_HEAD_LIMITS = np.array([np.inf if head == "delay" else MOST_LOG for head in HEADS])


class ForesightModel(Model):
    layout: Layout

    def __init__(self, stored: ModelFile) -> None:
        layout, network = Layout.from_json(stored.metadata["layout"]), Network.from_model(stored)
        super().__init__(stored, layout, layout.routes)
        require_finite(stored.tensors.values())
        network = network.for_topology(layout.topology)
        self.features = FEATURES_UNDER[layout.observations]
        # A client always keeps its own record, which a model trained without it must not see.
        hidden = np.char.startswith(INPUTS, "own_") & (layout.observations == "broadcast")
        self.network = replace(network, weights=network.weights * ~hidden)
        self._weights = self.network.weights[
            [offer.code for offer in layout.topology.numbered_offers]
        ]
        self._weighed = self._weights.any(axis=1)

    def _inputs(self, task: Any, options: Sequence[Any]) -> Floats:
        """(options, INPUTS), with 0 for those that have no weight and so need not be known."""
        scales, tasks_per_s, seen = self.network.scales, fleet_tasks_per_s(options), list[float]()
        size = max(task.upload_kb / scales.upload_kb, LEAST_SIZE)
        for option in options:
            seen += inputs(task, option, scales, tasks_per_s, size * option.price_s)
        return np.where(self._weighed, np.array(seen).reshape(len(options), -1), 0.0)

    def probabilities(self, task: Any, options: Sequence[Any], given: Features) -> list[float]:
        scales, sharpness, exp = self.network.scales, self.network.sharpness, math.exp
        heads = np.minimum(np.matvec(self._weights, self._inputs(task, options)), _HEAD_LIMITS)
        costs = []
        for option, (miss, upload, download, work, delay) in zip(
            options, heads.tolist(), strict=True
        ):
            spent = exp(upload) * task.upload_kb / scales.upload_kb
            spent += exp(download) * task.download_kb / scales.download_kb
            spent += exp(work) * task.work_gi / scales.work_gi
            spent += scales.misses_per_j * option.energy_j
            risk = 1 - 1 / (1 + exp(miss))
            costs.append(risk + delay + spent if option.available else math.inf)
        least = min(costs)
        odds = [exp(sharpness * (least - cost)) for cost in costs]
        if not (total := sum(odds)) > 0:
            raise BlindError(f"the model has no value for {self._unknown(task, options)}")
        return [each / total for each in odds]

    def _unknown(self, task: Any, options: Sequence[Any]) -> str:
        available = [option.available for option in options]
        unknown = np.isnan(self._inputs(task, options)[available]).any(axis=0)
        return ", ".join(np.array(INPUTS)[unknown])
