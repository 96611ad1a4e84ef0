"""Training on logs of past offloads."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Ints
from offramp.formats.logs.reader import LogOptions, read_logs
from offramp.learning.fitting import Specification, fit_predictor
from offramp.messages.errors import InputError
from offramp.models.history import ANY_ROUTE, History
from offramp.models.predictor import Predictor

#: Below this, one run cannot be held out for testing and another for validation.
_FEWEST_GROUPS = 3


def train_on_logs(
    paths: Sequence[Path], spec: Specification, options: LogOptions, test: Sequence[Path] = ()
) -> Predictor:
    _refuse_repeats([*paths, *test])
    log = read_logs(paths, options)
    history, held_out = log.history, None
    rows = _row_hashes(history)
    for file, path in enumerate(paths[1:], 1):
        _refuse_shared_rows(rows[log.file < file], rows[log.file == file], path, "an earlier table")
    if options.group and (groups := len(np.unique(history.run))) < _FEWEST_GROUPS:
        raise InputError(
            f"{paths[0]}: holding out by '{options.group}' needs {_FEWEST_GROUPS} groups, and "
            f"there are {groups}. Without --group, the end of each run is held out."
        )
    if test:
        alike = replace(options, features=history.features, group=None)
        tested = read_logs(test, alike)
        held_out = _on_routes_of(history, tested.history, test[0])
        test_rows = _row_hashes(held_out)
        for file, path in enumerate(test):
            _refuse_shared_rows(rows, test_rows[tested.file == file], path, "the training rows")
    predictor = fit_predictor(history, spec, held_out, by_run=bool(options.group))
    provenance = {
        "trained_on": [path.name for path in paths],
        "deadline_s": options.deadline_s,
        "columns": log.roles,
        "unused_columns": log.unused,
    }
    notes = list(predictor.card["notes"])
    if leaks := [name for name, reason in log.unused.items() if reason.startswith("gives")]:
        notes.append(
            f"Left out for giving the outcome away: {', '.join(leaks)}. If one was known before "
            "the task was sent, name it in --features."
        )
    if history.success.all() and not options.deadline_s and "deadline" not in log.roles:
        notes.append("No deadline is known, so every finished task succeeded. Give --deadline-s.")
    if held_out is not None and (untried := set(held_out.routes) - set(history.routes)):
        notes.append(f"Only the test table tried {', '.join(sorted(untried))}: it is not scored.")
    return replace(predictor, card={**predictor.card, **provenance, "notes": notes})


def _refuse_repeats(paths: Sequence[Path]) -> None:
    places = [path.resolve() for path in paths]
    for path, place in zip(paths, places, strict=True):
        if places.count(place) > 1:
            raise InputError(f"{path} is given twice, so its rows could not be held out.")


def _row_hashes(history: History) -> Ints:
    rows = pl.DataFrame(history.values, orient="row").with_columns(
        success=history.success, delay_s=history.delay_s.astype(np.float32)
    )
    return rows.hash_rows().to_numpy()


def _refuse_shared_rows(trained: Ints, held: Ints, path: Path, where: str) -> None:
    """Rows of coarse values also meet by chance, as often as they do among the trained ones."""
    levels, counts = np.unique(trained, return_counts=True)
    shared = np.isin(np.unique(held), levels[counts == 1]).sum()
    by_chance = len(held) * 2 * np.count_nonzero(counts == 2) / len(trained)  # Good and Turing
    copied = len(levels) > 20 and np.array_equal(np.sort(held), np.sort(trained))
    if copied or shared > 2 * by_chance + 4 * np.sqrt(by_chance) + max(2, 0.002 * len(held)):
        raise InputError(
            f"{path}: {np.isin(held, levels).sum():,} of its {len(held):,} rows are also in "
            f"{where}, so they could not be held out. Remove them from one of the tables."
        )


def _on_routes_of(history: History, test: History, path: Path) -> History:
    if history.routes == [ANY_ROUTE] or (test.routes == [ANY_ROUTE] and len(history.routes) == 1):
        return replace(test, route=np.full(len(test), history.routes[0]))
    if not set(test.routes) & set(history.routes):
        routes = ", ".join(history.routes)
        raise InputError(
            f"{path} has no rows of the routes trained on ({routes}). Name its routes."
        )
    return test
