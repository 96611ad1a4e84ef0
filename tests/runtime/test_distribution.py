"""offramp-runtime, installed alone and on an old NumPy, as `make test` installs it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from runtime import on_vehicle, untrained
from worlds import plain

from offramp.models.cycles import Nominal
from offramp.models.file import write_model
from offramp.models.predictor import KINDS

PYTHON = os.environ.get("OFFRAMP_VEHICLE_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="`make test` installs offramp-runtime for these")


def on_the_vehicle(*words):
    return json.loads(subprocess.check_output([PYTHON, "-I", *words], timeout=300))


def test_it_is_light():
    script = (
        "import json, numpy; from importlib.metadata import distributions as found; print(json."
        "dumps([numpy.__version__, {d.name: sum(f.locate().stat().st_size for f in d.files)"
        " for d in found()}]))"
    )
    numpy, sizes = on_the_vehicle("-c", script)
    assert numpy.startswith("1.26") or sys.version_info >= (3, 13)
    assert "offramp" not in sizes
    assert sum(sizes.values()) < 100e6


def test_it_does_all_that_offramp_does_with_every_kind_of_model(tmp_path):
    world = plain(observations="both")
    models = {"foresight": untrained.foresight(world), "log": untrained.by_signal().to_file()}
    models |= {kind: untrained.predictor(kind, world, *untrained.seen(world)) for kind in KINDS}
    nominal = Nominal(2.0, 0.02, 150.0, np.full(3, 0.02))
    models["dqn"] = untrained.assigner("dqn", nominal, list("abc"))
    folder = tmp_path / "models"
    for name, model in models.items():
        write_model(model, folder / name)
    shutil.copy(Path(__file__).parents[1] / "stored/1/foresight.safetensors", folder / "format 1")
    (folder / "damaged").write_text("not a model")

    there = on_the_vehicle(on_vehicle.__file__, folder)
    assert there == {path.name: on_vehicle.use(path, tmp_path) for path in folder.iterdir()}
    assert there.pop("damaged") == "refused"
    assert not any(used.get("counters", {}).get("safe_choices") for used in there.values())
    assert any(used.get("tuned") for used in there.values())
