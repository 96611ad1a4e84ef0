"""What a report says of why, where and when, on worlds whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from worlds import plain, small_ring

import offramp
from offramp.engine.replication import Replication
from offramp.models.observation import FATE_NAMES, ROUTE_NAMES, Fate
from offramp.policies.rules import Constant, Random
from offramp.report.charts import log_axis, misses_axis
from offramp.report.comparison_page import comparison_page
from offramp.report.finding import paired_differences
from offramp.report.looks import CAUSES, ROUTES
from offramp.study.replay import MOST_WATCHED, watch_sizes
from offramp.study.summary import WATCHED, measure

#: Ten vehicles send five tasks a second between them, which need 0.5 GIPS and 4 Mbit/s of uplink.
STEADY = {"vehicles": 10, "duration_s": 600, "app__interval_s": 2, "app__work_gi": 0.1}


def watched(route="edge", **settings):
    return measure(Replication(plain(**STEADY | settings), 0), Constant(route), watch=500)[WATCHED]


def means_pct(record):
    return {row["name"]: np.mean(row["busy_pct"]) for row in record["resources"]}


@pytest.fixture
def parts(tmp_path, monkeypatch):
    """The sections of a comparison's page, by heading. No file is drawn."""

    def of(scenario, policies, **options):
        monkeypatch.setattr("offramp.commands.results.write_page", lambda *_: None)
        study = offramp.compare(
            scenario, policies, seeds=2, workers=1, out=tmp_path / "out", force=True, **options
        )
        return {part.heading: part for part in comparison_page(study).parts}

    return of


@pytest.mark.parametrize(
    ("route", "settings", "expected_pct"),
    [
        ("edge", {}, {"wlan.uplink": 50, "wlan.downlink": 25, "servers": 50, "cloud": 0}),
        ("edge", {"edge__servers": 2, "edge__discipline": "fifo"}, {"servers": 25}),
        ("edge", {"edge__placement": "pool", "edge__cores": 2}, {"edge": 25}),
        ("edge", {"links__model": "windowed"}, {"wlan.uplink": 50, "cell.uplink": 0}),
        ("edge", {"links__wlan__access": "shared"}, {"wlan.uplink": 50}),
        ("edge", {"links__wlan__access": "dedicated"}, {"wlan.uplink": 5}),
        ("cloud-rsu", {}, {"wan.uplink": 25, "cloud": 5, "servers": 0}),
        ("local", {"onboard__core_gips": 0.1}, {"onboard": 50}),
    ],
)
def test_utilisation_is_the_work_offered_over_the_capacity(route, settings, expected_pct):
    found_pct = means_pct(watched(route, **settings))
    assert {name: found_pct[name] for name in expected_pct} == pytest.approx(expected_pct, abs=3.5)


@pytest.mark.parametrize(
    ("route", "settings", "name", "how"),
    [
        (
            "cloud-rsu",
            {"links__wan__bandwidth_mbps": 3, "links__max_backlog_s": 0.5},
            "wan.uplink",
            "refused",
        ),
        (
            "cloud-rsu",
            {"links__wlan__bandwidth_mbps": 4.2, "links__max_backlog_s": 99},
            "wlan.uplink",
            "queue",
        ),
        ("edge", {"app__work_gi": 0.19}, "servers", "queue"),
        ("edge", {"app__work_gi": 0.19, "app__edge_hold_pct": 50}, "servers", "refused"),
        ("edge", {"app__work_gi": 0.3, "abort_at_deadline": True}, "servers", "queue"),
        (
            "edge",
            {"links__wlan__bandwidth_mbps": 3, "abort_at_deadline": True},
            "wlan.uplink",
            "queue",
        ),
        ("local", {"onboard__core_gips": 0.04, "load": 0.01}, "local", "slow"),
        (
            "cloud-rsu",
            {"changes": [{"kind": "outage", "link": "wan", "at_s": 300}]},
            "wan.uplink",
            "down",
        ),
    ],
)
def test_the_bottleneck_is_the_resource_that_was_starved(route, settings, name, how):
    first = watched(route, **settings)["bottlenecks"][0]
    assert (first["name"], first["how"]) == (name, how)
    assert first["share_pct"] > 85


def test_a_watch_changes_no_result_and_samples_the_same_tasks_under_any_policy():
    replication = Replication(small_ring(), 0)
    unwatched, closely = (measure(replication, Random(), watch=most) for most in (0, 50))
    record = closely.pop(WATCHED)
    np.testing.assert_equal(closely | {"tasks_per_s": 0}, unwatched | {"tasks_per_s": 0})
    assert record["tasks"]["of"] == closely["tasks"]
    rival = measure(replication, Constant("edge"), watch=80)[WATCHED]
    assert record["tasks"]["time_s"] == rival["tasks"]["time_s"][:50]


def test_misses_by_unit_and_route_are_those_of_the_tasks():
    scenario = small_ring(changes=[{"kind": "outage", "rsu": "2", "at_s": 0}])
    study = offramp.compare(scenario, "random", seeds=1, workers=1, keep_tasks=True)
    run, missed = (
        study.runs.row(0, named=True),
        study.tasks.filter(study.tasks["fate"] != "on_time"),
    )
    assert run["missed_by_unit"][2] == run["tasks_by_unit"][2] > 0
    assert run["missed_by_unit"] == [(missed["unit"] == site.id).sum() for site in scenario.sites]
    assert run["missed_by_route"] == [(missed["route"] == route).sum() for route in ROUTE_NAMES]


def test_an_outage_is_put_into_words(parts):
    outage = {"kind": "outage", "rsu": "1", "at_s": 200, "until_s": 400}
    scenario = plain(**STEADY, mobility__speeds_kmh=[36, 36], changes=[outage], load=0.3)
    found = parts(scenario, ["edge", "cloud-rsu"])
    why, where, when = (
        found[name].said["edge"] for name in ("Why tasks were missed", "Where", "When")
    )
    assert "were dropped by a link" in why
    assert "The bottleneck was the radio uplink at unit 1, which dropped" in why
    assert "Unit 1, down from 200 s to 400 s, had the most" in where
    assert "% during the outage of unit 1, and 0" in when
    assert {"Radio", "Objective", "Battery", "Actions"}.isdisjoint(found["The scenario"].terms)


def test_each_cause_that_occurs_is_explained_with_what_the_scenario_has(parts):
    scenario = plain(
        **STEADY | {"duration_s": 60, "app__deadline_s": 0.3},
        options=["edge", "local", "decline"],
        abort_at_deadline=True,
        onboard__battery={"capacity_j": 3},
        links__wlan__access="shared",
        objective={"energy_j": 2},
    )
    found = parts(scenario, ["random"])
    assert [*found["Why tasks were missed"].terms] == ["deadline", "declined", "battery"]
    assert "counts as missed" in found["Where"].terms["decline"]
    terms = found["The scenario"].terms
    assert "airtime shared" in terms["Radio"]
    assert "plus 2 a joule" in terms["Objective"]


def test_helpers_and_their_channel_are_as_busy_as_the_work_sent_to_them():
    still = {
        "mobility": {"kind": "static", "radius_m": 10},
        "rsus__sites": [{"id": "u", "x_m": 0, "y_m": 0}],
    }
    lending = {"v2v": {"share_pct": 0, "parked_at_m": [[0, 0]], "core_gips": 1}}
    found_pct = means_pct(watched("v2v", options=["edge", "v2v"], **still, **lending))
    expected_pct = {"v2v.uplink": 75, "helper": 50, "wlan.uplink": 0}  # both ways share the air
    assert {name: found_pct[name] for name in expected_pct} == pytest.approx(expected_pct, abs=3.5)


def test_a_graph_from_a_file_is_drawn_and_named_without_its_folder(parts, tmp_path):
    (tmp_path / "pipe.toml").write_text(
        "[subtasks]\nsee = {work_gi = 0.1, output_kb = 9, pinned = true}\n"
        'think = {work_gi = 9, after = ["see"], output_kb = 1}'
    )
    kind = {
        "share_pct": 100,
        "interval_s": 2,
        "deadline_s": 1,
        "graph": {"file": tmp_path / "pipe.toml"},
    }
    found = parts(
        plain(applications={"pipe": kind}, options=["local", "v2v"], vehicles=9), ["local"]
    )
    scenario = found["The scenario"]
    assert {"Graphs", "Helpers"} <= {*scenario.terms}
    assert scenario.figures["graphs"].panels[0].marks[-1].texts == ["see", "think"]
    assert "vehicles' processors" in found["Why tasks were missed"].said["local"]
    assert 'file = "pipe.toml"' in found["What reproduces this"].listings["scenario.toml"]


def test_every_fate_and_route_has_its_words():
    assert [*CAUSES][1:] == [f"dropped_{name}_pct" for name in FATE_NAMES[Fate.NETWORK :]]
    assert {*ROUTE_NAMES} <= {*ROUTES}


def test_a_route_has_one_colour(parts):
    found = parts(plain(**STEADY | {"duration_s": 20}), ["random", "cloud-cell", "edge"])
    routes, policies = (
        found["Where"].figures["routes"].keys,
        found["When"].figures["misses-over-time"].keys,
    )
    assert all(policies[name].colour == routes[name].colour for name in ("edge", "cloud-cell"))
    assert policies["random"].colour not in {look.colour for look in routes.values()}


def test_policies_that_see_more_are_paired_with_the_best_and_each_other():
    study = offramp.compare(small_ring(), ["random", "least-delay", "edge"], seeds=2, workers=1)
    table = paired_differences(replace(study, sees_more={"least-delay": "all", "edge": "all"}))
    assert table.select("Best", "Rival").rows() == [
        ("random", "least-delay †"),
        ("random", "edge †"),
        ("least-delay †", "edge †"),
    ]
    assert table.row(2)[2:] == study.difference("edge", "least-delay")


def test_long_values_of_a_key_print_clear_of_each_other_and_of_the_edge():
    names = [
        f"the ring road on the {time} of a working day in the rain" for time in ("morn", "eve")
    ]
    vary = {"name": names, "options": [["edge", "cloud-rsu", "cloud-cell", "local"], ["edge"]]}
    study = offramp.compare(plain(vehicles=3), ["random", "edge"], vary=vary, seeds=2, workers=1)
    figure = study.figure("missed_pct", "delay_p99_s", "fairness")
    figure.draw_without_rendering()
    assert [text.get_text() for text in figure.axes[0].get_yticklabels()] == [
        "…the morn of …",
        "…the eve of …",
    ]
    for axes in figure.axes:
        low, high = axes.get_xlim()
        ticks = [text for text in axes.get_xticklabels() if low <= text.get_position()[0] <= high]
        texts = [*ticks, *axes.get_yticklabels(), axes.xaxis.label, axes._left_title]
        boxes = [text.get_window_extent() for text in texts]
        assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)
        assert all(box.x0 >= 0 and box.x1 <= figure.bbox.x1 for box in boxes)


def test_an_axis_says_when_it_is_logarithmic():
    assert misses_axis("Missed", [5, 40]).label == "Missed"
    assert misses_axis("Missed", [0, 0.2, 40]).label == "Missed, logarithmic above 0.1"
    assert [text for _, text in log_axis("Delay", 0.01, 10).ticks] == ["0.01", "0.1", "1", "10"]


def test_a_large_sweep_watches_only_some_points():
    sizes = watch_sizes(points=1000, policies=4)
    assert np.count_nonzero(sizes) * 4 == MOST_WATCHED
    assert sizes[0] == sizes[-1] < watch_sizes(5, 8)[0]
