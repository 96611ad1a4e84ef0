"""How good a route's model is on rows that it was not trained on."""

from typing import Any

import numpy as np
from sklearn.metrics import log_loss, roc_auc_score

from offramp.arrays import Bools, Floats
from offramp.models.history import History
from offramp.models.predictor import RouteModel

#: The figures by which models are compared.
MEASURES = {"auc": "AUC", "log_loss": "Log loss", "delay_mae_s": "Delay error (s)"}
_CALIBRATION_BINS = 10


def assess(model: RouteModel, rows: History) -> dict[str, Any]:
    """The card's figures, with None for any that `rows` leave undefined."""
    figures: dict[str, Any] = {"rows": len(rows), "failures": int((~rows.success).sum())}
    figures |= dict.fromkeys(["auc", "log_loss", "calibration_error", "delay_mae_s"])
    if not len(rows):
        return figures | {"calibration": []}
    chance, delay_s = model.predict(rows.values)
    if 0 < figures["failures"] < len(rows):
        figures["auc"] = float(roc_auc_score(rows.success, chance))
    figures["log_loss"] = float(log_loss(rows.success, chance, labels=[False, True]))
    errors = np.abs(delay_s - rows.delay_s)
    if np.isfinite(errors).any():
        figures["delay_mae_s"] = float(np.nanmean(errors))
    curve = calibration(chance, rows.success)
    gaps = [band["rows"] * abs(band["predicted"] - band["observed"]) for band in curve]
    return figures | {"calibration_error": sum(gaps) / len(rows), "calibration": curve}


def calibration(chance: Floats, success: Bools) -> list[dict[str, float]]:
    """The predicted and observed rate of success within each tenth of predicted chance."""
    tenth = np.minimum(chance * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    bands = (tenth == index for index in np.unique(tenth))
    return [
        {
            "rows": int(band.sum()),
            "predicted": float(chance[band].mean()),
            "observed": float(success[band].mean()),
        }
        for band in bands
    ]
