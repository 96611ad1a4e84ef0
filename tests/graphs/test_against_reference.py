"""Helpers, split tasks and graphs, task by task against the plain simulator."""

import numpy as np
import pytest
from reference import agree, choose_at_random
from reference_parts import Divided
from worlds import on_trace, outcomes_of, small_ring

from offramp import Action, Policy
from offramp.policies.rules import Random

EVERYWHERE = ["edge", "cloud-rsu", "cloud-cell", "local", "v2v"]
STREET = {"kind": "3gpp", "model": "v2v-urban", "fading": "rician"}
SUBTASKS = {
    "camera": {"work_gi": 0.2, "output_kb": 30, "pinned": True},
    "lanes": {"work_gi": 1.1, "after": ["camera"], "output_kb": 5},
    "objects": {"work_gi": 2.3, "after": ["camera"], "output_kb": 8, "result_kb": 3},
    "lidar": {"work_gi": 0.9, "input_kb": 21, "output_kb": 0, "result_kb": 4},
    "fuse": {"work_gi": 0.7, "after": ["lanes", "objects", "lidar"], "output_kb": 2},
    "track": {"work_gi": 0.5, "after": ["objects", "lidar"], "input_kb": 7, "output_kb": 1},
    "steer": {"work_gi": 0.1, "after": ["fuse"], "pinned": True},
}
GRAPH = {"share_pct": 60, "interval_s": 2, "deadline_s": 1.5, "graph": {"subtasks": SUBTASKS}}
SIMPLE = {"share_pct": 40, "interval_s": 1, "deadline_s": 1, "work_gi": 2}
SIMPLE |= {"upload_kb": 20, "download_kb": 10}


def ring(**settings):
    usual = {
        "vehicles": 40,
        "duration_s": 8,
        "warmup_s": 0,
        "options": EVERYWHERE,
        "workload": {"kind": "poisson", "spread_pct": 0},
        "applications": {"graph": GRAPH, "simple": SIMPLE},
        "links__model": "queue",
        "edge__placement": "serving",
        "rsus__range_m": 190,
        "rsus__height_m": 5,
        "onboard__core_gips": 6,
        "v2v": {"range_m": 45, "share_pct": 70, "parked": 6, "core_gips": 4},
    }
    return small_ring(**usual | settings)


def plan_at_random(task, options, subtasks):
    usable = [index for index, option in enumerate(options) if option.available]
    return np.random.default_rng(int(task.draw * 1e9)).choice(usable, subtasks).tolist()


class Planning(Policy):
    def choose(self, task, options):
        return choose_at_random(task, options)

    def plan(self, task, options, graph):
        graph.placement[:] = plan_at_random(task, options, len(graph.subtasks))


class Splitting(Policy):
    def choose(self, task, options):
        fraction = min(max(task.draw * 1000 % 1 * 1.2 - 0.1, 0), 1)
        return Action(choose_at_random(task, options), fraction=fraction)


def check(scenario, planned, atol=1e-8):
    plain = Divided(scenario, 0, choose_at_random, plan_at_random if planned else None).run()
    return agree(outcomes_of(scenario, Planning() if planned else Random(), room=8), plain, atol)


@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"edge__placement": "choice", "edge__choices": 2, "rsus__range_m": 300},
        {"edge__discipline": "edf", "abort_at_deadline": True},
        {"options": [*EVERYWHERE, "decline"], "telemetry_age_s": 0.2},
        {"changes": [{"kind": "outage", "link": "wan", "at_s": 5.03, "until_s": 6.51}]},
    ],
    ids=["usual", "chosen units", "aborts", "decline", "outage"],
)
def test_graphs_among_helpers(settings, planned):
    assert check(ring(**settings), planned) >= {"on_time"}


@pytest.mark.parametrize("planned", [False, True])
def test_graphs_over_a_radio(planned):
    wlan = {"bandwidth_mbps": 27, "access": "802.11p", "channel": STREET}
    assert check(ring(links__wlan=wlan), planned, atol=1e-5) >= {"on_time", "late"}


@pytest.mark.parametrize("planned", [False, True])
def test_helpers_that_pass_by_and_leave_the_road(tmp_path, planned):
    rng = np.random.default_rng(1)
    paths = {
        f"v{n}": {
            s: (start + speed * s, 4 * (n % 3)) for s in range(rng.integers(4), rng.integers(9, 17))
        }
        for n, (start, speed) in enumerate(rng.uniform((0, -25), (300, 25), (30, 2)))
    }
    keys = {"applications": {"graph": GRAPH, "simple": SIMPLE}, "workload__spread_pct": 0}
    speeds = {"onboard__core_gips": 5, "edge__core_gips": 20, "v2v__range_m": 40}
    scenario = on_trace(tmp_path, paths, [50, 230], options=EVERYWHERE, **keys, **speeds)
    assert check(scenario, planned) >= {"on_time", "late", "mobility"}


@pytest.mark.parametrize("aborts", [False, True])
def test_split_tasks(aborts):
    scenario = ring(
        applications={"simple": SIMPLE | {"share_pct": 100, "work_gi": 4}},
        actions={"fraction": [0, 1]},
        abort_at_deadline=aborts,
    )
    plain = Divided(scenario, 0, Splitting().choose).run()
    assert agree(outcomes_of(scenario, Splitting()), plain) >= {"on_time"}
