"""Slots, aborts, disciplines, declining, actions and batteries, each worked by hand.

In the plain world a task takes 0.1 s up, 1 s at the edge and 0.05 s down, or 1.25 s on board.
"""

import numpy as np
import pytest
from worlds import Watcher, outcomes_of, plain, shown

from offramp import Action, BatchedPolicy, CompiledPolicy, Fate, InputError, Policy, Route, run
from offramp.policies.rules import Constant, LeastDelay

ONLY_WORK = {"app__upload_kb": 0, "app__download_kb": 0}
EDGE, LOCAL = 0, 3


def tasks_of(scenario, at, route="edge", **columns):
    return outcomes_of(scenario, Constant(route), at=at, **columns)


def test_under_slots_each_step_takes_whole_ones():
    scenario = plain(slot_s=0.25, app__work_gi=0.6)
    task = tasks_of(scenario, [1])[0]
    assert task.delay_s == pytest.approx(0.25 + 0.75 + 0.25)
    assert (task.transmission_s, task.transmission_wait_s) == pytest.approx((0.15, 0.35))
    assert (task.computation_s, task.computation_wait_s) == pytest.approx((0.6, 0.15))
    assert shown(scenario, [1])[0][1][EDGE].delay_s == pytest.approx(1.25)


@pytest.mark.parametrize("route", ["edge", "local"])
def test_a_job_holds_its_resource_to_the_end_of_its_slot(route):
    scenario = plain(slot_s=1, edge__discipline="fifo", app__work_gi=0.1, **ONLY_WORK)
    assert tasks_of(scenario, [1, 1], route).delay_s == pytest.approx([1, 2])


def test_a_task_that_ends_in_its_last_slot_is_on_time():
    scenario = plain(slot_s=0.1, abort_at_deadline=True, app__deadline_s=1, **ONLY_WORK)
    tasks = tasks_of(scenario, np.arange(0, 190, 11) * 0.1)
    assert set(tasks.fate) == {Fate.ON_TIME}


def test_the_tasks_of_a_slot_see_the_same_state():
    scenario = plain(slot_s=0.5, vehicles=3, **ONLY_WORK)
    seen = shown(scenario, [1, 1, 1.5], vehicle=[0, 1, 2])
    assert [options[EDGE].compute_s for _, options in seen] == [1, 1, 3]


def test_under_slots_vehicles_share_each_slots_own_rate(tmp_path):
    # 4 Mbit/s in the first slot, and 1 after it. Each has 250 kB from that, and then 62.5 a slot.
    (tmp_path / "gains.csv").write_text("time_s,gain\n0,1.5\n2,0.1\n")
    budget = {"width_mhz": 1, "power_dbm": 10, "noise_dbm": 0}
    channel = {"kind": "table", "file": tmp_path / "gains.csv"} | budget
    wlan = {"bandwidth_mbps": 8, "access": "shared", "channel": channel}
    scenario = plain(slot_s=1, vehicles=2, links__wlan=wlan, app__work_gi=0, app__download_kb=0)
    tasks = tasks_of(scenario, [1, 1], vehicle=[0, 1], upload_kb=[300, 400])
    assert tasks.delay_s == pytest.approx([2, 3])
    assert tasks.transmission_s == pytest.approx([0.5 + 0.4, 0.5 + 1.2])


def test_under_slots_the_last_byte_takes_a_slot_too(tmp_path):
    (tmp_path / "gains.csv").write_text("gain_db\n0\n")
    budget = {"width_mhz": 1, "power_dbm": 0, "noise_dbm": 0}  # 125 kB a slot
    channel = {"kind": "table", "file": tmp_path / "gains.csv"} | budget
    scenario = plain(slot_s=1, links__wlan__channel=channel, app__work_gi=0, app__download_kb=0)
    assert tasks_of(scenario, [1], upload_kb=125.001).delay_s == pytest.approx([2])


@pytest.mark.parametrize(
    ("route", "settings", "second_s"),
    [
        ("local", {}, 0.5 + 1.25),
        ("edge", {"edge__discipline": "fifo"}, 0.5 + 1),
        ("edge", {"edge__discipline": "shared"}, 0.5 + 0.75),
        ("edge", {"edge__discipline": "by-vehicle"}, 0.5 + 1),
    ],
)
def test_an_aborted_task_frees_what_it_held(route, settings, second_s):
    scenario = plain(abort_at_deadline=True, **ONLY_WORK, **settings)
    tasks = tasks_of(scenario, [1, 1, 1], route, deadline_s=[0.5, 0.001, 2])
    assert tasks.fate.tolist() == [Fate.DEADLINE, Fate.DEADLINE, Fate.ON_TIME]
    assert tasks.heard_s[0] == 1.5
    assert tasks.delay_s[2] == pytest.approx(second_s, abs=1e-3)


@pytest.mark.parametrize("access", ["queue", "dedicated"])
def test_an_aborted_upload_costs_the_energy_that_it_used(access):
    scenario = plain(abort_at_deadline=True, links__wlan__access=access)
    assert tasks_of(scenario, [1], deadline_s=0.04).energy_j == pytest.approx([0.04])


@pytest.mark.parametrize(
    ("discipline", "ends_s"),
    [("fifo", [1, 3, 3.5]), ("edf", [1, 3.5, 1.5]), ("by-vehicle", [1.5, 3.5, 1])],
)
def test_disciplines(discipline, ends_s):
    scenario = plain(vehicles=2, edge__discipline=discipline, **ONLY_WORK)
    columns = {"vehicle": [0, 0, 1], "work_gi": [1, 2, 0.5], "deadline_s": [9, 8, 7]}
    assert tasks_of(scenario, [1, 1, 1], **columns).delay_s == pytest.approx(ends_s)


def test_a_ranking_of_ones_own(tmp_path):
    (tmp_path / "ranks.py").write_text("def shortest_first(task):\n    return task.work_gi\n")
    own = {"file": tmp_path / "ranks.py", "function": "shortest_first"}
    scenario = plain(cloud__discipline=own, links__cell__propagation_s=0, **ONLY_WORK)
    tasks = tasks_of(scenario, [1] * 4, "cloud-cell", work_gi=[4, 3, 1, 2])
    assert tasks.delay_s == pytest.approx([0.4, 1, 0.5, 0.7])


def test_a_declined_task_is_missed_at_once_and_uses_nothing():
    scenario = plain(options=["decline", "edge"])
    task = tasks_of(scenario, [1], "decline")[0]
    assert (task.fate, task.route, task.heard_s, task.energy_j) == (
        Fate.DECLINED,
        Route.DECLINE,
        1,
        0,
    )
    hopeful_and_not = outcomes_of(scenario, LeastDelay(), at=[1, 5], deadline_s=[1.16, 1.14])
    assert hopeful_and_not.option.tolist() == [1, 0]
    summary = run(scenario, "decline")
    assert summary["missed_pct"] == summary["dropped_declined_pct"] == summary["decline_pct"] == 100


def acting(form, option, **chosen):
    class Plain(Policy):
        def choose(self, task, options):
            return Action(option, **chosen)

    class Batched(BatchedPolicy):
        def choose_many(self, tasks, options):
            return Action(np.full(len(tasks), option), **chosen)

    return {"plain": Plain, "batched": Batched}[form]()


class Throttle(CompiledPolicy):
    def choose(self, task, options):
        if task.id == 0:
            return Action(LOCAL, cpu_gips=task.work_gi * 0.4)
        return Action(option=LOCAL)


@pytest.mark.parametrize("form", ["plain", "batched", "compiled"])
def test_half_the_speed_takes_a_quarter_of_the_energy(form):
    policy = Throttle() if form == "compiled" else acting(form, LOCAL, cpu_gips=0.4)
    tasks = outcomes_of(plain(actions={"cpu_gips": [0.1, 0.8]}), policy, at=[1, 10])
    assert (tasks.delay_s[0], tasks.energy_j[0]) == pytest.approx((2.5, 12.5 / 4))
    assert tasks.delay_s[1] == pytest.approx(1.25 if form == "compiled" else 2.5)


@pytest.mark.parametrize("form", ["plain", "batched", "compiled"])
@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        ({"cpu_gips": [0.5, 0.8]}, "and its range is 0.5 to 0.8"),
        (None, "which plain does not offer"),
    ],
)
def test_an_action_out_of_range_names_the_policy_the_task_and_the_range(form, actions, cause):
    policy = Throttle() if form == "compiled" else acting(form, LOCAL, cpu_gips=0.4)
    with pytest.raises(InputError, match=rf"{policy.name}, on task 0 .* cpu_gips = 0.4, {cause}"):
        outcomes_of(plain(actions=actions), policy, at=[1])


@pytest.mark.parametrize("form", ["plain", "batched"])
def test_the_end_of_a_range_may_come_in_single_precision(form):
    policy = acting(form, LOCAL, cpu_gips=np.float32(0.8))
    tasks = outcomes_of(plain(actions={"cpu_gips": [0.1, 0.8]}), policy, at=[1])
    assert tasks.delay_s == pytest.approx([1.25])


def test_nan_is_no_action():
    with pytest.raises(InputError, match="cpu_gips = nan"):
        outcomes_of(plain(actions={"cpu_gips": [0.5, 1]}), acting("plain", LOCAL, cpu_gips=np.nan))


def test_more_power_buys_rate_with_energy(tmp_path):
    (tmp_path / "gains.csv").write_text("gain_db\n0\n")
    budget = {"width_mhz": 1, "power_dbm": 30, "noise_dbm": 30}  # an SNR of 1 at 1 W
    channel = {"kind": "table", "file": tmp_path / "gains.csv"} | budget
    scenario = plain(
        options=["edge"],
        links__wlan__channel=channel,
        actions={"power_w": [0.1, 3]},
        app__download_kb=0,
    )
    task = outcomes_of(scenario, acting("plain", EDGE, power_w=3), at=[1])[0]
    assert (task.transmission_s, task.energy_j) == pytest.approx((0.4, 1.2))


class Shares(Policy):
    def __init__(self, name, shares):
        self.quantity, self.shares = name, shares

    def choose(self, task, options):
        return Action(EDGE, **{self.quantity: self.shares[task.id]})


@pytest.mark.parametrize(
    ("shares", "delays"),
    [([0.5, 0.25], [2, 4]), ([1, 0.25], [1.25, 1.25 + 3])],  # the second asks for over the whole
)
@pytest.mark.parametrize("name", ["server_share", "band_share"])
def test_shares(name, shares, delays):
    sizes = (
        {"work_gi": 1, "upload_kb": 0} if "server" in name else {"work_gi": 0, "upload_kb": 1000}
    )
    settings = {"options": ["edge"], "links__wlan__access": "shared", "app__download_kb": 0}
    scenario = plain(vehicles=2, actions={name: [0.1, 1]}, **settings)
    tasks = outcomes_of(scenario, Shares(name, shares), at=[1, 1], vehicle=[0, 1], **sizes)
    assert tasks.delay_s == pytest.approx(delays)


def test_what_an_action_leaves_waiting_joins_the_vehicles_next_task(tmp_path):
    (tmp_path / "cost.py").write_text("def waiting(task):\n    return task.backlog_kb\n")
    objective = {"file": tmp_path / "cost.py", "function": "waiting"}
    settings = {"vehicles": 2, "options": ["edge"], "objective": objective}
    scenario = plain(actions={"backlog_share": [0, 1]}, **settings)
    policy = Shares("backlog_share", [0.4, 1, 0, 0.5, None])
    tasks = outcomes_of(scenario, policy, at=[1, 4, 7, 10, 13], vehicle=[0, 1, 0, 0, 0])
    assert tasks.upload_kb == pytest.approx([40, 100, 0, 130, 230])
    assert tasks.backlog_kb == pytest.approx([60, 0, 160, 130, 0])
    assert tasks.delay_s == pytest.approx(1.15 * tasks.upload_kb / 100)

    class Sees(BatchedPolicy):
        def choose_many(self, tasks, options):
            return Action(np.zeros(len(tasks), int), backlog_share=30 / tasks.upload_kb)

    assert outcomes_of(scenario, Sees(), at=[1, 2, 3]).backlog_kb == pytest.approx([70, 140, 210])


def test_a_battery_pays_for_tasks_and_is_charged():
    scenario = plain(onboard__battery={"capacity_j": 20, "initial_j": 15, "harvest_w": 1})
    watcher = Watcher(LOCAL)
    tasks = outcomes_of(scenario, watcher, at=[1, 3, 11, 19.5])
    assert [task.battery_j for task, _ in watcher.seen] == pytest.approx([16, 5.5, 13.5, 9.5])
    assert tasks.fate.tolist() == [Fate.ON_TIME, Fate.BATTERY, Fate.ON_TIME, Fate.BATTERY]


def test_an_empty_battery_cannot_send():
    scenario = plain(links__wlan__access="shared", onboard__battery={"capacity_j": 0.2})
    assert tasks_of(scenario, [1, 5]).fate.tolist() == [Fate.ON_TIME, Fate.BATTERY]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"slot_s": 3}, "under one slot"),
        ({"edge__discipline": "lifo"}, "edge.discipline is 'lifo': it should be 'shared'"),
        ({"edge__discipline": {"file": "x.py"}}, "edge.discipline.function is missing"),
        ({"actions__power_w": [0.1, 1]}, "needs a channel"),
        ({"actions__band_share": [0.1, 1]}, 'needs access "shared"'),
        ({"actions__cpu_gips": [2, 1]}, "Swap them"),
        ({"actions__backlog_share": [0, 1]}, "needs a function"),
        ({"options": ["decline"]}, "only decline"),
    ],
)
def test_what_cannot_work_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        plain(**settings)
