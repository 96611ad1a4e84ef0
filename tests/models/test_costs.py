"""The order in which a predictor's cost puts options, for numbers and for arrays."""

import math

import numpy as np
import pytest

from offramp.models import scalars
from offramp.models.costs import ranked
from offramp.models.objective import Weights
from offramp.models.predictor import predicted_cost

#: The log odds of success, the logarithm of the delay, the energy, and whether it is available.
BY_SPEED = [
    (0.0, -1e4, math.nan, True),
    (9.0, -0.1, math.nan, True),
    (0.1, 1e4, math.nan, True),
    (1e4, math.nan, math.nan, True),
    (0.0, math.nan, math.nan, True),
    (-0.1, -9.0, math.nan, True),
    (-1e3, 0.0, math.nan, True),
    (-1e4, -9.0, math.nan, True),
    (math.nan, math.nan, math.nan, True),
    (9.0, -9.0, math.nan, False),
]
BY_ENERGY = [
    (1e4, 9.0, 1.0, True),
    (0.0, 0.0, 0.0, True),
    (1e4, -9.0, 6.0, True),
    (-1e4, -9.0, 0.0, True),
    (math.nan, math.nan, 0.0, True),
    (1e4, -9.0, 0.0, False),
]


@pytest.mark.parametrize(
    ("objective", "best_first"), [(Weights(), BY_SPEED), (Weights(energy_j=0.1), BY_ENERGY)]
)
def test_options_are_in_order_however_sure_the_model_is(objective, best_first):
    def cost(xp, odds, delay, energy_j, available):
        return ranked(xp, predicted_cost(xp, objective, odds, delay, 1.0, energy_j, 0), available)

    called = [cost(scalars, *row[:3], available=row[3]) for row in best_first]
    *columns, available = np.array(best_first, np.float32).T
    assert np.all(np.diff(called) > 0)
    np.testing.assert_allclose(
        cost(np, *columns, available=available), called, rtol=1e-6, atol=1e-9
    )
