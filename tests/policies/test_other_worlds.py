"""A model in a world that it was not trained for is refused, or says how the world differs."""

from pathlib import Path

import pytest
from worlds import plain

import offramp
from offramp.assignment import training
from offramp.models.file import write_model
from offramp.policies.catalogue import factory_for, family_of
from offramp.policies.predictors.episodes import Schedule

STORED = Path(__file__).parents[1] / "stored" / "1"
HOME = plain(vehicles=10, options=["edge", "cloud-cell"])


def trained(kind, folder, scenario, key, values):
    if kind == "foresight":
        scenarios = [offramp.load_scenario(scenario, {key: value}) for value in values]
        model = family_of(kind).train(kind, scenarios, budget_tasks=1)
        write_model(model, folder / kind)
    else:
        schedule = Schedule(rounds=0, episodes=4)
        offramp.train(scenario, kind, vary={key: values}, schedule=schedule, out=folder / kind)
    return folder / kind


@pytest.fixture(scope="module", params=["foresight", "svm"])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return trained(request.param, folder, HOME, "links.cell.bandwidth_mbps", [2, 8])


def cautions(model, home, settings):
    scenario = offramp.load_scenario(home, settings)
    return factory_for(model, [scenario]).build().cautions(scenario)


@pytest.mark.parametrize("mbps", [2, 4, 8])
def test_nothing_is_said_within_the_range_of_training(model, mbps):
    assert cautions(model, HOME, {"links.cell.bandwidth_mbps": mbps}) == []


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"links.cell.bandwidth_mbps": 20}, "links.cell.bandwidth_mbps is 20 (trained on 2 to 8)."),
        ({"edge.servers": 3}, "other servers: edge GIPS for each unit is 3 (trained on 1)."),
        ({"cloud.core_gips": 5}, "other servers: cloud.core_gips is 5 (trained on 10)."),
        ({"telemetry_age_s": 1}, "other telemetry"),
        ({"load": 3}, "other tasks: load is 3 (trained on 1)."),
        ({"options": ["edge", "cloud-cell", "local"]}, " local"),
        ({"options": ["edge"]}, "trained with cloud-cell, which this scenario lacks."),
    ],
)
def test_a_difference_is_named(model, settings, said):
    [caution] = cautions(model, HOME, settings)
    assert said in caution


@pytest.mark.parametrize(
    ("settings", "said"),
    [({"observations": "client"}, '"client"'), ({"options": ["local"]}, "knows the routes")],
)
def test_what_cannot_work_is_refused(model, settings, said):
    with pytest.raises(offramp.UnfitError, match=said):
        offramp.run(HOME, model, settings=settings)


@pytest.mark.parametrize("kind", ["foresight", "svm"])
def test_a_model_runs_under_the_observations_that_it_met(kind, tmp_path):
    (tmp_path / "mixed").mkdir()
    mixed = trained(kind, tmp_path / "mixed", HOME, "observations", ["broadcast", "client"])
    assert cautions(mixed, HOME, {"observations": "client"}) == []
    with pytest.raises(offramp.UnfitError, match='"broadcast"'):
        offramp.run(HOME, trained(kind, tmp_path, HOME, "observations", ["client"]))


@pytest.mark.parametrize("kind", ["foresight", "dmnet"])
def test_a_file_of_the_first_format_is_judged_by_its_layout(kind):
    model, road = STORED / f"{kind}.safetensors", STORED / "road.toml"
    assert "cloud.core_gips is 1 " in " ".join(cautions(model, road, {"cloud.core_gips": 1}))
    with pytest.raises(offramp.UnfitError, match='"client"'):
        offramp.run(road, model, settings={"observations": "client"})


def test_an_assigning_network_knows_its_units(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_ROUNDS", 0)
    home, model = offramp.load_scenario("crossing", {"duration_s": 1}), tmp_path / "dqn"
    write_model(family_of("dqn").train("dqn", [home]), model)
    sites = [site.model_dump() for site in home.sites]
    assert cautions(model, home, {"telemetry_age_s": 1}) == []
    assert "other units" in cautions(model, home, {"rsus.sites": sites[::-1]})[0]
    assert "edge.core_gips is 9 " in cautions(model, home, {"edge.core_gips": 9})[0]
    assert "never takes local" in cautions(model, home, {"options": ["edge", "local"]})[0]
