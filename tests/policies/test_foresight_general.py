"""foresight without training, and what it does with the options and actions that it is offered."""

from dataclasses import replace

import numpy as np
import pytest
from worlds import assert_same, outcomes_of, plain, small_ring

import offramp
from offramp.engine.wiring import layout_of, topology_of
from offramp.models.capacities import nominal_routes, total_tasks_per_s
from offramp.models.file import read_model
from offramp.models.observation import Fate
from offramp.policies.foresight import pretraining
from offramp.policies.foresight.frozen import Frozen
from offramp.policies.foresight.general import FILE, TRAITS, general_network, traits, typical
from offramp.policies.foresight.live import General
from offramp.policies.foresight.search import TERMS, costs_of, moved
from offramp.policies.foresight.training import load
from offramp.policies.foresight.worlds import KINDS, random_world
from offramp.runtime import Client

ROUTES = ["edge", "cloud-rsu", "cloud-cell"]


def test_capacities_by_hand():
    """The radio takes 10 tasks a second and the edge 1, which leaves the cloud's 10 to limit."""
    topology, sizes = topology_of(plain()), (100, 50, 1)
    nominal = nominal_routes(topology, sizes)
    assert nominal["cloud-rsu"] == pytest.approx((0.1, 0.1, 0.001 + 0.0005, 0.1, 0.1, 0))
    assert nominal["local"] == (0, 0, 0, 1.25, 0, 0)
    assert total_tasks_per_s(topology, sizes) == pytest.approx(1 + 9 + 1)


def test_a_world_with_more_data_and_work_on_quicker_machines_looks_the_same():
    def described(factor):
        links = {"wlan": 8, "wan": 16, "cell": 4}
        world = plain(
            **{f"links__{name}__bandwidth_mbps": factor * mbps for name, mbps in links.items()},
            app__upload_kb=100 * factor,
            app__download_kb=50 * factor,
            app__work_gi=factor,
            edge__core_gips=factor,
            cloud__core_gips=10 * factor,
            onboard__core_gips=0.8 * factor,
        )
        return traits(world, layout := layout_of(world), typical(world, layout))

    np.testing.assert_allclose(described(1), described(7), atol=1e-12)


def test_the_shipped_matrix_is_for_todays_traits_and_terms():
    metadata = read_model(FILE).metadata
    assert metadata["traits"] == list(TRAITS)
    assert metadata["terms"] == [list(term) for term in TERMS]


def test_random_worlds_are_valid_and_of_every_kind():
    rng = np.random.default_rng(0)
    assert {offramp.load_scenario(random_world(rng)).name for _ in range(150)} == set(KINDS)


def test_learning_over_worlds_lowers_their_cost(monkeypatch):
    monkeypatch.setattr("offramp.policies.foresight.worlds.KINDS", {"plain": 1.0})
    worlds = [pretraining.loaded_world(number) for number in range(4)]

    def cost(mapping):
        moves = (mapping.features(w.traits) @ mapping.matrix * w.columns for w in worlds)
        networks = [moved(w.first, w.routes, m) for w, m in zip(worlds, moves, strict=True)]
        costs = costs_of(zip(networks, (world.episodes[0] for world in worlds), strict=True))
        return np.log(costs + np.array([world.small_cost for world in worlds])).mean()

    first = pretraining.first_mapping(worlds, np.random.default_rng(0))
    assert cost(pretraining.learn(first, worlds, 200, np.random.default_rng(0))[0]) < cost(first)


@pytest.mark.parametrize("settings", [{}, {"telemetry_age_s": 0.3}])
def test_it_misses_far_fewer_than_least_delay_without_training(settings):
    settings = {
        "vehicles": 1800,
        "duration_s": 80,
        "warmup_s": 30,
        "links.model": "queue",
    } | settings
    ours, rule = (
        offramp.run("ring-congested", policy, settings=settings | {"load": 1.4})["missed_pct"]
        for policy in ("foresight-general", "least-delay")
    )
    assert ours < rule / 2
    assert rule > 2


def test_it_gives_up_tasks_under_overload_and_not_otherwise():
    def fates(load, *more):
        world = small_ring(load=load, options=[*ROUTES, *more], links__model="queue")
        return outcomes_of(world, General()).fate

    assert (fates(0.2, "decline") == Fate.DECLINED).mean() < 0.01
    assert (fates(2, "decline") == Fate.DECLINED).mean() > 0.1
    assert (fates(2, "decline") == Fate.ON_TIME).mean() > (fates(2) == Fate.ON_TIME).mean()


def test_it_splits_a_task_that_no_one_place_could_finish():
    slow = {"options": ["edge", "local"], "app__deadline_s": 0.9, "app__interval_s": 5}
    slow |= {"workload": {"kind": "periodic"}}
    assert (outcomes_of(plain(**slow), General()).fate != Fate.ON_TIME).all()
    split = outcomes_of(plain(**slow, actions={"fraction": [0, 1]}), General())
    assert (split.fate == Fate.ON_TIME).all()


def test_it_slows_the_processor_to_save_energy_only_as_far_as_the_deadline_allows():
    world = plain(
        options=["local"],
        app__deadline_s=4,
        app__interval_s=5,
        workload={"kind": "periodic"},
        actions={"cpu_gips": [0.05, 0.8]},
        objective={"missed": 1, "energy_j": 0.05},
    )
    ours = outcomes_of(world, General())
    nominal = outcomes_of(world, Frozen(replace(general_network(world), acts=False)))
    assert (ours.fate == Fate.ON_TIME).all()
    assert ours.energy_j.mean() < 0.6 * nominal.energy_j.mean()


def test_its_file_for_a_scenario_decides_the_same_and_runs_on_a_vehicle():
    world = small_ring()
    model = offramp.train(world, "foresight-general", settings={"load": 1})
    assert model.metadata["simulated_tasks"] == 0
    ours, stored = (outcomes_of(world, policy) for policy in (General(), load(model)))
    assert_same(ours[:500], stored[:500])
    assert Client(model).options == tuple(ROUTES)


def test_the_runtime_refuses_a_model_that_chooses_actions():
    world = plain(actions={"cpu_gips": [0.1, 0.8]})
    with pytest.raises(offramp.InputError, match=r"chooses \[actions\]"):
        Client(offramp.train(world, "foresight-general", settings={"load": 1}))
