"""The channel against 3GPP's values, as ns-3 and Sionna have them, and as the engine reads it."""

import numpy as np
import polars as pl
import pytest
from numba import njit
from worlds import plain

from offramp.engine.replication import Replication
from offramp.radio import propagation, rates
from offramp.radio.draws import fades
from offramp.radio.gains import Spot, fade, gain_db
from offramp.radio.propagation import Geometry


@pytest.fixture
def published(public_data):
    return lambda name: pl.read_csv(public_data / "radio" / f"{name}.csv").rows(named=True)


@njit
def _sample(radios, coverage, x_m, y_m, times_s):
    way, found = radios.ways[0], np.empty((2, len(x_m)))
    for n in range(len(x_m)):
        spot = Spot(0, times_s[n], x_m[n], y_m[n])
        found[0, n] = -gain_db(radios, coverage, way, 0, spot, 0)
        found[1, n] = fade(radios, way, 0, 0, times_s[n])
    return found


def sample(x_m, y_m=0.0, times_s=0.0, *, seed=0, height_m=5, **channel):
    """The loss in dB from a unit at the origin to each place, and the fade there."""
    scenario = plain(
        mobility__segment_m=1e6,
        rsus={"range_m": 500, "height_m": height_m, "sites": [{"id": "a", "x_m": 0, "y_m": 0}]},
        links__wlan__channel={"kind": "3gpp", "model": "v2v-highway"} | channel,
    )
    built = Replication(scenario, seed)
    places = (np.array(values, float) for values in np.broadcast_arrays(x_m, y_m, times_s))
    return _sample(built.radios, built.traffic.coverage, *places)


def circle(radius_m, angles=None):
    angles = np.linspace(0, 2 * np.pi, 4000) if angles is None else angles
    return radius_m * np.cos(angles), radius_m * np.sin(angles)


def test_free_space_by_hand():
    # 32.4 + 20 lg 100 + 20 lg 5.9, between antennas of one height.
    clear = {"line_of_sight": "always", "shadowing": False, "vehicle_height_m": 5}
    assert sample([100], **clear)[0] == pytest.approx(87.817, abs=0.002)


def test_path_loss(published):
    for row in published("path-loss"):
        site_m, vehicle_m = sorted([row["height_a_m"], row["height_b_m"]], reverse=True)
        channel = {
            "model": row["model"],
            "frequency_ghz": row["frequency_ghz"],
            "vehicle_height_m": vehicle_m,
            "line_of_sight": "never" if row["state"] == "NLOS" else "always",
        }
        loss_db = sample([row["distance_2d_m"]], height_m=site_m, shadowing=False, **channel)[0]
        assert loss_db == pytest.approx(row["loss_db"], abs=0.01), row


def test_the_chance_of_a_line_of_sight(published):
    for row in published("los-probability"):
        chance = propagation.los_probability(row["model"], np.array([row["distance_2d_m"]], float))
        assert chance == pytest.approx(row["p_los"], abs=1e-5), row


@pytest.mark.parametrize(("model", "distance_m"), [("v2v-highway", 400), ("uma", 120)])
def test_that_share_of_places_has_one(model, distance_m):
    channel = {"model": model, "shadowing": False, "height_m": 25, "vehicle_height_m": 1.5}
    clear_db = sample([distance_m], line_of_sight="always", **channel)[0, 0]
    losses_db = np.array([sample(*circle(distance_m), seed=n, **channel)[0] for n in range(60)])
    chance = propagation.los_probability(model, np.array(distance_m))
    if model == "v2v-highway":  # a tenth of blocking vehicles cost nothing
        chance += (1 - chance) * 0.106
    assert (losses_db < clear_db + 1e-3).mean() == pytest.approx(chance, abs=0.04)


def test_the_loss_behind_a_vehicle(published):
    for row in published("nlosv"):
        geometry = Geometry(5.9, row["height_a_m"], row["height_b_m"])
        mean_db, deviation_db = propagation.blockage_db(geometry, np.array(row["distance_2d_m"]))
        assert (mean_db, deviation_db) == pytest.approx((row["mu_db"], row["sigma_db"]), abs=1e-3)
    # At 800 m in a town there is always one in the way.
    street = {"model": "v2v-urban", "shadowing": False}
    losses_db = [sample(*circle(800), seed=seed, **street)[0] for seed in range(20)]
    assert np.mean(losses_db) - 101.2812 == pytest.approx(7.57, abs=0.3)


def test_shadowing(published):
    for row in published("shadowing"):
        if row["state"] == "NLOSv":  # which cannot be had alone, and is NLOS's but for its sigma
            continue
        radius_m = 1500 if "past" in row["state"] else 400
        channel = {"model": row["model"], "height_m": 35}
        channel["line_of_sight"] = "never" if row["state"] == "NLOS" else "always"
        mean_db = sample([radius_m], shadowing=False, **channel)[0]
        angles = np.arange(0, 2 * np.pi, row["decorrelation_m"] / radius_m)
        shadows = np.array(
            [sample(*circle(radius_m, angles + n), seed=n, **channel)[0] for n in range(100)]
        )
        shadows -= mean_db
        assert shadows.std() == pytest.approx(row["sigma_db"], rel=0.05), row
        correlation = (shadows[:, 1:] * shadows[:, :-1]).mean() / shadows.var()
        assert correlation == pytest.approx(0.37, abs=0.05), row


@pytest.mark.parametrize(("fading", "below_a_tenth"), [("rayleigh", 0.0952), ("rician", 0.0023)])
def test_fades_have_their_distribution_and_last_one_interval(fading, below_a_tenth):
    assert (fades(fading, 9.0) < 0.1).mean() == pytest.approx(below_a_tenth, abs=5e-4)
    drawn = sample(100, 0, np.arange(40_000) * 0.005, fading=fading)[1]
    assert (drawn[::2] == drawn[1::2]).all()
    assert drawn.mean() == pytest.approx(1, abs=0.03)
    assert abs(np.corrcoef(drawn[:-2], drawn[2:])[0, 1]) < 0.03


def mbps(rate, width_mhz, sinr_db, *, uplink=False):
    curve, ladder = (make(rate, width_mhz, uplink=uplink) for make in (rates.curve, rates.ladder))
    return rates.rate_mbps(curve, ladder, 10 ** (sinr_db / 10))


def test_attenuated_shannon(published):
    for row in published("rates-shannon"):
        found = [mbps("attenuated-shannon", 1, row["sinr_db"], uplink=up) for up in (False, True)]
        assert found == pytest.approx([row["down_bps_per_hz"], row["up_bps_per_hz"]], abs=0.001)


def test_802_11p_steps_up_at_each_threshold(published):
    for row in published("rates-80211p"):
        assert mbps("802.11p", 10, row["snr_db_table"] + 0.01) == row["rate_mbps"]
        assert mbps("802.11p", 10, row["snr_db_table"] - 0.01) < row["rate_mbps"]


def test_nr_takes_the_best_scheme_that_works(published):
    schemes = [row for row in published("rates-nr") if row["snr_db_at_10pct_bler"] is not None]
    for sinr_db in np.arange(-1.55, 22, 0.1):
        usable = [row for row in schemes if row["snr_db_at_10pct_bler"] <= sinr_db]
        bits = max(row["bits_per_resource_element"] for row in usable)
        # 51 blocks of 12 subcarriers, 28,000 symbols a second, and 14% of overhead.
        assert mbps("nr", 20, sinr_db) == pytest.approx(bits * 51 * 12 * 0.028 * 0.86, rel=1e-3)
