"""Drift plus penalty. In the plain world a task takes 1.15 s at the edge, or 1.25 s on board."""

import numpy as np
import pytest
from worlds import outcomes_of, plain

import offramp
from offramp import Fate
from offramp.models.file import write_model
from offramp.policies.lyapunov import tuning
from offramp.policies.lyapunov.policy import Constants, Lyapunov


def decided(scenario, at, constants=None, **columns):
    sure = Constants(sharpness=200, temperature=1e-6)._replace(**constants or {})
    return outcomes_of(scenario, Lyapunov(sure, {}, scenario.weights), at=at, **columns)


def test_it_follows_the_objective():
    def route(**objective):
        return decided(plain(options=["edge", "cloud-cell"], objective=objective), [1]).option[0]

    # The cellular link takes 0.8 s and 0.62 J, and the edge 1.15 s and 0.125 J.
    assert (route(delay_s=1, energy_j=0.6), route(delay_s=1, energy_j=0.8)) == (1, 0)


def test_a_backlog_outweighs_the_penalty_as_its_weight_rises():
    scenario = plain(options=["local", "edge"], objective={"energy_j": 0.01}, app__deadline_s=10)
    # The second task would wait 1 s for 1 s of work: 0.1 × 0.1 of drift, against 0.124 on board.
    for weight, second in ((11, 1), (13, 0)):
        constants = {"processor_weight": weight, "virtual_backlog": 0}
        assert decided(scenario, [1, 1.5], constants).option.tolist() == [1, second]


def test_it_declines_only_what_is_hopeless():
    tasks = decided(plain(options=["edge", "decline"]), [1, 1.2], deadline_s=[5, 1])
    assert tasks.fate.tolist() == [Fate.ON_TIME, Fate.DECLINED]


def test_it_computes_as_slowly_as_the_deadline_allows():
    settings = {"options": ["local"], "actions": {"cpu_gips": [0.1, 0.8]}}
    task = decided(plain(**settings, objective={"energy_j": 0.01}), [1])[0]
    assert 1.75 < task.delay_s < 2


def test_it_sends_as_softly_as_the_deadline_allows(tmp_path):
    (tmp_path / "gains.csv").write_text("gain_db\n0\n")
    budget = {"width_mhz": 1, "power_dbm": 30, "noise_dbm": 20}
    scenario = plain(
        options=["edge"],
        links__wlan__channel={"kind": "table", "file": tmp_path / "gains.csv"} | budget,
        actions={"power_w": [0.01, 1]},
        objective={"energy_j": 0.1},
        app__download_kb=0,
    )
    # The level 0.12 W gives an SNR of 1.2. The next lower one is nearly late.
    assert decided(scenario, [1]).delay_s == pytest.approx([1 + 0.8 / np.log2(2.2)], rel=1e-4)


def test_it_spares_a_battery_that_runs_low():
    def route(initial_j):
        battery = {"capacity_j": 100, "initial_j": initial_j}
        settings = {
            "options": ["local", "edge"],
            "onboard__core_gips": 5,
            "onboard__battery": battery,
        }
        return decided(plain(**settings, objective={"delay_s": 0.1}), [1]).option[0]

    assert (route(100), route(20), route(1)) == (0, 1, 1)


def test_tuned_it_beats_least_delay_and_its_file_runs(tmp_path):
    scenario = offramp.load_scenario("slotted", {"vehicles": 100})
    write_model(tuning.train("lyapunov", [scenario], 1), path := tmp_path / "tuned.safetensors")
    ours, rule = (
        np.mean([offramp.run(scenario, policy, seed=seed)["missed_pct"] for seed in range(3)])
        for policy in (path, "least-delay")
    )
    assert ours < 0.7 * rule
    assert "another objective" in " ".join(
        offramp.run(scenario, path, settings={"objective.energy_j": 1})["warnings"]
    )
    with pytest.raises(offramp.InputError, match="holds a 'lyapunov' model"):
        offramp.export(path, tmp_path / "tuned.onnx")
