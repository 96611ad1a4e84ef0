"""An exported client, in C++ and in ONNX Runtime, answers every call as the Python client does."""

import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from runtime import untrained
from runtime.replaying import open_onnx
from runtime.test_agreement import WORLDS
from typer.testing import CliRunner
from worlds import plain

from offramp.cli.app import app_of
from offramp.learning.export import state, vectors
from offramp.learning.export.writer import export
from offramp.messages.errors import InputError
from offramp.models.cycles import Nominal
from offramp.models.file import write_model
from offramp.models.predictor import Predictor
from offramp.runtime import ledger
from offramp.scenario.loader import load_scenario

ROOT = Path(__file__).parents[2]
ODD_NAMES = ("signal (dBm)", "signal/dBm", 'road="*/ \\ é??/', "class", "upload_kb")


def foresight(world):
    return untrained.foresight(WORLDS[world]())


def predictor(kind, world, **settings):
    return untrained.predictor(kind, WORLDS[world](), *untrained.seen(WORLDS[world]()), **settings)


def oddly_named():
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(99, len(ODD_NAMES))).astype("f4")
    values[::9, 1] = np.nan
    routes = {name: untrained.route_model("mlp", ODD_NAMES, values, rng) for name in ("edge", "5G")}
    return Predictor("mlp", ODD_NAMES, routes)


CASES = {
    "nearest two": lambda: (foresight("nearest two"), {"explore": 0.1, "give_up_after_s": 2}),
    "radios": lambda: (foresight("radios"), {"stale_after_s": 0.6}),
    "slots, declining": lambda: (foresight("slots, declining"), {"explore": 0.1}),
    "all, client": lambda: (foresight("all, client"), {}),
    "formula": lambda: (foresight("formula"), {"fallback": "edge"}),
    "tiers": lambda: (untrained.foresight(load_scenario(ROOT / "tests/stored/2/tiers.toml")), {}),
    "dmnet": lambda: (predictor("dmnet", "weights"), {}),
    "svm": lambda: (predictor("svm", "pool, energy", routes=["edge"]), {"fallback": "local"}),
    "fgcnn": lambda: (predictor("fgcnn", "all, client"), {}),
    "one route": lambda: (untrained.by_signal(), {"fallback": "local", "min_success": 0.8}),
    "odd names": lambda: (oddly_named(), {}),
}


@pytest.fixture(autouse=True)
def _short_drives(monkeypatch):
    monkeypatch.setattr(vectors, "DECISIONS", 250)


def built(program, folder, *flags):
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    source, strict = ROOT / "examples" / "cpp" / f"{program}.cpp", ["-Wall", "-Wextra", "-Werror"]
    subprocess.run(
        ["c++", *strict, *flags, "-I", folder, source, "-o", folder / program], check=True
    )
    return folder / program


def lines_of(path):
    rows = (line.split() for line in path.read_text().splitlines() if not line.startswith("#"))
    return [(name, float(time_s), np.array(rest, float)) for name, time_s, *rest in rows]


class OnnxClient:
    def __init__(self, path, state=None):
        self.session = open_onnx(path)
        self.calls = json.loads(self.session.get_modelmeta().custom_metadata_map["calls"])
        self.state = np.zeros(self.session.get_inputs()[2].shape) if state is None else state

    def run(self, name, time_s, given):
        feed = {"call": np.array(list(self.calls).index(name)), "time_s": np.array(time_s, float)}
        self.state, answer = self.session.run(None, feed | {"state": self.state, "given": given})
        return answer

    def call(self, name, time_s, **named):
        given = np.array([named.get(field, np.nan) for field in self.calls[name]["given"]], float)
        return dict(zip(self.calls[name]["answer"], self.run(name, time_s, given), strict=True))

    def replay(self, path):
        """Every decision, which must be as the vectors have it."""
        decisions = []
        for number, (name, time_s, numbers) in enumerate(lines_of(path)):
            given, expected = np.split(numbers, [len(self.calls[name]["given"])])
            answer = self.run(name, time_s, given)
            np.testing.assert_allclose(answer, expected, 1e-4, 1e-4, err_msg=f"{name} {number}")
            decisions += [answer] * (name == "choose")
        return np.array(decisions)


@pytest.mark.parametrize("case", CASES)
def test_onnx_runtime_answers_as_python_does(case, tmp_path):
    (model, settings), told = CASES[case](), tmp_path / "vectors.txt"
    export(model, tmp_path / "client.onnx", client=True, vectors=told, **settings)
    decisions = OnnxClient(tmp_path / "client.onnx").replay(told)
    troubles = Counter(decisions[:, 2])
    assert troubles[0] > 80
    assert len(troubles) >= (4 if case == "nearest two" else 2)
    assert len(set(decisions[decisions[:, 2] == 0, 0])) >= 2


@pytest.mark.parametrize("case", ["nearest two", "radios", "svm", "fgcnn", "odd names"])
def test_the_cpp_example_answers_as_python_does(case, tmp_path):
    (model, settings), told = CASES[case](), tmp_path / "vectors.txt"
    export(model, tmp_path / "policy.h", vectors=told, **settings)
    check = built("check", tmp_path)
    assert "250 decisions, 0 differences" in subprocess.check_output([check, told], text=True)
    told.write_text(told.read_text().replace("\nchoose", "\n# choose", 9))
    assert subprocess.run([check, told], capture_output=True).returncode == 1


def test_the_command_writes_a_header_that_drives_from_cpp_and_is_c(model, tmp_path):
    write_model(model, tmp_path / "model")
    command = ["export", str(tmp_path / "model"), "--out", str(tmp_path / "policy.h")]
    assert model.name in CliRunner().invoke(app_of(), command).stdout
    printed = subprocess.check_output([built("drive", tmp_path)], text=True)
    assert [line[:8] for line in printed.splitlines()] == [f"Second {n}" for n in range(8)]
    (tmp_path / "use.c").write_text('#include "policy.h"\n')
    as_c = ["cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "-fsyntax-only", tmp_path / "use.c"]
    subprocess.run(as_c, check=True)
    assert b"NaN" in subprocess.run([*as_c, "-ffast-math"], capture_output=True).stderr


def test_past_its_room_for_tasks_it_gives_up_the_oldest(tmp_path, monkeypatch):
    for module in ("state", "client"):
        monkeypatch.setattr(f"offramp.learning.export.{module}.SLOTS", 4)
    monkeypatch.setattr(ledger, "MOST_IN_FLIGHT", state.SLOTS - 1)
    export(foresight("all, client"), tmp_path / "c.onnx", client=True, vectors=tmp_path / "told")
    OnnxClient(tmp_path / "c.onnx").replay(tmp_path / "told")
    awaited = [numbers[-2] for name, _, numbers in lines_of(tmp_path / "told") if name == "report"]
    assert 0.2 < np.mean(awaited) < 0.8


def test_a_state_passes_to_a_model_of_the_same_options_and_survives_bad_input(tmp_path):
    world = plain(observations="client")
    for seed in range(2):
        export(untrained.foresight(world, seed), tmp_path / f"{seed}.onnx", client=True)
    old = OnnxClient(tmp_path / "0.onnx")
    assert old.call("choose", 1, draw=0.5)["ticket"] == 1
    assert (
        old.call("choose", 1)["trouble"] == 2
    )  # without a draw, every vehicle would take one option
    assert old.call("choose", np.nan, draw=0.5)["option"] == -1
    new = OnnxClient(tmp_path / "1.onnx", old.state)
    assert new.call("report", 2, ticket=1) == {"awaited": 1, "success": 1}
    assert new.call("report", 4, ticket=2) == {"awaited": 1, "success": 0}
    assert new.call("report", 4, ticket=0) == {"awaited": 0, "success": 0}
    new.state[0] += 1  # as another shape's is
    assert new.call("choose", 5, draw=0.5)["ticket"] == 1


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("policy.onnx", {"fallback": "local"}, "Add --client"),
        ("policy.cpp", {}, r"\.onnx or \.h"),
        ("policy.h", {"fallback": "cloud"}, "not an option"),
        ("policy.h", {"vectors": "policy.h"}, "another name"),
    ],
)
def test_what_cannot_be_exported_is_refused(name, settings, message, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        export(model, name, **settings)
    assigner = untrained.assigner("dqn", Nominal(2.0, 0.02, 150.0, np.full(3, 0.02)), list("abc"))
    with pytest.raises(InputError, match="has no client"):
        export(assigner, "policy.h")
    assert not list(tmp_path.iterdir())
