"""How well the predictors in a comparison predicted, on rows held out from their training."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from offramp.report.charts import Axis, Chart, Line, Look, Mark, Panel, Points
from offramp.report.page import Part

#: Bands with fewer rows than this are mostly noise, and are not drawn.
FEWEST_DRAWN = 20
_TICKS = ((0, "0"), (0.5, "0.5"), (1, "1"))
_HEADINGS = {
    "model": "Model",
    "training_rows": "Trained on",
    "rows": "Scored on",
    "failures": "Failures",
    "auc": "AUC",
    "log_loss": "Log loss",
    "calibration_error": "Calibration error",
    "delay_mae_s": "Delay error (s)",
}


def calibration_part(
    models: Mapping[str, Mapping[str, Any]], looks: Mapping[str, Look]
) -> Part | None:
    """`models` holds each policy's metadata. Those that are not predictors are passed over."""
    cards = {policy: metadata["card"] for policy, metadata in models.items() if "card" in metadata}
    if not cards:
        return None
    rows = [{"Policy": policy} | row for policy, card in cards.items() for row in card_rows(card)]
    return Part(
        "How well the models predict",
        "On rows held out from training. A curve on the diagonal is calibrated: of the tasks given"
        " a 70% chance of being on time, 70% were.",
        {"calibration": _curves(cards, looks)},
        {"model-cards": pl.DataFrame(rows, infer_schema_length=None)},
    )


def card_rows(card: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A card as a table for people: a row for each route."""
    return [
        {"Route": route} | {heading: figures[key] for key, heading in _HEADINGS.items()}
        for route, figures in card["routes"].items()
    ]


def _curves(cards: Mapping[str, Mapping[str, Any]], looks: Mapping[str, Look]) -> Chart:
    routes = dict.fromkeys(route for card in cards.values() for route in card["routes"])
    keys = {policy: look for policy, look in looks.items() if policy in cards}
    across, up = (
        Axis(f"{kind} success", -0.03, 1.03, ticks=_TICKS) for kind in ("Predicted", "Observed")
    )
    panels = []
    for route in routes:
        marks: list[Mark] = [Line([0, 1], [0, 1], "#bbbbbb", width=1)]
        for policy, look in keys.items():
            curve = cards[policy]["routes"].get(route, {}).get("calibration", [])
            bands = [band for band in curve if band["rows"] >= FEWEST_DRAWN]
            x, y = ([band[key] for band in bands] for key in ("predicted", "observed"))
            marks += [Line(x, y, look.colour, look.dashes), Points(x, y, look.colour, look.symbol)]
        panels.append(Panel(across, up, marks, route, height=180))
    return Chart("Calibration on each route.", panels, keys, columns=2 if len(routes) == 4 else 3)
