"""A predictor's decision: the quickest of the options that it expects to succeed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offramp.messages.errors import InputError
from offramp.models import scalars
from offramp.models.costs import ranked
from offramp.models.file import ModelFile
from offramp.models.layout import Layout
from offramp.models.predictor import Predictor, predicted_cost
from offramp.runtime.model import BlindError, Features, Model, feature_values, require_finite


class PredictiveModel(Model):
    def __init__(self, stored: ModelFile, layout: Layout | None) -> None:
        self.predictor = Predictor.from_file(stored)
        routes = self.predictor.routes
        super().__init__(stored, layout, layout.routes if layout else list(routes))
        if not stored.metadata.get("layout") and set(routes) - set(self.routes):
            raise InputError(
                f"The model knows the routes {', '.join(routes)}, and the layout lent to it has "
                f"only {', '.join(self.options)}. Load it in a new Client, with no layout."
            )
        self.features = self.predictor.features
        require_finite(
            model.predict(model.tensors["input.median"][None]).success for model in routes.values()
        )

    def probabilities(self, task: Any, options: Sequence[Any], given: Features) -> list[float]:
        outputs = np.full((len(options), 2), np.nan)
        for route, model in self.predictor.routes.items():
            asked = [
                i for i, its in enumerate(self.routes) if its == route and options[i].available
            ]
            if asked:
                rows = [(task, options[i], self.options[i], given) for i in asked]
                values = np.array([feature_values(self.features, *row) for row in rows])
                self._require_known(values, model.tensors["input.flagged"])
                outputs[asked] = model.outputs(model.scores(values))
        costs, weights = [], self.weights_of(task)
        for option, (log_odds, log_delay) in zip(options, outputs.tolist(), strict=True):
            cost = predicted_cost(
                scalars, weights, log_odds, log_delay, task.deadline_s, option.energy_j
            )
            costs.append(ranked(scalars, cost, option.available))
        choice = costs.index(min(costs))
        return [float(index == choice) for index in range(len(options))]

    def _require_known(self, values: Any, may_be_missing: Any) -> None:
        missing = np.isnan(values).any(axis=0)
        missing[may_be_missing] = False
        if missing.any():
            raise BlindError(
                f"the model has no value for {', '.join(np.array(self.features)[missing])}"
            )
