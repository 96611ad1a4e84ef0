"""Our worlds beside figures from their authors' code. docs/published-worlds.md has the method."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import offramp

EXAMPLES = Path(__file__).parents[1] / "examples"


def means(scenario, policy, keys, seeds=20, **settings):
    world = offramp.load_scenario(scenario, settings)
    runs = [offramp.run(world, policy, seed=seed) for seed in range(seeds)]
    return [np.mean([run[key] for run in runs]) for key in keys]


def example(name):
    return EXAMPLES / name / "scenario.toml", runpy.run_path(EXAMPLES / name / f"{name}.py")


@pytest.mark.parametrize(
    ("policy", "devices", "chance", "dropped_pct", "delay_s"),
    [
        ("local", 50, 0.3, 52.0, 0.737),
        ("local", 50, 0.1, 6.3, 0.556),
        ("random", 50, 0.3, 9.1, 0.583),
        ("random", 100, 0.3, 37.3, 0.709),
        ("random", 150, 0.3, 66.2, 0.684),
        ("random", 50, 0.8, 75.2, 0.691),
    ],
)
def test_tang_and_wong(policy, devices, chance, dropped_pct, delay_s):
    ours = means("slotted", policy, ["dropped_pct", "delay_s"], vehicles=devices, load=chance / 0.3)
    assert ours == [pytest.approx(dropped_pct, abs=2.5), pytest.approx(delay_s, abs=0.015)]


def test_qeco():
    scenario, code = example("qeco")
    keys = ["dropped_pct", "delay_s", "qoe"]
    assert means(scenario, "local", keys) == pytest.approx([52.9, 0.718, 8.54], rel=0.08)
    assert means(scenario, "random", keys) == pytest.approx([12.8, 0.578, 24.3], rel=0.08)
    assert means(scenario, code["BestQoe"](), ["qoe"], seeds=3)[0] > 25


def test_lydroo():
    scenario, code = example("lydroo")
    keys = ["rate_mbps", "energy_j", "queue_mbit", "missed_pct"]
    *ours, queue_mbit, missed_pct = means(scenario, code["OneUploader"](), keys, seeds=6)
    assert ours == pytest.approx([36.7, 0.0792], rel=0.02)
    assert (queue_mbit, missed_pct) == (pytest.approx(23.6, rel=0.2), 0)


@pytest.mark.parametrize(("channels", "cost"), [(0, 0.0726), (10, 0.0592)])
def test_ccm(channels, cost):
    scenario, code = example("ccm")
    assert means(scenario, code["Master"](channels), ["cost"]) == pytest.approx([cost], rel=0.03)
