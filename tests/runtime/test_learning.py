"""Learning from what a client met: through its log, and in the background."""

import os
import random
import subprocess
import sys
import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from runtime import untrained
from worlds import plain

import offramp
from offramp.formats.logs.reader import LogOptions, read_logs
from offramp.messages.errors import InputError
from offramp.models.file import write_model
from offramp.models.layout import Layout
from offramp.models.observation import Route
from offramp.models.predictor import Predictor
from offramp.policies.foresight.simulator_tuner import SimulatorTuner
from offramp.runtime import Client, Log, log
from offramp.runtime.refit import refit

TWO_WAYS = {"observations": "client", "options": ["edge", "cloud-cell"]}


def drive(client, clock, count, delay_of, **task):
    """One task at a time, of varying size. `delay_of` gives None for a task that fails."""
    sizes, made = random.Random(count), []
    for _ in range(count):
        made.append(client.choose(upload_kb=sizes.uniform(10, 200), **task))
        delay_s = delay_of(made[-1])
        clock.now_s += 30  # so that no outcome sways the next choice
        client.report(made[-1], failed=delay_s is None, delay_s=delay_s)
    return made


def edge_fails_large_tasks(decision):
    if decision.route != "edge":
        return 1.0
    return None if decision.task.upload_kb > 100 else 0.2


def preferred(model):
    return [Client(model).choose(upload_kb=size, **OTHER_SIZES).option for size in (30, 180)]


OTHER_SIZES = {"download_kb": 50, "work_gi": 1, "deadline_s": 2}


def test_a_log_trains_a_better_model_as_it_is(clock, tmp_path):
    path, naive = tmp_path / "my log.csv", untrained.always(plain(**TWO_WAYS), Route.EDGE)
    draw = random.Random(0).random
    with Client(naive, explore=0.5, log=path, clock=clock, draw=draw) as client:
        made = drive(client, clock, 600, edge_fails_large_tasks)
    table = pl.read_csv(path)
    assert table["option"].to_list() == [decision.option for decision in made]
    assert table["delay_s"].null_count() == client.counters["missed"] > 100
    assert dict(table.select("option", pl.col("probability").round(9)).unique().rows()) == {
        "edge": 0.75,
        "cloud-cell": 0.25,
    }
    trained = offramp.train(path, "svm", params={"landmarks": 30}, out=tmp_path / "model")
    assert not [name for name in trained.features if "probability" in name]
    assert preferred(naive) == ["edge", "edge"]
    assert preferred(tmp_path / "model") == ["edge", "cloud-cell"]
    client.swap(tmp_path / "model")  # and takes over the layout, so the sizes are known
    assert client.choose(upload_kb=180).probabilities == {"edge": 0.25, "cloud-cell": 0.75}


def own_features_model(kind="dmnet", features=("signal", "road=urban", "queue", "upload_kb")):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 4)).astype("f4") * [1, 1, 1, 50] + [0, 0, 0, 100]
    values[::9, 2] = np.nan
    routes = {
        name: untrained.route_model(kind, features, values, rng) for name in ("edge", "modem")
    }
    return Predictor(kind, features, routes, {"deadline_s": 2.0})


def test_a_model_from_a_log_takes_the_callers_features(tmp_path):
    known = {"signal": {"edge": -1, "modem": 2}, "road": "Urban"}
    with (
        Log(tmp_path / "log.csv", features=["battery_pct"]) as shared,
        Client(own_features_model(), log=shared) as client,
    ):
        with client.choose(
            upload_kb=5, features=known | {"battery_pct": 80}, without="edge"
        ) as one:
            assert one.trouble is None  # the queue had gaps in training too
            known["signal"]["modem"] = 7
        for signal in (None, np.nan, np.inf, "strong"):
            blind = client.choose(upload_kb=5, features=known | {"signal": signal})
            assert blind.trouble == "missing_telemetry"
    history = read_logs([tmp_path / "log.csv"], LogOptions()).history
    assert dict(zip(history.features, history.values[0], strict=True)) == {
        "deadline_s": 2,
        "signal": 2,
        "road=urban": 1,
        "upload_kb": 5,
        "battery_pct": 80,
    }


@pytest.mark.parametrize("spoil", [lambda text: text + "1798745,ed", str.rstrip])
def test_a_log_is_appended_to_after_a_torn_or_unended_row(spoil, model, tmp_path):
    path = tmp_path / "log.csv"
    with Client(model, log=path) as client:
        client.report(client.choose())
    path.write_text(spoil(path.read_text()))
    with Client(model, log=path) as client:
        client.report(client.choose(), failed=True)
    assert pl.read_csv(path)["success"].to_list() == [1, 0]


def test_a_layout_is_not_lent_to_a_model_of_other_routes(model):
    with pytest.raises(InputError, match="edge, modem"):
        Client(model).swap(own_features_model())


def test_a_log_never_writes_into_another_file(model, tmp_path):
    (tmp_path / "notes.csv").write_text("my,notes")
    with pytest.raises(InputError, match="not a log"):
        Client(model, log=tmp_path / "notes.csv")
    assert (tmp_path / "notes.csv").read_text() == "my,notes"


def test_rows_that_cannot_be_written_are_counted(model, tmp_path, monkeypatch):
    monkeypatch.setattr(log, "MOST_WAITING", 3)
    monkeypatch.setattr(log, "WRITE_EVERY_S", 60)
    with Client(model, log=tmp_path / "logs" / "log.csv") as client:
        for _ in range(5):
            client.report(client.choose())
        assert client.counters["log_rows_lost"] == 2
        (tmp_path / "logs").rename(tmp_path / "gone")
    assert client.counters["log_rows_lost"] == 5


@pytest.mark.parametrize("kind", ["dmnet", "mlp", "svm", "fgcnn"])
def test_refitting_a_predictor_learns_what_happens(kind, clock):
    known = {"signal": 0, "road": "urban"}
    stored = own_features_model(kind).to_file()
    client = Client(stored, explore=1, clock=clock, draw=random.Random(0).random)
    made = drive(
        client, clock, 400, lambda one: 0.3 if one.route == "edge" else None, features=known
    )
    tuned = refit(stored, made)
    routes, values = Predictor.from_file(tuned).routes, np.array([[0, 1, np.nan, 100]])
    assert routes["edge"].predict(values).success > 0.95
    assert routes["edge"].predict(values).delay_s == pytest.approx(0.3, rel=0.5)
    assert routes["modem"].predict(values).success < 0.05
    assert refit(stored, made[:100]) is None


def test_foresight_is_tuned_in_a_world_as_slow_as_the_real_one(clock):
    world = plain(**TWO_WAYS, vehicles=3, app__deadline_s=1.4)
    tuner, stored = SimulatorTuner(world, budget_tasks=1), untrained.foresight(world)
    client = Client(stored, explore=1, clock=clock, draw=random.Random(0).random)

    def outcomes(cell_extra_s):
        def delay_of(one):
            return one.options[one.index].idle_delay_s + cell_extra_s * (one.route != "edge")

        return drive(client, clock, 150, delay_of)

    assert tuner(stored, outcomes(0)) is None
    slow = outcomes(0.6)
    client.swap(tuned := tuner(stored, slow))
    links = Layout.from_json(tuned.metadata["layout"]).topology.resources
    assert links["cell.uplink"].propagation_s == pytest.approx(0.2 + 0.3)
    assert links["wlan.uplink"].propagation_s == 0
    assert tuner(tuned, slow + outcomes(0)) is None
    with pytest.raises(InputError, match="SimulatorTuner"):
        Client(stored, tune_every_s=1)


def tuned_once(model, tuner):
    """The client, after `tuner`, which is also given the client, has had one outcome."""
    called = threading.Event()

    def watched(stored, decisions):
        called.set()
        assert [decision.success for decision in decisions] == [True]
        return tuner(client, stored)

    with Client(model, tune_every_s=0.01, tuner=watched) as client:
        client.report(client.choose())
        assert called.wait(30)
    assert client.choose().trouble is None
    return client


def test_a_background_tuning_is_swapped_in(model):
    better = untrained.always(plain(**TWO_WAYS), Route.EDGE)
    client = tuned_once(model, lambda *_: better)
    assert client.model is better
    assert client.counters >= Counter(tunings_taken=1, swaps=1)


@pytest.mark.parametrize("tuner", [lambda *_: 1 / 0, lambda _, old: replace(old, tensors={})])
def test_a_failed_tuning_changes_nothing(model, tuner):
    client = tuned_once(model, tuner)
    assert client.model is model
    assert client.counters["tunings_failed"] == 1


def test_a_tuning_does_not_undo_the_callers_swap(model):
    callers = replace(model)
    client = tuned_once(model, lambda client, old: client.swap(callers) and replace(old))
    assert client.model is callers
    assert client.counters["tunings_declined"] == 1


FORKING = """
import multiprocessing, os, sys, threading
from offramp.models.layout import Layout
from offramp.runtime import Client

tuned = threading.Event()
client = Client(sys.argv[1], log=sys.argv[2], tune_every_s=0.01, tuner=lambda *_: tuned.set())
client.report(client.choose(upload_kb=0))
for child in range(1, 4):
    if not os.fork():
        tuned = threading.Event()
        for _ in range(300):
            client.report(client.choose(upload_kb=child))
        os._exit(0 if tuned.wait(20) else 1)  # as multiprocessing does: nothing is closed
assert not any([os.wait()[1] for _ in range(3)])

def open_and_never_close():
    own = Client(sys.argv[1], log=sys.argv[2])
    own.report(own.choose(upload_kb=4))

multiprocessing.get_context("fork").Process(target=open_and_never_close).start()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_forked_processes_log_each_row_once_and_go_on_tuning(model, tmp_path):
    write_model(model, tmp_path / "model")
    command = [sys.executable, "-c", FORKING, tmp_path / "model", tmp_path / "log.csv"]
    subprocess.run(command, check=True, timeout=60)
    rows = Counter(pl.read_csv(tmp_path / "log.csv")["upload_kb"])
    assert rows == {0: 1, 1: 300, 2: 300, 3: 300, 4: 1}
