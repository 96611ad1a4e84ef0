import math
from types import SimpleNamespace

import numpy as np
import pytest
from runtime import untrained
from worlds import plain

from offramp.runtime import Client


def rows_of(table):
    return [
        SimpleNamespace(**dict(zip(table.dtype.names, row, strict=True))) for row in table.tolist()
    ]


@pytest.mark.parametrize("observations", ["broadcast", "both"])
def test_all_options_at_once_are_as_each_alone(observations):
    scenario = plain(observations=observations, edge__placement="serving")
    tasks, options = untrained.seen(scenario)
    routes = ["edge", "cloud-rsu", "local"]  # so one option has no network
    model = Client(untrained.predictor("dmnet", scenario, tasks, options, routes))._model
    options["available"] = np.random.default_rng(0).random(options.shape) < 0.8
    tasks["upload_kb"][::3], options["recent_tasks"][::4, 1] = 1e6, 1e6
    strange = set()
    for task, its in zip(rows_of(tasks), map(rows_of, options), strict=True):
        at_once, outside = model._stack.outputs(task, its)
        alone, its_outside = model._outputs(task, its, {})
        np.testing.assert_allclose(at_once, alone, atol=1e-4)
        assert outside == its_outside
        strange |= {*outside}
    assert strange == {"upload_kb", "recent_tasks"}

    its[0].available = True
    for unknown in (math.nan, math.inf):
        task.work_gi = unknown
        assert model._stack.outputs(task, its) is None
