"""What `check` says and draws of radios. A plain vehicle offers 0.8 Mbit/s up and 0.4 down."""

import re

import pytest
from worlds import measured, on_trace, plain

from offramp import check, draw_map, run


def carried_pct(scenario):
    found = re.search(r"links can carry about (\d+)%", " ".join(check(scenario).warnings))
    return int(found[1]) if found else 100


@pytest.mark.parametrize(
    ("settings", "share_pct"),
    [
        ({}, 15),  # 8 over the WLAN and 4 over the cellular link, of 80
        ({"options": ["cloud-rsu"], "links__wan__bandwidth_mbps": 4}, 5),
        ({"options": ["edge"], "app__download_kb": 200}, 5),
        ({"options": ["edge"], "links__wlan__access": "dedicated"}, 100),
        ({"links__wlan": {"access": "dedicated", "bandwidth_mbps": 0.4}}, 55),
        ({"options": ["edge"], "links__wlan": {"access": "802.11p", "bandwidth_mbps": 27}}, 13),
        ({"options": ["local"]}, 100),
    ],
)
def test_the_share_that_links_can_carry(settings, share_pct):
    assert carried_pct(plain(vehicles=100, **settings)) == pytest.approx(share_pct, abs=2)


def test_that_share_is_what_a_run_delivers():
    settings = {"app__work_gi": 0, "app__deadline_s": 100, "duration_s": 200}
    scenario = plain(vehicles=40, options=["edge"], **settings)
    assert carried_pct(scenario) == pytest.approx(100 - run(scenario, "edge")["missed_pct"], abs=2)


def test_an_idle_unit_does_not_help_a_crowded_one(tmp_path):
    paths = {n: dict.fromkeys(range(201), 0) for n in range(20)}
    scenario = on_trace(tmp_path, paths, [0, 500], options=["edge"])
    assert carried_pct(scenario) == pytest.approx(50, abs=3)


def test_a_measured_link_carries_its_bytes_whatever_its_latency(tmp_path):
    def over(**log):
        cell = {"bandwidth_mbps": 4, "channel": measured(tmp_path, **log)}
        return carried_pct(plain(vehicles=100, options=["cloud-cell"], links__cell=cell))

    assert over(rtt_s=[4] * 60) == 100
    assert over(transfer_s=[4] * 60, size_kb=[100] * 60) == pytest.approx(25, abs=2)


def test_the_highway_is_described_and_a_weak_radio_is_named():
    checked = check("highway")
    text = " ".join(str(checked).split())
    assert not checked.warnings
    assert "802.11p at each unit" in text
    assert "median of 15.92 Mbit/s" in text
    assert "in 8 cells, which interfere" in text
    assert "no signal on links.wlan" in str(check("highway", {"links.wlan.channel.power_dbm": -5}))


@pytest.mark.parametrize(("x_m", "astray"), [(40, False), (400_000, True)])
def test_buildings_are_drawn_and_should_be_near_the_traffic(tmp_path, x_m, astray):
    shape = f"{x_m},-9 {x_m + 20},-9 {x_m + 20},9"
    (tmp_path / "b.xml").write_text(
        f'<additional><poly type="building" shape="{shape}"/></additional>'
    )
    scenario = on_trace(
        tmp_path,
        {"car": {second: 5 * second for second in range(21)}},
        [0],
        buildings={"file": tmp_path / "b.xml"},
        rsus__height_m=5,
        links__wlan__channel={"kind": "3gpp", "model": "v2v-urban"},
        links__cell__sites=[{"id": name, "x_m": x, "y_m": 9} for name, x in [("a", 0), ("b", 90)]],
    )
    checked = check(scenario)
    assert ("away from all the traffic" in str(checked)) == astray
    draw_map(checked, tmp_path / "map.svg")
    drawn = (tmp_path / "map.svg").read_text()
    assert all(text in drawn for text in ("Building", "Mast", "nearest unit", "strongest cell"))
