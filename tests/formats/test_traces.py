import gzip
import random
from datetime import datetime

import numpy as np
import polars as pl
import pyproj
import pytest

from offramp.formats.options import TraceOptions
from offramp.formats.traces import stored
from offramp.formats.traces.reader import read_trace
from offramp.formats.traces.stored import write_trace
from offramp.messages.errors import InputError

# Two cars, a passenger who alights at 12 s, a walker, a container, and a step with nobody in it.
FCD = """<?xml version="1.0" encoding="UTF-8"?>
<!-- <configuration><fcd-output value="fcd.xml"/></configuration> -->
<fcd-export>
  <timestep time="9.00"/>
  <timestep time="10.00">
    <vehicle id="007" x="200" y="5"/>
    <person id="rider" x="200" y="5"/>
    <person id="walker" x="300" y="9"/>
    <container id="box" x="1" y="1"/>
  </timestep>
  <timestep time="11.00">
    <vehicle id="007" x="210" y="5"><person id="rider" x="209" y="5"/></vehicle>
    <vehicle id="7" x="400" y="0"/>
    <person id="walker" x="301" y="9"/>
  </timestep>
  <timestep time="12.00">
    <vehicle id="7" x="390" y="0"/>
    <person id="rider" x="211" y="7"/>
  </timestep>
</fcd-export>
"""
VEHICLES = {"007": [(10, 200, 5), (11, 210, 5)], "7": [(11, 400, 0), (12, 390, 0)]}
PEDESTRIANS = {"walker": [(10, 300, 9), (11, 301, 9)], "rider": [(12, 211, 7)]}
SUMO_ROWS = [
    (9, None, None, None, None),
    (10, "007", 200, 5, "vehicle"),
    (10, "rider", 200, 5, "person"),
    (10, "walker", 300, 9, "person"),
    (10, "box", 1, 1, "container"),
    (11, "007", 210, 5, "vehicle"),
    (11, "rider", 210, 5, "person"),
    (11, "7", 400, 0, "vehicle"),
    (11, "walker", 301, 9, "person"),
    (12, "7", 390, 0, "vehicle"),
    (12, "rider", 211, 7, "person"),
]


def samples(tracks):
    rows = list(zip(tracks.time_s, tracks.x_m, tracks.y_m, strict=True))
    return {name: rows[slice(*tracks.offsets[n : n + 2])] for n, name in enumerate(tracks.ids)}


def assert_is_the_sample(trace):
    assert samples(trace.vehicles) == VEHICLES
    assert samples(trace.pedestrians) == PEDESTRIANS
    assert (trace.start_s, trace.end_s, trace.period_s) == (9, 12, 1)


def sumo_table(told_by):
    table = pl.DataFrame(SUMO_ROWS, ["time", "id", "x", "y", "tag"], orient="row")
    if told_by == "tag":
        return table
    walking = "DEFAULT_PEDTYPE" if told_by == "type" else "adult"
    types = {"vehicle": "moped", "person": walking, "container": "DEFAULT_CONTAINERTYPE"}
    on_lane = (pl.col("tag") == "vehicle") & (told_by == "lane")  # a mesoscopic run has no lanes
    return table.with_columns(
        type=pl.col("tag").replace(types),
        lane=pl.when(on_lane).then(pl.lit("a_0")),
        edge=pl.when(~on_lane).then(pl.lit("a")),
    ).drop("tag")


@pytest.mark.parametrize("name", ["fcd.xml", "fcd.xml.gz", "misnamed.csv"])
def test_sumo_xml(write, name):
    assert_is_the_sample(read_trace(write(FCD, name)))


def test_xml_is_read_in_the_encoding_that_it_declares(write):
    text = FCD.replace("UTF-8", "ISO-8859-1").replace("walker", "Fußgänger")
    assert "Fußgänger" in read_trace(write(text.encode("latin-1"))).pedestrians.ids


@pytest.mark.parametrize("told_by", ["tag", "lane", "type"])
@pytest.mark.parametrize("prefix", ["", "vehicle_", "person_"])
def test_sumo_csv(write, told_by, prefix):
    table = sumo_table(told_by)
    if prefix == "person_":  # SUMO does that when a person comes first
        table = table[[0, 3, 1, 2, *range(4, table.height)]]
    if prefix:
        table = table.rename(lambda name: "timestep_time" if name == "time" else prefix + name)
    assert_is_the_sample(read_trace(write(table.write_csv(separator=";"), "fcd.csv.gz")))


def test_persons_in_a_sumo_table_without_labels_are_not_taken_for_vehicles(write):
    def table(**speeds_mps):
        rows = [f"{t};{name};{v * t};500\n" for name, v in speeds_mps.items() for t in range(40)]
        return write("timestep_time;vehicle_id;vehicle_x;vehicle_y\n" + "".join(rows))

    assert read_trace(table(car=10, queued=0.2)).vehicles.ids == ("car", "queued")
    with pytest.raises(InputError, match="1 of 2 ids, such as 'anna', move at a walk"):
        read_trace(table(car=10, anna=1.3))
    named = read_trace(table(car=10, anna=1.3), TraceOptions(pedestrian_types="an*"))
    assert (named.vehicles.ids, named.pedestrians.ids) == (("car",), ("anna",))
    stated = TraceOptions(movers="vehicles")
    assert read_trace(table(car=10, robot=1.3), stated).vehicles.ids == ("car", "robot")


def test_ngsim_is_read_only_in_a_stated_unit(write):
    header = "Vehicle_ID,Frame_ID,Global_Time,Local_X,Local_Y\n"
    path = write(header + "2,1,1113433135100,10,100\n2,2,1113433135200,10,104\n")
    with pytest.raises(InputError, match="Pass --unit ft or --unit m"):
        read_trace(path)
    assert read_trace(path, TraceOptions(unit="ft")).vehicles.y_m[0] == pytest.approx(30.48)


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("Time (msec),X (feet),Y (feet)", {}),
        ("age_ms,along_ft,across_ft", {"time_column": "1", "x_column": "2", "y_column": "3"}),
    ],
)
def test_a_unit_that_ends_a_columns_name_holds(write, header, options):
    trace = read_trace(write(f"{header}\n0,0,0\n2000,100,0\n"), TraceOptions(**options))
    assert samples(trace.vehicles)["0"][1] == pytest.approx((2, 30.48, 0))


def test_sumo_parquet(tmp_path):
    sumo_table("lane").write_parquet(tmp_path / "fcd.parquet")
    assert_is_the_sample(read_trace(tmp_path / "fcd.parquet"))


def test_xml2csv_gives_persons_their_own_columns(write):
    text = """timestep_time;vehicle_id;vehicle_x;vehicle_y;person_id;person_x;person_y
        0;a;200;0;;;\n0;;;;p;5;5\n1;a;210;0;;;\n1;;;;p;6;5\n"""
    trace = read_trace(write(text))
    assert samples(trace.vehicles) == {"a": [(0, 200, 0), (1, 210, 0)]}
    assert samples(trace.pedestrians) == {"p": [(0, 5, 5), (1, 6, 5)]}


def test_the_order_of_rows_and_repeats_do_not_matter(write):
    header, *rows = sumo_table("lane").write_csv().splitlines()
    rows *= 2
    random.Random(0).shuffle(rows)
    trace = read_trace(write("\n".join([header, *rows])))
    assert_is_the_sample(trace)
    assert trace.vehicles.ids == ("007", "7")


def test_sumo_clock_times_run_past_a_day(write):
    times = ["23:59:59.50", "24:00:00.00", "1:00:00:00.50"]
    steps = "".join(
        f'<timestep time="{t}"><vehicle id="a" x="500" y="0"/></timestep>' for t in times
    )
    trace = read_trace(write(f"<fcd-export>{steps}</fcd-export>"))
    assert list(trace.vehicles.time_s) == [86399.5, 86400, 86400.5]
    assert trace.period_s == 0.5


EPOCH_S = 1706706000  # 2024-01-31 13:00 UTC


@pytest.mark.parametrize(
    ("header", "first", "second", "options", "start_s"),
    [
        ("time", "2024-01-31T13:00:00Z", "2024-01-31T13:00:02.000Z", {}, EPOCH_S),
        ("Timestamp", "2024-01-31 14:00:00+01", "2024-01-31 15:00:02+02:00", {}, EPOCH_S),
        ("date,time", "2024/01/31,23:59:59", "2024/02/01,00:00:01", {}, EPOCH_S + 39599),
        ("time", "31.01.2024 13:00:00", "31.01.2024 13:00:02", {}, EPOCH_S),
        ("t", "1/31/24 130000", "1/31/24 130002", {"time_format": "%m/%d/%y %H%M%S"}, EPOCH_S),
        ("time", "31 Jan 2024 13:00:00", "31-JAN-2024 13:00:02", {}, EPOCH_S),
        ("time", EPOCH_S, EPOCH_S + 2, {}, EPOCH_S),
        ("time", f"{EPOCH_S}000", f"{EPOCH_S + 2}000", {}, EPOCH_S),
        ("ts", f"{EPOCH_S}000", f"{EPOCH_S + 2}000", {}, EPOCH_S),
        ("time", "00:01:00", "00:01:02", {}, 60),
        ("Time (ms)", 1000, 3000, {}, 1),
        ("t", 1000, 3000, {"time_unit": "ms"}, 1),
        ("frame", 25, 75, {"frame_rate_hz": 25}, 1),
        ("when", 1, 3, {"time_column": "When"}, 1),
    ],
)
def test_times_as_people_write_them(write, header, first, second, options, start_s):
    path = write(f"id,x,y,{header}\na,200,0,{first}\na,220,0,{second}\n")
    trace = read_trace(path, TraceOptions(**options))
    assert (trace.start_s, trace.end_s, trace.period_s) == (start_s, start_s + 2, 2)


def test_parquet_dates(tmp_path):
    times = [datetime(2024, 1, 31, 13, 0, second) for second in (0, 2)]
    pl.DataFrame({"time": times, "x": [200, 220], "y": [0, 0]}).write_parquet(tmp_path / "t")
    assert samples(read_trace(tmp_path / "t").vehicles) == {
        "0": [(EPOCH_S, 200, 0), (EPOCH_S + 2, 220, 0)]
    }


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("4 16 100 800\n4 32 100 700\n", {"frame_rate_hz": 16, "unit": "cm"}),
        ("# framerate: 16.00\n# id frame x/cm y/cm\n4 16 100 800\n4 32 100 700\n", {}),
        (
            "1 8 1 4\n2 7 1 4\n",
            {"time_column": "1", "y_column": "2", "x_column": "3", "id_column": "4"},
        ),
    ],
)
def test_trackers_output(write, text, options):
    trace = read_trace(write(text), TraceOptions(movers="pedestrians", **options))
    assert samples(trace.pedestrians) == {"4": [(1, 1, 8), (2, 1, 7)]}


GEO_XML = """<!-- <fcd-output value="f"/> <fcd-output.geo value="true"/> --><fcd-export>
<timestep time="0"><vehicle id="a" x="11.32" y="44.49"/></timestep>
<timestep time="10"><vehicle id="a" x="11.321" y="44.491"/></timestep></fcd-export>"""


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (GEO_XML, {}),
        ("id,t,LAT,LON\na,0,44.49,11.32\na,5,0,0\na,10,44.491,11.321\n", {}),
        ("id,t,x,y\na,0,11.32,44.49\na,10,11.321,44.491\n", {"unit": "degrees"}),
    ],
)
def test_degrees_keep_their_true_distance(write, text, options):
    tracks = read_trace(write(text), TraceOptions(**options)).vehicles
    bearing, _, distance_m = pyproj.Geod(ellps="WGS84").inv(11.32, 44.49, 11.321, 44.491)
    (east_m,), (north_m,) = np.diff(tracks.x_m), np.diff(tracks.y_m)
    assert np.hypot(east_m, north_m) == pytest.approx(distance_m, abs=0.001)
    assert np.degrees(np.arctan2(east_m, north_m)) == pytest.approx(bearing, abs=0.01)


def test_a_wandering_receiver_has_no_gaps(write):
    times_s = np.random.default_rng(0).uniform(3, 12, 50).cumsum()
    rows = "".join(f"{t},{200 + 10 * t},0\n" for t in times_s)
    assert np.diff(times_s).max() < 1.5 * read_trace(write("t,x,y\n" + rows)).period_s


def test_two_close_fixes_in_one_second_are_merged(write):
    rows = "".join(f"{t},{200 + 10 * t},0\n" for t in range(30))
    assert read_trace(write(f"t,x,y\n{rows}0,204,0\n")).vehicles.x_m[:2].tolist() == [202, 210]


NS2 = """# nodes: 3
$node_(0) set X_ 0.0
$node_(0) set Y_ 0.0
$node_(0) set Z_ 0.0
$node_(1) set X_ 50
$node_(1) set Y_ 60
$god_ set-dist 0 1 1
$ns_ at 2.0 "$node_(0) setdest 20 5 5"
$ns_ at 0.0 "$node_(0) setdest 100 0 10.0"
$ns_ at 3.0 "$god_ set-dist 0 1 2"
$ns_ at 5.0 "$node_(0) set X_ 900"
"""


def test_ns2_moves_turns_waits_and_jumps(write):
    assert samples(read_trace(write(NS2, "moves.tcl")).vehicles) == {
        "0": [(0, 0, 0), (1, 10, 0), (2, 20, 0), (3, 20, 5), (4, 20, 5), (5, 900, 5)],
        "1": [(t, 50, 60) for t in range(6)],
    }


BILLION_LAUGHS = (
    '<!DOCTYPE a [<!ENTITY e0 "ha">'
    + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    + "]><fcd-export>&e9;</fcd-export>"
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("<fcd-export/>", "empty trace"),
        (FCD[:400], "cut short at line"),
        (gzip.compress(FCD.encode(), mtime=0)[:-20], "cut short"),
        (FCD.replace('x="210"', 'x="nan"'), "'007' at time 11: x nan, y 5 is no position"),
        (FCD.replace('x="210"', 'x="1e12"'), "must lie within"),
        (FCD.replace(' x="210"', ""), "has no 'x'. Include x and y"),
        (FCD.replace("10.00", "noon"), 'the time "noon"'),
        (FCD.replace("</timestep>", "</step>"), "not well-formed XML: mismatched tag: line 10"),
        (FCD.replace("UTF-8", "ANSI"), "unknown encoding: ANSI"),
        ("<tripinfos/>", "not floating car data"),
        (BILLION_LAUGHS, "entities are not read"),
        ("<fcd-export>" + "<a>" * 100, "nest over 64 deep"),
        (GEO_XML.replace('"44.49"', '"4449"'), "not on Earth"),
        (GEO_XML[GEO_XML.index("<fcd-export") :], "Pass --unit degrees or --unit m"),
        ("id,t,x,y\na,0,11.32,44.49\na,1,11.3201,44.49\n", "Pass --unit degrees or --unit m"),
        ("id,t,lon,lat\na,0,-37.8,144.9\na,1,-37.8,144.9\n", "swapped"),
        ("t,x,y\n" + "".join(f"{n},{1400 * n},0\n" for n in range(9)), "move at 1,400 m/s"),
        ("t,x,y\n" + "".join(f"{n}000,{14 * n},500\n" for n in range(9)), "--time-unit"),
        ("id,t,x,y\na,0,200,0\nb,0,300,0\n", "one instant"),
        ("id,t,x,y\na,0,200,0\na,0,900,0\na,1,210,0\n", "'a' is in two places 700 m apart"),
        ("id,t,x,y\na,0,200,0\na,1,,0\n", "data row 2, column 'x': the cell is blank"),
        ("id,t,x,y\na,0,200,0\n,1,210,0\n", "data row 2, column 'id': the cell is blank"),
        ("id,t,x,y\na,01/02/2024 10:00:00,200,0\n", "read one way only"),
        ("id,t,x,y\na,10:00:00,200,0\na,,210,0\n", "data row 2, column 't': the cell is blank"),
        ("id,t,x,y\na,20240131130000,200,0\n", "no Unix time"),
        ("id,frame,x,y\na,0,200,0\n", "Pass --frame-rate-hz"),
        ("bikeID,t,x,y\na,0,200,0\na,1,210,0\nb,2,900,0\n", "pass --id-column bikeID"),
        (f"t,x,y\n0,200,0\n{EPOCH_S},210,0\n", "Look for a stray time"),
        ("id,x,y\na,200,0\n", "--time-column"),
        ("id,t,a,b\na,0,200,0\n", "Its columns are: id, t, a, b.*--x-column"),
        ("1 0 200 0\n1 1 210 0\n", "has no header"),
        (NS2[:-12], "line 11: cannot read"),
        (NS2.replace("$node_(0) set Y_ 0.0", ""), "node 0 has no starting place"),
        (NS2 + '$ns_ at 6 "$node_(0) setdest 0 0 1e-9"', "speed near zero"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_a_fault_is_named(write, content, message):
    with pytest.raises(InputError, match=message):
        read_trace(write(content))


def test_an_endless_tag_is_refused(write):
    with pytest.raises(InputError, match="a tag of over"):
        read_trace(write('<fcd-export a="' + "x" * 20_000_000))


def test_a_stored_trace_comes_back(write, tmp_path, monkeypatch):
    path = tmp_path / "a.trace.parquet"
    write_trace(read_trace(write(FCD)), path)
    assert_is_the_sample(read_trace(path))

    on_earth = read_trace(write(GEO_XML))
    write_trace(on_earth, path)
    assert read_trace(path).projection == on_earth.projection

    with pytest.raises(InputError, match="cut short"):
        read_trace(write(path.read_bytes()[:-50]))
    monkeypatch.setattr(stored, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="trace format 1"):
        read_trace(path)


@pytest.mark.parametrize(
    ("name", "vehicles", "pedestrians"),
    [
        ("bologna/fcd.xml.gz", 1190, 1171),
        ("traces/persons.xml", 17, 6),
        ("traces/geo.xml", 2, 0),
        ("traces/xml2csv.csv", 800, 0),
        ("traces/plain.csv", 20, 0),
        ("traces/ns2.tcl", 3, 0),
    ],
)
def test_public_traces(public_data, name, vehicles, pedestrians):
    trace = read_trace(public_data / name)
    assert (len(trace.vehicles.ids), len(trace.pedestrians.ids)) == (vehicles, pedestrians)
    assert np.ptp(trace.vehicles.x_m) > 100
