import numpy as np
import pytest
from worlds import outcomes_of

import offramp
from offramp.assignment.delay import DelayModel, delay_parts
from offramp.engine.replication import Replication
from offramp.mobility.motion import locate_many
from offramp.mobility.traffic import build_traffic
from offramp.policies import tuned
from offramp.policies.base import UnfitError
from offramp.policies.planners import Optimal
from offramp.policies.rules import Random
from offramp.policies.tuned import Dqn, FineTuned
from offramp.scenario.loader import load_scenario
from offramp.study.summary import measure

JAM = {"duration_s": 10}


def ratio(policy, **settings):
    return offramp.run("crossing", policy, settings=JAM | settings)["optimum_ratio"]


def decisions(policy, **settings):
    return outcomes_of(load_scenario("crossing", settings), policy)


@pytest.fixture(scope="module")
def weights():
    return tuned.train("dqn", [load_scenario("crossing", JAM)]).tensors


@pytest.mark.parametrize(
    "settings",
    [{}, {"edge.choices": 3}, {"rsus.range_m": 120}, {"rsus.range_m": 40}, {"warmup_s": 2}],
)
def test_optimal_scores_exactly_one_whatever_units_are_offered(settings):
    assert ratio("optimal", duration_s=4, **settings) == pytest.approx(1, abs=1e-9)


def test_a_task_with_no_unit_in_reach_takes_another_option():
    outcomes = decisions(Optimal(), duration_s=1, options=["local", "edge"], **{"rsus.range_m": 30})
    assert set(outcomes["route"]) == {offramp.Route.EDGE, offramp.Route.LOCAL}


def test_the_gauge_gives_the_same_for_outcomes_in_any_order():
    scenario = load_scenario(
        "crossing", {"duration_s": 1, "applications.perception.deadline_s": 0.0012}
    )
    outcomes = decisions(Random(), duration_s=1, **{"applications.perception.deadline_s": 0.0012})
    traffic, model, delays_s = build_traffic(scenario, 0), DelayModel(scenario), []
    for time_s in np.unique(outcomes["time_s"]):
        tasks = outcomes[outcomes["time_s"] == time_s]
        at, _ = locate_many(traffic.vehicles, tasks["vehicle"], tasks["time_s"])
        cycle, _ = model.cycle(at.x_m, at.y_m, tasks["upload_kb"], tasks["work_gi"])
        delays_s.extend(delay_parts(cycle, np.array(tasks["unit"])).sum(axis=1))

    # With so little room, outcomes reach the gauge in many batches that cut across cycles.
    summary = measure(Replication(scenario, 0, room=64), Random())
    assert summary["modelled_delay_s"] == pytest.approx(np.mean(delays_s))
    assert summary["modelled_late_pct"] == pytest.approx(100 * np.mean(np.array(delays_s) > 0.0012))
    assert 10 < summary["modelled_late_pct"] < 90


def test_the_frozen_network_is_good_until_the_crowd_comes_and_tuning_mends_it(weights):
    assert ratio(Dqn(weights), **{"mobility.pedestrians": 0}) < 1.02
    assert ratio(Dqn(weights)) > ratio("random") > 1.2
    assert ratio(FineTuned(weights)) < 1.1
    assert ratio("q-learning", duration_s=5) < 1.03


def test_the_tuned_copy_goes_live_one_period_later_and_runs_repeat(weights):
    policy = FineTuned(weights)
    frozen, first, again = (decisions(p, duration_s=3) for p in (Dqn(weights), policy, policy))
    assert 0.5 <= first["time_s"][first["unit"] != frozen["unit"]].min() < 1
    assert np.array_equal(first["unit"], again["unit"])


def test_no_decision_depends_on_a_crowd_that_has_yet_to_appear(weights):
    soon, never = (
        decisions(FineTuned(weights), duration_s=4, **{"mobility.crowd_start_s": start_s})
        for start_s in (2, 100)
    )
    before = np.count_nonzero(never["time_s"] < 2)
    assert np.array_equal(soon["unit"][:before], never["unit"][:before])
    assert len(soon) > len(never)


def test_imitation_spreads_the_jam():
    model = tuned.train("imitation", [load_scenario("crossing", JAM)])
    assert ratio(tuned.load(model)) < 1.05


def test_planners_say_where_they_do_not_fit(weights):
    with pytest.raises(UnfitError, match="no cycles"):
        Optimal().check(load_scenario("ring"))
    with pytest.raises(UnfitError, match="no choice of unit"):
        Optimal().check(load_scenario("crossing", {"edge.choices": 1}))
    sites = [{"id": name, "x_m": 250.0, "y_m": 0.0} for name in "ab"]
    with pytest.raises(UnfitError, match="trained for 5 units"):
        Dqn(weights).check(load_scenario("crossing", {"edge.choices": 2, "rsus.sites": sites}))
