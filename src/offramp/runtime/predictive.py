"""A predictor's decision: the quickest of the options that it expects to succeed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offramp.messages.errors import InputError
from offramp.models import scalars
from offramp.models.costs import bounded_exp, chance, ranked
from offramp.models.file import ModelFile
from offramp.models.layout import Layout
from offramp.models.predictor import Predictor, predicted_cost
from offramp.runtime.model import (
    BlindError,
    Features,
    Judgement,
    Model,
    feature_values,
    require_finite,
)
from offramp.runtime.settings import Settings
from offramp.runtime.stack import UNPREDICTED, stack_of

#: A model without a layout gains this option when it is named as the fallback.
ON_BOARD = "local"


class PredictiveModel(Model):
    def __init__(
        self,
        stored: ModelFile,
        layout: Layout | None,
        settings: Settings,
        offered: Mapping[str, str] | None = None,
    ) -> None:
        self.predictor = Predictor.from_file(stored)
        routes = self.predictor.routes
        added = [ON_BOARD] if settings.fallback == ON_BOARD not in routes else []
        super().__init__(stored, layout, settings, offered or {r: r for r in [*routes, *added]})
        if not stored.metadata.get("layout") and set(routes) - set(self.routes):
            raise InputError(
                f"The model knows the routes {', '.join(routes)}, and the layout lent to it has "
                f"only {', '.join(self.options)}. Load it in a new Client, with no layout."
            )
        self.features = self.predictor.features
        require_finite(
            model.predict(model.tensors["input.median"][None]).success for model in routes.values()
        )
        #: (options, features, 3): each feature's familiar range, and whether it must be known.
        self.familiar = np.tile([-math.inf, math.inf, 0], (len(self.routes), len(self.features), 1))
        self._routes = []
        for route, model in routes.items():
            if places := [index for index, its in enumerate(self.routes) if its == route]:
                needed = ~np.isin(np.arange(len(self.features)), model.tensors["input.flagged"])
                self.familiar[places] = np.c_[*model.familiar, needed]
                self._routes.append((model, places, self.familiar[places[0]].tolist()))
        self._stack = stack_of(self.features, [routes.get(route) for route in self.routes])
        least = settings.min_success
        if least is None and settings.fallback and self.routes[self.fallback] not in routes:
            least = 0.5  # or a fallback that has no prediction would never be taken
        if least:
            self.least_log_odds = math.log(least / (1 - least))

    def judge(self, task: Any, options: Sequence[Any], given: Features) -> Judgement:
        at_once = self._stack.outputs(task, options) if self._stack and not given else None
        outputs, outside = at_once or self._outputs(task, options, given)
        costs, weights = [], self.weights_of(task)
        for declines, option, (log_odds, log_delay) in zip(
            self.declines, options, outputs, strict=True
        ):
            cost = predicted_cost(
                scalars, weights, log_odds, log_delay, task.deadline_s, option.energy_j, declines
            )
            costs.append(ranked(scalars, cost, option.available))
        return costs, outputs, outside

    def _outputs(
        self, task: Any, options: Sequence[Any], given: Features
    ) -> tuple[list[Any], list[str]]:
        """Route by route, for any model and any values. Also gives those outside training."""
        outputs, names = [UNPREDICTED] * len(options), self.features
        outside = []
        for model, places, familiar in self._routes:
            if not (asked := [index for index in places if options[index].available]):
                continue
            rows = [feature_values(names, task, options[i], self.options[i], given) for i in asked]
            for row in rows:
                for name, value, (low, high, needed) in zip(names, row, familiar, strict=True):
                    if low <= value <= high:
                        continue
                    if not math.isnan(value):
                        outside.append(name)
                    elif needed:
                        raise BlindError(f"the model has no value for {name}")
            scores = model.scores_at_once(np.array(rows, np.float32))
            for index, output in zip(asked, model.outputs(scores).tolist(), strict=True):
                outputs[index] = output
        return outputs, list(dict.fromkeys(outside))

    def prediction(self, option: Any, output: Any) -> tuple[float, float]:
        log_odds, log_delay = output
        return chance(scalars, log_odds), bounded_exp(scalars, log_delay)
