"""An assigning network's decision. The tasks of one call are one cycle's."""

import numpy as np

from offramp.learning.export.graph import ints
from offramp.learning.export.layers import dense
from offramp.learning.export.ports import TASKS, Ports
from offramp.models.cycles import ARRIVALS_WEIGHT, FURTHEST_RANGES, SAMPLING_KIND
from offramp.runtime.dispatcher import Assigner


def add_assigner(ports: Ports, assigner: Assigner) -> None:
    graph, (stored, nominal, units) = ports.graph, assigner
    doc = "Distance from each task of the cycle to each unit. Infinite if it is out of reach."
    distance_m = graph.input("distance_m", [TASKS, len(units)], doc)
    in_reach = distance_m < np.inf
    near = distance_m.op("LessOrEqual", nominal.range_m).as_float()
    utilisation = near.op("ReduceSum", ints(0)) * nominal.utilisation_per_task
    ranges = in_reach.where(
        (distance_m / nominal.range_m).op("Min", FURTHEST_RANGES), FURTHEST_RANGES
    )
    states = graph.op(
        "Concat",
        ports["upload_kb"] / nominal.upload_kb - 1,
        ports["work_gi"] / nominal.work_gi - 1,
        ranges - 1,
        ((utilisation - 1) * ARRIVALS_WEIGHT).op("Expand", distance_m.op("Shape")),
        axis=1,
    )
    take = ports.take_drawn if stored.kind == SAMPLING_KIND else ports.take_best
    take(dense(stored.tensors, states), in_reach)
