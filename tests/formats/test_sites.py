import numpy as np
import pytest

from offramp.commands.imports import import_sites
from offramp.formats.options import SiteOptions
from offramp.formats.places.sites import read_sites
from offramp.messages.errors import InputError


def read(path, **options):
    return read_sites(path, SiteOptions(**options))


def test_each_site_may_have_its_own_equipment(write):
    text = "Site ID;X (km);Y (km);Range;Servers;capacity_mips;Owner\n"
    sites = read(write(text + "01;1,5;2;0,25;3;60000;city\n1;3;4;;;;\n1;3;4;;;;\n"))
    assert sites.rows.to_dicts() == [
        {"id": "01", "x_m": 1500, "y_m": 2000, "range_m": 250, "servers": 3, "capacity_gips": 60},
        {"id": "1", "x_m": 3000, "y_m": 4000}
        | dict.fromkeys(["range_m", "servers", "capacity_gips"]),
    ]
    assert sites.notes == [
        "table.csv: left out 1 row repeating a site.",
        "table.csv: left out 1 column with no use here (Owner).",
    ]


def test_sites_without_ids_are_numbered(write):
    assert read(write("x,y\n0,0\n50,0\n")).rows["id"].to_list() == ["rsu-1", "rsu-2"]


def test_a_site_far_from_the_rest_is_named(write):
    rows = "".join(f"s{n},{500 * n},0\n" for n in range(9))
    assert not read(write("id,x,y\n" + rows)).notes
    assert "'stray' (900 km)" in read(write(f"id,x,y\n{rows}stray,2000,900000\n")).notes[0]


def test_sites_may_be_points(write):
    points = read(write("id,WKT\na,POINT (11.32 44.49)\nb,POINT (11.32 44.5)\n")).rows
    assert points.equals(read(write("id,lon,lat\na,11.32,44.49\nb,11.32,44.5\n")).rows)


def test_a_name_that_a_spreadsheet_would_run_is_written_as_text_and_comes_back(write, tmp_path):
    out = tmp_path / "out.csv"
    import_sites(write("id,x_m,y_m\n=1+1,-5,0\n-E1,9,0\n-3,20,0\n"), out)
    assert out.read_text() == "id,x_m,y_m\n'=1+1,-5.0,0.0\n'-E1,9.0,0.0\n-3,20.0,0.0\n"
    assert read(out).rows["id"].to_list() == ["=1+1", "-E1", "-3"]


def test_latitude_may_come_first(write):
    first = read(write("lat,lon\n44.49,11.32\n44.50,11.32\n")).rows
    assert first.equals(read(write("lon,lat\n11.32,44.49\n11.32,44.50\n")).rows)
    assert np.diff(first["y_m"]) == pytest.approx(1111.2, abs=0.1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n11.32,44.49\n11.35,44.5\n", "may be longitude and latitude"),
        ("id,x,y\na,0,0\na,500,0\n", "2 different sites are called 'a'"),
        ("x,y,range\n0,0,-5\n", "column 'range': -5 is out of range"),
        ("x,y,servers\n0,0,1.5\n", "1.5 is not a whole number"),
        ("x,y\n0,1e30\n", "out of range"),
        ("x_m,y_km\n0,1\n", "same unit"),
        ("x,y,core_gips,capacity_gips\n0,0,1,4\n", "Keep one"),
    ],
)
def test_a_fault_is_named(write, text, message):
    with pytest.raises(InputError, match=message):
        read(write(text))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_melbourne_imports_and_reads_back(public_data, tmp_path, name):
    rows = import_sites(public_data / "sites/melbourne.csv", tmp_path / name).rows
    assert rows.height == 125
    assert 1000 < np.ptp(rows["x_m"].to_numpy()) < 3000
    assert read(tmp_path / name).rows.equals(rows)
