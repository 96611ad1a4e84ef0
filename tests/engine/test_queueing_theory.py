"""Poisson arrivals at one link or server, against the textbook means."""

import numpy as np
import pytest
from worlds import outcomes_of, plain

from offramp.policies.rules import Constant

RHO, SERVICE_S = 0.7, 0.01
MM1_S = SERVICE_S / (1 - RHO)
MD1_S = SERVICE_S + RHO * SERVICE_S / (2 * (1 - RHO))
MM2_S = 2 * SERVICE_S / (1 - RHO**2)  # two cores of half the speed

LINK = {"app__upload_kb": 10, "app__work_gi": 0}
SERVER = {"app__upload_kb": 0, "app__work_gi": 0.01}
IN_ORDER = SERVER | {"edge__discipline": "fifo"}
TWO_CORES = {"edge__cores": 2, "edge__core_gips": 0.5}
EXPONENTIAL, FIXED = {"workload__sizes": "exponential"}, {"workload__spread_pct": 0}


@pytest.mark.parametrize(
    ("settings", "expected_s"),
    [
        pytest.param(LINK | EXPONENTIAL, MM1_S, id="M/M/1 link"),
        pytest.param(LINK | FIXED, MD1_S, id="M/D/1 link"),
        pytest.param(IN_ORDER | EXPONENTIAL, MM1_S, id="M/M/1 server"),
        pytest.param(IN_ORDER | FIXED, MD1_S, id="M/D/1 server"),
        pytest.param(IN_ORDER | EXPONENTIAL | TWO_CORES, MM2_S, id="M/M/2 server"),
        # A shared processor's mean does not depend on how work is distributed.
        pytest.param(SERVER | EXPONENTIAL, MM1_S, id="M/M/1 shared"),
        pytest.param(SERVER | FIXED, MM1_S, id="M/D/1 shared"),
        pytest.param(SERVER | FIXED | TWO_CORES, MM2_S, id="M/D/2 shared"),
    ],
)
def test_mean_delay(settings, expected_s):
    scenario = plain(vehicles=70, duration_s=3000, app__download_kb=0, **settings)
    delays_s = outcomes_of(scenario, Constant("edge")).delay_s
    # Successive delays are correlated, so the standard error comes from long batches.
    means_s = [batch.mean() for batch in np.array_split(delays_s, 30)]
    error_s = np.std(means_s, ddof=1) / np.sqrt(len(means_s))
    assert error_s < 0.02 * expected_s
    assert abs(np.mean(means_s) - expected_s) < 3.5 * error_s
