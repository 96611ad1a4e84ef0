import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import offramp
from offramp import InputError, TraceOptions, check, import_trace, load_scenario
from offramp.cli.app import app_of
from offramp.commands import imports as importing

CITY = Path(__file__).parents[2] / "examples" / "city"


def drive(name="a", times_s=range(100, 121), y_m=0):
    """Rows of a car that goes east from x = 0 at 10 m/s."""
    return "".join(f"{name},{t},{10 * (t - 100)},{y_m}\n" for t in times_s)


@pytest.fixture
def imported(write, tmp_path):
    def imported(rows=None, sites="id,x_m,y_m\nwest,0,0\n", **keywords):
        trace = write("id,time,x_m,y_m\n" + (rows or drive()), "trace.csv")
        keywords = {"rsus": sites and write(sites, "sites.csv"), "range_m": 100} | keywords
        return import_trace(trace, tmp_path / "out" / "town.toml", **keywords)

    return imported


def test_a_scenario_and_its_trace_move_together(imported, tmp_path):
    imported()
    shutil.move(tmp_path / "out", tmp_path / "new place")
    (tmp_path / "trace.csv").unlink()
    checked = check(tmp_path / "new place" / "town.toml")
    assert (checked.vehicles, checked.rsus, checked.start_s, checked.end_s) == (1, 1, 100, 120)
    assert checked.covered_pct == pytest.approx(50)
    world, preset = checked.scenario, load_scenario("ring-congested")
    assert (world.duration_s, world.warmup_s) == (20, 2)
    assert (world.links.model, world.edge.placement) == ("queue", "serving")
    assert (world.applications, world.cloud) == (preset.applications, preset.cloud)


@pytest.mark.parametrize(("x_m", "covered_pct"), [(99, 100), (101, 50)])
def test_range_is_a_radius_in_metres(imported, x_m, covered_pct):
    parked = f"near,0,0,0\nnear,1,0,0\nfar,0,{x_m},0\nfar,1,{x_m},0\n"
    assert imported(parked).check.covered_pct == pytest.approx(covered_pct)


@pytest.mark.parametrize("period_s", [0.1, 1, 5])
def test_vehicles_take_part_whatever_the_period(imported, period_s):
    times_s = np.linspace(100, 120, round(20 / period_s) + 1)
    world = imported(drive("a", times_s) + drive("b", times_s)).scenario
    assert offramp.run(world, "random", settings={"load": 50})["active_vehicles"] == 2


def test_sites_may_differ_in_servers_and_capacity(imported):
    world = imported(sites="x,y,servers,capacity_gips\n0,0,1,\n150,0,3,600\n").scenario
    assert [(site.servers, site.core_gips) for site in world.sites] == [(1, None), (3, 100)]
    assert offramp.run(world, "edge", settings={"load": 20})["edge_pct"] == 100


def test_units_are_placed_when_there_is_no_table(imported):
    assert imported(sites=None, range_m=30).check.covered_pct > 94
    assert imported(sites=None, rsu_count=7, force=True).check.rsus == 7


def test_the_network_joins_sites_in_degrees_to_a_trace_in_metres(tmp_path):
    files = {"file": CITY / "fcd.xml.gz", "rsus": CITY / "masts.csv", "out": tmp_path / "a.toml"}
    with pytest.raises(InputError, match=r"is in degrees and the trace is in metres\. Pass --net"):
        import_trace(**files)
    world = import_trace(**files, options=TraceOptions(net=CITY / "city.net.xml.gz")).scenario
    market = next(site for site in world.sites if site.id == "market")
    assert (market.x_m, market.y_m) == pytest.approx((500, 520), abs=0.1)


def test_sites_in_degrees_share_the_projection_of_a_gps_trace(write, tmp_path):
    trace = write("t,lat,lon\n0,44.49,11.32\n10,44.491,11.32\n", "gps.csv")
    # Imported alone, these sites get metres of their own, which the join must not trust.
    offramp.import_sites(write("lon,lat\n11.32,44.491\n11.5,44.6\n11.6,44.7\n"), tmp_path / "s.csv")
    world = import_trace(trace, tmp_path / "a.toml", rsus=tmp_path / "s.csv").scenario
    end = offramp.read_trace(trace).vehicles
    site = world.sites[0]
    assert (site.x_m, site.y_m) == pytest.approx((end.x_m[-1], end.y_m[-1]), abs=0.001)
    with pytest.raises(InputError, match="is in metres and the trace is in degrees"):
        import_trace(trace, tmp_path / "b.toml", rsus=write("x,y\n0,0\n"))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"sites": "x,y\n9000,9000\n"}, "no site ever covers a vehicle.*x 0 to 200 m"),
        ({"rows": "a,100,0,0\nb,101,5,0\n"}, "no vehicle is seen twice"),
        ({"options": TraceOptions(movers="pedestrians")}, "no vehicle"),
        ({"range_m": float("nan")}, "--range-m is nan"),
        ({"rsu_count": 3}, "not both"),
        ({"sites": None, "rsu_count": 0}, "--rsu-count is 0"),
        ({"tasks": "missing.csv"}, "missing.csv"),
    ],
)
def test_a_refused_import_writes_nothing(imported, tmp_path, keywords, message):
    with pytest.raises(InputError, match=message) as refusal:
        imported(**keywords)
    assert ".offramp-" not in str(refusal.value)
    assert not list(tmp_path.glob("out/*"))


def test_a_failure_while_writing_keeps_both_earlier_files(imported, monkeypatch):
    files = imported().files
    before = [path.read_bytes() for path in files]
    with pytest.raises(InputError, match="already exists"):
        imported(drive("other"))
    monkeypatch.setattr(importing, "scenario_toml", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        imported(drive("other"), force=True)
    assert [path.read_bytes() for path in files] == before


def test_check_warns_of_what_looks_wrong(imported):
    rows = drive() + drive("gap", [100, 101, 110, 111]) + "jump,100,0,0\njump,101,5000,0\n"
    world = imported(rows, "id,x,y\nwest,0,0\ntwin,0,0\nfar,0,7000\n", range_m=40).scenario
    changed = {"applications.infotainment.deadline_s": 0.1, "load": 9000}
    warnings = "\n".join(check(world, changed).warnings)
    for expected in (
        "No vehicle comes within range of 1 unit: far.",
        "standing exactly where another does: twin.",
        "Vehicles are out of range",
        "1 gap of over 1.5 s",
        "1 jump at over 100 m/s",
        "every policy will miss many",
        "A typical infotainment task needs 0.627 s",
    ):
        assert expected in warnings


def test_an_import_says_how_it_read_a_table(write, tmp_path):
    trace = write("Vehicle_ID,t,x,y,lane\na,0,0,0,1\na,1,60,0,1\n")
    imported = import_trace(trace, tmp_path / "a.toml")
    assert imported.notes[0] == (
        "table.csv: ids from Vehicle_ID, times from t, positions from x and y in m. Not kept: lane."
    )
    assert "typically drive at 216 km/h" in imported.check.warnings[0]


@pytest.mark.parametrize("preset", ["ring", "ring-congested"])
def test_a_sound_scenario_has_no_warning(preset):
    checked = check(preset, {"vehicles": 50})
    assert (checked.vehicles, checked.covered_pct, checked.warnings) == (50, 100, [])


def test_the_commands_print_json_and_draw_names_as_text(write, tmp_path):
    def command(*words):
        return json.loads(CliRunner().invoke(app_of(), [*map(str, words), "--json"]).stdout)

    trace, sites = write("id,t,x,y\n" + drive()), write("id,x,y\n$\\bad{$,0,0\n", "sites.csv")
    out, image = tmp_path / "a.toml", tmp_path / "map.svg"
    assert command("import", "sites", sites, "--out", tmp_path / "s.csv")["rsus"] == 1
    assert command("import", "trace", trace, "--rsus", sites, "--out", out)["vehicles"] == 1
    facts = command("check", out, "--set", "rsus.range_m=50", "--map", image)
    expected = {"vehicles": 1, "pedestrians": 0, "rsus": 1, "start_s": 100, "end_s": 120}
    assert facts.items() >= expected.items()
    assert facts["covered_pct"] == pytest.approx(25)
    assert "$\\bad{$" in image.read_text()
