"""The example's workers and clients, for a moment. How well a model does there is a timing."""

import asyncio
import importlib
import math
import time
from pathlib import Path

import polars as pl
import pytest
from runtime import untrained

from offramp.runtime import Client


@pytest.fixture
def live(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples" / "live")
    return importlib.import_module("run")


def test_requests_reach_real_workers_and_fail_while_one_is_down(live):
    scenario = live.offramp.load_scenario(live.SCENARIO)
    task = {"time_s": 0, "vehicle": 0, "upload_kb": 15, "download_kb": 2, "work_gi": 0.375}
    client, tasks = Client(untrained.always(scenario, 2)), [task | {"deadline_s": 30}]
    with live.running_workers(scenario) as workers:
        ended = []
        for change in (list, workers["cloud-cell"].kill, workers["cloud-cell"].restart):
            change()
            ended += asyncio.run(live.drive([client], tasks, workers))
    options, (first_s, down_s, again_s), _ = zip(*ended, strict=True)
    assert set(options) == {"cloud-cell"}
    assert math.isnan(down_s)
    assert min(first_s, again_s) > 0.012 + 0.04 + 0.015 + 0.0016 + 0.04
    assert (client.counters["on_time"], client.counters["missed"]) == (2, 1)
    assert all(worker._process.returncode is not None for worker in workers.values())


def test_it_notices_when_the_machine_holds_requests_up(live):
    scenario = live.offramp.load_scenario(live.SCENARIO)
    task = {"time_s": 0, "vehicle": 0, "upload_kb": 15, "download_kb": 2, "work_gi": 0.375}

    class Hog(live.Rule):
        def choose(self, **task):
            time.sleep(0.05)
            return super().choose()

    tasks = pl.DataFrame([task | {"deadline_s": 30}] * 3)
    measured = live.measure(scenario, tasks, lambda: Hog(["edge-0"]))
    prompt = measured.with_columns(lag_s=0.001)
    runs = {"held up": measured, "prompt": prompt, "simulated": measured.drop("lag_s")}
    assert live.too_busy({name: live.summary(run, 0) for name, run in runs.items()}) == ["held up"]


def test_reaction_times_by_hand(live):
    time_s = [step / 100 for step in range(1700)]
    options = ["edge-1" if 5 <= at_s < 11 else "edge-0" for at_s in time_s]
    found = live.reaction(pl.DataFrame({"time_s": time_s, "option": options}), stop_s=4, back_s=9)
    assert found["left_after_s"] == pytest.approx(1 + 0.8 * live.WINDOW_S, abs=0.02)
    assert found["back_after_s"] == pytest.approx(2 + 0.5 * live.WINDOW_S, abs=0.02)
    assert (found["before_pct"], found["while_down_pct"], found["at_end_pct"]) == (100, 0, 100)
