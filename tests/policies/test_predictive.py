from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from runtime import untrained
from runtime.replaying import by_onnx
from sklearn.linear_model import LinearRegression, LogisticRegression
from worlds import plain

import offramp
from offramp.arrays import records
from offramp.arrays.streams import FIRST_TRAINING_SEED
from offramp.learning.fitting import Specification, fit_predictor
from offramp.models.features import OBSERVABLE, observed, observed_many
from offramp.models.observation import OPTION, ROUTE_NAMES, TASK
from offramp.policies.base import BatchedPolicy, CompiledPolicy, UnfitError
from offramp.policies.predictors.episodes import Episodes, Schedule
from offramp.policies.predictors.policy import predictive_policy
from offramp.policies.predictors.training import as_history
from offramp.runtime import Client

SHORT = {"duration_s": 45, "warmup_s": 25, "vehicles": 1400}
SCHEDULE = Schedule(rounds=1, episodes=10, tasks_per_episode=1200)
LINEAR = offramp.Estimators(LogisticRegression(max_iter=500), LinearRegression())
TINY_FGCNN = {"embedding": 8, "hidden_width": 32, "hidden_layers": 2, "learning_rate": 0.01}
TINY_FGCNN |= {"batch_rows": 64, "max_checks": 4}


@pytest.fixture(scope="module")
def world():
    return offramp.load_scenario("ring-congested", SHORT)


@pytest.fixture(scope="module")
def table(world):
    return Episodes([world], SCHEDULE, seed=0).gather(None)


@pytest.fixture(scope="module")
def dmnet(table):
    return fit_predictor(as_history(table), Specification())


class Watcher(BatchedPolicy):
    """Plays as another policy does, and keeps what it was shown."""

    def __init__(self, policy):
        self.policy, self.batches = policy, []

    def start(self, scenario, rng):
        self.policy.start(scenario, rng)

    def choose_many(self, tasks, options):
        choices = self.policy.choose_many(tasks, options)
        self.batches.append((tasks.copy(), options.copy(), choices))
        return choices


def test_kernels_and_numpy_read_the_same_features():
    task, option = records(1, TASK), records((1, 1), OPTION)
    for number, name in enumerate(OBSERVABLE):
        (option if name in OPTION.names else task)[name] = number
    assert list(observed(task[0], option[0, 0])) == list(range(len(OBSERVABLE)))
    assert observed_many(task, option, OBSERVABLE).ravel().tolist() == list(range(len(OBSERVABLE)))


@pytest.mark.parametrize(("kind", "price"), [("dmnet", 0), ("mlp", 0), ("dmnet", 3.0)])
def test_the_kernel_chooses_as_numpy_does(world, kind, price):
    world = offramp.load_scenario(world, {"vehicles": 2200})  # where every route has failures
    history = as_history(Episodes([world], SCHEDULE, seed=0).gather(None))
    history.values[::9, 4] = np.nan  # gaps give the network inputs that the kernel leaves out
    predictor = fit_predictor(
        history, Specification(kind, {"max_checks": 10} if kind == "mlp" else {})
    )
    scenario = offramp.load_scenario(world, {"onboard.misses_per_j": price})
    watcher = Watcher(predictive_policy(predictor, 0.025))
    offramp.run(scenario, watcher)
    tasks, options, in_kernel = map(np.concatenate, zip(*watcher.batches, strict=True))
    watcher.policy.weights = None
    assert (in_kernel == watcher.policy.choose_many(tasks, options)).mean() > 0.999
    assert len(set(in_kernel)) > 1


def test_small_networks_run_in_the_loop_until_a_rival_is_batched(world, dmnet):
    live = predictive_policy(dmnet)
    assert isinstance(live, CompiledPolicy)
    assert live.in_window(0.025).window_s == 0.025
    same = [offramp.run(world, policy)["missed_pct"] for policy in (live, live.in_window(0))]
    assert same[0] == same[1] < offramp.run(world, "random")["missed_pct"] / 3


@pytest.mark.parametrize(("model", "params"), [("fgcnn", TINY_FGCNN), (LINEAR, {})])
def test_batched_predictors_train_in_rounds_and_beat_random(world, model, params):
    schedule = replace(SCHEDULE, rounds=2, tasks_per_episode=500)
    predictor = offramp.train(world, model, params=params, settings=SHORT, schedule=schedule)
    costs = predictor.card["trial_costs"]
    assert costs[predictor.card["round_kept"] - 1] == min(costs)
    missed = offramp.run(world, predictive_policy(predictor))["missed_pct"]
    assert missed < offramp.run(world, "random")["missed_pct"] / 1.5


def test_history_pairs_each_task_with_what_it_saw(world, table, dmnet):
    guided = [Episodes([world], SCHEDULE, 0).gather(predictive_policy(dmnet, w)) for w in (None, 0)]
    assert guided[0].equals(guided[1])
    for rows in table, guided[0]:
        assert rows["run"].min() >= FIRST_TRAINING_SEED
        assert rows["time_s"].min() >= world.warmup_s
        on_time = (rows["delay_s"] <= rows["deadline_s"]).fill_null(False)
        assert (on_time == rows["success"]).all()
        assert set(rows["route"]) == set(ROUTE_NAMES[:3])
    assert guided[0]["success"].mean() > table["success"].mean()


def test_a_client_learns_from_its_own_experience(world):
    settings = SHORT | {"observations": "client"}
    rows = offramp.collect(world, settings=settings, episodes=1)
    assert "wan_up_s" not in rows.columns
    assert rows["own_delay_s"].max() > 0


def test_a_route_without_a_model_is_never_chosen(world, table):
    history = as_history(table.filter(pl.col("route") != "edge"))
    for model in "dmnet", LINEAR:
        policy = predictive_policy(fit_predictor(history, Specification(model)))
        assert offramp.run(world, policy)["edge_pct"] == 0
        assert "never takes edge" in policy.cautions(world)[0]


def test_a_load_far_outside_training_is_pointed_out(world, dmnet):
    policy = predictive_policy(dmnet)
    assert policy.cautions(world) == []
    (caution,) = policy.cautions(offramp.load_scenario(world, {"vehicles": 4000, "load": 2}))
    assert "in vehicles, load" in caution


def test_a_model_with_features_the_engine_lacks_is_refused(world, dmnet):
    foreign = replace(dmnet, features=("sinr_db", *dmnet.features[1:]))
    with pytest.raises(UnfitError, match="needs sinr_db"):
        offramp.run(world, predictive_policy(foreign))


@pytest.mark.parametrize(("chance", "taken"), [(0.09, "decline"), (0.11, "edge")])
def test_it_declines_a_task_whose_chance_is_under_a_tenth(chance, taken, tmp_path):
    scenario = plain(options=["edge", "decline"], observations="client")
    model = untrained.predictor("mlp", scenario, *untrained.seen(scenario))
    predictor = offramp.Predictor.from_file(model)
    for route, its in {"edge": chance, "decline": 1e-4}.items():
        tensors = predictor.routes[route].tensors
        tensors["output.scale"][:], tensors["output.shift"][0] = 0, np.log(its / (1 - its))
    for window_s in (None, 0.025):
        assert offramp.run(scenario, predictive_policy(predictor, window_s))[f"{taken}_pct"] == 100
    assert Client(predictor).choose().option == taken
    offramp.export(predictor.to_file(), tmp_path / "model.onnx")
    answers = by_onnx(tmp_path / "model.onnx", *untrained.seen(scenario))
    assert set(answers["choice"].ravel()) == {scenario.options.index(taken)}
