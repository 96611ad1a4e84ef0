"""foresight's decision. A NumPy call takes a microsecond, so Python does all but the product."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from offramp.arrays import Floats
from offramp.messages.errors import InputError
from offramp.models import scalars
from offramp.models.costs import chance
from offramp.models.features import FEATURES_UNDER
from offramp.models.file import ModelFile
from offramp.models.foresight import (
    HIGHS,
    INPUTS,
    LOWS,
    Network,
    cost,
    fleet_tasks_per_s,
    inputs,
    softened,
)
from offramp.models.layout import Layout
from offramp.runtime.model import BlindError, Features, Judgement, Model, require_finite
from offramp.runtime.settings import Settings

#: Outside training is a size past this many times any application's mean, a deadline this many
#: times shorter or longer than any, and a fleet that sends this many times the most that it did.
_SIZES, _DEADLINES, _DEMAND = 10, 2, 1.5


class ForesightModel(Model):
    def __init__(self, stored: ModelFile, layout: Layout, settings: Settings) -> None:
        if settings.min_success:
            raise InputError(
                "min_success is for predictors. foresight weighs computing on board itself, if "
                "its scenario offers 'local'."
            )
        super().__init__(stored, layout, settings, {})
        self.network = Network.from_model(stored)
        if self.network.acts:
            raise InputError(
                "This model chooses [actions] or minds a battery, which the runtime does not offer."
                " Train it on a scenario without those."
            )
        self.features, self.sharpness = FEATURES_UNDER[layout.observations], self.network.sharpness
        require_finite(stored.tensors.values())
        # A client always keeps its own record, which a model trained without it must not see.
        self.slopes = self.network.slopes(layout.topology, layout.observations)
        self._by_input = self.slopes.swapaxes(1, 2).copy()
        self.nominal = self.network.nominal(layout.topology)
        self._lows, self._highs = (np.tile(ends, len(self.options)) for ends in (LOWS, HIGHS))
        # As in an export, an input that any option weighs must be known for them all.
        self._unweighed = np.flatnonzero(np.tile(~self.slopes.any(axis=(0, 1)), len(self.options)))

        kinds = [*layout.applications.values(), self.network.scales]
        self.familiar = [
            (name, 0.0, _SIZES * max(getattr(kind, name) for kind in kinds))
            for name in ("upload_kb", "download_kb", "work_gi")
        ]
        deadlines_s = [kind.deadline_s for kind in kinds]  # type: ignore[attr-defined]
        self.familiar += [
            ("deadline_s", min(deadlines_s) / _DEADLINES, max(deadlines_s) * _DEADLINES)
        ]
        rates = stored.metadata.get("trained_range", {}).get("tasks_per_s", [math.inf])
        self.most_tasks_per_s = _DEMAND * max(rates)

    def judge(self, task: Any, options: Sequence[Any], given: Features) -> Judgement:
        scales, tasks_per_s = self.network.scales, fleet_tasks_per_s(options)
        seen, weights = self._inputs(task, options, tasks_per_s), self.weights_of(task)
        outputs = (seen @ self._by_input)[:, 0].tolist()
        costs = [
            cost(scalars, task, option, scales, heads, weights, 0.0)
            if option.available
            else math.inf
            for option, heads in zip(options, outputs, strict=True)
        ]
        if doubt_per_s := self.network.doubt_per_s:
            costs = [softened(one, doubt_per_s, task.telemetry_age_s) for one in costs]
        if math.isnan(sum(costs)):
            unknown = np.isnan(seen[[option.available for option in options], 0]).any(axis=0)
            raise BlindError(f"the model has no value for {', '.join(np.array(INPUTS)[unknown])}")
        outside = [n for n, low, high in self.familiar if not low <= getattr(task, n) <= high]
        if tasks_per_s > self.most_tasks_per_s:
            outside.append("recent_tasks")
        return costs, outputs, outside

    def prediction(self, option: Any, output: Any) -> tuple[float, float]:
        return chance(scalars, -output[0]), option.delay_s

    def _inputs(self, task: Any, options: Sequence[Any], tasks_per_s: float) -> Floats:
        """(options, 1, INPUTS), with 0 for those that have no weight and so need not be known."""
        scales = self.network.scales
        seen: list[float] = []
        for option, nominal in zip(options, self.nominal, strict=True):
            seen += inputs(scalars, task, option, scales, nominal, tasks_per_s, option.price_s, 0.0)
        held = np.maximum(np.minimum(np.fromiter(seen, float, len(seen)), self._highs), self._lows)
        held[self._unweighed] = 0.0
        return held.reshape(len(options), 1, -1)
