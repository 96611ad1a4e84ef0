"""In the plain world a request of 100 kB takes 0.1 s on the WLAN and 0.2 s on the cellular link."""

import numpy as np
import pytest
from worlds import Watcher, on_trace, outcomes_of, plain, shown

from offramp import InputError, check, run
from offramp.models.observation import Fate
from offramp.policies.driver import simulate
from offramp.policies.foresight.tuning import _RolloutModel
from offramp.policies.rollouts import cut_episodes
from offramp.policies.rules import Constant, Random

ONLY_UPLOADS = {"app__work_gi": 0, "app__download_kb": 0}
#: 1 mW over a noise of 1 mW in 1 MHz, so the rate in Mbit/s is log₂(1 + gain).
UNIT_BUDGET = {"width_mhz": 1, "power_dbm": 0, "noise_dbm": 0}
MASTS = [{"id": "west", "x_m": 0, "y_m": 0}, {"id": "east", "x_m": 200, "y_m": 0}]


def uploads(scenario, at, route="edge", **columns):
    return outcomes_of(scenario, Constant(route), at=at, **columns)


def function(folder, body, **keys):
    (folder / "channel.py").write_text(f"import math\n\ndef gain_db(path):\n    {body}\n")
    named = {"kind": "function", "file": folder / "channel.py", "function": "gain_db"}
    return named | UNIT_BUDGET | keys


def table(folder, text, **keys):
    (folder / "gains.csv").write_text(text)
    return {"kind": "table", "file": folder / "gains.csv"} | UNIT_BUDGET | keys


def parked(folder, places, **settings):
    paths = {name: dict.fromkeys(range(21), place) for name, place in places.items()}
    return on_trace(folder, paths, [0], **ONLY_UPLOADS | settings)


@pytest.mark.parametrize(
    ("access", "delays_s"),
    [("queue", [0.1, 0.2, 0.3]), ("dedicated", [0.1, 0.2, 0.1]), ("shared", [0.2, 0.3, 0.2])],
)
def test_vehicles_share_the_air_and_each_sends_in_order(access, delays_s):
    scenario = plain(vehicles=2, links__wlan__access=access, **ONLY_UPLOADS)
    tasks = uploads(scenario, [1, 1, 1], vehicle=[0, 0, 1])
    assert tasks.delay_s == pytest.approx(delays_s)
    assert tasks.transmission_s == pytest.approx([0.1] * 3)
    assert tasks.energy_j == pytest.approx([0.1] * 3)


def test_one_802_11p_frame():
    scenario = plain(links__wlan={"bandwidth_mbps": 6, "access": "802.11p"}, **ONLY_UPLOADS)
    # DIFS, the preamble, and 1,064 bytes in 178 symbols.
    assert uploads(scenario, [1], upload_kb=1).delay_s == pytest.approx((58 + 40 + 178 * 8) * 1e-6)


def test_under_802_11p_results_take_the_air_from_uploads():
    def upload_s(access):
        scenario = plain(vehicles=2, links__wlan__access=access, app__work_gi=0)
        sizes = {"upload_kb": [0, 100], "download_kb": [1000, 0]}
        return uploads(scenario, [1, 1], vehicle=[0, 1], **sizes).transmission_wait_s[1]

    assert upload_s("shared") == pytest.approx(0)
    assert upload_s("802.11p") > 0.1


def test_a_transfer_that_waits_too_long_in_line_is_dropped():
    scenario = plain(links__wlan__access="dedicated", links__max_backlog_s=0.15, **ONLY_UPLOADS)
    assert uploads(scenario, [1, 1, 1]).fate.tolist() == [Fate.ON_TIME] * 2 + [Fate.NETWORK]


def test_a_long_transfer_feels_the_channel_change(tmp_path):
    # 4 Mbit/s, nothing from 1.1 s to 1.4 s, and then 1 Mbit/s.
    gains = f"time_s,gain_db\n0,{10 * np.log10(15)}\n1.1,-200\n1.4,0\n"
    scenario = plain(links__wlan__channel=table(tmp_path, gains), **ONLY_UPLOADS)
    task = uploads(scenario, [1])[0]
    assert (task.transmission_s, task.transmission_wait_s) == pytest.approx((0.1 + 0.4, 0.3))


def test_policies_see_an_old_signal_and_their_own_backlog(tmp_path):
    channel = function(tmp_path, "return 10 * math.log10(15) if path.time_s < 1 else 0")
    scenario = plain(links__wlan__channel=channel, links__wlan__access="shared", **ONLY_UPLOADS)
    first, second = (options[0] for _, options in shown(scenario, [1.05, 1.25]))
    assert (first.wlan_up_mbps, first.wlan_sinr_db) == pytest.approx((4, 11.761), abs=1e-3)
    assert first.upload_s == pytest.approx(0.2)  # though it will take 0.8 s
    assert (second.wlan_up_mbps, second.wlan_backlog_s) == pytest.approx((1, 0.6))


def test_a_function_may_call_the_others_in_its_file(tmp_path):
    channel = function(
        tmp_path, "return db(3 if path.uplink else 1)\n\ndef db(x):\n    return 10 * math.log10(x)"
    )
    option = shown(plain(links__wlan__channel=channel), [1])[0][1][0]
    assert (option.wlan_up_mbps, option.wlan_down_mbps) == pytest.approx((2, 1))


@pytest.mark.parametrize(
    ("text", "sinr_db"),
    [
        ("Distance (m);Path loss (dB)\n10;20\n1000;60\n", [-40, -20]),
        ("vehicle,gain\nnear,0.01\nfar,0.1\nabsent,1\n", [-10, -20]),
        ("x,y,gain_db\n0,0,-1\n90,0,-2\n0,50,-3\n90,50,-4\n", [-2, -1]),
    ],
)
def test_tables_of_gains(tmp_path, text, sinr_db):
    channel = table(tmp_path, text)
    scenario = parked(tmp_path, {"far": 100, "near": 10}, links__wlan__channel=channel)
    seen = shown(scenario, [1, 2], vehicle=[0, 1])
    assert [options[0].wlan_sinr_db for _, options in seen] == pytest.approx(sinr_db)


def test_training_and_tuning_keep_a_tables_vehicles_and_times(tmp_path):
    rows = "gone,0,1\ngone,10,1\ngone,30,1\nlater,0,2\nlater,10,3\nlater,30,4\n"
    channel = table(tmp_path, f"vehicle,time_s,gain_db\n{rows}")
    paths = {"gone": dict.fromkeys(range(5), 0), "later": dict.fromkeys(range(41), 0)}
    scenario = on_trace(tmp_path, paths, [0], links__wlan__channel=channel, warmup_s=20)

    def seen_db(episode):
        simulate(episode, watcher := Watcher(), lambda _: None)
        return {round(options[0].wlan_sinr_db) for _, options in watcher.seen}

    assert seen_db(cut_episodes(scenario, 0, 1)[0]) == {3, 4}

    ticking, snapshots = Watcher(), []
    ticking.tick_period_s, ticking.tick = 25, snapshots.append
    heard = outcomes_of(scenario, ticking)
    snapshot = next(one for one in snapshots if one.taken_s == 25)
    future = _RolloutModel(scenario, snapshot, heard, 100, np.random.default_rng(0)).episode()
    assert seen_db(future) == {3}  # it cannot know what comes at 30 s


def test_a_building_blocks_the_line_of_sight(tmp_path):
    (tmp_path / "town.poly.xml").write_text(
        '<additional><poly id="park" type="leisure" shape="-60,-9 -40,-9 -40,9 -60,9"/>'
        '<poly id="roof" type="building" shape="-5,-5 5,-5 5,5 -5,5"/>'
        '<poly id="block" type="building.yes" shape="40,-9 60,-9 60,9 40,9 40,-9"/></additional>'
    )
    channel = {"kind": "3gpp", "model": "umi", "shadowing": False}
    places = {"a": (80, 0), "b": (-80, 0), "c": (0, 80), "d": (30, 0)}
    settings = {"buildings": {"file": tmp_path / "town.poly.xml"}, "rsus__height_m": 10}
    scenario = parked(tmp_path, places, links__wlan__channel=channel, **settings)
    seen = shown(scenario, [1, 2, 3, 4], vehicle=range(4))
    behind, *clear, before = (options[0].wlan_sinr_db for _, options in seen)
    assert clear[0] == clear[1] < before
    assert clear[0] - behind == pytest.approx(17.9, abs=0.1)


def test_each_cell_has_its_own_air_until_it_fails(tmp_path):
    fault = [{"kind": "outage", "cell": "east", "at_s": 5}]
    scenario = parked(tmp_path, {"a": 10, "b": 190}, links__cell__sites=MASTS, changes=fault)
    tasks = uploads(scenario, [1, 1, 6, 6], "cloud-cell", vehicle=[0, 1, 0, 1])
    assert tasks.delay_s - 0.4 == pytest.approx([0.2, 0.2, 0.4, 0.4])


@pytest.mark.parametrize(("interference", "mbps"), [(True, 2), (False, 4)])
def test_a_busy_neighbour_interferes(tmp_path, interference, mbps):
    # The signal is 15 times the noise, and the neighbour's 4 times.
    channel = function(tmp_path, "return 10 * math.log10(15 if path.distance_m < 100 else 4)")
    cell = {"bandwidth_mbps": 50, "sites": MASTS, "channel": channel, "interference": interference}
    scenario = parked(tmp_path, {"a": 10, "b": 190}, links__cell=cell)
    tasks = uploads(scenario, [1, 1.5], "cloud-cell", vehicle=[0, 1], upload_kb=[1000, 100])
    assert tasks.delay_s[1] == pytest.approx(0.8 / mbps)


def test_a_handover_takes_time(tmp_path):
    path = {second: 1 + 20 * second for second in range(11)}  # it has changed unit by 5 s
    settings = {"links__wlan__handover_s": 0.5, "rsus__range_m": 150} | ONLY_UPLOADS
    tasks = uploads(on_trace(tmp_path, {"car": path}, [0, 200], **settings), [4, 5.12, 6])
    assert tasks.delay_s == pytest.approx([0.1, 0.38 + 0.1, 0.1])


@pytest.mark.parametrize("link", ["wlan", "wan"])
def test_an_outage_can_hit_any_link(link):
    scenario = plain(changes=[{"kind": "outage", "link": link, "at_s": 2, "until_s": 3}])
    fates = uploads(scenario, [1, 2.5, 4], "cloud-rsu").fate
    assert fates.tolist() == [Fate.ON_TIME, Fate.NETWORK, Fate.ON_TIME]


def test_every_policy_meets_the_same_channel():
    channel = {"kind": "3gpp", "model": "v2v-urban", "fading": "rayleigh", "report_age_s": 0}
    scenario = plain(vehicles=5, rsus__height_m=5, links__wlan__channel=channel)
    watchers = Watcher(0), Watcher(3)
    for watcher in watchers:
        outcomes_of(scenario, watcher)
    one, other = ([options[0].wlan_sinr_db for _, options in w.seen] for w in watchers)
    assert one == other
    assert np.std(one) > 5
    assert (
        outcomes_of(scenario, Random(), 1).delay_s[:9]
        != outcomes_of(scenario, Random()).delay_s[:9]
    ).any()


HIGHWAY = {"kind": "3gpp", "model": "v2v-highway"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"links.wlan.channel": HIGHWAY, "rsus.height_m": 0}, "Set rsus.height_m"),
        ({"links.wlan.channel.noise_dbm": 95}, "carries nothing"),
        ({"links.wlan.channel.frequency_ghz": 5900}, "frequency_ghz is 5900"),
        ({"links.wlan.bandwidth_mbps": 54}, "PHY rates of 3 to 27"),
        ({"links.cell.sites": []}, "needs masts"),
        ({"links.cell.access": "queue"}, "cells have no queue"),
        ({"links.model": "windowed"}, 'needs model = "queue"'),
        ({"buildings.file": "absent.xml"}, "no file absent.xml"),
        ({"changes": [{"kind": "outage", "cell": "z", "at_s": 1}]}, "no cell is called 'z'"),
        ({"changes": [{"kind": "outage", "at_s": 1}]}, "one of rsu, cell and link"),
    ],
)
def test_an_impossible_channel_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        check("highway", settings)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return path.distance", "has no attribute 'distance'"),
        ("return len(open(__file__).read())", "cannot be compiled"),
        ("return math.nan if path.time_s > 1 else 0.0", "returned NaN"),
    ],
)
def test_a_faulty_function_is_named(tmp_path, body, cause):
    with pytest.raises(InputError, match=cause):
        run(plain(links__wlan__channel=function(tmp_path, body)), "edge")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("vehicle,time_s,gain_db\n0,0,-1\n0,1,-1\n1,0,-2\n", "0 rows for vehicle 1, time_s 1"),
        ("vehicle,gain_db\n1,-1\n2,-1\n", "no gain for the vehicle '0'"),
        ("distance,gain\n1,-80\n", "name the column gain_db"),
        ("speed,gain_db\n1,-80\n", "cannot depend on the column 'speed'"),
    ],
)
def test_a_faulty_table_is_explained(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        check(plain(vehicles=2, links__wlan__channel=table(tmp_path, text)))
