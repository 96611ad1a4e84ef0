"""Which of a log's columns are features, and their values."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from offramp.arrays import Floats
from offramp.formats.logs.names import why_not_a_feature
from offramp.formats.tables.cells import is_blank, lowered, numbers
from offramp.formats.tables.columns import Header
from offramp.messages.errors import InputError

MAX_FEATURES = 500
MAX_CATEGORIES = 32
#: A text column becomes one feature for each of its values, named `column=value`.
_IS = "="
_LARGEST = 1e30  # well within single precision
#: Such as 1,200.5, 1.200,5, (80), 80-, 12% or 3 kB, but neither an address nor a date.
_MEANT_AS_NUMBER = r"^\(?[-+−–]?\d([\d,'\s]*(\.\d+)?|[\d.]*,\d+)[-)%]?( \pL{1,4})?$"

Chosen = tuple[tuple[str, ...], dict[str, str]]


def default_features(table: pl.DataFrame) -> Chosen:
    """The numeric columns whose names allow them, and why each other one is left out."""
    reasons = {c.name: why_not_a_feature(c) or ("text" if _is_text(c) else None) for c in table}
    unused = {name: reason for name, reason in reasons.items() if reason}
    return _limited(tuple(name for name in table.columns if name not in unused)), unused


def expand_features(
    names: Sequence[str], logs: Sequence[Header], roles: Mapping[str, str]
) -> Chosen:
    """The features that the user named, with each text column spelt out by value."""
    log = logs[0]
    features, used = [], set(roles.values())
    for name in names:
        column = log.require(_source(log, name))
        if column in (roles.get("delay"), roles.get("result"), roles.get("received")):
            raise InputError(
                f"{log.path}: '{column}' is what is predicted, so it cannot be a feature."
            )
        used.add(column)
        spelt_out = _source(log, name) != name
        features += [name] if spelt_out else _categories(column, logs) or [column]
    if not features:
        raise InputError("--features names no column. Give names with commas between them.")
    unused = {name: "not named" for name in log.table.columns if name not in used}
    return _limited(tuple(dict.fromkeys(features))), unused


def feature_values(log: Header, features: Sequence[str], dtype: type = np.float32) -> Floats:
    """(rows, features), with NaN where a value is missing."""
    table, path = log.table, log.path
    values: Floats = np.empty((table.height, len(features)), dtype)
    for index, feature in enumerate(features):
        column = log.require(source := _source(log, feature))
        if source == feature:
            cells = _with_flags_as_numbers(table[column]).to_frame()
            values[:, index] = numbers(
                cells, column, path, blank_ok=True, low=-_LARGEST, high=_LARGEST
            )
        else:
            wanted = feature.removeprefix(source + _IS)
            values[:, index] = (lowered(table[column]) == wanted).cast(pl.Float32).to_numpy()
    return values


def _source(log: Header, feature: str) -> str:
    return feature if log.peek(feature) else feature.partition(_IS)[0]


def _is_text(cells: pl.Series) -> bool:
    """A column that is mostly numbers is not: its stray cells are refused when it is read."""
    cells = _with_flags_as_numbers(cells)
    if cells.dtype != pl.String:
        return not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null, pl.Duration))
    return cells.str.contains(_MEANT_AS_NUMBER).sum() * 2 < (~is_blank(cells)).sum()


def _with_flags_as_numbers(cells: pl.Series) -> pl.Series:
    flags = {"true": 1, "yes": 1, "false": 0, "no": 0}
    if cells.dtype == pl.String and (lowered(cells).is_in(list(flags)) | is_blank(cells)).all():
        return lowered(cells).replace_strict(flags, default=None, return_dtype=pl.Int8)
    return cells


def _categories(column: str, logs: Sequence[Header]) -> list[str]:
    columns = [log.table[log.require(column)] for log in logs]
    if columns[0].dtype != pl.String or not _is_text(columns[0]):
        return []
    values = pl.concat(map(lowered, columns)).drop_nulls().unique().sort()
    if len(values) > MAX_CATEGORIES:
        raise InputError(
            f"{logs[0].path}: column '{column}' is text with {len(values)} different values, "
            f"and the limit for a feature is {MAX_CATEGORIES}. Leave it out of --features."
        )
    return [f"{column}{_IS}{value}" for value in values]


def _limited(features: tuple[str, ...]) -> tuple[str, ...]:
    if len(features) > MAX_FEATURES:
        raise InputError(
            f"There are {len(features)} features, and the limit is {MAX_FEATURES}. "
            "Name fewer with --features."
        )
    return features
