"""Traces as receivers, trackers and SUMO really write them."""

import random

import numpy as np
import polars as pl
import pytest

import offramp
from offramp import InputError, TraceOptions, read_trace
from offramp.formats.traces import samples as collecting
from offramp.formats.traces.stored import write_trace

HEADER = "id,time,x,y\n"


def drive(name="a", times_s=range(30), y_m=0, written=str):
    """Rows of a car that goes east at 10 m/s."""
    return "".join(f"{name},{written(t)},{200 + 10 * (t - times_s[0])},{y_m}\n" for t in times_s)


def of_day(time_s):
    return f"{time_s // 3600 % 24:02}:{time_s // 60 % 60:02}:{time_s % 60:02}"


def counts(tracks):
    return dict(zip(tracks.ids, np.diff(tracks.offsets).tolist(), strict=True))


def test_gaps_are_judged_by_each_vehicles_own_period(write, tmp_path):
    quick = drive("quick", [*range(50), *range(54, 101)])
    trace = write(HEADER + quick + drive("slow", range(0, 101, 5)) + drive("brief", [20, 25]))
    imported = offramp.import_trace(trace, tmp_path / "a.toml")
    assert imported.check.warnings[0].startswith("The trace has 1 gap of over 1.5 s")
    assert offramp.run(imported.scenario, "edge", settings={"load": 20})["active_vehicles"] == 3
    stated = read_trace(trace, TraceOptions(period_s=1))
    assert stated.vehicles.joined(stated.period_s).sum() == 95


def test_a_quick_vehicle_among_slow_ones_has_its_gaps(write):
    slow = "".join(drive(name, range(0, 300, 10)) for name in "abc")
    trace = read_trace(write(HEADER + slow + drive("d", [0, 1, 2, 5, 6])))
    assert (trace.period_s, (~trace.vehicles.joined(trace.period_s)).sum()) == (10, 4 + 1)


@pytest.mark.parametrize(
    "order",
    [list, sorted, lambda rows: rows[::-1], lambda rows: random.Random(0).sample(rows, len(rows))],
)
@pytest.mark.parametrize("written", [of_day, lambda time_s: time_s % 86400])
def test_a_clock_is_followed_past_midnight(write, order, written):
    rows = drive("a", range(86390, 86410), 0, written) + drive("b", range(86405, 86420), 9, written)
    trace = read_trace(write(HEADER + "".join(order(rows.splitlines(keepends=True)))))
    assert (trace.start_s, trace.end_s, trace.vehicles.ids) == (86390, 86419, ("a", "b"))


@pytest.mark.parametrize(("from_h", "to_h"), [(18, 32), (12, 70), (0, 24), (6, 22)])
def test_long_days_keep_their_length(write, from_h, to_h):
    times_s = range(3600 * from_h, 3600 * to_h, 600)
    rows = "".join(f"{name},{of_day(t)},{t},0\n" for t in times_s for name in "ab")
    trace = read_trace(write(HEADER + rows))
    assert (trace.start_s, trace.end_s) == (times_s[0], times_s[-1])


def test_a_whole_day_listed_by_vehicle_is_one_day(write):
    rows = "".join(drive(name, range(0, 86400, 600), 0, of_day) for name in "ab")
    assert read_trace(write(HEADER + rows)).end_s == 85800


def test_a_span_may_pass_midnight(write):
    path = write(HEADER + drive("a", range(86300, 86500), 0, of_day))
    trace = read_trace(path, TraceOptions(begin="23:59:50", end="00:00:10"))
    assert (trace.start_s, trace.end_s) == (86390, 86410)
    with pytest.raises(InputError, match="give --begin with --end"):
        read_trace(path, TraceOptions(begin="23:59:50"))


@pytest.mark.parametrize("columns", ["{0} {1}", "{1} {0}", "{1} p{0}"])
def test_id_and_frame_are_told_apart_by_the_tracks(write, columns):
    starts = np.random.default_rng(0).uniform(0, 4, (12, 2))
    rows = [
        f"{columns.format(n, frame)} {x + frame / 20:.3f} {y:.3f}\n"
        for frame in range(8)
        for n, (x, y) in enumerate(starts)
    ]
    trace = read_trace(write("".join(rows)), TraceOptions(frame_rate_hz=25))
    assert set(counts(trace.vehicles).values()) == {8}


def test_files_without_ids_are_named_after_themselves(write, tmp_path):
    for name in "cab1", "cab2":
        write(
            "".join(f"45.0 {9 + n / 1e4} {1_600_000_000 + n}\n" for n in range(9)),
            f"cabs/{name}.txt",
        )
    write("", "cabs/cab3.txt")
    write("About these files.", "cabs/README")
    options = TraceOptions(y_column="1", x_column="2", time_column="3", unit="degrees")
    trace = read_trace(tmp_path / "cabs", options)
    assert counts(trace.vehicles) == {"cab1": 9, "cab2": 9}
    assert trace.omissions == (
        "cabs: left out 1 file of another kind (README).",
        "cabs: left out 1 file with no rows (cab3.txt).",
    )


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (drive("a", range(30, 40)), {"a": 40}),
        ("".join(drive("a", range(40)).splitlines(keepends=True)[20:]), {"a": 40}),
        (drive("a", range(10), 9), {"one/a": 30, "two/a": 10}),
    ],
    ids=["later", "overlapping", "another car"],
)
def test_an_id_in_two_files_is_one_vehicle_unless_they_disagree(write, second, expected):
    files = [write(HEADER + drive(), "one.csv"), write(HEADER + second, "two.csv")]
    assert counts(read_trace(files).vehicles) == expected


def test_no_file_of_a_folder_is_replaced(write, tmp_path):
    write(HEADER + drive(), "cars/a.csv")
    kept = write(HEADER + drive("b"), "cars/b.csv")
    with pytest.raises(InputError, match="is an input"):
        offramp.import_trace(tmp_path / "cars", kept, force=True)
    assert kept.read_text() == HEADER + drive("b")


def test_a_date_stands_beside_its_time_below_a_preamble(write):
    rows = "".join(f"46,{14 + n / 1e4},2008-10-2{n // 3},02:53:0{n}\n" for n in range(6))
    options = TraceOptions(y_column="1", x_column="2", time_column="4", unit="degrees")
    trace = read_trace(write("Trajectory\n0,2,255,Track,0,0\n0\n" + rows), options)
    assert trace.end_s - trace.start_s == 86405


def test_gpx_tracks_are_movers(write):
    points = "".join(
        f'<trkpt lon="{14 + n / 1e4}" lat="46"><ele>5</ele>'
        f"<time>2021-05-04T08:00:0{n}Z</time></trkpt>"
        for n in range(6)
    )
    track = f"<trk><name>Morning</name><trkseg>{points}</trkseg></trk>"
    extras = '<metadata><time>2020-01-01T00:00:00Z</time></metadata><wpt lat="1" lon="2"/>'
    trace = read_trace(write(f'<gpx xmlns="urn:gpx">{extras}{track}{track}</gpx>', "ride.gpx"))
    assert (counts(trace.vehicles), trace.end_s - trace.start_s) == ({"ride": 6, "ride-2": 6}, 5)
    assert trace.vehicles.strides_m() == pytest.approx(7.746, abs=0.001)
    with pytest.raises(InputError, match="no track point with a time"):
        read_trace(write('<gpx><trk><trkseg><trkpt lat="1" lon="2"/></trkseg></trk></gpx>'))


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("id,time,geometry\n", "7,{t},POINT ({lon} 46)\n", {}),
        ("id,time,geom\n", '7,{t},"SRID=4326;POINT Z({lon} 46 300)"\n', {}),
        ("", "7;2021-05-04 08:00:0{t}+01;POINT(46 {lon})\n", {"latitude_first": True}),
        ("id,time,place\n", "7,{t},POINT({lon} 46)\n", {"latitude_first": False}),
        ("id,time,LatLng\n", "7,{t},POINT(46 {lon})\n", {}),
        ("id,time,place\n", "7,{t},POINT(46 1{lon})\n", {}),
        ("id,time,place\n", "7,{t},POINT(-1{lon} 46)\n", {}),
    ],
)
def test_a_column_of_points(write, header, row, options):
    rows = "".join(row.format(t=t, lon=14 + t / 1e4) for t in range(6))
    tracks = read_trace(write(header + rows), TraceOptions(**options)).vehicles
    assert tracks.ids == ("7",)
    assert tracks.strides_m() == pytest.approx(7.746, abs=0.001)


def test_points_that_fit_either_order_are_not_guessed(write):
    path = write("id,time,place\n" + "".join(f"7,{t},POINT(46.{t}01 14)\n" for t in range(6)))
    with pytest.raises(InputError, match="Pass --longitude-first or --latitude-first"):
        read_trace(path)


def test_points_in_metres_keep_their_order(write):
    path = write("id,time,place\n" + "".join(f"7,{t},POINT({t}.0001 95)\n" for t in range(6)))
    assert set(read_trace(path, TraceOptions(unit="m")).vehicles.y_m) == {95}


def test_cars_in_different_units_are_refused(write):
    with pytest.raises(InputError, match="must share a unit"):
        read_trace(write("t,x1_m,y1_m,x2_ft,y2_ft\n0,200,0,300,0\n1,210,0,330,0\n"))


def test_a_time_of_day_without_colons_is_not_taken_for_seconds(write):
    path = write(HEADER + drive("a", range(39590, 39700), 0, lambda t: of_day(t).replace(":", "")))
    with pytest.raises(InputError, match="written as %H%M%S"):
        read_trace(path)
    assert read_trace(path, TraceOptions(time_format="%H%M%S")).end_s == 39699


@pytest.mark.parametrize("wild", [[0], [29], [10, 11, 12]])
def test_wild_fixes_may_end_a_track_or_come_in_a_row(write, wild):
    rows = "".join(f"a,{t},{200 + 10 * t},{90000 * (t in wild)}\n" for t in range(30))
    kept = read_trace(write(HEADER + rows)).vehicles.time_s
    assert kept.tolist() == [t for t in range(30) if t not in wild]


@pytest.mark.parametrize(
    "names",
    [
        "E1,N1,E2,N2",
        "x_1,y_1,x_2,y_2",
        "audi_x,audi_y,bmw_x,bmw_y",
        "car1 x (m),car1 y (m),car2 x (m),car2 y (m)",
    ],
)
def test_a_set_of_columns_for_each_car(write, names):
    rows = "".join(f"{t},{500 + 10 * t},0,{f'{480 + 10 * t},0' if t else ','}\n" for t in range(9))
    tracks = read_trace(write(f"Vehicle_order,A,B\nTime,{names}\n{rows}")).vehicles
    assert list(counts(tracks).values()) == [9, 8]
    assert tracks.x_m[[0, -1]].tolist() == [500, 560]


def test_a_cells_id_is_no_movers(write):
    rows = "".join(f"{t},{200 + 10 * t},0,{t // 7}\n" for t in range(30))
    assert counts(read_trace(write("t,x,y,CellID\n" + rows)).vehicles) == {"0": 30}
    with pytest.raises(InputError, match="pass --id-column unit_no"):
        read_trace(write("unit_no,t,x,y\n" + drive("a") + drive("b", y_m=3)))
    turns = drive("a", range(0, 60, 2)) + drive("b", range(1, 60, 2), 200)
    with pytest.raises(InputError, match="pass --id-column imei"):
        read_trace(write("imei,t,x,y\n" + turns))


@pytest.mark.parametrize(
    "row",
    [
        "a,15,,",
        "a,15,350,",
        "a,15,ERR,0",
        ",15,350,0",
        "a,,350,0",
        "a,0:1",
        "a,15,-1073741824,-1073741824",
        "a,14,90000,0",
        "a,15,90000,0",
        "a,1600000000,350,0",
    ],
)
def test_one_bad_fix_is_left_out_and_counted(write, row):
    good = drive().replace("a,15,350,0\n", "")
    trace = read_trace(write(f"{HEADER}{row}\n{good}"))
    assert trace.vehicles.x_m.tolist() == [200 + 10 * t for t in range(30) if t != 15]
    assert trace.end_s == 29
    (omission,) = trace.omissions
    assert "left out 1 row" in omission


def test_two_movers_with_one_id_are_not_taken_for_bad_fixes(write):
    with pytest.raises(InputError, match="Give each mover its own id"):
        read_trace(write(HEADER + drive("a", range(500)) + drive("a", range(9), 900)))


def sumo_rows():
    """A coach takes a rider and a box from time 5 on, and passes a car and a walker."""
    for t in range(40):
        coach_m = 50 + 10 * max(t - 5, 0)
        yield t, "bus", coach_m, 0, "coach", "a_0", None, None, "vehicle"
        yield t, "car", 9 * t, 3, "person_car", "a_1", None, None, "vehicle"
        for name, kind, tag in ("rider", "adult", "person"), ("box", "crate", "container"):
            yield t, name, coach_m, -4 * (t < 5), kind, None, "a", "bus" if t >= 5 else None, tag
        yield t, "walker", 1.3 * t + t % 2 / 5, -4, "adult", None, "a", None, "person"


@pytest.mark.parametrize("prefix", ["vehicle_", "timestep_vehicle_"])
@pytest.mark.parametrize(
    ("attributes", "refusal"),
    [
        ("tag", None),
        ("type lane edge", "'crate' never walks"),
        ("type lane vehicle", "'crate' never walks"),
        ("type edge", "Their types are .*adult"),
    ],
)
def test_sumos_table_is_read_as_its_xml_or_stops(write, prefix, attributes, refusal):
    names = ["time", "id", "x", "y", "type", "lane", "edge", "vehicle", "tag"]
    table = pl.DataFrame(list(sumo_rows()), names, orient="row").select(
        *names[:4], *attributes.split()
    )
    path = write(table.rename(lambda n: "timestep_time" if n == "time" else prefix + n).write_csv())
    options = TraceOptions()
    if refusal:
        with pytest.raises(InputError, match=refusal):
            read_trace(path)
        options = TraceOptions(pedestrian_types="adult", container_types="crate")
    trace = read_trace(path, options)
    assert counts(trace.vehicles) == {"bus": 40, "car": 40}
    assert counts(trace.pedestrians) == {"rider": 5, "walker": 40}


def fcd(vehicle, person="", metadata=""):
    steps = (f'<timestep time="{t}">{vehicle(t)}{person}</timestep>' for t in range(6))
    return f"<fcd-export>{metadata}{''.join(steps)}</fcd-export>"


def test_sumos_metadata_says_that_positions_are_degrees(write):
    metadata = '<metadata><c><output><fcd-output.geo value="true"/></output></c></metadata>'
    text = fcd(lambda t: f'<vehicle id="a" x="{14 + t / 1e4}" y="46"/>', metadata=metadata)
    assert read_trace(write(text)).vehicles.strides_m() == pytest.approx(7.746, abs=0.001)


def test_sumos_utm_vehicles_join_its_persons_on_the_network(write):
    location = '<location netOffset="-500000,-6100000" projParameter="+proj=utm +zone=31"/>'
    person = '<person id="p" x="7" y="8"/>'
    path = write(fcd(lambda t: f'<vehicle id="a" x="{500000 + 10 * t}" y="6100005"/>', person))
    with pytest.raises(InputError, match="Pass --net"):
        read_trace(path)
    trace = read_trace(path, TraceOptions(net=write(f"<net>{location}</net>", "a.net.xml")))
    assert (trace.vehicles.x_m[-1], trace.vehicles.y_m[-1], trace.pedestrians.x_m[0]) == (50, 5, 7)


def test_ns2_nodes_stay_while_they_pause(write):
    places = "".join(f"$node_({n}) set {axis}_ 10\n" for n in range(2) for axis in "XY")
    moves = '$ns_ at 2 "$node_(0) setdest 30 10 10"\n$ns_ at 8 "$node_(1) setdest 20 10 5"\n'
    assert counts(read_trace(write(places + moves)).vehicles) == {"0": 11, "1": 11}


def test_an_exported_ns2_vehicle_leaves_at_its_last_sample(write):
    def vehicle(n, times_s):
        moves = (f'$ns_ at {t} "$node_({n}) setdest {t} 5 0.01"\n' for t in times_s)
        return f"$node_({n}) set X_ {times_s[0]}\n$node_({n}) set Y_ 5\n{''.join(moves)}"

    trace = read_trace(write(vehicle(0, range(5)) + vehicle(1, range(3, 9))))
    assert (counts(trace.vehicles), trace.end_s) == ({"0": 5, "1": 6}, 8)


@pytest.mark.parametrize("form", ["table", "xml", "ns-2", "imported"])
@pytest.mark.parametrize(
    ("options", "times_s"),
    [
        ({"begin": 2, "end": "00:00:04"}, [2, 3, 4]),
        ({"area": (235, 9, 205, -9)}, [1, 2, 3]),
        ({"every_s": 2, "begin": "2"}, [2, 4]),
    ],
)
def test_a_part_of_any_trace_can_be_kept(write, monkeypatch, form, options, times_s):
    monkeypatch.setattr(collecting, "_THIN_EVERY", 1)
    texts = {
        "xml": fcd(lambda t: f'<vehicle id="a" x="{200 + 10 * t}" y="0"/>'),
        "ns-2": '$node_(0) set X_ 200\n$node_(0) set Y_ 0\n$ns_ at 0 "$node_(0) setdest 250 0 10"',
    }
    path = write(texts.get(form, HEADER + drive("a", range(6))))
    if form == "imported":
        write_trace(read_trace(path), path)
    tracks = read_trace(path, TraceOptions(**options)).vehicles
    assert (tracks.time_s.tolist(), tracks.x_m.tolist()) == (
        times_s,
        [200 + 10 * t for t in times_s],
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"begin": 50}, "nobody within --begin. It runs from 0 s to 5 s"),
        ({"begin": 4, "end": 2}, "does not come after"),
        ({"end": "noon"}, "--end is 'noon'"),
        ({"id_column": "1"}, "--id-column does not apply"),
    ],
)
def test_an_option_that_cannot_work_is_refused(write, options, message):
    path = write(fcd(lambda t: f'<vehicle id="a" x="{200 + 10 * t}" y="0"/>'))
    with pytest.raises(InputError, match=message):
        read_trace(path, TraceOptions(**options))
