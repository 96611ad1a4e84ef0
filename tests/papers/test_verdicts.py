import numpy as np
import pytest

from offramp.learning.settings import Descent
from offramp.papers.curves import Curve, training_summary
from offramp.papers.trials import Design, Seeds
from offramp.papers.verdicts import joint_estimate, sized_verdict, weakest
from offramp.study.statistics import Estimate


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (1, 6, "holds"),
        (1, 4, "smaller than claimed"),
        (0.1, 0.5, "smaller than claimed"),
        (-1, 4, "smaller than claimed"),
        (-1, 0.5, "does not hold"),
        (-3, -1, "does not hold"),
        (-1, 6, "too small to tell"),
        (np.nan, np.nan, "too small to tell"),
    ],
)
def test_a_sized_claim_is_judged_by_what_its_interval_rules_out(low, high, expected):
    assert sized_verdict(Estimate((low + high) / 2, low, high), claimed=5, smallest=1) == expected


def test_one_refuted_lead_settles_a_claim_and_one_open_lead_keeps_it_open():
    assert weakest(["holds", "too small to tell", "does not hold"]) == "does not hold"
    assert weakest(["holds", "too small to tell", "smaller than claimed"]) == "too small to tell"


def test_joint_intervals_all_cover_the_truth_95_times_in_100():
    trials = np.random.default_rng(0).normal(size=(1000, 6, 8))
    covered = [
        all(low < 0 < high for _, low, high in (joint_estimate(leads, 6) for leads in trial))
        for trial in trials
    ]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)


def test_the_seeds_asked_for_find_the_smallest_lead_four_times_in_five():
    seeds = Design(Seeds(2, 99), smallest=0.5, comparisons=6).seeds_needed(deviation=1)
    trials = np.random.default_rng(0).normal(0.5, 1, (1000, seeds))
    assert np.mean([joint_estimate(t, 6).low > 0 for t in trials]) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(("deviation", "used"), [(0.01, 6), (100, 20)])
def test_a_pilot_sets_the_number_of_seeds_within_bounds(deviation, used):
    asked = []

    def measure(seeds):
        asked.append(seeds)
        return {"steady": np.zeros(len(seeds)), "loose": deviation * (-1.0) ** np.array(seeds)}

    Design(Seeds(6, 20, pilot=4), smallest=1, comparisons=2).sample(measure, lambda leads: leads)
    assert asked == [range(4), range(used)]


def test_networks_whose_best_may_lie_outside_their_checks_are_counted():
    settings = Descent(steps_per_check=10, max_checks=4)
    losses = [[1, 2, 3], [1, 3, 2], [2, 1, 3], [3, 1, 2], [4, 3, 2, 1], []]
    summary = training_summary(Curve("fgcnn", "edge", own, settings) for own in losses)
    assert summary == {"Best step (median)": 20, "Best at first check": 2, "Cut short": 1}
