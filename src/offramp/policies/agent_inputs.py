"""An agent's `View` of a scenario, and its observations in compiled code."""

from typing import Any

import numpy as np
from numba import literal_unroll

from offramp.arrays import Floats, Index, Record, Records
from offramp.arrays.kernels import inline
from offramp.engine.wiring import layout_of
from offramp.models.agent_view import (
    LEAST_RATIO,
    OPTION_EXTRAS,
    OPTION_SCALES,
    TASK_EXTRAS,
    TASK_SCALES,
    View,
    view_of,
)
from offramp.scenario.schema import Scenario


def view_for(scenario: Scenario) -> View:
    battery, graphs = scenario.onboard.battery is not None, bool(scenario.graphs)
    return view_of(layout_of(scenario), battery=battery, graphs=graphs)


def _reader(usual: tuple[str, ...], extras: tuple[str, ...]) -> Any:
    """Numba reads a record's field only by a name that it knows when it compiles."""

    @inline
    def read(record: Record, shown: Any, values: Floats, place: int) -> int:
        for name in literal_unroll(usual):
            values[Index(place)] = record[name]
            place += 1
        return _read_extras(record, shown, values, place)

    @inline
    def _read_extras(record: Record, shown: Any, values: Floats, place: int) -> int:
        field = 0
        for name in literal_unroll(extras):
            if shown[field]:
                values[Index(place)] = record[name]
                place += 1
            field += 1  # noqa: SIM113 (Numba unrolls only a bare loop)
        return place

    return read


_read_task = _reader(tuple(TASK_SCALES), tuple(TASK_EXTRAS))
_read_option = _reader(tuple(OPTION_SCALES), tuple(OPTION_EXTRAS))
_TASK_EXTRAS = len(TASK_EXTRAS)


@inline
def read_fields(task: Record, options: Records, shown: Any, scales: Floats, values: Floats) -> None:
    """Fill `values` so that their logarithms are what `View.observe` gives."""
    place = _read_task(task, shown, values, 0)
    for index in range(len(options)):
        place = _read_option(options[index], shown[_TASK_EXTRAS:], values, place)
    for index in range(len(values)):
        values[index] = np.float32(1) + max(values[index] / scales[index], np.float32(LEAST_RATIO))
