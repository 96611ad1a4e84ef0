"""What goes wrong for users of other simulators, tried through the public API.

The pitfalls of traces and sites are in formats/test_importing.py, and of resets in test_gym.py.
"""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import offramp
from offramp import InputError
from offramp.scenario.loader import PRESETS

SMALL = {"vehicles": 300, "duration_s": 40, "warmup_s": 20}
MINE = """
from offramp import Policy

class Stubborn(Policy):
    def choose(self, task, options):
        return 1
"""


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    folder = tmp_path / "my first study"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


def test_a_misspelt_key_suggests_the_nearest(empty_folder):
    text = PRESETS["ring"].read_text().replace("deadline_s = 0.5", "dedline_s = 0.5")
    Path("typo.toml").write_text(text)
    with pytest.raises(InputError, match=r"unknown key 'dedline_s'\. Did you mean 'deadline_s'"):
        offramp.check("typo.toml")


@pytest.mark.parametrize(("deadline_s", "late_pct"), [(2.01, 0), (1.99, 100)])
def test_a_second_of_transfer_and_one_of_work_take_two(empty_folder, deadline_s, late_pct):
    # At 99 m of 100 the edge takes the task. At 101 m it has no option, and is dropped.
    Path("cars.csv").write_text("id,t,x_m,y_m\nin,0,99,0\nin,9,99,0\nout,0,101,0\nout,9,101,0\n")
    Path("sites.csv").write_text("x,y\n0,0\n")
    rows = "".join(f"1,{car},1250,0,10,{deadline_s}\n" for car in ("in", "out"))
    Path("tasks.csv").write_text("t,vehicle,upload_kb,download_kb,work_gi,deadline_s\n" + rows)
    offramp.import_trace("cars.csv", "a.toml", rsus="sites.csv", range_m=100, tasks="tasks.csv")
    result = offramp.run("a.toml", "edge", settings={"options": ["edge"]})
    assert (result["transmission_s"], result["computation_s"], result["delay_s"]) == (1, 1, 2)
    assert result["dropped_no_coverage_pct"] == 50
    assert result["missed_pct"] == 50 + late_pct / 2


def test_the_same_seed_repeats_and_another_differs():
    def delays(seed):
        return offramp.run("ring-congested", "random", settings=SMALL, seed=seed)["delay_counts"]

    assert delays(1) == delays(1) != delays(2)


def test_intervals_come_from_the_runs_and_match_scipy():
    runs = [offramp.run("ring-congested", "random", settings=SMALL, seed=n) for n in range(4)]
    missed = [run["missed_pct"] for run in runs]
    [row] = offramp.compare(
        "ring-congested", ["random"], settings=SMALL, seeds=4, workers=1
    ).results
    expected = stats.t.interval(0.95, 3, np.mean(missed), stats.sem(missed))
    assert row["missed_ci"] == pytest.approx(expected)


def test_collect_train_and_evaluate_from_an_empty_folder(empty_folder):
    busy = SMALL | {"vehicles": 1000}
    offramp.collect("ring-congested", settings=busy, episodes=2, out="history.parquet")
    offramp.train(["history.parquet"], model="svm", out="my model.safetensors")
    learned, chance = (
        offramp.run("ring-congested", policy, settings=busy)["missed_pct"]
        for policy in ("my model.safetensors", "random")
    )
    assert learned < chance


def test_a_policy_that_keeps_to_one_route_shows_beside_the_constant_one(empty_folder):
    Path("mine.py").write_text(MINE)
    policies = ["mine.py:Stubborn", "cloud-rsu", "random"]
    study = offramp.compare("ring-congested", policies, settings=SMALL, seeds=2, workers=2, out="r")
    stubborn, constant, chance = study.results
    assert stubborn["cloud_rsu_pct"] == constant["cloud_rsu_pct"] == 100
    assert stubborn["missed_ci"] == constant["missed_ci"]
    assert chance["cloud_rsu_pct"] == pytest.approx(100 / 3, abs=5)
    assert "Stubborn" in Path("r/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_says_whose_its_values_are(preset):
    header = PRESETS[preset].read_text(encoding="utf-8").partition("format_version")[0]
    assert re.search(r"\bours\b", header)
    assert re.search(r"EdgeCloudSim|paper|3GPP|WATERS", header)
