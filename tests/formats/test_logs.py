from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from offramp.formats.logs.reader import LogOptions, read_logs
from offramp.messages.errors import InputError

NAN = np.nan
STAMPS = {"sent": "a", "received": "b"}
EDGECLOUDSIM = (
    "Decision,Result,ServiceTime,ProcessingTime,VehicleLocation,SelectedHostID,TaskLength,"
    "TaskInput,TaskOutput,WANUploadDelay,WANDownloadDelay,GSMUploadDelay,GSMDownloadDelay,"
    "WLANUploadDelay,WLANDownloadDelay,AvgEdgeUtilization,NumOffloadedTask\n"
    "EDGE,success,0.4,0.3,21,0,3000,22,20,0.15,0.16,0.17,0.18,0.02,0.03,12.5,7\n"
    "CLOUD_VIA_GSM,fail,0,-1,3,40,9000,40,21,0.15,0.16,8,0.18,0.02,0.03,12.5,2\n"
    "CLOUD_VIA_RSU,success,0.9,0.1,4,40,9000,40,21,0.15,0.16,8,0.18,0.02,0.03,12.5,3\n"
)


@pytest.fixture
def read(tmp_path):
    def read(text, name="log.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_logs([tmp_path / name], LogOptions(**options))

    return read


def test_edgecloudsims_log_takes_our_names_and_units(read):
    history, _, unused, _ = read(EDGECLOUDSIM, "1400_learnerOutputFile.cvs")
    first = dict(zip(history.features, history.values[0].tolist(), strict=True))
    assert first == pytest.approx(
        {"work_gi": 3, "upload_kb": 22, "download_kb": 20, "wlan_up_s": 0.02, "wlan_down_s": 0.03}
        | {"wan_up_s": 0.15, "wan_down_s": 0.16, "cell_up_s": 0.17, "cell_down_s": 0.18}
        | {"edge_utilisation_pct": 12.5, "recent_tasks": 7, "vehicles": 1400}
    )
    assert history.route.tolist() == ["edge", "cloud-cell", "cloud-rsu"]
    assert history.success.tolist() == [True, False, True]
    np.testing.assert_array_equal(history.delay_s, [0.4, NAN, 0.9])
    assert unused.keys() == {"ProcessingTime", "VehicleLocation", "SelectedHostID"}


@pytest.mark.parametrize(
    ("text", "options", "success", "delay_s"),
    [
        ("x,delay_s\n1,0.5\n2,\n", {}, [1, 0], [0.5, NAN]),
        ("x;Latency (ms)\n1;30\n2;30,5\n", {"deadline_s": 0.03}, [1, 0], [0.03, 0.0305]),
        (
            "x,took\n1,9\n2,10\n",
            {"delay": "took", "delay_unit": "ms", "deadline_s": 0.009},
            [1, 0],
            [0.009, 0.01],
        ),
        ("x,rtt_s\n1,0.5\n2,-1\n3,0\n", {"lost_values": [-1, "0"]}, [1, 0, 0], [0.5, NAN, NAN]),
        ("x,rtt_s\n1,0.5\n2,Timeout\n", {"lost_values": "timeout"}, [1, 0], [0.5, NAN]),
        ("x,rtt_s\n1,0.5\n2,0\n", {"lost_values": "none"}, [1, 1], [0.5, 0]),
        ("x,rtt_s\n1,0.5\n2,-\n", {}, [1, 0], [0.5, NAN]),
        ("x,lost,rtt_s\n1,0,0.5\n2,1,0\n", {}, [1, 0], [0.5, NAN]),
        ("x,isDropped,rtt_s\n1,false,0.5\n2,true,-1\n", {}, [1, 0], [0.5, NAN]),
        ("x,was_lost,rtt_s\n1,0,0.5\n2,1,0.5\n", {}, [1, 0], [0.5, NAN]),
        ("x,delivered,rtt_s\n1,yes,0.5\n2,no,0.5\n", {}, [1, 0], [0.5, NAN]),
        ("last_lost,rtt_s\n0,0.5\n1,0.5\n", {}, [1, 1], [0.5, 0.5]),
        ("x,lost\n1,0\n2,1\n", {"result": "lost"}, [1, 0], [NAN, NAN]),
        ("x,lost\n1,0\n2,0\n", {"result": "lost"}, [1, 1], [NAN, NAN]),
        ("x,timeout,rtt_s\n1,1,0.5\n2,1,0.2\n", {}, [1, 1], [0.5, 0.2]),
        ("x,error,rtt_s\n1,,0.5\n2,reset by peer,0.1\n", {}, [1, 0], [0.5, NAN]),
        ("x,exit_code,rtt_s\n1,0,0.5\n2,137,0.1\n", {}, [1, 0], [0.5, NAN]),
        ("x,status,rtt_s\n1,204,0.5\n2,503,0.1\n", {}, [1, 0], [0.5, NAN]),
        ("x,status,rtt_s\n1,0,0.5\n2,1,\n", {}, [1, 0], [0.5, NAN]),
        ("x,status,rtt_s\n1,0,0.5\n2,2,0.1\n", {"success_values": 0}, [1, 0], [0.5, NAN]),
        (
            "x,a,b\n1,1700000000000,1700000000030\n2,1700000000100,\n",
            STAMPS | {"deadline_s": 0.03},
            [1, 0],
            [0.03, NAN],
        ),
        (
            "x,a,b\n1,1700000000000,1700000000030\n2,1700000000100,0\n3,1700000000200,0\n",
            STAMPS | {"lost_values": 0},
            [1, 0, 0],
            [0.03, NAN, NAN],
        ),
        ("x,a,b\n1,23:59:59.9,00:00:00.1\n", STAMPS, [1], [0.2]),
        ("x,a,b\n1,100,130\n", STAMPS | {"delay_unit": "ms"}, [1], [0.03]),
        (
            "x,a,b\n1,1/2/24 10:00:01,1/2/24 10:00:03\n",
            STAMPS | {"time_format": "%d/%m/%y %H:%M:%S"},
            [1],
            [2],
        ),
        ("x,Status\n1,OK\n2,Timeout\n", {}, [1, 0], [NAN, NAN]),
        ("deadline_ms,delay_s\n500,0.4\n500,0.6\n", {}, [1, 0], [0.4, 0.6]),
        ("deadline_s,success,delay_s\n1,0,1.5\n1,0,0\n", {}, [0, 0], [1.5, NAN]),
        (
            "x,deadline_s,success,delay_s\n1,1,0,1.5\n1,1,0,\n",
            {"deadline_s": 2},
            [1, 0],
            [1.5, NAN],
        ),
    ],
)
def test_success_is_finishing_within_any_deadline(read, text, options, success, delay_s):
    history = read(text, **options).history
    assert history.success.tolist() == success
    np.testing.assert_allclose(history.delay_s, delay_s)


def test_identifiers_and_hindsight_are_not_features(read):
    header = "n,taskId,area,time_s,last_delay_s,roaming,queue_time_ms,reply_kb,rtt_ms,delay_s\n"
    finished = [f"{n},9,x,{n},0.1,{'no' if n % 2 else 'yes'},3,5,1,0.2" for n in range(15)]
    dropped = [f"{n},9,y,{n},0.3,no,3,,1," for n in range(15, 30)]
    history, roles, unused, _ = read(header + "\n".join(finished + dropped))
    assert history.features == ("last_delay_s", "roaming")
    np.testing.assert_allclose(history.values[[0, -1]], [[0.1, 1], [0.3, 0]])
    assert roles == {"delay": "delay_s", "time": "time_s"}
    assert unused["queue_time_ms"] == unused["rtt_ms"] == "known only afterwards"
    assert unused["reply_kb"] == "gives the outcome away"


def test_a_named_text_column_becomes_a_flag_for_each_value(read):
    history = read("App,x,ok\nmap,1,1\nMAP,2,1\nvideo,3,0\n,4,1\n", features=["app"]).history
    assert history.features == ("App=map", "App=video")
    np.testing.assert_array_equal(history.values, [[1, 0], [1, 0], [0, 1], [NAN, NAN]])


@pytest.mark.parametrize(
    "times",
    [
        "3 1 2",
        "2025-01-02T00:00:00Z 2025-01-01T09:00:00Z 2025-01-01T10:00:00Z",
        "11:00:00 9:00:00 10:00:00",
        "2025/1/10 2025/1/8 2025/1/9",
        "00:00:01 23:59:58 23:59:59",
        "01.02.2025 30.01.2025 31.01.2025",
    ],
)
def test_rows_are_put_in_order_of_time(read, times):
    rows = [f"{time},{x},1" for time, x in zip(times.split(), [30, 10, 20], strict=True)]
    assert read("time,x,ok\n" + "\n".join(rows)).history.values.ravel().tolist() == [10, 20, 30]


def test_a_log_that_passes_midnight_is_ordered_by_its_dates(read):
    text = "date,time,x,ok\n2025-02-01,00:00:01,2,1\n2025-01-31,23:59:59,1,1\n"
    assert read(text).history.values.ravel().tolist() == [1, 2]


def test_a_time_in_any_unit_is_no_feature(read):
    history = read("Time (sec),x,ok\n2.5,2,1\n1.5,1,1\n").history
    assert history.values.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    "delays",
    [
        pl.Series([timedelta(seconds=0.1), timedelta(seconds=0.2)]),
        pl.Series([0.1, 0.2], dtype=pl.Float32),
    ],
)
def test_a_parquet_delay_equal_to_its_deadline_is_on_time(tmp_path, delays):
    pl.DataFrame({"x": [1, 2], "delay_s": delays}).write_parquet(tmp_path / "log")
    history = read_logs([tmp_path / "log"], LogOptions(deadline_s=0.1)).history
    assert (history.success.tolist(), history.delay_s.tolist()) == ([True, False], [0.1, 0.2])


def test_each_file_is_a_run_unless_a_column_names_them(tmp_path):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path in paths:
        path.write_text("car,x,ok\nred,1,1\nblue,2,0\n")
    assert read_logs(paths, LogOptions()).history.run.tolist() == [0, 0, 1, 1]
    assert read_logs(paths, LogOptions(group="car")).history.run.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("x,y\n1,2\n", {}, "neither a delay nor a result"),
        ("x,latency\n1,2\n", {}, "no unit. Give --delay-unit"),
        ("x,delay_s\n1,2\n", {"delay_unit": "ms"}, "is in s, but"),
        ("x,delay_s\n1,2\n1,-1\n", {}, "data row 2.*negative"),
        ("x,delay_s\n1,2\n1,0\n", {}, "zero in 1 of 2 rows.*--lost-value 0"),
        ("x,delay_s\n1,2\n1,0\n1,-1\n", {"lost_values": -1}, "zero in 1 of 3 rows"),
        ("x,delays\n1,2\n", {}, "no unit. Give --delay-unit"),
        ("x,delay_s\n1,2\n1,lost\n", {}, "'lost' is no delay.*--lost-value"),
        (
            "x,delay_ms\n" + "".join(f"1,{n}\n1,9999\n" for n in range(1, 20)),
            {},
            "--lost-value 9999",
        ),
        ("x,status,delay_s\n1,0,2\n1,1,3\n", {}, "--success-value 0 or --success-value 1"),
        ("x,a,b\n1,100,130\n", STAMPS, "no unit. Give --delay-unit"),
        ("x,delay_s\n1,2\n", {"success_values": 0}, "no results for --success-value"),
        ("x,ok\n1,1\n2,maybe\n", {}, "data row 2.*'maybe' is not a result"),
        ("x,ok\n1,1\n2,1\n3 kB,1\n", {}, "data row 3, column 'x'"),
        ("x,y,ok\n1,(80),1\n2,(90),1\n", {}, "data row 1, column 'y'"),
        ("time,x,ok\n01/02/2025 10:00,1,1\n", {}, "read one way only"),
        ("x,ok\n1,1\n", {"deadline_s": 1}, "no delays"),
        ("x,delay_s\n1,1\n", {"deadline_s": -1}, "positive"),
        ("speed,delay_s\n1,1\n", {"features": ["sped"]}, "Did you mean 'speed'"),
        ("x,delay_s\n1,1\n", {"features": ["delay_s"]}, "what is predicted"),
        ("id,delay_s\n1,1\n", {}, "no features. 'id' is an identifier"),
        ("route,x,ok\nedge,1,1\n,2,1\n", {}, "data row 2, column 'route'"),
    ],
)
def test_bad_logs_are_refused_with_their_cause(read, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read(text, **options)
