"""Offloading or not, shadow mode, rolling back, and what is counted and logged on the way."""

import math
import runpy
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from runtime import untrained
from worlds import plain

import offramp
from offramp.formats.logs.reader import LogOptions, read_logs
from offramp.learning.export.writer import export
from offramp.messages.errors import InputError
from offramp.models.file import read_model, write_model
from offramp.models.observation import Route
from offramp.runtime import Client

DEAF = {"observations": "client"}


def test_a_decision_gives_each_options_prediction():
    model = untrained.by_signal()
    decision = Client(model, fallback="local").choose(features={"sinr_db": 3})
    expected = model.routes["all"].predict(np.array([[3.0]]))
    assert decision.predicted_success["all"] == pytest.approx(expected.success.item())
    assert decision.predicted_delay_s["all"] == pytest.approx(expected.delay_s.item())
    assert math.isnan(decision.predicted_success["local"])


def test_foresight_predicts_its_own_risk_and_the_estimated_delay():
    client = Client(untrained.always(plain(**DEAF), Route.LOCAL))
    decision, blind = client.choose(without="edge"), client.choose(work_gi=-1)
    by_hand = {"edge": math.nan, "cloud-rsu": 0.525, "cloud-cell": 0.8, "local": 1.25}
    assert decision.predicted_delay_s == pytest.approx(by_hand, nan_ok=True)
    assert decision.predicted_success["local"] == 0.5
    assert np.isnan(list(blind.predicted_success.values())).all()


@pytest.mark.parametrize("min_success", [None, 0.1, 0.9])
def test_a_model_of_one_route_computes_on_board_when_that_is_unlikely(min_success):
    client = Client(untrained.by_signal(), fallback="local", min_success=min_success)
    made = [client.choose(features={"sinr_db": db}) for db in np.linspace(-10, 10, 40)]
    likely = [one.predicted_success["all"] >= (min_success or 0.5) for one in made]
    assert [one.option for one in made] == ["all" if yes else "local" for yes in likely]
    assert 0 < sum(likely) < 40
    assert client.choose().option == "local"  # it has no signal to go by
    assert client.choose(features={"sinr_db": -10}, without="local").option == "all"


def test_min_success_is_refused_where_it_means_nothing(model):
    with pytest.raises(InputError, match="needs a fallback"):
        Client(untrained.by_signal(), min_success=0.9)
    with pytest.raises(InputError, match="for predictors"):
        Client(model, fallback="local", min_success=0.9)
    with pytest.raises(InputError, match="Did you mean 'local'"):
        Client(untrained.by_signal(), fallback="locl")


def test_a_declined_task_ends_at_once_and_is_neither_safe_nor_explored(clock):
    world = plain(**DEAF, options=["edge", "decline"])
    client = Client(untrained.foresight(world), explore=1, clock=clock)
    assert client.choose().probabilities == {"edge": 1, "decline": 0}
    with client.choose(without="edge") as declined:
        assert (declined.option, declined.success) == ("decline", False)
    client.report(declined)
    assert client.counters == Counter(sent=2, missed=1, in_flight=1)

    client = Client(untrained.foresight(world), clock=clock)
    for _ in range(9):
        client.report(client.choose(without="decline"), failed=True)
    assert client.choose(work_gi=-1).option == "edge"


def test_in_shadow_mode_the_record_and_the_log_follow_the_program(clock, tmp_path):
    sure = untrained.always(plain(**DEAF), Route.LOCAL)
    with Client(sure, shadow=True, log=tmp_path / "log.csv", clock=clock) as client:
        client.choose()  # and never sent
        with client.choose() as first:
            first.took("edge", {"edge": 0.75, "cloud-cell": 0.25})
            assert [one.own_in_flight for one in client.choose().options] == [1, 0, 0, 0]
        with client.choose(work_gi=-1) as second:
            second.took("cloud-cell", 0.4)
            clock.now_s += 3
        with client.choose(upload_kb=5000) as third:
            third.took("edge")
    assert (first.proposed, first.option, first.unit) == ("local", "edge", 0)
    assert client.option_counters["edge"] == Counter(sent=2, on_time=2)
    assert client.option_counters["cloud-cell"] == Counter(sent=1, missed=1)
    assert client.option_counters["local"] == Counter()
    columns = "option proposed success probability probability_edge trouble outside_training"
    assert pl.read_csv(tmp_path / "log.csv").select(columns.split()).rows() == [
        ("edge", "local", 1, 0.75, 0.75, None, None),
        ("cloud-cell", "edge", 0, 0.4, None, "bad_requests", None),
        ("edge", "local", 1, 1, 1, None, "upload_kb"),
    ]


@pytest.mark.parametrize(
    ("told", "sent"),
    [
        (("mars",), 0),
        ((None,), 0),
        ((["edge"],), 0),
        (("edge", 0), 1),
        (("edge", 1.5), 1),
        (("edge", "half"), 1),
        (("edge", {"edge": 0.5}), 1),
        (("edge", {"local": 1}), 1),
        (("edge", {"edge": 0.5, "mars": 0.5}), 1),
    ],
)
def test_a_bad_word_of_what_was_taken_is_counted(model, told, sent):
    client = Client(model, shadow=True)
    (decision := client.choose()).took(*told)
    assert client.counters == Counter(bad_reports=1, sent=sent, in_flight=sent)
    assert math.isnan(decision.probabilities["edge"]) == bool(sent)


def test_a_task_is_sent_once(model):
    for shadow in (True, False):
        client = Client(model, shadow=shadow)
        decision = client.choose()
        decision.took("edge")
        decision.took("local")
        assert client.counters == Counter(sent=1, in_flight=1, bad_reports=2 - shadow)


def test_rolling_back_undoes_a_swap_with_its_tunings_and_the_log_names_each(model, tmp_path):
    new, tuned = (untrained.foresight(plain(**DEAF), seed) for seed in (1, 2))
    write_model(new, tmp_path / "renamed")
    with Client(model, log=tmp_path / "log.csv") as client:
        assert not client.roll_back()
        for change in (
            lambda: client.swap(tmp_path / "renamed"),
            lambda: client.swap(tuned, replacing=client.model),
            client.roll_back,
        ):
            assert change()
            client.report(client.choose())
        assert not client.roll_back()
    assert client.model is model
    assert client.counters["rollbacks"] == 1
    names = pl.read_csv(tmp_path / "log.csv")["model"].to_list()
    assert names == [read_model(tmp_path / "renamed").name, tuned.name, model.name]
    assert len({*names, new.name}) == 3


def test_what_a_log_says_of_other_options_is_no_feature(model, tmp_path):
    with Client(model, log=tmp_path / "log.csv") as client:
        for size in range(1, 9):
            client.report(client.choose(upload_kb=size))
    log = read_logs([tmp_path / "log.csv"], LogOptions())
    assert set(log.history.features) <= set(client._model.features)
    assert len(log.unused) < 15


def test_inputs_outside_training_are_named_and_counted(caplog):
    client = Client(untrained.by_signal())
    made = [client.choose(features={"sinr_db": db}) for db in (-11, 40, -40)]
    assert [list(one.outside_training) for one in made] == [[], ["sinr_db"], ["sinr_db"]]
    assert (client.counters["outside_training"], client.counters["safe_choices"]) == (2, 0)
    assert "sinr_db" in caplog.text


@pytest.mark.parametrize(
    ("message", "named"),
    [
        ({"vehicles": 7, "weather": "rain"}, "broadcast.weather"),
        ('{"vehicles": 7, "units": {"2": {"wlan": {"uplink": {"wait": 1}}}}}', "uplink.wait"),
        ({"vehicles": 7, "recent_tasks": {"drone": 3}}, "recent_tasks.drone"),
    ],
)
def test_an_unknown_key_is_named_and_voids_nothing(message, named, caplog):
    client = Client(untrained.foresight(plain()))
    assert client.hear(message)
    assert client.counters == Counter(unknown_telemetry=1)
    assert named in caplog.text
    assert client.choose().task.vehicles == 7
    assert not client.hear({"vehicles": -1, "weather": "rain"})


@pytest.mark.parametrize(
    ("place", "value", "named"),
    [
        ("topology.plans.drone", [], "the option 'drone'"),
        ("topology.resources.cloud.turbo", True, "topology.resources.cloud.turbo"),
        ("topology.resources.cloud.discipline", 9, "cloud.discipline = 9"),
        ("tilt_deg", [0, 5], "tilt_deg"),
    ],
)
def test_a_layout_with_anything_unknown_is_refused_by_name(place, value, named, model, tmp_path):
    table = metadata = deepcopy(model.metadata)
    *parents, key = "layout", *place.split(".")
    for parent in parents:
        table = table[parent]
    table[key] = value
    for load in (Client, Client(model).swap, lambda new: export(new, tmp_path / "model.onnx")):
        with pytest.raises(InputError, match=f"does not offer: .*{named}"):
            load(replace(model, metadata=metadata))


def test_on_unseen_5g_drives_a_local_fallback_beats_always_and_never(public_data, tmp_path):
    replay = runpy.run_path(Path(__file__).parents[2] / "examples/5g/replay.py")["replay"]
    logs, options = public_data / "5g-delay", LogOptions(deadline_s=0.1)
    offramp.train(logs / "train.csv", options=options, params={"max_checks": 5}, out=tmp_path / "m")
    rural = pl.read_csv(logs / "test.csv").filter(area="rural")
    rural.write_csv(tmp_path / "rural.csv")
    found = dict(replay(tmp_path / "rural.csv", [tmp_path / "m"], repeats=1))
    always, never, ours = (found[name] for name in ("Always offload", "Never offload", "dmnet (m)"))
    assert always["missed"] == pytest.approx(100 * (rural["delay_s"] > 0.1).mean())
    assert ours["missed"] < 0.7 * always["missed"] < never["missed"]
    assert 0 < ours["on_board"] < 40


def test_a_model_that_may_use_other_vehicles_is_refused_by_name():
    world = offramp.load_scenario("highway", {"options": ["edge", "v2v"]})
    with pytest.raises(InputError, match="does not offer: the option 'v2v'"):
        Client(untrained.foresight(world))
