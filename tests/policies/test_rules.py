import numpy as np
import pytest
from runtime import untrained
from runtime.replaying import replay
from worlds import assert_same, outcomes_of, plain, small_ring

import offramp
from offramp.engine.engine import Engine
from offramp.models.foresight import Network
from offramp.policies.catalogue import family_of
from offramp.policies.edgecloudsim import Bandit, Game, MovingAverage
from offramp.policies.foresight.frozen import Frozen
from offramp.policies.rules import Constant, LeastDelay, Random

#: The edge takes 10 s and is always late, the cellular link takes 5 s, and the WAN is quick.
ONE_GOOD_ROUTE = {
    "vehicles": 50,
    "duration_s": 100,
    "options": ["edge", "cloud-rsu", "cloud-cell"],
    "app__upload_kb": 1,
    "app__download_kb": 1,
    "edge": {"servers": 1, "cores": 1000, "core_gips": 0.1},
    "cloud__cores": 100,
    "links__cell__propagation_s": 2.5,
}


def settled_shares(policy, **settings):
    tasks = outcomes_of(plain(**ONE_GOOD_ROUTE | settings), policy)
    settled = tasks[tasks.time_s > 50]
    return np.bincount(settled.option, minlength=3) / len(settled)


def test_random_shares_equally():
    assert settled_shares(Random()) == pytest.approx([1 / 3] * 3, abs=0.03)


def test_the_bandit_settles_on_the_quick_route():
    assert settled_shares(Bandit())[1] > 0.95


def test_the_moving_average_favours_the_route_that_does_not_fail():
    assert settled_shares(MovingAverage())[1] > 0.6


def test_the_game_leaves_a_slow_edge_and_tosses_a_coin_between_the_clouds():
    assert settled_shares(Game()) == pytest.approx([0.01, 0.495, 0.495], abs=0.03)
    assert settled_shares(Game(), edge__core_gips=100)[0] > 0.97


def test_the_bandit_spreads_the_crossings_tasks_over_its_units():
    tasks = outcomes_of(offramp.load_scenario("crossing", {"duration_s": 3}), Bandit())
    assert np.bincount(tasks.unit) / len(tasks) == pytest.approx([0.2] * 5, abs=0.02)
    assert (tasks.fate != 0).mean() < 0.01


@pytest.mark.parametrize("rule", [LeastDelay, Game])
def test_units_that_look_alike_share_the_tasks(rule):
    edge = {"placement": "choice", "choices": 3, "servers": 1, "cores": 99, "core_gips": 100}
    alike = {"mobility__speeds_kmh": [36] * 3, "rsus__range_m": 3000, "observations": "client"}
    tasks = outcomes_of(plain(vehicles=60, edge=edge, **alike), rule())
    units = tasks.unit[tasks.route == offramp.Route.EDGE]
    assert np.bincount(units) / len(units) == pytest.approx([1 / 3] * 3, abs=0.05)


@pytest.mark.parametrize("name", ["bandit", "moving-average"])
def test_a_rule_that_learns_from_the_fleet_is_refused_where_it_hears_nothing(name):
    with pytest.raises(offramp.UnfitError, match=f"{name} learns from the fleet's outcomes"):
        offramp.run(plain(observations="client"), name)


def test_a_rule_says_what_it_cannot_see_or_take():
    assert LeastDelay().cautions(plain()) == []
    assert "sees no queues" in LeastDelay().cautions(plain(observations="client"))[0]
    assert Game().cautions(plain()) == ["It never takes local while it has another option."]


@pytest.mark.parametrize("observations", ["broadcast", "both"])
def test_what_a_policy_is_not_shown_it_does_not_read(observations, monkeypatch):
    def show_everything(engine, reads, change=Engine.change_policy, **others):
        assert reads is not None
        change(engine, None, **others)

    scenario = small_ring(observations=observations, telemetry_age_s=0.2)
    model = untrained.foresight(scenario)
    dmnet = untrained.predictor("dmnet", scenario, *replay(scenario, model, 50)[:2])
    learned = Frozen(Network.from_model(model)), family_of("dmnet").load(dmnet)
    rules = Random(), Constant("edge"), LeastDelay(), Game(), Bandit(), MovingAverage()
    for policy in (*rules, *learned):
        spared = outcomes_of(scenario, policy)
        with monkeypatch.context() as patch:
            patch.setattr(Engine, "change_policy", show_everything)
            assert_same(spared, outcomes_of(scenario, policy))
