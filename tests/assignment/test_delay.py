import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from offramp.assignment.delay import Cycle, DelayModel, delay_parts, marginal_wait_s, wait_s
from offramp.assignment.optimum import optimal_units, unit_prices_s
from offramp.assignment.qlearning import Sampling, explore
from offramp.scenario.loader import load_scenario


def random_cycle(seed, tasks, units, length_s):
    """Some tasks are twins, as one vehicle's are, and some units are out of reach."""
    rng = np.random.default_rng(seed)
    sending_s = rng.uniform(0, 0.002, (tasks, units))
    sending_s[rng.random(sending_s.shape) < 0.3] = np.inf
    sending_s[np.arange(tasks), rng.integers(units, size=tasks)] = 0.001
    sending_s = sending_s[rng.integers(tasks, size=tasks)]
    server_s, ones = rng.uniform(0.0002, 0.001, units), np.ones(tasks)
    return Cycle(
        ones, ones, sending_s * 1e5, sending_s, np.outer(ones, server_s), 0.0004, server_s, length_s
    )


def total_s(cycle, units):
    return delay_parts(cycle, np.array(units)).sum()


def test_the_wait_is_that_of_mm1_and_then_its_tangent():
    assert wait_s(0.001, 5, 0.01) == pytest.approx(0.001)
    assert wait_s(0.001, 8, 0.01) == pytest.approx(0.004)
    assert wait_s(0.001, 12, 0.01) == pytest.approx(0.004 + 0.4 * 0.025)


def test_the_four_parts_by_hand():
    model = DelayModel(load_scenario("crossing"))
    # Ten tasks from x = 990, which is 60 m round the ring from the first unit and 5 m below it.
    cycle, _ = model.cycle(*(np.full(10, value) for value in (990.0, -10.0, 5.0, 0.02)))
    snr_db = 23 - 47.86 - 27.5 * math.log10(math.hypot(60, 5)) + 92
    sending_s = 40e3 / (20e6 * math.log2(1 + 10 ** (snr_db / 10)))
    expected = [sending_s, 0.0005, 0.0004 * 0.16 / 0.84, 0.0005 * 0.2 / 0.8]
    assert delay_parts(cycle, np.zeros(10, int))[0] == pytest.approx(expected)


@given(st.integers(0, 10_000), st.integers(1, 6), st.integers(2, 3))
def test_the_optimum_matches_brute_force(seed, tasks, units):
    cycle = random_cycle(seed, tasks, units, 0.002)
    least_s = min(total_s(cycle, every) for every in product(range(units), repeat=tasks))
    assert total_s(cycle, optimal_units(cycle)) == pytest.approx(least_s, rel=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_on_large_cycles_the_optimum_matches_scipy_and_its_prices_support_it(seed):
    cycle = random_cycle(seed, 120, 7, 0.015)
    own_s = cycle.transmission_s + cycle.computation_s
    slots = list(product(range(7), range(120)))
    costs_s = np.column_stack([own_s[:, u] + marginal_wait_s(cycle, u, n) for u, n in slots])
    units = optimal_units(cycle)
    assert total_s(cycle, units) == pytest.approx(costs_s[linear_sum_assignment(costs_s)].sum())
    priced_s = own_s + unit_prices_s(cycle, units)
    assert priced_s[np.arange(120), units] == pytest.approx(priced_s.min(axis=1))


def test_q_learning_nears_the_optimum_and_keeps_to_units_in_reach():
    cycle = random_cycle(0, 120, 5, 0.025)
    _, units, _ = explore(cycle, np.zeros((120, 5)), Sampling(20_000), np.random.default_rng(0))
    assert 1 <= total_s(cycle, units) / total_s(cycle, optimal_units(cycle)) < 1.05


@pytest.mark.parametrize("learn_from_losses", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_one_update_of_q_by_hand(seed, learn_from_losses):
    sending_s, one = np.array([[0.002, 0.001, 0.005]]), np.ones(1)
    cycle = Cycle(one, one, sending_s, sending_s, np.zeros((1, 3)), 0.0, np.zeros(3), 0.025)
    start = np.array([2.0, 1.0, 0.0])
    sampling = Sampling(1, learn_from_losses=learn_from_losses)
    (q,), (unit,), _ = explore(cycle, start[None], sampling, np.random.default_rng(seed))
    # The rewards are 0, 1 and -3 ms, and the next state's best value is 2.
    outcomes = [([2, 1.18, 0], 1)]
    outcomes += [([1.98, 1, 0], 0), ([2, 1, -0.12], 0)] if learn_from_losses else [([2, 1, 0], 0)]
    assert (q.round(9).tolist(), unit) in outcomes
