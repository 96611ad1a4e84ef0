import math

import numpy as np
import pytest

from offramp import InputError
from offramp.formats.drives import DriveOptions, read_drives


@pytest.fixture
def read(tmp_path):
    def read(*texts, **options):
        paths = [tmp_path / f"log{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return read_drives(paths, DriveOptions(**options))

    return read


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


@pytest.mark.parametrize(
    "text",
    [
        "time_s,rtt_ms\n0,20.5\n1,\n2,30",
        "Time (ms);Latency [s]\n0;0,0205\n1000;Timeout\n2000;0,03",
        "utc,ping_ms\n2024-03-01 10:00:00,20.5\n2024-03-01 10:00:01,*\n2024-03-01 10:00:02,30",
        "t,delay_us,lost\n2,30000,0\n0,20500,0\n1,5000000,1",
        "t,rtt_ms,status\n0,20.5,ok\n1,0,timeout\n2,30,ok",
    ],
)
def test_round_trips_as_people_write_them(read, text):
    drives = read(text)
    assert drives.kind == "round trips"
    assert drives.rows["time_s"].to_list() == [0, 1, 2]
    assert drives.rows["delay_s"].to_list() == pytest.approx([0.0205, math.inf, 0.03])


def test_two_time_stamps(read):
    rows = read("tx_ms,rx_ms\n1000,1020\n1100,", sent="tx_ms", received="rx_ms").rows
    assert rows["time_s"].to_list() == pytest.approx([0, 0.1])
    assert rows["delay_s"].to_list() == [0.02, math.inf]


def test_a_transfers_time_comes_before_a_round_trip_beside_it(read):
    drives = read("t,link,size_bytes,transfer_s,rtt_ms\n0,UL,2000,1.5,40\n5,down,500,0.5,60")
    assert drives.kind == "transfers"
    columns = drives.rows.select("down", "size_kb", "delay_s", "round_trip_s")
    assert columns.rows() == [(False, 2, 1.5, 0.04), (True, 0.5, 0.5, 0.06)]


def test_a_rate_and_a_size_give_a_time(read):
    drives = read("t,throughput_mbps\n0,8\n1,0\n2,timeout", size_kb=500)
    assert (drives.kind, drives.rows["delay_s"].to_list()) == ("transfers", [0.5, *[math.inf] * 2])


def test_delays_with_a_direction_are_one_way(read):
    assert read("t,direction,latency_ms\n0,up,9\n0,down,4").kind == "one-way delays"


def test_interleaved_operators_are_apart_and_one_can_be_kept(read):
    text = table("t,operator,rtt_ms", [(t // 2, "AB"[t % 2], 10 + t % 2) for t in range(20)])
    rows = read(text).rows
    assert set(rows.select("drive", "network", "delay_s").rows()) == {
        (0, "a", 0.01),
        (1, "b", 0.011),
    }
    assert rows["run"].n_unique() == 1  # they were measured together, and are held out together
    assert read(text, only={"Operator": "b*"}).rows["network"].to_list() == ["b"] * 10


def test_a_band_is_a_network_unless_a_drive_hands_over_to_it(read):
    rows = [(t // 20, t, "n8" if t < 20 else "N78", 10) for t in range(40)]
    assert set(read(table("run,t,band,rtt_ms", rows)).rows["network"]) == {"n8", "n78"}
    one_drive = read(table("seq,t,band,rtt_ms", rows)).rows
    assert set(one_drive.select("drive", "network").rows()) == {(0, "")}


@pytest.mark.parametrize("second_starts_s", [0, 5000])
def test_a_restarted_clock_or_a_pause_parts_runs(read, second_starts_s):
    rows = [(t, 10) for t in range(50)] + [(second_starts_s + t, 20) for t in range(50)]
    drives = read(table("t,rtt_ms", rows)).rows
    assert drives["delay_s"].to_list() == [0.01] * 50 + [0.02] * 50
    assert drives["time_s"].to_list() == [*range(50)] * 2
    assert drives["run"].n_unique() == drives["drive"].n_unique() == 2


def test_each_file_is_a_run(read):
    assert read(*["t,rtt_ms\n0,5\n1,6"] * 3).rows["run"].n_unique() == 3


def test_a_clock_of_whole_seconds_is_spread(read):
    rows = read(table("t,rtt_ms", [(n // 4, 10) for n in range(8)])).rows
    assert rows["time_s"].to_list() == list(np.arange(8) / 4)


def test_without_times_the_period_is_given_or_said(read):
    assert read("rtt_ms\n5\n6", period_s=0.1).rows["time_s"].to_list() == [0, 0.1]
    assert "1 s apart" in read("rtt_ms\n5\n6").notes[0]


def test_a_logger_that_waits_gets_the_requests_that_it_skipped(read):
    before, after = [(t, 10) for t in range(10)], [(t, 10) for t in range(15, 25)]
    drives = read(table("t,rtt_ms", [*before, (10, 4500), *after]))
    assert drives.rows["delay_s"].to_list()[9:15] == [0.01, 4.5, 3.5, 2.5, 1.5, 0.01]
    assert "3 requests" in drives.notes[0]
    # One that went on sending has logged them itself.
    assert (
        len(read(table("t,rtt_ms", [(t, 4500 if t == 10 else 10) for t in range(25)])).rows) == 25
    )


def test_missing_fixes_and_readings_keep_the_last(read):
    text = "t,rtt_ms,lat,lon,rsrp\n0,5,51.5,7.4,-100\n1,5,0,0,2147483647\n2,5,51.501,7.4,-90"
    rows = read(text).rows
    assert rows["y_m"].to_list() == pytest.approx([0, 0, 111.3], abs=0.1)
    assert rows["sinr_db"].to_list() == [25, 25, 35]


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["t,speed\n0,1"], {}, "no column of delays.*t, speed"),
        (["t,rtt_ms\n45366.41667,1\n45366.41668,1"], {}, "too close.*--time-unit"),
        (["t,rtt\n0,1"], {}, "has no unit. Give --delay-unit"),
        (["t,rtt_ms\n0,1\n1,-1"], {}, "row 2.*--lost-value -1"),
        (["t,rtt_ms\n0,1\n1,oops"], {}, "row 2.*'oops' is no delay"),
        (["t,size,transfer_s\n0,1,1"], {}, "'size' has no unit"),
        (["t,size_kb,rtt_ms\n0,1,1"], {"size_kb": 2}, "has sizes"),
        (["t,link,rtt_ms\n0,up,1\n1,side,1"], {}, "row 2.*neither up nor down"),
        (["t,rtt_ms\n0,1"], {"only": {"band": "n8"}}, "no column 'band'"),
        (["t,band,rtt_ms\n0,n78,1"], {"only": {"band": "n8"}}, "No row.*band=n8"),
        (["t,rtt_ms\n0,1", "t,size_kb,transfer_s\n0,1,1"], {}, "logs of one kind"),
        (["t,rtt_ms,lat,lon\n0,1,123,51"], {}, "swapped"),
    ],
)
def test_bad_logs(read, texts, options, message):
    with pytest.raises(InputError, match=message):
        read(*texts, **options)
