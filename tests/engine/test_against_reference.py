import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Reference, agree, choose_at_random, choose_least_delay
from worlds import measured, on_trace, outcomes_of, small_ring

from offramp import Action, Policy
from offramp.engine.state import ROOM
from offramp.policies.rules import LeastDelay, Random
from offramp.scenario.loader import load_scenario

POLICIES = {"random": (Random, choose_at_random), "least-delay": (LeastDelay, choose_least_delay)}
SHANNON = {
    "width_mhz": 2,
    "power_dbm": 23,
    "loss_at_1m_db": 48,
    "loss_per_decade_db": 27.5,
    "noise_dbm": -92,
}
CHANGES = [
    {"kind": "bandwidth", "link": "wan", "factor": 0.4, "at_s": 22.2, "until_s": 30.3},
    {"kind": "bandwidth", "link": "wlan", "factor": 0.5, "at_s": 25.1},
    {"kind": "outage", "rsu": "1", "at_s": 24.05, "until_s": 24.35},
    {"kind": "outage", "rsu": "2", "at_s": 27.7, "until_s": 33.3},
    {"kind": "outage", "link": "wlan", "at_s": 33.23, "until_s": 33.53},
    {"kind": "outage", "link": "cell", "at_s": 35.13, "until_s": 35.93},
    {"kind": "outage", "link": "wan", "at_s": 36.13, "until_s": 36.43},
    {"kind": "surge", "factor": 1.5, "at_s": 31.0},
]


class Acting(Policy):
    """Chooses everything that is on offer at random."""

    def __init__(self, scenario):
        self.ranges = {name: ends for name, ends in scenario.actions if ends}

    def choose(self, task, options):
        draw = task.draw * 1000 % 1
        chosen = {name: low + draw * (high - low) for name, (low, high) in self.ranges.items()}
        return Action(choose_at_random(task, options), **chosen)


def check(scenario, policy, seed=0, atol=1e-8):
    """Returns the fates that occurred."""
    compiled, choose = POLICIES.get(policy) or (lambda: Acting(scenario), Acting(scenario).choose)
    ours, plain = outcomes_of(scenario, compiled(), seed), Reference(scenario, seed, choose).run()
    return agree(ours, plain, atol)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("model", ["windowed", "queue"])
@pytest.mark.parametrize("discipline", ["shared", "fifo"])
def test_congested_ring(policy, model, discipline):
    scenario = small_ring(
        vehicles=240, links__model=model, edge__discipline=discipline, cloud__discipline=discipline
    )
    fates = check(scenario, policy)
    assert fates >= {"on_time", "late"}
    assert "network" in fates or policy == "least-delay"  # which can see a full queue


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("model", ["windowed", "queue"])
def test_timed_changes_under_aged_telemetry(policy, model):
    scenario = small_ring(links__model=model, changes=CHANGES, telemetry_age_s=0.25)
    assert check(scenario, policy) >= {"on_time", "network", "capacity"}


@pytest.mark.parametrize("policy", POLICIES)
def test_trace_with_gaps_teleports_and_holes_in_coverage(tmp_path, policy):
    rng, paths = np.random.default_rng(1), {}
    for vehicle in range(40):
        steps = rng.normal(rng.uniform(-25, 25), 8, 30) + 400 * (rng.random(30) < 0.03)
        xs, seen = rng.uniform(0, 600) + np.cumsum(steps), rng.random(30) > 0.05
        paths[vehicle] = {t: (xs[t], vehicle) for t in range(vehicle % 7, 30) if seen[t]}
    scenario = on_trace(
        tmp_path, paths, [0, 150, 300, 650], options=["edge", "cloud-rsu"], app__work_gi=0.3
    )
    assert check(scenario, policy) >= {"on_time", "mobility", "no_coverage"}


def test_crossing():
    scenario = load_scenario("crossing", {"duration_s": 0.5, "vehicles": 40})
    assert "on_time" in check(scenario, "random")


@settings(max_examples=25)
@given(
    seed=st.integers(0, 1000),
    policy=st.sampled_from(list(POLICIES)),
    placement=st.sampled_from([("serving", 1), ("pool", 1), ("choice", 2), ("choice", 4)]),
    links=st.sampled_from([("windowed", None), ("queue", None), ("queue", SHANNON)]),
    range_m=st.sampled_from([120, 200, 450]),
    discipline=st.sampled_from(["shared", "fifo"]),
    age_s=st.sampled_from([0, 0.03, 1]),
    options=st.permutations(["edge", "cloud-rsu", "cloud-cell", "local"]),
    offered=st.integers(1, 4),
)
def test_any_mixture(seed, policy, placement, links, range_m, discipline, age_s, options, offered):
    sites = [{"id": str(n), "x_m": 400 * n + 37 * n * n, "y_m": 9 * n} for n in range(4)]
    sites[1] |= {"servers": 3, "cores": 1, "core_gips": 25, "range_m": 300}
    scenario = small_ring(
        duration_s=24,
        options=options[:offered],
        telemetry_age_s=age_s,
        edge__placement=placement[0],
        edge__choices=placement[1],
        edge__discipline=discipline,
        links__model=links[0],
        links__wlan__shannon=links[1],
        onboard__core_gips=9,
        rsus={"range_m": range_m, "height_m": 5, "sites": sites},
    )
    check(scenario, policy, seed)


MASTS = [{"id": f"m{n}", "x_m": x_m, "y_m": 30} for n, x_m in enumerate([100, 700, 1150])]
STREET = {"kind": "3gpp", "model": "v2v-urban", "power_dbm": 8, "site_power_dbm": 8}
TOWN = {"kind": "3gpp", "model": "uma", "rate": "nr", "width_mhz": 5, "power_dbm": 33}
RADIOS = {
    "dedicated": ({"access": "dedicated", "shannon": SHANNON}, {"access": "dedicated"}),
    "shared": ({"access": "shared", "handover_s": 0.3}, {"sites": MASTS, "handover_s": 0.2}),
    "802.11p": ({"access": "802.11p", "bandwidth_mbps": 4.5}, {"access": "shared"}),
    "a queue on a channel": (
        {"channel": STREET | {"rate": "attenuated-shannon"}},
        {"sites": MASTS, "channel": TOWN, "access": "dedicated"},
    ),
    "fading": (
        {"channel": STREET | {"fading": "rayleigh"}, "access": "dedicated", "handover_s": 0.25},
        {"sites": MASTS, "channel": TOWN | {"fading": "rician"}, "access": "dedicated"}
        | {"interference": False},
    ),
    "everything": (
        {"access": "802.11p", "channel": STREET | {"fading": "rayleigh"}, "handover_s": 0.1},
        {"sites": MASTS, "channel": TOWN | {"fading": "rician"}, "handover_s": 0.1},
    ),
}


@pytest.mark.parametrize("radio", RADIOS)
def test_radios(radio):
    wlan, cell = RADIOS[radio]
    fault = [{"kind": "outage", "cell": "m1", "at_s": 23.1, "until_s": 26}] * ("sites" in cell)
    scenario = small_ring(
        # While n vehicles saturate a fading medium, each stretch multiplies rounding errors by n.
        vehicles=60 if radio == "everything" else 100,
        links__model="queue",
        links__max_backlog_s=0.6,
        links__wlan={"bandwidth_mbps": 6, "propagation_s": 0.002} | wlan,
        links__cell={"bandwidth_mbps": 4, "propagation_s": 0.05} | cell,
        rsus__height_m=5,
        # Off the channel's intervals, where rounding would decide which comes first.
        changes=[c | {k: c[k] + 1e-3 for k in c if k.endswith("_s")} for c in CHANGES + fault],
    )
    assert check(scenario, "random", atol=1e-6) >= {"on_time", "late", "network"}


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"abort_at_deadline": True, "onboard__battery": {"capacity_j": 3, "harvest_w": 0.1}},
        {"abort_at_deadline": True, "slot_s": 0.1},
    ],
)
def test_measured_links(tmp_path, rules):
    rng = np.random.default_rng(0)
    size_kb, slowness = rng.uniform(5, 100, 400), rng.lognormal(0, 1, 400)
    slowness[rng.random(400) < 0.03] = np.nan
    sent = {"direction": ["up", "down"] * 200, "size_kb": size_kb}
    transfers = measured(tmp_path, **sent, transfer_s=slowness * (0.02 + size_kb / 200))
    pings = measured(tmp_path, "pings", rtt_s=0.05 * slowness)
    scenario = small_ring(
        vehicles=60,
        load=4,
        links__model="queue",
        links__max_backlog_s=0.65,
        links__wlan__channel=transfers,
        links__cell__channel=transfers,
        links__wan={"bandwidth_mbps": 5, "channel": pings},
        changes=[c | {k: c[k] + 1e-3 for k in c if k.endswith("_s")} for c in CHANGES],
        **rules,
    )
    assert check(scenario, "random", atol=1e-5) >= {"on_time", "network"}


def test_so_many_under_way_that_the_arrays_grow_and_the_loop_prefetches():
    sending = {"earliest_start_s": 0, "latest_start_s": 0}
    scenario = small_ring(load=400, duration_s=0.6, warmup_s=0, workload=sending)
    assert "network" in check(scenario, "random")
    outcomes = outcomes_of(scenario, Random())
    assert (outcomes.heard_s > scenario.duration_s).sum() > ROOM


QUEUES = {"links__model": "queue", "duration_s": 28, "onboard__core_gips": 9}
EVERYWHERE = ["edge", "cloud-rsu", "cloud-cell", "local", "decline"]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("aborts", [False, True])
@pytest.mark.parametrize("discipline", ["shared", "by-vehicle", "edf", "own"])
def test_disciplines_aborts_and_declining(tmp_path, policy, aborts, discipline):
    if discipline == "own":
        (tmp_path / "ranks.py").write_text("def rank(task):\n    return -task.upload_kb\n")
        discipline = {"file": tmp_path / "ranks.py", "function": "rank"}
    scenario = small_ring(
        **QUEUES,
        load=2,
        options=EVERYWHERE,
        abort_at_deadline=aborts,
        edge__discipline=discipline,
        edge__core_gips=4,
    )
    assert check(scenario, policy) >= {"on_time", "declined", "deadline" if aborts else "late"}


@pytest.mark.parametrize("discipline", ["by-vehicle", "edf", "shared"])
@pytest.mark.parametrize("wlan", ["queue", "dedicated", "shared", "channel"])
def test_slots(discipline, wlan):
    radio = {"access": "shared", "channel": STREET} if wlan == "channel" else {"access": wlan}
    scenario = small_ring(
        **QUEUES,
        slot_s=0.1,
        options=EVERYWHERE,
        abort_at_deadline=True,
        edge__discipline=discipline,
        links__max_backlog_s=0.95,
        links__wlan={"bandwidth_mbps": 6, "propagation_s": 0.02} | radio,
        rsus__height_m=5,
    )
    assert check(scenario, "random", atol=1e-5) >= {"on_time", "deadline"}


@pytest.mark.parametrize("discipline", ["shared", "fifo"])
@pytest.mark.parametrize("access", ["dedicated", "shared"])
def test_actions_on_a_battery(discipline, access):
    shares = {"server_share": [0.3, 1], "band_share": [0.3, 1]}
    scenario = small_ring(
        **QUEUES,
        options=["edge", "cloud-rsu", "local"],
        actions={"power_w": [0.002, 0.02], "cpu_gips": [4, 12]} | shares,
        onboard__battery={"capacity_j": 8, "initial_j": 1, "harvest_w": 0.2},
        edge__discipline=discipline,
        links__wlan={"bandwidth_mbps": 6, "access": access, "channel": STREET},
        rsus__height_m=5,
    )
    assert check(scenario, "acting", atol=1e-5) >= {"on_time", "late", "battery"}


@pytest.mark.parametrize("slot_s", [None, 0.1])
def test_backlogs(tmp_path, slot_s):
    (tmp_path / "cost.py").write_text("def waiting(task):\n    return task.backlog_kb\n")
    scenario = small_ring(
        **QUEUES,
        slot_s=slot_s,
        options=EVERYWHERE,
        actions={"backlog_share": [0, 1]},
        objective={"file": tmp_path / "cost.py", "function": "waiting"},
    )
    assert check(scenario, "acting", atol=1e-5) >= {"on_time", "late", "declined"}
