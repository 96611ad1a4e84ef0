"""Files as each format version wrote them. They are never rewritten, and must always open."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import offramp
from offramp.engine.wiring import layout_of
from offramp.models.layout import Layout
from offramp.report.comparison_page import comparison_page
from offramp.runtime import Client

VERSION_1, VERSION_2 = (Path(__file__).with_name(number) for number in "12")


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
        sum(offramp.run(scenario, policy, seed=seed)["missed_pct"] for seed in range(5))
        for policy in (VERSION_1 / f"{kind}.safetensors", "random")
    )
    assert model < chance


def test_a_first_formats_layout_shows_a_client_what_todays_does():
    stored = Client(VERSION_1 / "foresight.safetensors")
    layout = layout_of(offramp.load_scenario(VERSION_1 / "road.toml")).to_json()
    todays = Client(replace(stored.model, metadata={**stored.model.metadata, "layout": layout}))
    busy = {"uplink": {"wait_s": 0.1, "share": 0.5}}
    unit = {"wlan": busy, "servers": {"utilisation_pct": 40, "tasks_per_server": 3}}
    told = {"vehicles": 8, "recent_tasks": {}, "edge": {}, "cloud": {}, "units": {0: unit}}
    seen = []
    for client in (stored, todays):
        assert client.hear(told | {"wan": busy, "cell": busy})
        decision = client.choose("infotainment")
        seen.append((decision.trouble, decision.probabilities, [*map(vars, decision.options)]))
    np.testing.assert_equal(*seen)
    assert seen[0][0] is None


def test_a_second_formats_layout_is_its_scenarios():
    scenario = offramp.load_scenario(VERSION_2 / "tiers.toml")
    model = Client(VERSION_2 / "foresight.safetensors").model
    assert Layout.from_json(model.metadata["layout"]) == layout_of(scenario)
    assert offramp.run(scenario, VERSION_2 / "foresight.safetensors")["metro_pct"] > 0


def test_results(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "copy") / "results"
    study = offramp.load_comparison(folder)
    assert (study.policies, study.seeds) == (["random", "least-delay"], [0, 1])
    assert [row["load"] for row in study.results] == [1, 1, 2, 2]
    assert "Replay" in offramp.write_report(folder).read_text(encoding="utf-8")


def test_results_with_watched_runs():
    study = offramp.load_comparison(VERSION_2 / "results")
    why = next(part for part in comparison_page(study).parts if part.heading.startswith("Why"))
    assert why.tables["bottlenecks"].row(0)[:3] == ("edge", "radio uplink: down", 100)


@pytest.mark.parametrize(
    ("file", "chances"),
    [
        ("1/foresight", [8.544793e-22, 1.1817556e-06, 0.9999988]),
        ("2/foresight", [1.0267362e-141, 9.044596e-107, 0, 1]),
        ("2/foresight-ring", [2.6494509e-17, 1.0, 6.8143851e-28]),  # with more inputs
    ],
)
def test_a_foresight_keeps_its_decisions(file, chances):
    """The chances are those that the version which wrote each file gave."""
    busy = {"uplink": {"wait_s": 0.1, "share": 0.5}, "downlink": {"wait_s": 0.02, "share": 1.2}}
    servers = {"utilisation_pct": 40, "tasks_per_server": 3, "work_share": 0.7}
    told = {"vehicles": 8, "recent_tasks": {"edge": 3}, "edge": servers, "cloud": servers}
    told |= dict.fromkeys(["wan", "cell", "backhaul"], busy)
    told["units"] = {0: {"wlan": busy, "servers": servers}}
    told["tiers"] = {"metro": {"link": busy, "servers": servers}}
    client = Client(Path(__file__).parent / f"{file}.safetensors", clock=lambda: 0.0)
    assert client.hear(told)
    given = client.choose("traffic_management").probabilities
    np.testing.assert_allclose([*given.values()], chances, rtol=1e-5, atol=1e-300)
