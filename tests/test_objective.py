"""Objectives and metrics: cases worked by hand, and that everything follows the one objective."""

import math
from dataclasses import replace

import gymnasium
import numpy as np
import polars as pl
import pytest
from runtime import untrained
from worlds import Script, Watcher, outcomes_of, plain, small_ring

import offramp
from offramp import InputError
from offramp.arrays import records
from offramp.engine.replication import Replication
from offramp.engine.scoring import scorer_of
from offramp.engine.tally import Tally
from offramp.gym import ENV_ID
from offramp.models import scalars
from offramp.models.foresight import Network
from offramp.models.layout import Layout
from offramp.models.objective import Weights, expected_cost
from offramp.models.observation import OUTCOME, Fate, Outcome
from offramp.policies import catalogue
from offramp.policies.foresight.training import load, train
from offramp.policies.objectives import learned_layout, objective_cautions
from offramp.policies.rollouts import cut_episodes
from offramp.policies.rules import Random
from offramp.runtime import Client
from offramp.scenario.writer import scenario_toml
from offramp.study.summary import measure

FUNCTIONS = """
import math
from offramp import Fate

def linear(o):
    delay_s = o.delay_s if o.fate <= Fate.LATE else max(o.deadline_s, o.heard_s - o.time_s)
    return 3 * (o.fate != Fate.ON_TIME) + 0.5 * delay_s + 2 * o.energy_j - o.upload_kb

def uncompiled(o):
    return linear(o)

def lateness(o):
    if o.fate == Fate.LATE:
        return o.delay_s - o.deadline_s

def bits(o):
    return 8 * o.upload_kb * (o.fate <= Fate.LATE)

def toll(o):
    return 5.0 * (o.route == 2) + 0.1 * (o.fate != Fate.ON_TIME)

def reward(o):
    return 1.0 * (o.fate == Fate.ON_TIME)

def naive(o):
    return o.delay_s

def misspelt(o):
    return o.energy

def wordy(o):
    return "1"
"""
WEIGHTS = {"missed": 3, "delay_s": 0.5, "energy_j": 2}
KIND = plain().applications["only"].model_dump() | {"share_pct": 50}
TWO_KINDS = {"a": KIND, "b": KIND | {"deadline_s": 4}}
LOCAL = 3


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    (file := tmp_path_factory.mktemp("own") / "mine.py").write_text(FUNCTIONS)
    return lambda function, **others: {"file": file, "function": function, **others}


def three_at_once(scenario):
    """On board each takes 1.25 s and 12.5 J. One is on time, one late at 2.5 s, one dropped."""
    workload = Script(scenario, [1.0] * 3)
    return measure(Replication(scenario, 0, workload=workload), Watcher(LOCAL))


@pytest.mark.parametrize(
    ("settings", "total"),
    [
        ({}, 2),
        ({"onboard__misses_per_j": 0.1}, 2 + 2.5),
        ({"onboard__misses_per_j": 0.1, "objective__missed": 2}, 4 + 5),
        ({"objective__delay_s": 1}, 2 + 1.25 + 2.5 + 2),
        ({"objective": WEIGHTS}, 6 + 5.75 / 2 + 50),
        ({"objective": WEIGHTS | {"applications": {"only": {"energy_j": 0}}}}, 6 + 5.75 / 2),
    ],
)
def test_the_cost_of_three_tasks_by_hand(settings, total):
    assert three_at_once(plain(**settings))["cost"] == pytest.approx(total / 3)


@pytest.mark.parametrize("function", ["linear", "uncompiled"])
def test_a_function_and_metrics_by_hand(own, function):
    metrics = {
        "over_s": own("lateness"),
        "kbit_per_s": own("bits", per="second"),
        "kbit_each": own("bits", per="vehicle"),
    }
    summary = three_at_once(plain(objective=own(function), metrics=metrics, vehicles=2))
    assert summary["cost"] == pytest.approx((6 + 5.75 / 2 + 50) / 3 - 100)
    assert [summary[name] for name in metrics] == pytest.approx([0.5, 1600 / 20, 1600])


def test_each_application_has_its_weights_and_a_late_drop_is_charged_its_time():
    objective = {"delay_s": 1, "applications": {"b": {"missed": 10}}}
    scorer = scorer_of(plain(applications=TWO_KINDS, objective=objective))
    ended = {"fate": [0, 1, 2, 2], "delay_s": [1, 5, np.nan, np.nan], "heard_s": [1, 5, 0, 7]}
    rows = records(4, OUTCOME, application=[1, 1, 0, 1], deadline_s=[4, 4, 2, 4], **ended)
    assert scorer(rows).tolist() == [1, 15, 3, 17]
    assert [scorer.of(Outcome(*row)) for row in rows.tolist()] == [1, 15, 3, 17]


def test_an_options_expected_cost_by_hand():
    # A quarter of the time it takes the deadline of 3 s, and otherwise 1 s.
    cost = expected_cost(scalars, Weights(**WEIGHTS), 0.25, 1.0, 3.0, 0.1)
    assert cost == pytest.approx(0.75 + 0.5 * 1.5 + 0.2)


def test_percentiles_and_fairness_by_hand():
    tally = Tally(Replication(plain(vehicles=4, warmup_s=1), 0))
    assert math.isnan(tally.fairness)
    assert math.isnan(tally.delay_percentile_s(95))
    # On time: all of vehicle 0's, half of vehicle 1's, and none of vehicle 2's.
    fates = [Fate.ON_TIME] * 75 + [Fate.LATE] * 25 + [Fate.NETWORK]
    ended = {"vehicle": np.arange(101) // 50, "delay_s": [*range(10, 1001, 10), np.nan]}
    tally(records(101, OUTCOME, time_s=2, fate=fates, **ended))
    tally(records(1, OUTCOME, vehicle=3, delay_s=5000))  # in the warm-up
    assert tally.fairness == pytest.approx(1.5**2 / (3 * 1.25))
    assert [*map(tally.delay_percentile_s, (95, 99))] == pytest.approx([950, 990], rel=0.0014)
    assert (tally.active_vehicles, tally.delay_counts.sum()) == (4, 100)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"objective__missed": 0}, "every weight of .objective. is 0"),
        ({"objective__delay_s": -1}, "objective.delay_s is -1"),
        ({"objective__delay": 1}, "Did you mean 'delay_s'"),
        ({"objective__function": "cost"}, "go together"),
        ({"objective": {"file": "a.py", "function": "f", "missed": 1}}, "one or the other"),
        ({"objective": {"file": "absent.py", "function": "f"}}, "no Python file"),
        ({"objective__applications__onli__missed": 2}, "Did you mean 'only'"),
        ({"objective__energy_j": 1, "onboard__misses_per_j": 1}, "both say what energy costs"),
        ({"metrics": {"a b": {"file": "a.py", "function": "f"}}}, "letters, digits"),
    ],
)
def test_a_bad_objective_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        offramp.check(plain(**settings))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("naive", "naive in mine.py, on task 2, whose fate is capacity, returned nan.*deadline_s"),
        ("misspelt", "AttributeError at mine.py, line .*Did you mean 'energy_j'"),
        ("lateness", "returned None"),
        ("wordy", "returned '1'"),
    ],
)
def test_a_function_that_goes_wrong_is_named(own, function, cause):
    with pytest.raises(InputError, match=cause):
        three_at_once(plain(objective=own(function)))


@pytest.mark.parametrize("name", ["cost", "load", "route", "edge_pct", "missed_ci"])
def test_a_metric_cannot_take_a_name_in_use(own, name):
    with pytest.raises(InputError, match=f"Results use the name '{name}'"):
        offramp.run(plain(metrics={name: own("bits")}), "edge")


def test_objectives_survive_a_scenario_file(own, tmp_path):
    for objective in (own("linear"), {}, WEIGHTS | {"applications": {"only": {"missed": 1}}}):
        scenario = plain(objective=objective, metrics={"x": own("bits", better="higher")})
        (tmp_path / "s.toml").write_text(scenario_toml(scenario, tmp_path))
        again = offramp.load_scenario(tmp_path / "s.toml")
        assert again.weights == scenario.weights
        assert three_at_once(again)["cost"] == three_at_once(scenario)["cost"]
        assert again.metrics["x"].better == "higher"


def test_rewards_add_up_to_the_cost_of_the_same_run(own):
    for objective in (WEIGHTS, own("linear")):
        env = gymnasium.make(ENV_ID, scenario=(scenario := plain(vehicles=3, objective=objective)))
        env.reset(options={"scenario_seed": 0})
        total, ended = 0.0, False
        while not ended:
            _, reward, _, ended, _ = env.step(0)
            total += reward
        summary = offramp.run(scenario, "edge")
        assert summary["missed_pct"] > 0
        assert -total == pytest.approx(summary["cost"] * summary["tasks"])


def test_a_linear_function_is_fitted_exactly(own):
    fitted = learned_layout(scenario := small_ring(objective=own("linear"))).objective
    assert set(fitted.of(scenario.applications)) == {Weights(**WEIGHTS)}
    assert fitted.fit.explained == pytest.approx(1)
    assert not objective_cautions(fitted, scenario)
    assert "another objective" in objective_cautions(fitted, small_ring())[0]


def test_a_function_that_weights_cannot_express_is_flagged_or_refused(own):
    scenario = small_ring(objective=own("toll"))
    (caution,) = objective_cautions(learned_layout(scenario).objective, scenario)
    assert "weights that explain" in caution
    with pytest.raises(InputError, match=r"reward does not rise with misses.*negative of a reward"):
        offramp.train(small_ring(objective=own("reward")), "foresight", vary={"load": [1]})


def test_a_search_scores_the_same_whatever_the_objectives_scale():
    costs = []
    for scale in (1, 1000):
        scenario = small_ring(objective={key: scale * value for key, value in WEIGHTS.items()})
        (policy := Random()).start(scenario, None)
        costs.append(cut_episodes(scenario, 0, 1)[0].cost(policy))
    assert costs[0] == pytest.approx(costs[1])
    assert 0 < costs[0] < 1


def test_foresight_follows_the_objective_that_it_was_trained_for(own):
    objectives = [None, {"missed": 0.05, "energy_j": 1}, own("toll")]
    worlds = [small_ring(vehicles=120, objective=objective) for objective in objectives]
    models = [train("foresight", [world], budget_tasks=500_000) for world in worlds]
    costs = [[offramp.run(world, load(model))["cost"] for model in models] for world in worlds]
    assert np.argmin(np.array(costs)[:2, :2], axis=1).tolist() == [0, 1]
    assert costs[2][2] < costs[2][0] / 2
    assert Network.from_model(models[1]).objective.usual == Weights(0.05, 0, 1)
    assert "another objective" in offramp.run(worlds[0], load(models[1]))["warnings"][0]
    with pytest.raises(InputError, match="not trained for the objective"):
        offramp.SimulatorTuner(worlds[0])(models[1], [])


def test_a_predictor_carries_the_weights_of_a_function_to_the_vehicle(own):
    world, schedule = small_ring(objective=own("linear")), offramp.Schedule(0, 1, 1000)
    predictor = offramp.train(world, "svm", vary={"load": [1]}, schedule=schedule)
    carried = Layout.from_json(predictor.to_file().metadata["layout"]).objective
    assert carried.usual == Weights(**WEIGHTS)
    worlds = (world, small_ring(objective=WEIGHTS), small_ring())
    fitted, stated, usual = (
        outcomes_of(one, offramp.predictive_policy(predictor)).option.tolist() for one in worlds
    )
    assert fitted == stated != usual


def test_the_vehicle_weighs_a_task_by_its_application():
    thrifty = {"applications": {"b": {"energy_j": 100}}}
    scenario = plain(applications=TWO_KINDS, objective=thrifty, observations="client")
    client = Client(untrained.always(scenario, LOCAL))
    assert [client.choose(name).option == "local" for name in "ab"] == [True, False]


def test_a_sweep_trains_a_model_for_each_objective(monkeypatch):
    trained = []

    def quickly(name, scenarios):
        trained.append([(one.objective.energy_j, one.load) for one in scenarios])
        model = untrained.always(scenarios[0], LOCAL)
        known = {"capacities": [], "tasks_per_s": [1, 1]}
        return replace(model, metadata={**model.metadata, "trained_range": known})

    monkeypatch.setattr(catalogue, "trained_model", quickly)
    vary = {"load": [2, 1], "objective.energy_j": [100, 0]}
    study = offramp.compare(plain(), ["foresight"], vary=vary, seeds=1, workers=1)
    assert trained == [[(0, 1), (0, 2)], [(100, 1), (100, 2)]]
    assert [row["local_pct"] for row in study.results] == [0, 100, 0, 100]
    with pytest.raises(InputError, match="A model follows one objective"):
        offramp.train(plain(), "dmnet", vary=vary)


@pytest.mark.parametrize(
    ("rank_by", "start"),
    [
        (None, "edge has a mean cost of"),
        ("delay_p99_s", "cloud-rsu has delay_p99_s ="),
        ("energy_j:higher", "local has energy_j ="),
        ("local_pct:higher", "local has local_pct = 100, 100 more than"),
        ("over_s", "No policy is ranked, because none has"),
    ],
)
def test_policies_are_ranked_by_the_objective_or_by_any_measure(own, rank_by, start):
    scenario = plain(
        app__deadline_s=100,
        onboard__max_backlog_s=100,
        objective={"energy_j": 1, "missed": 0},
        metrics={"over_s": own("lateness", better="lower")},
    )
    policies = ["local", "edge", "cloud-cell"] + ["cloud-rsu"] * (rank_by == "delay_p99_s")
    study = offramp.compare(scenario, policies, seeds=2, workers=1, rank_by=rank_by)
    assert study.finding.startswith(start)


@pytest.mark.parametrize(
    ("rank_by", "cause"),
    [("fairnes", "Did you mean 'fairness'"), ("edge_pct", "edge_pct:higher"), ("cost:up", "way")],
)
def test_a_ranking_that_makes_no_sense_is_refused(rank_by, cause):
    with pytest.raises(InputError, match=cause):
        offramp.compare(plain(), ["edge"], rank_by=rank_by)


def test_kept_tasks_bear_out_the_results_and_are_stored_with_the_ranking(own, tmp_path):
    scenario = plain(vehicles=5, warmup_s=2, objective=WEIGHTS, metrics={"over_s": own("lateness")})
    given = {"vary": {"load": [1, 2]}, "seeds": 2, "workers": 1}
    policies, out = ["random", "edge"], tmp_path / "study"
    offramp.compare(scenario, policies, **given)  # whose stored runs have no tasks
    offramp.compare(scenario, policies, rank_by="fairness", keep_tasks=True, out=out, **given)

    study = offramp.load_comparison(out)
    assert (study.rank_by, study.higher_is_better) == ("fairness", True)
    for run in study.runs.iter_rows(named=True):
        tasks = study.tasks.filter(policy=run["policy"], point=run["point"], seed=run["seed"])
        x = tasks.group_by("vehicle").agg(x=(pl.col("fate") == "on_time").mean())["x"].to_numpy()
        tail_s = np.percentile(tasks["delay_s"].drop_nulls(), 95, method="inverted_cdf")
        assert len(tasks) == run["tasks"]
        assert run["cost"] == pytest.approx(tasks["cost"].mean())
        assert run["over_s"] == pytest.approx(tasks["over_s"].mean() or math.nan, nan_ok=True)
        assert run["delay_p95_s"] == pytest.approx(tail_s, rel=0.0014)
        if x.any():
            assert run["fairness"] == pytest.approx(x.sum() ** 2 / (len(x) * x @ x))
    page = (out / "report.html").read_text()
    assert "ranked by fairness, and higher is better. A task costs 3 if missed, plus 0.5" in page
    assert str(own("")["file"].parent) not in page

    offramp.compare(plain(), "edge", seeds=1, workers=1, out=out, force=True)
    assert not {"tasks.parquet", "ranked.svg", "metrics.svg"} & {p.name for p in out.rglob("*")}
    with pytest.raises(InputError, match="keep_tasks=True"):
        _ = offramp.load_comparison(out).tasks
