"""What a history could not teach, in words for the user."""

from collections.abc import Iterator, Mapping

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from offramp.models.history import ANY_ROUTE, History
from offramp.models.predictor import CONSTANT, RouteModel

_USUAL_ROUTES = ("edge", "cloud-rsu", "cloud-cell")
_ROWS_SEARCHED = 20_000
#: Gaps in less than this share of the rows are not worth a note.
_NOTEWORTHY = 0.05


def blind_spots(history: History, models: Mapping[str, RouteModel]) -> list[str]:
    notes = [*_never_tried(history), *_tried_by_rule(history)]
    for route, model in models.items():
        notes += _too_little(history.of(route), model, route)
    return notes


def _never_tried(history: History) -> Iterator[str]:
    routes = history.routes
    if set(routes) & set(_USUAL_ROUTES):
        if untried := [route for route in _USUAL_ROUTES if route not in routes]:
            yield f"The history never tried {' or '.join(untried)}, so the model cannot choose it."
    elif len(routes) == 1 and routes != [ANY_ROUTE]:
        yield f"The history only ever tried {routes[0]}, and says nothing of any other route."


def _tried_by_rule(history: History) -> Iterator[str]:
    """Look for conditions in which a route was never taken, as under a fixed rule.

    A small tree splits the rows by their route, and rows that it has not seen confirm its gaps.
    """
    # A route's own count of recent tasks gives away the route, whatever chose it.
    columns = [index for index, name in enumerate(history.features) if name != "recent_tasks"]
    if len(history.routes) < 2 or not columns:
        return
    sample = history[np.random.default_rng(0).permutation(len(history))[:_ROWS_SEARCHED]]
    values, half = sample.values[:, columns], len(sample) // 2
    tree = DecisionTreeClassifier(max_leaf_nodes=12, min_samples_leaf=25, random_state=0)
    leaf = tree.fit(values[:half], sample.route[:half]).apply(values[half:])
    deciding = history.features[columns[tree.feature_importances_.argmax()]]
    rows = np.bincount(leaf)
    for route in history.routes:
        tried = np.bincount(leaf, sample.route[half:] == route)
        expected = rows * tried.sum() / len(leaf)
        gaps = (expected >= 10) & (tried <= 0.02 * expected)
        if (share := rows[gaps].sum() / len(leaf)) >= _NOTEWORTHY:
            yield (
                f"Routes seem to have been chosen by a rule, mostly on {deciding}: {route} was "
                f"hardly ever tried in the conditions of {share:.0%} of the rows, and predictions "
                "for it there are guesses. Log some tasks whose route is chosen at random."
            )


def _too_little(rows: History, model: RouteModel, route: str) -> Iterator[str]:
    if route == "decline":  # which is known to fail
        return
    subject = "The history" if route == ANY_ROUTE else f"Route {route}"
    learns_success, learns_delay = model.tensors["output.scale"] != 0
    if rows.success.all() or not rows.success.any():
        yield (
            f"{subject} has no {'failures' if rows.success.any() else 'successes'} in its "
            f"{len(rows):,} rows, so one chance of success is predicted for every task."
        )
    elif model.kind == CONSTANT or not learns_success:
        alike = "prediction" if not learns_delay else "chance of success"
        yield (
            f"{subject} has too little to learn from ({len(rows):,} rows, "
            f"{(~rows.success).sum():,} failed), so every task gets the same {alike}."
        )
    if np.isnan(model.tensors["output.shift"][1]):
        yield f"{subject} has no delays, so none is predicted."
