"""What a policy is shown, and when."""

import math

import numpy as np
import pytest
from worlds import Watcher, assert_same, on_trace, outcomes_of, plain, shown

from offramp import BatchedPolicy, Policy, Route, Swap
from offramp.models.observation import NO_UNIT
from offramp.policies.rules import Random


def test_an_idle_network_shows_each_routes_true_delay():
    ((_, options),) = shown(plain(), [1.0])
    assert [option.route for option in options] == list(Route)[:4]
    assert [option.delay_s for option in options] == pytest.approx([1.15, 0.525, 0.8, 1.25])
    assert [option.idle_delay_s for option in options] == pytest.approx([1.15, 0.525, 0.8, 1.25])
    assert [option.energy_j for option in options] == pytest.approx([0.125, 0.125, 0.62, 12.5])


def test_live_counters_show_the_task_before():
    _, (task, (*_, cell, _)) = shown(plain(), [1.0, 1.1], option=2)
    assert task.cell_up_s == pytest.approx(0.1 + 0.2 + 0.2)
    assert cell.recent_tasks == 1
    assert cell.upload_share == pytest.approx(0.2 / 0.25 * math.exp(-0.1 / 0.25))


def test_counters_are_as_old_as_the_broadcast():
    seen = shown(plain(telemetry_age_s=0.5), [1.02, 1.55, 1.65], option=2)
    assert [options[2].recent_tasks for _, options in seen] == [0, 0, 1]
    assert [task.telemetry_age_s for task, _ in seen] == pytest.approx([0.52, 0.55, 0.55])
    assert seen[2][0].cell_up_s == pytest.approx(0.12 + 0.2 + 0.2)  # the queue as it was at 1.1 s


def test_a_vehicle_hears_at_once_and_the_fleet_as_late_as_the_telemetry():
    watcher = Watcher(option=1)  # whose result is back at 1.525 s
    outcomes_of(plain(telemetry_age_s=1), watcher, at=[1.0, 1.6, 2.55, 2.65])
    order = [event for event in watcher.told if event[0] == "choose" or event[1] == 0]
    assert [what for what, _ in order] == [
        "choose",
        "hear",
        "choose",
        "choose",
        "overhear",
        "choose",
    ]
    assert sorted(n for what, n in watcher.told if what == "hear") == [0, 1, 2, 3]


def test_an_outage_shows_as_a_capped_delay_and_masks_nothing():
    ((_, (edge, *_)),) = shown(plain(changes=[{"kind": "outage", "rsu": "0", "at_s": 0}]), [1.0])
    assert (edge.available, edge.delay_s) == (True, 7.5)


def test_time_in_coverage_is_extrapolated_and_not_read_from_the_trace(tmp_path):
    scenario = on_trace(tmp_path, {"car": {0: 0, 1: 20, 2: 20, 3: 20}}, [0])  # it is about to stop
    ((task, options),) = shown(scenario, [1.0])
    assert (task.speed_mps, options[0].coverage_left_s) == (20, 4)


@pytest.mark.parametrize(("choices", "units"), [(3, [2, 1, NO_UNIT]), (4, [0, 1, 2, 3])])
def test_a_choice_of_units_is_by_distance_unless_it_covers_them_all(tmp_path, choices, units):
    scenario = on_trace(
        tmp_path,
        {"car": dict.fromkeys(range(3), 190)},
        [0, 100, 200, 300],
        options=["cloud-cell", "edge"],
        edge__placement="choice",
        edge__choices=choices,
    )
    ((_, (_, *edges)),) = shown(scenario, [1.0])
    assert [option.unit for option in edges] == units
    assert [option.available for option in edges] == [unit in (1, 2) for unit in units]


def test_a_client_sees_its_own_record_and_no_telemetry():
    *_, (_, (edge, *_)) = shown(plain(observations="client"), [1.0, 2.1, 2.15 + 1e-9])
    assert (edge.delay_s, edge.recent_tasks) == (pytest.approx(1.15), 0)
    assert (edge.own_in_flight, edge.own_missed_share) == (1, 0)
    assert edge.own_delay_s == pytest.approx(1.15 / 1.5)


class BatchWatcher(BatchedPolicy):
    def __init__(self, window_s):
        self.window_s, self.batches = window_s, []

    def choose_many(self, tasks, options):
        self.batches.append((tasks.id.tolist(), options.recent_tasks[:, 0].tolist()))
        return np.zeros(len(tasks), int)


def test_a_batch_sees_the_telemetry_at_the_start_of_its_window():
    watcher = BatchWatcher(0.1)
    tasks = outcomes_of(plain(), watcher, at=[1.01, 1.05, 1.09, 1.11])
    assert watcher.batches == [([0, 1, 2], [0, 0, 0]), ([3], [3])]
    assert tasks.time_s.tolist() == [1.01, 1.05, 1.09, 1.11]


def test_a_window_of_zero_is_one_instant():
    watcher = BatchWatcher(0)
    outcomes_of(plain(), watcher, at=[1.0, 1.0, 1.001])
    assert [ids for ids, _ in watcher.batches] == [[0, 1], [2]]


def test_a_tick_sees_aged_positions_and_its_weights_go_live_when_it_says(tmp_path):
    class Ticking(Policy):
        tick_period_s, weights = 3.0, 2

        def __init__(self):
            self.fleet = []

        def tick(self, snapshot):
            self.fleet.append((snapshot.time_s, snapshot.taken_s, snapshot.vehicles.x_m[0]))
            return Swap(4.5, 3) if snapshot.time_s == 3 else None

        def choose(self, task, options):
            return self.weights

    scenario = on_trace(tmp_path, {"car": {t: 10 * t for t in range(7)}}, [0], telemetry_age_s=1)
    policy = Ticking()
    assert outcomes_of(scenario, policy, at=[1.0, 4.4, 4.5]).option.tolist() == [2, 2, 3]
    assert policy.fleet == [(0, 0, 0), (3, 2, 20)]
    assert policy.weights == 2


def test_no_buffer_size_changes_an_outcome():
    scenario = plain(vehicles=8, duration_s=25)
    assert_same(outcomes_of(scenario, Random(), room=4), outcomes_of(scenario, Random()))


@pytest.mark.parametrize("settings", [{"telemetry_age_s": 1}, {"observations": "client"}])
def test_an_id_tells_a_vehicle_nothing_of_what_the_others_send(settings):
    def ids_of_vehicle_0(vehicles):
        watcher, times_s = Watcher(), np.arange(len(vehicles)) + 1.0
        tasks = outcomes_of(plain(vehicles=3, **settings), watcher, at=times_s, vehicle=vehicles)
        assert tasks.id.tolist() == [task.id for task, _ in watcher.seen]
        assert len(set(tasks.id)) == len(tasks)
        return tasks.id[tasks.vehicle == 0].tolist()

    assert ids_of_vehicle_0([0, 0, 0]) == ids_of_vehicle_0([1, 0, 2, 2, 1, 0, 1, 0])
