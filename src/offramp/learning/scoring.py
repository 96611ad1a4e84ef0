"""Predictions for a table of new rows."""

from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.arrays import Bools, Floats
from offramp.files.outputs import claim
from offramp.formats.logs.features import feature_values
from offramp.formats.logs.reader import in_our_terms, routes_of
from offramp.formats.tables.columns import Header, column_key
from offramp.formats.tables.reader import read_as_written, read_table
from offramp.formats.tables.writer import check_table_name, write_table
from offramp.messages.errors import InputError
from offramp.messages.progress import notify
from offramp.models.features import CLIENT
from offramp.models.history import ANY_ROUTE
from offramp.models.predictor import Predictor, RouteModel, quickest_likely

_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?(e[-+]\d+)?$"
_OF_A_ROUTE = ("recent_tasks", *CLIENT)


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
        if isinstance(table, pl.DataFrame):
            path, rows, written = Path("the table"), table, table
        else:
            path = Path(table)
            rows, written = read_table(path), read_as_written(path)
        added = _predictions(predictor, in_our_terms(rows, path), route_column)
        if taken := [name for name in added.columns if name in written]:
            raise InputError(f"{path} already has a column '{taken[0]}'. Rename or remove it.")
        scored = written.with_columns(_plain_numbers(written, rows, predictor)).hstack(added)
        if out is not None:
            as_text = Path(out).suffix.lower() != ".parquet"
            write_table(written.hstack(added) if as_text else scored, Path(out), force=force)
    return scored


def _plain_numbers(
    written: pl.DataFrame, rows: pl.DataFrame, predictor: Predictor
) -> list[pl.Series]:
    """The columns that are surely numbers. Others stay text, as ids like 007 and 1E5 must."""
    features = set(map(column_key, predictor.features))
    return [
        rows[cells.name]
        for cells in written.select(pl.col(pl.String))
        if rows[cells.name].dtype.is_numeric()
        and (column_key(cells.name) in features or cells.str.contains(_PLAIN_NUMBER).all())
    ]


def _predictions(predictor: Predictor, log: Header, route_column: str | None) -> pl.DataFrame:
    rows = log.table
    routes = np.full(len(rows), ANY_ROUTE)
    if ANY_ROUTE not in predictor.routes:
        trained_by = predictor.card.get("columns", {}).get("route")
        routes = routes_of(log, route_column or (trained_by and log.peek(trained_by)))
    elif route_column:
        raise InputError("The model was trained without routes. Leave out --route-column.")
    if (routes == ANY_ROUTE).all() and len(predictor.routes) > 1:
        added, far = _every_route(predictor, log)
    else:
        values = feature_values(log, predictor.features)
        added, far = _own_route(predictor, values, np.char.lower(routes))
    outside = pl.Series(np.count_nonzero(far, axis=1) > 0)
    if outside.any():
        names = np.array(predictor.features)[far.any(axis=0)]
        notify(
            f"{outside.sum():,} of {len(rows):,} rows lie far outside the model's training, or are "
            f"blank, in {', '.join(names)}. Their predictions are guesses; `outside_training` "
            "marks them."
        )
    columns = [pl.Series(name, column, nan_to_null=True) for name, column in added.items()]
    return pl.DataFrame(columns).with_columns(outside_training=outside)


def _unfamiliar(model: RouteModel, values: Floats) -> Bools:
    """Which of (rows, features) are far from training, blank where it never was, or all blank."""
    blank = np.isnan(values)
    unmet = ~np.isin(np.arange(values.shape[1]), model.tensors["input.flagged"])
    return model.far_outside(values) | (blank & (unmet | blank.all(axis=1, keepdims=True)))


def _every_route(predictor: Predictor, log: Header) -> tuple[dict[str, Floats], Bools]:
    """A column such as `recent_tasks_edge` gives one route its own value of a feature."""
    columns = {
        route: [log.peek(f"{name}_{route}") or name for name in predictor.features]
        for route in predictor.routes
    }
    for name in _OF_A_ROUTE:
        if len(sharing := [route for route in columns if name in columns[route]]) > 1:
            raise InputError(
                f"{log.path} names no routes, and {name} differs from route to route. Name each "
                "row's route in a column 'route' or with --route-column, or give each route its "
                f"own column: {', '.join(f'{name}_{route}' for route in sharing)}."
            )
    values = {route: feature_values(log, names) for route, names in columns.items()}
    predictions = {route: model.predict(values[route]) for route, model in predictor.routes.items()}
    added = {
        f"predicted_{name}_{route}": column
        for route, prediction in predictions.items()
        for name, column in prediction._asdict().items()
    }
    success, delay_s = np.stack(list(predictions.values()), axis=2)
    choice = quickest_likely(success, delay_s)
    far = np.stack([_unfamiliar(model, values[route]) for route, model in predictor.routes.items()])
    added["predicted_route"] = np.array(list(predictions))[choice]
    return added, far[choice, np.arange(len(choice))]


def _own_route(
    predictor: Predictor, values: Floats, routes: NDArray[np.str_]
) -> tuple[dict[str, Floats], Bools]:
    success, delay_s = np.full((2, len(values)), np.nan)
    far = np.zeros(values.shape, bool)
    for route, model in predictor.routes.items():
        rows = (routes == route.lower()) | (routes == ANY_ROUTE)
        success[rows], delay_s[rows] = model.predict(values[rows])
        far[rows] = _unfamiliar(model, values[rows])
    if (unknown := np.isnan(success)).any():
        notify(
            f"The model's history never tried {', '.join(np.unique(routes[unknown]))}, so "
            f"{unknown.sum():,} rows are left without a prediction."
        )
    return {"predicted_success": success, "predicted_delay_s": delay_s}, far
