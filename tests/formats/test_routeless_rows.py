"""Tables to score that name their routes otherwise, or not at all."""

import numpy as np
import polars as pl
import pytest

import offramp
from offramp import InputError, LogOptions


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("log") / "log.csv"
    via, tasks = random.choice(["near", "far"], 600), random.integers(100, size=600)
    delay_ms = np.where(via == "near", 20, 80) + tasks + random.random(600)
    pl.DataFrame({"via": via, "recent_tasks": tasks, "delay_ms": delay_ms}).write_csv(path)
    return offramp.train(path, "svm", options=LogOptions(route="via"))


def test_the_route_column_of_training_names_the_routes(model):
    scored = offramp.predict(model, pl.DataFrame({"via": ["near", "far"], "recent_tasks": 50}))
    assert scored["predicted_delay_s"].to_list() == pytest.approx([0.07, 0.13], rel=0.1)


def test_one_routes_load_does_not_stand_for_anothers(model):
    with pytest.raises(InputError, match=r"its own column: recent_tasks_\w+, recent_tasks_\w+\."):
        offramp.predict(model, pl.DataFrame({"recent_tasks": [50]}))
    rows = pl.DataFrame({"recent_tasks_near": [95, 5], "recent_tasks_far": [5, 5]})
    assert offramp.predict(model, rows)["predicted_route"].to_list() == ["far", "near"]
