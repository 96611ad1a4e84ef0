"""A predictor's decision: each route's model on its options, then Algorithm 1."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from offramp.learning.export.graph import Value, ints
from offramp.learning.export.layers import route_outputs
from offramp.learning.export.ports import TASKS, UNJUDGED, Ports
from offramp.models.predictor import Predictor


def add_predictor(
    ports: Ports, predictor: Predictor, routes: Sequence[str], misses_per_j: float
) -> None:
    """`routes` has each option's, with the options of one route together."""
    graph, available = ports.graph, ports.available()
    shape = available.op("Shape")
    columns = [
        ports[name].op("Expand", shape).op("Unsqueeze", ints(2)) for name in predictor.features
    ]
    values = graph.op("Concat", *columns, axis=2)

    by_route = []
    for route, group in groupby(range(len(routes)), routes.__getitem__):
        places = list(group)
        own = values.op("Gather", ints(*places), axis=1)
        if route in predictor.routes:
            rows = own.reshape(-1, len(predictor.features))
            by_route.append(
                route_outputs(predictor.routes[route], rows).reshape(-1, len(places), 2)
            )
        else:
            by_route.append(own.op("Gather", ints(0, 0), axis=2) * np.nan)
    outputs = graph.op("Concat", *by_route, axis=1)
    log_odds, log_delay = (outputs.op("Gather", np.int64(head), axis=2) for head in range(2))

    success = log_odds.op("Sigmoid")
    if misses_per_j:
        ports.take_best(success - ports["energy_j"] * misses_per_j, available)
    else:
        ports.take_best(_quickest_likely(log_odds, log_delay, available), available)
    each = (TASKS, len(routes))
    doc = "The chance of being on time. NaN for a route that the model never learned."
    graph.output("predicted_success", success, each, doc)
    graph.output(
        "predicted_delay_s", log_delay.op("Exp"), each, "The median delay, if it finishes."
    )


def _quickest_likely(log_odds: Value, log_delay: Value, available: Value) -> Value:
    likely = log_odds.op("GreaterOrEqual", 0.0) & (log_delay < np.inf) & available
    found = likely.as_float().op("ReduceMax", axes=[1]) > 0
    return found.where(likely.where(log_delay.op("Neg"), UNJUDGED), log_odds)
