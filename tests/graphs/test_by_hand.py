"""Graphs, split tasks and helpers, each worked by hand.

In the plain world 100 kB take 0.1 s on the radio and 0.05 s on the WAN, after its 0.1 s. A billion
instructions take 1.25 s on board, 1 s at the edge and 0.1 s in the cloud.
"""

import numpy as np
import pytest
from runtime import untrained
from worlds import Watcher, on_trace, outcomes_of, plain, shown

import offramp
from offramp import Action, BatchedPolicy, CompiledPolicy, Fate, InputError, Policy, Route
from offramp.mobility.motion import positions_at
from offramp.mobility.neighbours import find_nearest
from offramp.mobility.traffic import build_traffic
from offramp.policies.graphs.planner import Planner
from offramp.policies.rules import Constant, LeastDelay
from offramp.runtime import Client
from offramp.workload.requests import REQUEST

EDGE, CLOUD, CELL, LOCAL = range(4)
FORK = {
    "a": {"work_gi": 1, "input_kb": 100, "output_kb": 200},
    "b": {"work_gi": 3, "after": ["a"], "output_kb": 10},
    "c": {"work_gi": 2, "after": ["a"], "output_kb": 30},
    "d": {"work_gi": 0.8, "after": ["b", "c"], "pinned": True},
}


def graph_world(subtasks=FORK, **settings):
    app = {"share_pct": 100, "interval_s": 1, "deadline_s": 20, "graph": {"subtasks": subtasks}}
    return plain(applications={"only": app}, onboard__max_backlog_s=20, **settings)


class AsReady(Policy):
    def __init__(self, *options):
        self.options = options

    def choose(self, task, options):
        return self.options[task.subtask - 1]


class Ahead(AsReady):
    def plan(self, task, options, graph):
        graph.placement[1 : 1 + len(self.options)] = self.options


class CompiledAhead(CompiledPolicy):
    def choose(self, task, options):
        return 0

    def plan(self, task, options, graph):
        graph.placement[1], graph.placement[2], graph.placement[3] = EDGE, CLOUD, CLOUD


@pytest.mark.parametrize(
    "policy", [AsReady(EDGE, CLOUD, CLOUD), Ahead(EDGE, CLOUD, CLOUD), CompiledAhead()]
)
def test_data_goes_straight_to_the_cloud_and_once_and_the_parts_are_the_critical_paths(policy):
    (task,) = outcomes_of(graph_world(), policy, at=[0])
    # b and c share the cloud's core from 1.3 s. c ends at 1.7 and b at 1.8, whose result is last.
    assert task.delay_s == pytest.approx(1.8 + 0.105 + 0.01 + 1)
    assert task.transmission_s == pytest.approx(0.1 + 0.1 + 0.005 + 0.01)
    assert (task.computation_s, task.computation_wait_s) == pytest.approx((2.3, 0.2))
    assert task.energy_j == pytest.approx(0.1 * 1 + 0.04 * 0.5 + 1 * 10)
    assert task.route == Route.CLOUD_RSU


def test_only_a_plan_sends_an_input_ahead():
    chain = {
        "a": {"work_gi": 0.8, "output_kb": 0},
        "b": {"work_gi": 1, "after": ["a"], "input_kb": 500},
    }
    late, early = (
        outcomes_of(graph_world(chain), kind(LOCAL, EDGE), at=[0]) for kind in (AsReady, Ahead)
    )
    assert (late.delay_s[0], early.delay_s[0]) == pytest.approx((2.5, 2))


def test_a_subtask_is_shown_with_the_rest_of_its_path_and_where_its_inputs_lie():
    (first, _), (second, options), _ = shown(graph_world(), [2], EDGE)
    assert (first.subtask, first.subtask_gi, first.work_gi, first.download_kb) == (1, 1, 4, 10)
    assert (second.time_s, second.deadline_s, second.work_gi) == pytest.approx((3.1, 18.9, 3))
    assert [option.upload_s for option in options] == pytest.approx([0, 0.2, 0.2, 0.2])


def test_a_batched_policy_places_a_graph_whole():
    class Batched(BatchedPolicy):
        def choose_many(self, tasks, options):
            assert tasks[["upload_kb", "work_gi", "download_kb"]].tolist() == [(100, 6, 40)]
            return np.full(len(tasks), EDGE)

    assert outcomes_of(graph_world(), Batched(), at=[0]).delay_s == pytest.approx([7.11])


def test_least_delay_cuts_a_chain_where_the_data_has_shrunk():
    chain = {
        "shrink": {"work_gi": 0.08, "input_kb": 9000, "output_kb": 100},
        "small": {"work_gi": 0.008, "after": ["shrink"], "output_kb": 300},
        "heavy": {"work_gi": 4, "after": ["small"], "output_kb": 0},
    }
    (task,) = outcomes_of(graph_world(chain), LeastDelay(), at=[0])
    assert task.delay_s == pytest.approx(0.1 + 0.1 + 0.15 + 0.4008)


def test_a_plan_with_a_masked_option_names_the_subtask():
    with pytest.raises(InputError, match=r"Ahead, on subtask 2 of task 0 .* chose option 7"):
        outcomes_of(graph_world(), Ahead(EDGE, 7, EDGE), at=[0])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"options": ["edge"]}, "needs the option local"),
        ({"links__model": "windowed"}, "go by size"),
        ({"edge__placement": "pool"}, "know its server"),
        ({"actions__fraction": [0, 1]}, "Leave actions.fraction out"),
        ({"app__work_gi": 1}, "Leave work_gi out"),
    ],
)
def test_what_a_graph_cannot_be_combined_with_is_refused(settings, words):
    with pytest.raises(InputError, match=words):
        graph_world(**settings)


@pytest.mark.parametrize("local_gips", [0.2, 0.8, 5])
def test_a_split_task_meets_the_closed_form(local_gips):
    options = ["edge", "local"]
    scenario = plain(options=options, actions__fraction=[0, 1], onboard__core_gips=local_gips)
    (task,), local_s, remote_s = outcomes_of(scenario, Planner(), at=[0]), 1 / local_gips, 1.15
    assert task.delay_s == pytest.approx(local_s * remote_s / (local_s + remote_s))


def test_the_slower_part_of_a_split_decides():
    class Halving(Policy):
        def choose(self, task, options):
            return Action(EDGE, fraction=0.25)

    (task,) = outcomes_of(plain(actions__fraction=[0, 1]), Halving(), at=[0])
    assert (task.delay_s, task.transmission_s) == pytest.approx((0.75 * 1.25, 0))
    assert task.energy_j == pytest.approx(9.375 + 0.025 + 0.00625)


def passing(tmp_path, speed_mps, sites):
    """Vehicle 0 stands at 0, and vehicle 1 drives off from 20 m."""
    paths = {"a": dict.fromkeys(range(11), 0), "b": {s: 20 + speed_mps * s for s in range(11)}}
    keys = {"v2v": {"range_m": 50, "choices": 1, "core_gips": 0.5}, "app__deadline_s": 5}
    return on_trace(tmp_path, paths, sites, options=["v2v", "local"], **keys)


@pytest.mark.parametrize(
    ("speed_mps", "sites", "delay_s"),
    [
        (10, [0], 0.1 + 2 + 0.05),
        (30, [0], 0.1 + 2 + 0.05 + 0.05),  # relayed by the one unit
        (60, [0, 200], 0.1 + 2 + 0.05 + 0.015 + 0.05),  # and over the backhaul
        (60, [0], np.nan),
    ],
)
def test_a_result_comes_from_a_helper_directly_or_by_the_units(tmp_path, speed_mps, sites, delay_s):
    (task,) = outcomes_of(passing(tmp_path, speed_mps, sites), Constant("v2v"), at=[0])
    assert task.delay_s == pytest.approx(delay_s, nan_ok=True)
    assert task.fate == (Fate.MOBILITY if np.isnan(delay_s) else Fate.ON_TIME)
    assert np.isnan(delay_s) or task.energy_j == pytest.approx(0.1 + 0.025)


def test_a_policy_sees_the_helper_its_queue_and_the_contact_time(tmp_path):
    seen = [options[0] for _, options in shown(passing(tmp_path, 10, [0]), [1, 1.5])]
    assert [(one.helper, one.distance_m, one.coverage_left_s) for one in seen] == [
        (1, 30, 2),
        (1, 35, 1.5),
    ]
    assert [one.delay_s for one in seen] == pytest.approx([2.15, 2.15 + 1.6])
    assert not shown(passing(tmp_path, 10, [0]), [3.5], 1)[0][1][0].available


def test_parked_helpers_change_no_task():
    worlds = [plain(vehicles=9, options=["local", "v2v"], v2v__parked=count) for count in (0, 40)]
    without, with_them = watchers = Watcher(), Watcher()
    tasks = [outcomes_of(world, one).time_s for world, one in zip(worlds, watchers, strict=True)]
    np.testing.assert_array_equal(*tasks)
    assert (
        max(o[1].helper for _, o in without.seen) < 9 <= max(o[1].helper for _, o in with_them.seen)
    )


@pytest.mark.parametrize(("preset", "range_m"), [("perception", 90.0), ("highway", 900.0)])
@pytest.mark.parametrize("vehicles", [2, 30, 900])
def test_the_grid_finds_the_nearest_helpers(preset, range_m, vehicles):
    scenario = offramp.load_scenario(preset, {"vehicles": vehicles})
    motion, wrap_m = (
        build_traffic(scenario, 0).vehicles,
        getattr(scenario.mobility, "length_m", 0.0),
    )
    requests, helpers = np.zeros(vehicles, REQUEST), np.arange(0, vehicles, 2)
    requests["vehicle"], requests["time_s"] = np.arange(vehicles), 7.5
    find_nearest(
        motion,
        helpers,
        requests,
        range_m,
        wrap_m,
        found := np.empty((vehicles, 9), np.int32)[:, :3],
    )

    places = positions_at(motion, 7.0)
    dx_m, dy_m = (np.abs(places[axis][:, None] - places[axis][helpers]) for axis in ("x_m", "y_m"))
    squares = np.minimum(dx_m, abs(wrap_m - dx_m)) ** 2 + dy_m**2
    for vehicle, row in enumerate(squares):
        order = np.argsort(row, kind="stable")
        near = [n for n in helpers[order][row[order] <= range_m**2] if n != vehicle]
        assert found[vehicle].tolist() == [*near, -1, -1, -1][:3]


def test_the_runtime_refuses_a_model_of_graphs_by_name():
    with pytest.raises(InputError, match=r"does not offer: applications\.only\.graph"):
        Client(untrained.foresight(graph_world()))
