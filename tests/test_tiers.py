"""A route of the user's own, through a second tier of edge servers. Everything follows its rows."""

import numpy as np
import polars as pl
import pytest
from runtime import untrained
from runtime.replaying import by_engine, by_onnx, by_runtime, replay
from worlds import outcomes_of, plain, shown, small_ring

import offramp
from offramp import Route
from offramp.policies.foresight import training
from offramp.policies.rules import Constant
from offramp.runtime import Client

METRO = {
    "servers": 2,
    "cores": 1,
    "core_gips": 4,
    "link": {"bandwidth_mbps": 40, "propagation_s": 0.005},
}
#: The radio up and down, the tier's link up and down, its propagation both ways, and the work.
IDLE_S = 0.1 + 0.05 + 0.02 + 0.01 + 2 * 0.005 + 0.25


def tiered(**settings):
    return plain(**{"tiers": {"metro": METRO}, "options": ["edge", "metro"]} | settings)


def test_a_task_takes_the_tiers_link_and_its_servers_in_turn():
    tasks = outcomes_of(tiered(), Constant("metro"), at=[1, 1.1, 1.2])
    # The third comes to the first server 0.05 s before the first is done, and they share it.
    assert tasks.delay_s == pytest.approx([IDLE_S + 0.05, IDLE_S, IDLE_S + 0.05])
    assert (tasks.route.tolist(), tasks.unit.tolist()) == ([len(Route)] * 3, [0] * 3)


def test_a_tier_may_lie_behind_the_cellular_link_and_its_link_may_change():
    slower = [{"kind": "bandwidth", "link": "metro", "factor": 0.5, "at_s": 5}]
    scenario = tiered(tiers={"metro": METRO | {"access": "cell"}}, changes=slower)
    tasks = outcomes_of(scenario, Constant("metro"), at=[1, 6])
    by_cell_s = IDLE_S - 0.15 + 0.3 + 2 * 0.2
    assert tasks.delay_s == pytest.approx([by_cell_s, by_cell_s + 0.03])
    assert tasks.unit.tolist() == [-1, -1]


def test_the_estimator_follows():
    (_, (_, idle)), (_, (_, behind)) = shown(tiered(), [1.0, 1.04], option=1)
    assert (idle.delay_s, idle.idle_delay_s) == pytest.approx((IDLE_S, IDLE_S))
    assert (behind.delay_s, behind.recent_tasks) == pytest.approx((IDLE_S + 0.06, 1))


def test_the_runtime_and_an_export_follow(tmp_path):
    scenario = tiered(vehicles=6, duration_s=60, telemetry_age_s=0.2)
    model = untrained.foresight(scenario, sharpness=0.5)  # blunt, so that both routes are taken
    tasks, options, made = replay(scenario, model, 200)
    assert Client(model).options == ("edge", "metro")
    assert {(one.route, one.unit) for one in made} == {("edge", 0), ("metro", 0)}
    for name in ("delay_s", "utilisation_pct", "upload_share", "work_share", "recent_tasks"):
        seen = [[getattr(option, name) for option in one.options] for one in made]
        np.testing.assert_allclose(seen, options[name], atol=1e-9)
    chances = by_engine(scenario, model, tasks, options)
    np.testing.assert_allclose(by_runtime(made), chances, atol=1e-5)
    offramp.export(model, tmp_path / "model.onnx")
    exported = by_onnx(tmp_path / "model.onnx", tasks, options)
    np.testing.assert_allclose(exported["probabilities"], chances, atol=1e-5)

    model = untrained.predictor("dmnet", scenario, tasks, options)
    tasks, options, made = replay(scenario, model, 200)
    chances = by_engine(scenario, model, tasks, options)
    assert chances.mean(axis=0).min() > 0.1
    offramp.export(model, tmp_path / "dmnet.onnx")
    exported = by_onnx(tmp_path / "dmnet.onnx", tasks, options)
    assert by_runtime(made).tolist() == exported["probabilities"].tolist() == chances.tolist()


def test_a_broadcast_may_count_a_tiers_tasks_without_its_state():
    client = Client(untrained.foresight(tiered()))
    assert client.hear({"recent_tasks": {"metro": 1}})
    assert not client.counters["unknown_telemetry"]
    assert client.hear({"recent_tasks": {"metor": 1}})
    assert client.counters["unknown_telemetry"] == 1


def test_the_bound_follows():
    busy = {"vehicles": 16, "duration_s": 200, "app__upload_kb": 1, "app__download_kb": 1}
    # 16 GI arrive each second. The edge does 1 of them, and the tier 8.
    assert offramp.miss_bound_pct(tiered(**busy, options=["edge"])) == pytest.approx(93.6, abs=1)
    assert 35 < offramp.miss_bound_pct(tiered(**busy)) <= 100 * 7 / 16


def test_results_and_the_report_follow(tmp_path):
    study = offramp.compare(tiered(), ["metro", "edge"], seeds=2, out=tmp_path / "all", workers=1)
    assert [row["metro_pct"] for row in study.results] == [100, 0]
    assert offramp.load_comparison(tmp_path / "all").scenario.tiers == tiered().tiers
    assert "metro" in (tmp_path / "all/figures/routes.svg").read_text(encoding="utf-8")
    offramp.run(tiered(), "metro", out=tmp_path / "one")
    assert set(pl.read_parquet(tmp_path / "one/tasks.parquet")["route"]) == {"metro"}
    assert "metro 8 GIPS" in " ".join(str(offramp.check(tiered())).split())


def test_learned_policies_take_it_and_still_run_without_it():
    quick = METRO | {"servers": 8, "core_gips": 100, "link": {"bandwidth_mbps": 1000}}
    scenario = small_ring(load=2, tiers={"metro": quick}, options=["edge", "cloud-cell", "metro"])
    schedule = offramp.Schedule(rounds=0, episodes=4, tasks_per_episode=1000)
    policies = [
        training.load(training.train("foresight", [scenario], budget_tasks=1)),
        offramp.predictive_policy(offramp.train(scenario, settings={"load": 2}, schedule=schedule)),
    ]
    for policy in policies:
        assert offramp.run(scenario, policy)["metro_pct"] > 50
        assert "metro" in " ".join(offramp.run(small_ring(), policy)["warnings"])


def test_a_snapshot_shows_the_tiers_link():
    class Watching(Constant):
        tick_period_s = 4

        def tick(self, snapshot):
            rates_mbps.append(snapshot.tiers["metro"]["rate_mbps"])

    rates_mbps, slower = [], [{"kind": "bandwidth", "link": "metro", "factor": 0.5, "at_s": 5}]
    outcomes_of(tiered(changes=slower), Watching("metro"), at=[1, 9])
    assert rates_mbps[:3] == pytest.approx([40, 40, 20])


def test_check_tells_of_a_tier_that_is_far_or_unused():
    checked = offramp.check(tiered(tiers={"metro": METRO | {"access": "cell"}}, options=["edge"]))
    assert "Propagation to metro takes 205 ms" in " ".join(str(checked).split())
    assert "No task can go to the tier metro. Add it to options." in checked.warnings


def test_a_tier_is_never_mistaken_for_another_policy():
    with pytest.raises(offramp.InputError, match="both a tier and a built-in policy"):
        offramp.run(tiered(tiers={"nearest": METRO}, options=["edge", "nearest"]), "nearest")
    with pytest.raises(offramp.InputError, match="Did you mean 'metro'"):
        offramp.run(tiered(), "metor")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": ["metor"]}, "no route 'metor'. Did you mean 'metro'"),
        ({"tiers": {"missed": METRO}, "options": ["missed"]}, "has a meaning already"),
        ({"tiers": {"cloud-via-gsm": METRO}, "options": ["edge"]}, "has a meaning already"),
        ({"tiers": {"metro": METRO, "metor": {"servers": 3}}}, "unless you meant 'metro'"),
        ({"tiers": {"<b>": METRO}, "options": ["edge"]}, "needs a name"),
        ({"changes": [{"kind": "bandwidth", "link": "man", "factor": 2, "at_s": 1}]}, "no link"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(offramp.InputError, match=message):
        tiered(**settings)
