"""A user's own classifier and regressor as a predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import clone

from offramp.arrays import Floats
from offramp.messages.errors import InputError
from offramp.models.file import Tensors
from offramp.models.history import History
from offramp.models.inputs import scaled
from offramp.models.predictor import OWN, RouteModel

_SUREST = 1 - 1e-9
_SHORTEST_S = 1e-9


@dataclass(frozen=True)
class Estimators:
    """Two estimators with scikit-learn's interface. Each route gets its own copy of both.

    They see the scaled features, with no value missing. The classifier learns success as 1 or 0,
    and the regressor the delay in seconds of the tasks that finished.
    """

    classifier: Any
    regressor: Any

    def __post_init__(self) -> None:
        for role, estimator in vars(self).items():
            methods = hasattr(estimator, "fit") and hasattr(estimator, "predict")
            if isinstance(estimator, type) or not methods:
                raise InputError(
                    f"The {role} is {estimator!r}. Give an instance with `fit` and `predict`."
                )

    def fit(self, rows: History, preparation: Tensors) -> RouteModel:
        inputs, finished = scaled(preparation, rows.values), ~np.isnan(rows.delay_s)
        learnable = preparation["output.scale"] != 0
        fitted = _Fitted(
            _fit(self.classifier, inputs, rows.success.astype(int)) if learnable[0] else None,
            _fit(self.regressor, inputs[finished], rows.delay_s[finished])
            if learnable[1]
            else None,
        )
        outputs = {
            "output.scale": learnable.astype(np.float32),
            "output.shift": np.where(learnable, 0, preparation["output.shift"]),
        }
        return RouteModel(OWN, {**preparation, **outputs}, fitted)


@dataclass(frozen=True)
class _Fitted:
    classifier: Any
    regressor: Any

    def __call__(self, _: Tensors, inputs: Floats) -> Floats:
        scores = np.zeros((len(inputs), 2))
        if self.classifier is not None:
            scores[:, 0] = self._log_odds(inputs)
        if self.regressor is not None:
            scores[:, 1] = np.log(np.maximum(self.regressor.predict(inputs), _SHORTEST_S))
        return scores

    def _log_odds(self, inputs: Floats) -> Floats:
        if hasattr(self.classifier, "predict_proba"):
            chance = self.classifier.predict_proba(inputs)[:, 1]
        elif hasattr(self.classifier, "decision_function"):
            return self.classifier.decision_function(inputs)
        else:
            chance = self.classifier.predict(inputs)
        return logit(np.clip(np.asarray(chance, np.float64), 1 - _SUREST, _SUREST))


def _fit(estimator: Any, inputs: Floats, target: Any) -> Any:
    copy = clone(estimator, safe=False)
    copy.fit(inputs, target)
    return copy
