"""Bernoulli and periodic arrivals, slots, and quantities that are drawn."""

import math
import pickle
import re

import numpy as np
import pytest
from worlds import on_trace, plain

import offramp
from offramp.engine.replication import Replication
from offramp.messages.errors import InputError
from offramp.policies.rollouts import cut_episodes
from offramp.scenario.loader import load_scenario
from offramp.scenario.writer import scenario_toml
from offramp.workload.requests import BLOCK_S

BERNOULLI, PERIODIC = {"kind": "bernoulli"}, {"kind": "periodic"}
DRAWN = {
    "app__upload_kb": {"between": [250, 625]},
    "app__download_kb": {"exponential": 10},
    "app__work_gi": None,
    "app__cycles_per_bit": {"one_of": [200, 400]},
    "app__deadline_s": {"between": [1, 3]},
}


def tasks_of(scenario, seed=0):
    workload = Replication(scenario, seed).workload
    blocks = [workload.block(n) for n in range(math.ceil(scenario.duration_s / BLOCK_S))]
    for number, block in enumerate(blocks):
        assert ((number * BLOCK_S <= block.time_s) & (block.time_s < (number + 1) * BLOCK_S)).all()
    tasks = np.concatenate(blocks).view(np.recarray)
    assert (np.diff(tasks.time_s) >= 0).all()
    return tasks[tasks.time_s < scenario.duration_s]


def table(folder, text):
    (folder / "tasks.csv").write_text(text)
    return {"kind": "table", "file": folder / "tasks.csv"}


def test_periodic_tasks_follow_the_start_and_a_surge():
    scenario = plain(
        workload=PERIODIC | {"earliest_start_s": 2, "latest_start_s": 2},
        app__interval_s=12,
        load=2,
        duration_s=40,
        changes=[{"kind": "surge", "factor": 3, "at_s": 17, "until_s": 22}],
    )
    # Half a period is left at 17 s, which then takes 1 s. The surge ends on a tick.
    assert tasks_of(scenario).time_s.tolist() == pytest.approx([2, 8, 14, 18, 20, 22, 28, 34])


@pytest.mark.parametrize("workload", [PERIODIC, BERNOULLI])
def test_a_pause_begins_as_the_active_time_ends(workload):
    times = {"app__interval_s": 0.1, "app__active_s": 0.3, "app__idle_s": 0.4, "duration_s": 1.5}
    tasks = tasks_of(plain(workload=workload, slot_s=0.1, **times))
    assert tasks.time_s.tolist() == [k * 0.1 for k in (0, 1, 2, 7, 8, 9, 14)]


def test_staggered_vehicles_keep_their_period():
    tasks = tasks_of(plain(workload=PERIODIC | {"staggered": True}, vehicles=200, duration_s=45))
    time_s = tasks.time_s[np.argsort(tasks.vehicle, kind="stable")].reshape(200, 45)
    np.testing.assert_allclose(np.diff(time_s), 1)
    assert np.histogram(time_s[:, 0], 4, (0, 1))[0].min() > 30


@pytest.mark.parametrize("slot_s", [0.1, 0.3, 0.07, 1 / 3, 7, 45])
@pytest.mark.parametrize("workload", [PERIODIC, BERNOULLI])
def test_one_task_a_slot_fills_every_slot_once(workload, slot_s):
    slots = math.ceil(130 / slot_s)
    times = {"slot_s": slot_s, "app__interval_s": slot_s, "duration_s": round(slots * slot_s, 9)}
    tasks = tasks_of(plain(workload=workload, vehicles=2, app__deadline_s=45, **times))
    assert tasks.time_s.tolist() == [k * slot_s for k in range(slots) for _ in range(2)]
    assert tasks.vehicle.tolist() == slots * [0, 1]


@pytest.mark.parametrize("load", [0.3, 3, 23])
def test_bernoulli_counts_have_the_binomial_mean_and_variance(load):
    tasks = tasks_of(plain(workload=BERNOULLI, slot_s=0.1, vehicles=50, load=load, duration_s=100))
    counts = np.zeros((1000, 50))
    np.add.at(counts, (np.rint(tasks.time_s * 10).astype(int), tasks.vehicle), 1)
    sure, chance = divmod(load / 10, 1)
    assert set(counts.flat) == {sure, sure + 1}
    assert counts.mean() == pytest.approx(load / 10, abs=4 * math.sqrt(chance / counts.size))
    assert counts.sum(axis=1).var() == pytest.approx(50 * chance * (1 - chance), rel=0.2)


def test_a_surge_changes_the_chance_from_its_first_slot():
    surge = {"kind": "surge", "factor": 2, "at_s": 0.9, "until_s": 1.5}
    times = {"slot_s": 0.3, "app__interval_s": 0.3, "duration_s": 1.8}
    tasks = tasks_of(plain(workload=BERNOULLI, changes=[surge], **times))
    assert tasks.time_s.tolist() == [k * 0.3 for k in (0, 1, 2, 3, 3, 4, 4, 5)]


@pytest.mark.parametrize("workload", [PERIODIC, BERNOULLI])
def test_only_vehicles_on_the_road_send(tmp_path, workload):
    paths = {"early": {0: 0, 1: 0, 2: 0}, "late": dict.fromkeys(range(21, 25), 0)}
    tasks = tasks_of(on_trace(tmp_path, paths, [0], workload=workload, slot_s=1))
    assert tasks[["time_s", "vehicle"]].tolist() == [(0, 0), (1, 0), (21, 1), (22, 1), (23, 1)]


@pytest.mark.parametrize("slot_s", [0.1, 0.07, 3, 45])
def test_slots_move_poisson_tasks_and_lose_none(slot_s):
    world = {"vehicles": 40, "duration_s": 315, "app__deadline_s": 45}
    free, slotted = tasks_of(plain(**world)), tasks_of(plain(**world, slot_s=slot_s))
    assert slotted.work_gi.tolist() == free.work_gi.tolist()
    assert slotted.time_s.tolist() == (np.floor(free.time_s / slot_s) * slot_s).tolist()


def test_a_listed_time_on_a_slots_edge_stays_in_that_slot(tmp_path):
    listed = table(tmp_path, "time_s\n0.3\n0.39\n19.99\n19.99999999999\n20.0\n")
    tasks = tasks_of(plain(workload=listed, slot_s=0.1, duration_s=30))
    assert tasks.time_s.tolist() == [k * 0.1 for k in (3, 3, 199, 200, 200)]


def test_training_episodes_keep_to_the_slots():
    scenario = plain(workload=BERNOULLI, slot_s=0.07, vehicles=50, duration_s=200)
    for episode in cut_episodes(scenario, 0, 3):
        time_s = episode.requests.time_s
        assert len(time_s) > 1000
        assert time_s.tolist() == (np.rint(time_s / 0.07) * 0.07).tolist()


@pytest.mark.parametrize("kind", ["poisson", "bernoulli", "periodic"])
def test_quantities_are_drawn_and_work_follows_the_bits(kind):
    scenario = plain(workload={"kind": kind}, slot_s=0.1, vehicles=500, **DRAWN)
    tasks = tasks_of(scenario)
    assert np.percentile(tasks.upload_kb, [0, 20, 100]) == pytest.approx([250, 325, 625], rel=0.02)
    assert [tasks.download_kb.mean(), tasks.download_kb.std()] == pytest.approx([10, 10], rel=0.05)
    assert np.percentile(tasks.deadline_s, [0, 100]) == pytest.approx([1, 3], rel=0.01)
    assert set((tasks.work_gi * 1e9 / (tasks.upload_kb * 8000)).round(6)) == {200, 400}
    assert scenario.applications["only"].work_gi == pytest.approx(1.05)  # 3.5 Mbit at 300 a bit


def test_a_table_keeps_its_cells_and_draws_its_blanks(tmp_path):
    listed = table(tmp_path, "time_s,upload_kb,work_gi\n1,125,\n2,,7\n")
    first, second = tasks_of(plain(workload=listed, **DRAWN | {"app__cycles_per_bit": 297}))
    assert (first.upload_kb, first.work_gi, second.work_gi) == (125, pytest.approx(0.297), 7)
    assert 250 < second.upload_kb < 625
    assert second.upload_kb != 437.5


def test_a_crowd_enlarges_the_work_with_the_bits():
    changed = {"duration_s": 30, "warmup_s": 0}
    name = next(iter(load_scenario("crossing").applications))
    changed |= {f"applications.{name}.work_gi": None, f"applications.{name}.cycles_per_bit": 125}
    tasks = tasks_of(load_scenario("crossing", changed))
    assert np.ptp(tasks.upload_kb) > 0
    np.testing.assert_allclose(tasks.work_gi, tasks.upload_kb / 1000)


def test_distributions_survive_a_file_a_setting_and_a_pickle(tmp_path):
    scenario = plain(**DRAWN)
    (tmp_path / "world.toml").write_text(scenario_toml(scenario, tmp_path))
    assert load_scenario(tmp_path / "world.toml") == scenario
    assert load_scenario(scenario, {"load": 1}) == pickle.loads(pickle.dumps(scenario)) == scenario
    assert scenario != plain(**DRAWN | {"app__deadline_s": 2})
    wider = load_scenario(scenario, {"applications.only.upload_kb.between.1": 1000})
    assert wider.applications["only"].work_gi == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"app__upload_kb": [1, 2]}, "only.upload_kb], a list could be a range or a set"),
        ({"app__upload_kb": {"between": [2, 1]}}, "Swap them"),
        ({"app__upload_kb": {"normal": 2}}, "is no distribution"),
        ({"app__upload_kb": {"one_of": []}}, "is no distribution"),
        ({"app__deadline_s": {"between": [0, 1]}}, "deadline_s is 0: it should be greater"),
        ({"app__cycles_per_bit": 100}, "Keep one"),
        ({"app__work_gi": None}, "work_gi is missing"),
        ({"workload": BERNOULLI}, "Set slot_s"),
        ({"workload": PERIODIC, "app__interval_s": None}, "interval_s is missing"),
        ({"workload": PERIODIC, "app__interval_s": 1e-6}, "Lower load"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        offramp.check(plain(**settings))
