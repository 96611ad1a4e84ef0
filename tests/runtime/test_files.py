"""Model files going into the runtime, and ONNX files coming out."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import onnx
import pytest
from runtime import untrained
from runtime.replaying import feed_for, open_onnx
from safetensors.numpy import save
from typer.testing import CliRunner
from worlds import plain

from offramp.cli.app import app_of
from offramp.learning.export.writer import export
from offramp.messages.errors import InputError
from offramp.models import file
from offramp.models.cycles import Nominal
from offramp.models.file import write_model
from offramp.models.observation import Route
from offramp.models.predictor import Predictor
from offramp.runtime import Client, Dispatcher

ASSIGNER = untrained.assigner("dqn", Nominal(2.0, 0.02, 150.0, np.full(3, 0.02)), list("abc"))


def rewritten(change):
    def spoil(model, path, _):
        write_model(model, path)
        path.write_bytes(change(path.read_bytes()))

    return spoil


def altered(change):
    return lambda model, path, _: write_model(change(model), path)


def newer(model, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(file, "FORMAT_VERSION", 99)
        write_model(model, path)


def times_nan(model):
    return replace(model, tensors={name: array * np.nan for name, array in model.tensors.items()})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (rewritten(lambda content: content[:-9]), "cut short"),
        (rewritten(lambda content: b""), "cut short"),
        (rewritten(lambda content: content[:-1] + bytes([content[-1] ^ 1])), "checksum"),
        (rewritten(lambda content: b"route,delay_s\nedge,0.2\n"), "not a model file"),
        (rewritten(lambda content: save({"weight": np.ones(3)})), "not an offramp model"),
        (newer, "format 99.*Upgrade"),
        (altered(partial(replace, kind="oracle")), "holds a 'oracle' model"),
        (altered(partial(replace, metadata={})), "Train it again"),
        (altered(partial(replace, tensors={})), "Train it again"),
        (altered(times_nan), "not all finite"),
    ],
)
def test_a_bad_file_is_refused_by_every_door(spoil, message, model, tmp_path, monkeypatch):
    for number, (good, door) in enumerate([(model, Client), (ASSIGNER, Dispatcher)]):
        path, running = tmp_path / f"{number}.safetensors", door(good)
        spoil(good, path, monkeypatch)
        for load in (door, running.swap, partial(export, out=tmp_path / "model.onnx")):
            with pytest.raises(InputError, match=message):
                load(path)
        assert not running.counters["swaps"]
    assert not (tmp_path / "model.onnx").exists()


def test_each_kind_of_model_is_sent_to_its_own_door(model):
    with pytest.raises(InputError, match="Dispatcher"):
        Client(ASSIGNER)
    with pytest.raises(InputError, match="Give one of: dqn"):
        Dispatcher(model)


def test_a_dispatcher_survives_bad_numbers():
    dispatcher = Dispatcher(ASSIGNER)
    distance_m = [[np.nan, 40, -3], [np.nan] * 3, [np.inf, np.inf, 5]]
    assert dispatcher.assign(distance_m, [np.inf, 2, 2]).tolist() == [1, -1, 2]
    assert dispatcher.assign([]).tolist() == []
    assert dispatcher.counters["bad_requests"] == 6


def test_the_command_writes_a_documented_file_and_overwrites_none(model, tmp_path):
    write_model(model, tmp_path / "model")
    command = ["export", str(tmp_path / "model"), "--out", str(tmp_path / "model.onnx")]
    told = json.loads(CliRunner().invoke(app_of(), [*command, "--json"]).stdout)
    stored = onnx.load(tmp_path / "model.onnx")
    assert told["options"] == ["edge", "cloud-rsu", "cloud-cell", "local"]
    assert json.loads(stored.metadata_props[1].value) == told["options"]
    assert told["bytes"] == (tmp_path / "model.onnx").stat().st_size < 100_000
    assert [port["name"] for port in told["inputs"]] == [port.name for port in stored.graph.input]
    assert not any("training log" in port.doc_string for port in stored.graph.input)
    assert "recent_tasks" not in {port.name for port in stored.graph.input}
    assert "already exists" in str(CliRunner().invoke(app_of(), command).exception)
    assert "own_in_flight" in CliRunner().invoke(app_of(), [*command, "--force"]).stdout


@pytest.mark.parametrize("name", ["available", "choice"])
def test_a_feature_cannot_take_a_name_that_the_file_needs(name, tmp_path):
    random = np.random.default_rng(0)
    route = untrained.route_model("mlp", (name,), random.random((20, 1), "f4"), random)
    with pytest.raises(InputError, match=f"feature called '{name}'"):
        export(Predictor("mlp", (name,), {"modem": route}), tmp_path / "model.onnx")


def test_an_export_never_takes_a_masked_option(model, tmp_path):
    ports = export(model, tmp_path / "model.onnx")["inputs"]
    feed = {port["name"]: np.ones([4, *port["shape"][1:]]) for port in ports}
    feed["available"][:] = [[0, 1, 0, 0], [0, 0, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1]]
    feed["draw"][:] = [1 - 1e-12, 0.5, 0, 0]
    feed["own_delay_s"][2, 1] = feed["deadline_s"][3] = np.nan
    session = open_onnx(tmp_path / "model.onnx")
    choices, chances = session.run(None, feed_for(session, feed))
    assert choices.tolist() == [1, -1, 2, 2]
    assert chances.tolist() == [[0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0.5, 0.5]]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("mlp", {}),
        ("svm", {}),
        ("fgcnn", {"convolution_layers": 3, "kernel_height": 3, "raw_features": False}),
        ("fgcnn", {"recombine": False}),
        ("fgcnn", {"recombination_layers": 0}),
    ],
)
def test_an_export_predicts_alike_with_gaps_and_beyond_its_range(kind, settings, tmp_path):
    random, features = (
        np.random.default_rng(0),
        ("signal (dBm)", "road=urban", "queue", "hour", "x"),
    )
    values = random.normal(size=(300, 5)).astype("f4")
    values[::7, 2] = np.nan
    route = untrained.route_model(kind, features, values[:100], random, **settings)
    values[::11, 0], values[200:] = np.nan, values[200:] * 30

    export(Predictor(kind, features, {"modem": route}), tmp_path / "model.onnx")
    session = open_onnx(tmp_path / "model.onnx")
    feed = dict(zip(features, values.T[:, :, None], strict=True)) | {"available": np.ones((300, 1))}
    answers = session.run(["predicted_success", "predicted_delay_s"], feed_for(session, feed))
    np.testing.assert_allclose(np.squeeze(answers), route.predict(values), rtol=2e-4, atol=1e-5)


def test_an_exported_svm_keeps_what_is_left_when_large_coefficients_cancel(tmp_path):
    random = np.random.default_rng(0)
    values = random.normal(size=(100, 1)).astype("f4")
    near_twins = {
        "landmarks": np.array([[0.5], [0.5 + 1e-6]]),
        "coefficient": np.tile([1e7, -1e7], (2, 1)),
        "output.scale": np.ones(2, "f4"),
    }
    route = untrained.route_model("svm", ("x",), values, random)
    route = replace(route, tensors=route.tensors | near_twins)

    export(Predictor("svm", ("x",), {"modem": route}), tmp_path / "model.onnx")
    session = open_onnx(tmp_path / "model.onnx")
    feed = feed_for(session, {"x": values, "available": np.ones((100, 1))})
    answers = session.run(["predicted_success", "predicted_delay_s"], feed)
    np.testing.assert_allclose(np.squeeze(answers), route.predict(values), rtol=1e-4)


@pytest.mark.parametrize("name", ["delay_s", "coverage_left_s", "compute_s"])
def test_an_export_ranks_an_option_with_a_nan_last(name, tmp_path):
    model = untrained.always(plain(), Route.EDGE, "leaving", "compute")
    ports = export(model, tmp_path / "model.onnx")["inputs"]
    feed = {port["name"]: np.ones([2, *port["shape"][1:]]) for port in ports}
    feed["draw"][:], feed[name][1, 0] = 0.5, np.nan
    session = open_onnx(tmp_path / "model.onnx")
    assert session.run(["probabilities"], feed_for(session, feed))[0][:, 0].tolist() == [1, 0]
