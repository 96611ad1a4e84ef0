"""Predictions for a table of new rows."""

from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.arrays import Bools, Floats
from offramp.errors import InputError
from offramp.files import claim
from offramp.formats.log_features import feature_values
from offramp.formats.logs import in_our_terms, routes_of
from offramp.formats.saving import check_table_name, write_table
from offramp.formats.tables import read_table
from offramp.models.history import ANY_ROUTE
from offramp.models.predictor import Predictor, quickest_likely
from offramp.progress import notify


def predict(
    model: Predictor | str | PathLike[str],
    table: pl.DataFrame | str | PathLike[str],
    *,
    route_column: str | None = None,
    out: Path | str | None = None,
    force: bool = False,
) -> pl.DataFrame:
    """The table's own columns, with predictions added.

    A row that names its route gets `predicted_success` and `predicted_delay_s` for it. If no
    route is named and the model has several, each gets such a pair of columns, and
    `predicted_route` is the choice among them. `outside_training` marks the rows not to trust.
    """
    if out is not None:
        check_table_name(Path(out))
    with claim(out, force=force, inputs=[model, table]):
        predictor = model if isinstance(model, Predictor) else Predictor.load(model)
        scored = _score(predictor, table, route_column)
        if out is not None:
            write_table(scored, Path(out), force=force)
    return scored


def _score(
    predictor: Predictor, table: pl.DataFrame | str | PathLike[str], route_column: str | None
) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame):
        path, rows, written = Path("the table"), table, table
    else:
        path = Path(table)
        rows = read_table(path)
        written = _as_written(path, rows)
    rows = in_our_terms(rows, path)
    values = feature_values(rows, path, predictor.features)
    routes = np.full(len(rows), ANY_ROUTE)
    if ANY_ROUTE not in predictor.routes:
        routes = routes_of(rows, path, route_column)
    if (routes == ANY_ROUTE).all() and len(predictor.routes) > 1:
        added, far = _every_route(predictor, values)
    else:
        added, far = _own_route(predictor, values, np.char.lower(routes))
    if taken := [name for name in (*added, "outside_training") if name in written]:
        raise InputError(f"{path} already has a column '{taken[0]}'. Rename or remove it.")
    outside = pl.Series(np.count_nonzero(far, axis=1) > 0)
    if outside.any():
        names = np.array(predictor.features)[far.any(axis=0)]
        notify(
            f"{outside.sum():,} of {len(rows):,} rows lie far outside the model's training, in "
            f"{', '.join(names)}. Their predictions are guesses; `outside_training` marks them."
        )
    columns = [pl.Series(name, column, nan_to_null=True) for name, column in added.items()]
    return written.with_columns(*columns, outside_training=outside)


def _as_written(path: Path, rows: pl.DataFrame) -> pl.DataFrame:
    """`rows`, but with text in the columns where reading numbers lost something: ids like 007."""
    text = read_table(path, text=rows.columns)
    padded = text.select(pl.all().str.contains(r"^(0\d|\+|\d{16,}$)").any())
    return rows.with_columns(text[name] for name in rows.columns if padded[name].item())


def _every_route(predictor: Predictor, values: Floats) -> tuple[dict[str, Floats], Bools]:
    predictions = {route: model.predict(values) for route, model in predictor.routes.items()}
    added = {
        f"predicted_{name}_{route}": column
        for route, prediction in predictions.items()
        for name, column in prediction._asdict().items()
    }
    success, delay_s = np.stack(list(predictions.values()), axis=2)
    choice = quickest_likely(success, delay_s)
    far = np.stack([model.far_outside(values) for model in predictor.routes.values()])
    added["predicted_route"] = np.array(list(predictions))[choice]
    return added, far[choice, np.arange(len(values))]


def _own_route(
    predictor: Predictor, values: Floats, routes: NDArray[np.str_]
) -> tuple[dict[str, Floats], Bools]:
    success, delay_s = np.full((2, len(values)), np.nan)
    far = np.zeros(values.shape, bool)
    for route, model in predictor.routes.items():
        rows = (routes == route.lower()) | (routes == ANY_ROUTE)
        success[rows], delay_s[rows] = model.predict(values[rows])
        far[rows] = model.far_outside(values[rows])
    if (unknown := np.isnan(success)).any():
        notify(
            f"The model's history never tried {', '.join(np.unique(routes[unknown]))}, so "
            f"{unknown.sum():,} rows are left without a prediction."
        )
    return {"predicted_success": success, "predicted_delay_s": delay_s}, far
