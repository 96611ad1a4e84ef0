"""Logs of past offloads, ours, EdgeCloudSim's or anyone's, as a `History`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.arrays import Bools, Floats, Ints
from offramp.formats.logs import names as known
from offramp.formats.logs.features import default_features, expand_features, feature_values
from offramp.formats.logs.leaks import find_leaks
from offramp.formats.logs.outcomes import failures, outcomes
from offramp.formats.options import DELAY_UNITS, SECONDS_PER
from offramp.formats.options import LogOptions as LogOptions
from offramp.formats.tables.cells import numbers, texts
from offramp.formats.tables.columns import Header, column_key
from offramp.formats.tables.reader import read_table
from offramp.formats.tables.times import clock_of, past_midnight
from offramp.messages.errors import InputError
from offramp.models.history import ANY_ROUTE, SEEN, History

MAX_ROUTES = 32


class Log(NamedTuple):
    history: History
    #: The column that gave the route, the result and so on, for those that the log has.
    roles: dict[str, str]
    #: Why each other column is not a feature.
    unused: dict[str, str]
    #: Which of the files each row of the history comes from.
    file: Ints


def read_logs(paths: Sequence[Path], options: LogOptions) -> Log:
    """One history from several tables. The first settles the features, unless `options` do."""
    logs = [in_our_terms(read_table(path), path) for path in paths]
    roles = [_roles(log, options) for log in logs]
    routed = {"route" in own: log.path for log, own in zip(logs, roles, strict=True)}
    if len(routed) > 1:
        raise InputError(
            f"{routed[True]} names each row's route and {routed[False]} does not. Add it."
        )
    if options.features is None:
        a_feature = () if options.deadline_s else ("deadline",)
        spoken_for = {column for role, column in roles[0].items() if role not in a_feature}
        spoken_for |= {name for name in logs[0].table.columns if name.startswith(SEEN)}
        features, unused = default_features(logs[0].table.drop(spoken_for))
    else:
        features, unused = expand_features(options.features, logs, roles[0])

    parts = []
    for file, (log, own) in enumerate(zip(logs, roles, strict=True)):
        results, run = outcomes(log, own, options), np.full(log.table.height, str(log.path))
        if "run" in own:  # a name in two files is one run, which a split must not part
            run = texts(log.table, own["run"], log.path).to_numpy().astype(str)
        time_s = _times_s(log, own.get("time"), run, options)
        columns = feature_values(log, features, float), routes_of(log, options.route), *results
        order = np.argsort(time_s, kind="stable")
        parts.append([c[order] for c in (*columns, run, time_s, np.full(len(run), file))])
    values, route, success, delay_s, run, time_s, files = map(
        np.concatenate, zip(*parts, strict=True)
    )
    _, run = np.unique(run, return_inverse=True)

    history = History(features, values, route, success, delay_s, run)
    if options.features is None:
        unused |= find_leaks(history, time_s)
        values = values[:, [name not in unused for name in features]]
        features = tuple(name for name in features if name not in unused)
    if not features:
        reasons = "".join(
            f" '{name}' {'is ' * (not why.startswith('gives'))}{why}."
            for name, why in unused.items()
        )
        raise InputError(f"{paths[0]} has no features.{reasons} Name some with --features.")
    history = replace(history, features=features, values=values.astype(np.float32))
    return Log(history, roles[0], unused, files)


def ended(log: Header, options: LogOptions) -> tuple[Bools, Floats]:
    """Whether each row's task succeeded, and its time or NaN."""
    roles, run = _roles(log, options), np.zeros(log.table.height, int)
    return outcomes(log, roles, options)[0], _times_s(log, roles.get("time"), run, options)


def in_our_terms(table: pl.DataFrame, path: Path) -> Header:
    """EdgeCloudSim's log under our names and units. Any other table as it is."""
    log = Header(table, path)
    if not all(map(log.peek, ("TaskLength", "TaskInput", "TaskOutput"))):
        return log
    for theirs, (ours, factor) in known.EDGECLOUDSIM.items():
        if (column := log.peek(theirs)) and ours not in table:
            converted = numbers(table, column, path, blank_ok=True, scale=factor)
            table = table.drop(column).with_columns(pl.Series(ours, converted, nan_to_null=True))
    # It writes one file for each number of vehicles, and that number only in the file's name.
    fleet = re.search(r"(\d+)_learnerOutputFile", path.name, re.IGNORECASE)
    if fleet and not log.peek("vehicles"):
        table = table.with_columns(vehicles=int(fleet[1]))
    return Header(table, path)


def routes_of(log: Header, named: str | None = None) -> NDArray[Any]:
    table, path, column = log.table, log.path, log.find(*known.ROUTE, choice=named)
    if column is None:
        return np.full(table.height, ANY_ROUTE)
    written = texts(table, column, path)
    spellings = written.unique(maintain_order=True)
    names: dict[str, str] = {}
    for spelling in spellings:
        names.setdefault(spelling.casefold(), known.ROUTE_NAMES.get(column_key(spelling), spelling))
    if len(names) > MAX_ROUTES:
        raise InputError(
            f"{path}: column '{column}' names {len(names)} routes, and the limit is {MAX_ROUTES}. "
            "If it holds something else, rename it, or name the right one with --route-column."
        )
    ours = written.replace({name: names[name.casefold()] for name in spellings})
    return ours.to_numpy().astype(str)


def _roles(log: Header, options: LogOptions) -> dict[str, str]:
    sent, received = (
        log.find(units=DELAY_UNITS, choice=c) for c in (options.sent, options.received)
    )
    roles = {
        "route": log.find(*known.ROUTE, choice=options.route),
        "result": log.find(*known.RESULT, choice=options.result),
        "delay": None if sent else log.find(*known.DELAY, units=DELAY_UNITS, choice=options.delay),
        "sent": sent,
        "received": received,
        "deadline": log.find("deadline", units=DELAY_UNITS),
        "run": log.find(*known.RUN, choice=options.group),
        "time": log.find(*known.TIME, units=SECONDS_PER, choice=options.time) or sent,
    }
    if not options.result:
        others = (log.table[name] for name in log.unused() if name not in (options.features or ()))
        marks = [cells.name for cells in others if failures(cells).count()]
        roles |= {f"failure {n}" if n > 1 else "failure": c for n, c in enumerate(marks, 1)}
    timed = roles["delay"] or sent
    if not (timed or roles["result"] or roles.get("failure")):
        raise InputError(
            f"{log.path} has neither a delay nor a result column. Name one with --delay-column or "
            f"--result-column, or give --sent-column and --received-column. {log.listed()}"
        )
    for option, given, column, needed in (
        ("--deadline-s", options.deadline_s, timed, "delay"),
        ("--lost-value", options.lost_values, timed, "delay"),
        ("--success-value", options.success_values, roles["result"], "result"),
        ("--time-format", options.time_format, roles["time"], "time"),
    ):
        if given and not column:
            raise InputError(f"{log.path} has no {needed}s for {option}. Give --{needed}-column.")
    return {role: column for role, column in roles.items() if column}


def _times_s(log: Header, column: str | None, run: NDArray[Any], options: LogOptions) -> Floats:
    """NaN without a column, which leaves the rows in their order."""
    if column is None:
        return np.full(len(run), np.nan)
    # Any unit sorts alike.
    clock = clock_of(log, column, log.found[column] or "s", options.time_format)
    time_s = clock.seconds(log.table)
    return past_midnight(log.path, time_s, np.unique_inverse(run)[1]) if clock.written else time_s
