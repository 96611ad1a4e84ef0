"""Files as each format version wrote them. They are never rewritten, and must always open."""

import shutil
from pathlib import Path

import pytest

import offramp

VERSION_1 = Path(__file__).with_name("1")


def test_a_scenario_and_its_trace():
    scenario = offramp.load_scenario(VERSION_1 / "road.toml")
    trace = offramp.read_trace(scenario.mobility.file)
    assert (scenario.duration_s, scenario.rsus.range_m, len(scenario.applications)) == (30, 120, 3)
    assert trace.vehicles.ids == tuple(f"car{number}" for number in range(8))
    assert trace.vehicles.x_m[:3].tolist() == [0, 5, 10]


@pytest.mark.parametrize("kind", ["foresight", "dmnet"])
def test_a_model_still_beats_chance(kind):
    scenario = offramp.load_scenario(VERSION_1 / "road.toml", {"load": 20})
    model, chance = (
        offramp.run(scenario, p) for p in (VERSION_1 / f"{kind}.safetensors", "random")
    )
    assert model["missed_pct"] < chance["missed_pct"]


def test_results(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "copy") / "results"
    study = offramp.load_comparison(folder)
    assert (study.policies, study.seeds) == (["random", "least-delay"], [0, 1])
    assert [row["load"] for row in study.results] == [1, 1, 2, 2]
    assert "Replay" in offramp.write_report(folder).read_text(encoding="utf-8")
