"""Timed changes in bulk."""

import numpy as np
from worlds import outcomes_of, plain

from offramp.policies.rules import Constant


def test_each_of_ten_thousand_changes_holds_for_its_own_time():
    factors = 1 + np.arange(10_000) % 7
    changes = [
        {"kind": "bandwidth", "link": "cell", "factor": float(factor), "at_s": n, "until_s": n + 1}
        for n, factor in enumerate(factors)
    ]
    scenario = plain(duration_s=10_000, changes=changes, app__download_kb=0)
    tasks = outcomes_of(scenario, Constant("cloud-cell"), at=np.arange(10_000) + 0.1)
    np.testing.assert_allclose(tasks.transmission_s, 0.2 / factors)
