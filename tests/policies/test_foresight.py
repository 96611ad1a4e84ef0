from dataclasses import replace

import numpy as np
import pytest
from worlds import assert_same, on_trace, outcomes_of, small_ring

import offramp
from offramp.arrays import records
from offramp.forecast.scene import Scene
from offramp.learning.search import search
from offramp.mobility.motion import POSITION
from offramp.models.file import read_model, write_model
from offramp.policies.foresight import tuning
from offramp.policies.foresight.crowd_effect import CrowdEffect
from offramp.policies.foresight.frozen import Frozen
from offramp.policies.foresight.general import general_network
from offramp.policies.foresight.live import Foresight, General
from offramp.policies.foresight.outcome_buffer import ROWS, between, empty_log, note
from offramp.policies.foresight.search import Verdicts
from offramp.policies.foresight.training import load, train
from offramp.policies.rollouts import Episode
from offramp.policies.rules import LeastDelay

BUSY = small_ring(vehicles=200, duration_s=200)


@pytest.fixture(scope="module")
def model():
    return train("foresight", [BUSY], budget_tasks=1_500_000)


def missed(scenario, policy, after_s=0):
    tasks = outcomes_of(scenario, policy)
    return (tasks.fate[tasks.time_s > after_s] != 0).mean()


def test_the_search_finds_the_bottom_of_a_noisy_bowl():
    rng = np.random.default_rng(0)

    def bowl(generation, points):
        return [np.sum((point - 2) ** 2) + rng.normal(0, 0.05) for point in points]

    assert search(bowl, 6, 1.0, range(40), rng) == pytest.approx([2] * 6, abs=0.15)


def test_a_gain_is_counted_against_the_usual_one_and_an_outlier_is_held_back():
    verdicts = Verdicts()
    assert verdicts(np.array([1.0, 3, 5, 3])).tolist() == [1, -1]
    assert verdicts(np.array([0.0, 1e3, *[0.0] * 14])).tolist() == [2.5, *[0] * 7]


def test_another_training_seed_gives_another_model_and_the_same_one_the_same():
    first, again, other = (train("foresight", [BUSY], 200_000, seed) for seed in (1, 1, 2))
    assert first.to_bytes() == again.to_bytes() != other.to_bytes()


def test_it_beats_the_best_rule_and_its_own_starting_point(model):
    trained = load(model)
    assert missed(BUSY, trained) < min(missed(BUSY, General()), 0.7 * missed(BUSY, LeastDelay()))
    assert model.metadata["simulated_tasks"] > 750_000


def test_it_decides_the_same_from_its_file_and_is_not_tuned_in_a_known_world(model, tmp_path):
    write_model(model, tmp_path / "m.safetensors")
    again = load(read_model(tmp_path / "m.safetensors"))
    assert_same(outcomes_of(BUSY, again), outcomes_of(BUSY, Frozen(load(model).network)))


def test_it_tunes_itself_after_a_change_and_not_before(model, monkeypatch):
    monkeypatch.setattr(tuning, "TASKS_PER_ROUND", 500_000)
    change = {"kind": "bandwidth", "link": "wan", "factor": 0.3, "at_s": 40}
    changed = small_ring(vehicles=200, duration_s=200, changes=[change])
    live, frozen = (outcomes_of(changed, p) for p in (load(model), Frozen(load(model).network)))
    before, after = live.time_s < 40, live.time_s > 70
    np.testing.assert_array_equal(live.option[before], frozen.option[before])
    assert (live.fate[after] != 0).mean() < (frozen.fate[after] != 0).mean() - 0.02


def test_tuning_says_what_it_does_and_keeps_to_its_allowance(model, monkeypatch, capsys):
    monkeypatch.setattr(tuning, "TASKS_PER_ROUND", 100_000)
    monkeypatch.setattr(tuning, "TASKS_PER_TASK", 0)
    simulated, cost = [], Episode.cost
    monkeypatch.setattr(
        Episode, "cost", lambda e, p: simulated.append(len(e.requests)) or cost(e, p)
    )
    dips = [
        {"kind": "bandwidth", "link": "wan", "factor": 0.3, "at_s": at_s, "until_s": at_s + 10}
        for at_s in range(22, 200, 20)
    ]
    outcomes_of(small_ring(vehicles=200, duration_s=200, changes=dips), load(model))
    said = capsys.readouterr().err
    assert said.count("It is tuning itself on up to 100,000 simulated tasks") == tuning.ROUNDS
    assert "At 24 s, ring-congested has other links" in said
    assert 0 < sum(simulated) <= tuning.ROUNDS * 100_000


def test_tuning_cannot_know_the_future_of_a_trace(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "TASKS_PER_ROUND", 200_000)
    monkeypatch.setattr(tuning, "ROUNDS", 1)

    def choices(later_x_m, tuned=True):
        paths = {v: {t: v if t <= 15 else later_x_m for t in range(21)} for v in range(40)}
        (folder := tmp_path / f"{later_x_m}{tuned}").mkdir()
        scenario = on_trace(folder, paths, [0], app__upload_kb=10, app__download_kb=10)
        network = replace(general_network(scenario), sharpness=0.1)
        unlike = [tuning.Conditions([1.0] * 5, 1.0)] * tuned
        tasks = outcomes_of(scenario, Foresight(network, unlike))
        return tasks.option[tasks.time_s < 15].tolist()

    assert choices(0) == choices(500) != choices(0, tuned=False)


def test_on_the_crossing_its_prices_come_near_the_optimum_and_avoid_a_dead_unit():
    crossing = offramp.load_scenario("crossing", {"duration_s": 8, "telemetry_age_s": 1})
    policy = load(train("foresight", [crossing]))
    assert offramp.run(crossing, policy)["optimum_ratio"] < 1.04
    assert offramp.run(crossing, Frozen(policy.network))["optimum_ratio"] > 1.2
    outage = {"changes": [{"kind": "outage", "rsu": "2", "at_s": 3}]}
    tasks = outcomes_of(offramp.load_scenario(crossing, outage), policy)
    assert set(tasks.unit[tasks.time_s > 4.3]) == {0, 2, 3, 4}
    with pytest.raises(offramp.UnfitError, match="Train one for"):
        policy.check(BUSY)


def test_on_the_crossing_old_news_leaves_it_better_than_chance():
    stale = {"vehicles": 100, "telemetry_age_s": 4}
    ours, chance = (
        offramp.run("crossing", p, settings=stale) for p in ("foresight-general", "random")
    )
    assert ours["optimum_ratio"] < chance["optimum_ratio"]
    assert ours["missed_pct"] <= chance["missed_pct"]


def test_it_learns_how_a_crowd_makes_tasks():
    rng, effect = np.random.default_rng(0), CrowdEffect(wrap_m=0)
    cars = records(50, POSITION, x_m=np.arange(50) * 10.0)

    def scene():
        return Scene(cars, records(20, POSITION, x_m=rng.normal(rng.uniform(0, 500), 30, 20)))

    def demand(seen):
        near = (abs(cars.x_m[:, None] - seen.pedestrians.x_m) < 45).sum(axis=1)
        return np.column_stack([1 + np.sqrt(near), 2 + near / 10])

    for _ in range(60):
        now, later = scene(), scene()
        forecast = effect.forecast(now, demand(now), later)
    assert abs(forecast - demand(later)).mean() < 0.1 * abs(demand(now) - demand(later)).mean()


def test_the_rate_of_tasks_is_right_when_the_log_overflows():
    log, blank = empty_log(), offramp.Outcome(*[0] * len(offramp.Outcome._fields))
    for number in range(2 * ROWS):
        note(log, blank._replace(heard_s=number / ROWS))
    assert between(log, "heard_s", 0, 2)[1] == pytest.approx(ROWS, rel=1e-3)
