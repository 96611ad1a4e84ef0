"""Each experiment of the second paper, at a tiny size."""

import polars as pl
import pytest

from offramp.papers.crossing_runs import Bench
from offramp.papers.experiments import run_experiment
from offramp.papers.sizes import Size


def tables_of(experiment):
    parts = run_experiment(experiment, Size.TINY).parts
    return {name: table for part in parts for name, table in part.tables.items()}


def test_fluid_models_beat_persistence_and_only_the_printed_scheme_fails():
    tables = tables_of("crowd-forecast")
    errors = tables["rmse"].row(0, named=True)
    assert errors["payne"] < errors["lwr"] < errors["persistence"]
    assert tables["claims"]["Lead"][0] == pytest.approx(errors["lwr"] - errors["payne"], abs=0.05)
    assert tables["stability"].drop("Relaxation (s)").rows() == [(5, 0)] * 3


def test_a_fine_tuning_too_slow_to_go_live_is_no_better_than_the_frozen_network():
    pairs = tables_of("tuning-surface")["pe"]
    papers = pairs.filter(E=1000, F=300).row(0, named=True)
    slowest = pairs.filter(E=30_000, F=3000).row(0, named=True)
    assert (papers["Period (s)"], slowest["Period (s)"]) == pytest.approx((0.4, 6))
    assert slowest["PE"] == pytest.approx(1)
    assert papers["PE"] < 0.5


def test_every_method_maps_the_same_tasks_and_the_frozen_network_crowds_one_unit():
    given = tables_of("offloading-map")["offloading-at-4-s"]
    counts = {name: tasks for name, *tasks in given.rows()}
    assert len({sum(tasks) for tasks in counts.values()}) == 1
    assert max(counts["dqn"]) > max(counts["fine-tuned"]) >= max(counts["optimal"])


def test_waits_grow_with_the_vehicles_and_the_parts_add_up():
    delays = tables_of("delay-by-vehicles")["delay-in-second-4"]
    few, many = (delays.filter(Vehicles=fleet)["Computation wait (ms)"] for fleet in (20, 100))
    assert (many > few).all()
    assert delays["Computation (ms)"].to_list() == pytest.approx([0.5] * 8)
    parts = delays.drop("Policy", "Vehicles", "Total (ms)").sum_horizontal()
    assert parts.to_list() == pytest.approx(delays["Total (ms)"].to_list())


def test_the_methods_are_ranked_and_forecasting_is_judged_on_its_own_seeds():
    tables = tables_of("delay-over-time")
    ratios, pes = (dict(tables["methods"]["Policy", key].rows()) for key in ("× optimum", "PE"))
    assert ratios["optimal"] == pytest.approx(1)
    assert 1 < ratios["q-learning"] < ratios["fine-tuned"] < ratios["dqn"]
    assert (pes["q-learning"], pes["dqn"]) == (0, 1)

    claim = tables["claims"].filter(pl.col("Claim").str.ends_with("no-forecast")).row(0, named=True)

    def mean_ms(method):
        runs = [Bench((60,), 4.0).run(method, 60, seed) for seed in range(3)]
        return sum(1000 * run.of("total").sum() / run.of("tasks").sum() for run in runs) / 3

    assert claim["Seeds"] == 3
    assert claim["Lead"] == pytest.approx(mean_ms("fine-tuned-no-forecast") - mean_ms("fine-tuned"))
    assert claim["Rules out below"] < claim["Lead"] < claim["Rules out above"]


def test_the_times_are_those_of_a_cycle_in_the_jam():
    page = run_experiment("decision-times", Size.TINY)
    times = page.parts[0].tables["times"]
    assert "a cycle of 129 tasks" in page.finding  # without the crowd it would have 60
    assert (times["Ours (ms)"] > 0).all()
    assert times["The paper's (ms)"].drop_nulls().to_list() == [1769.2, 5.3, 4.8, 180]
