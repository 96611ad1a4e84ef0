import numpy as np
import pytest

import offramp
from offramp import InputError, import_trace, load_scenario
from offramp.engine.wiring import layout_of
from offramp.mobility.traffic import build_traffic
from offramp.workload.kinds import build_workload

# Car 007 drives from 100 s to 130 s, and car 7 from 120 s to 140 s.
TRACE = "id,time,x,y\n" + "".join(
    f"{name},{t},{t},0\n"
    for name, times in (("007", (100, 131)), ("7", (120, 141)))
    for t in range(*times)
)


@pytest.fixture
def world(write, tmp_path):
    def world(tasks):
        trace, table = write(TRACE, "trace.csv"), write(tasks, "tasks.csv")
        return import_trace(trace, tmp_path / "a.toml", tasks=table, force=True).scenario

    return world


def requests(scenario, seed=0, **settings):
    scenario = load_scenario(scenario, settings)
    workload = build_workload(scenario, build_traffic(scenario, seed), seed)
    return np.concatenate([workload.block(0), workload.block(1)])


def test_rows_become_tasks_in_our_units_and_in_order(world):
    table = """Time;Vehicle;input_bytes;Output (MB);cpu_cycles;deadline_ms
        125;7;1500;0,5;19e9;250\n101,5;007;0;2;2e9;1000\n"""
    assert requests(world(table)).tolist() == [
        (1.5, 0, 0, 0, 2000, 2, 1),
        (25, 1, 2, 1.5, 500, 19, 0.25),  # its work is nearest to infotainment's
    ]


def test_a_model_caps_delays_beyond_the_longest_deadline_listed(world):
    table = "time_s,application,deadline_s\n101,infotainment,30\n102,infotainment,\n"
    assert layout_of(world(table)).delay_cap_s == 60


def test_an_application_fills_what_a_row_leaves_out(world):
    table = "time_s,vehicle,application,work_gi\n101,007,infotainment,\n102,007,infotainment,1\n"
    assert requests(world(table)).tolist() == [
        (1, 0, 2, 20, 80, 20, 1.5),
        (2, 0, 2, 20, 80, 1, 1.5),
    ]


def test_a_task_with_no_vehicle_goes_to_one_on_the_road(world):
    rows = "".join(f"{t},infotainment\n" for t in np.arange(100, 140, 0.1))
    scenario = world("time_s,application\n" + rows)
    tasks = requests(scenario)
    for from_s, until_s, senders in (0, 20, {0}), (20, 30, {0, 1}), (30, 40, {1}):
        during = (tasks["time_s"] >= from_s) & (tasks["time_s"] < until_s)
        assert set(tasks["vehicle"][during]) == senders
    assert tasks.tolist() == requests(scenario).tolist() != requests(scenario, seed=1).tolist()


def test_load_thins_or_repeats_the_rows(world):
    rows = "".join(f"{t},007,infotainment\n" for t in np.linspace(110, 111.999, 1000))
    scenario = world("time_s,vehicle,app\n" + rows)
    assert len(requests(scenario, load=0.3)) == pytest.approx(300, abs=60)
    tripled = requests(scenario, load=3)["time_s"]
    assert np.histogram(tripled, [10, 11, 12])[0].tolist() == [1500, 1500]
    assert (np.diff(tripled) >= 0).all()
    surge = {"kind": "surge", "at_s": 11, "factor": 2}
    assert len(requests(scenario, changes=[surge])) == 1500


def test_a_replayed_task_takes_the_time_worked_by_hand(world):
    scenario = world("t,vehicle,upload_kb,download_kb,work_gi,deadline_s\n101,007,1250,0,10,1.9\n")
    summary = offramp.run(scenario, "edge")  # 1 s at 10 Mbit/s, then 1 s at 10 GIPS
    assert (summary["tasks"], summary["delay_s"], summary["missed_pct"]) == (1, 2, 100)


def test_a_table_may_count_from_the_start_of_the_run(world, write):
    scenario = world("t,vehicle,app\n101,007,infotainment\n")
    write("t,vehicle,app,colour\n3,007,infotainment,red\n77,7,infotainment,\n", "tasks.csv")
    settings = {"workload.clock": "scenario"}
    assert requests(scenario, **settings)["time_s"].tolist() == [3]
    assert offramp.check(scenario, settings).warnings == [
        "duration_s ends the run before 1 task of the table.",
        "The task table's colour had no effect.",
    ]


def test_columns_and_times_are_read_as_the_user_says_and_the_scenario_keeps_that(write, tmp_path):
    tasks = write("Made,Who,Size,app\n01m41,007,1500,infotainment\n", "tasks.csv")
    trace = "<fcd-export>" + "".join(
        f'<timestep time="{t}"><vehicle id="007" x="{t}" y="0"/></timestep>'
        for t in range(100, 120)
    )
    import_trace(
        write(trace + "</fcd-export>"),
        tmp_path / "a.toml",
        offramp.TraceOptions(time_format="%Mm%S"),
        tasks=tasks,
        task_columns=["time=Made", "vehicle=Who", "upload_bytes=3"],
    )
    assert requests(tmp_path / "a.toml").tolist() == [(1, 0, 2, 1.5, 80, 20, 1.5)]
    with pytest.raises(InputError, match="'size=Size' names no column of tasks"):
        offramp.check(tmp_path / "a.toml", {"workload.columns": ["size=Size"]})


def test_tasks_follow_their_trace_past_midnight(write, tmp_path):
    trace = write("id,t,x,y\na,23:59:58,200,0\na,00:00:00,220,0\na,00:00:02,240,0\n")
    tasks = write("t,app\n23:59:59,infotainment\n00:00:01,infotainment\n", "tasks.csv")
    scenario = import_trace(trace, tmp_path / "a.toml", tasks=tasks).scenario
    assert requests(scenario)["time_s"].tolist() == [1, 3]


def test_a_ring_numbers_its_vehicles(write):
    workload = {"kind": "table", "file": write("t,vehicle,app\n3,4,infotainment\n")}
    settings = {"vehicles": 5, "workload": workload, "links.model": "queue"}
    assert requests("ring-congested", **settings)["vehicle"].tolist() == [4]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("vehicle,app\n7,infotainment\n7,infotainment\n", "no column time_s"),
        ("t,app\n5,infotainment\n", "before the run starts, at 100.*workload.clock"),
        ("t,app\n5000,infotainment\n", "after the run ends at 140"),
        ("t,app\n101,infotainmnt\n", "Did you mean 'infotainment'"),
        ("t,vehicle,app\n101,07,infotainment\n", "no vehicle called '07'"),
        (
            "t,vehicle,app\n101,7,infotainment\n",
            "data row 1: vehicle '7' is not on the road at 101",
        ),
        ("t,upload_kb,work_gi\n101,5,1\n", "has no download_kb, deadline_s"),
        ("t,app,upload\n101,infotainment,5\n", "unit of column 'upload' is not clear"),
        ("t,app,deadline_ticks\n101,infotainment,5\n", "unit of column 'deadline_ticks'"),
        ("t,app,work_gi\n101,infotainment,-1\n", "column 'work_gi': -1 is out of range"),
    ],
)
def test_a_fault_is_named(world, table, message):
    with pytest.raises(InputError, match=message):
        world(table)
