import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from typer.testing import CliRunner

import offramp
from offramp import Planning, Policy
from offramp.arrays import records
from offramp.cli.app import app_of
from offramp.engine.state import LOAD
from offramp.graphs.graph import Edge, Subtask, build_graph
from offramp.gym import ENV_ID
from offramp.policies.graphs.heft import place_by_heft, upward_ranks
from offramp.policies.graphs.schedule import makespan_s, new_desk

DATA = Path(__file__).parents[3] / "shared" / "data" / "graphs"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the benchmark graphs are not here")
STOCK = {"vehicle_gips": 1.048576, "server_gips": 10.48576, "link_mbps": 7.340032}


@needs_data
def test_hefts_own_example_takes_80():
    example = json.loads((DATA / "heft_example.json").read_text())
    subtasks = {name: Subtask(sum(costs)) for name, costs in example["compute"].items()}
    graph = build_graph(subtasks, [Edge(str(a), str(b), cost) for a, b, cost in example["edges"]])
    hops = np.full((3, 3, 2), -1)
    hops[~np.eye(3, dtype=bool), 0] = 3  # one network, on which nothing queues
    planning = Planning(
        np.zeros(len(graph.names), int),
        0,
        graph.subtasks,
        graph.edges,
        graph.edges.kb.copy(),
        np.array([example["compute"].get(name, [0] * 3) for name in graph.names], float),
        records(4, LOAD, s_per_unit=1, slots=[1, 1, 1, np.inf]),
        np.arange(3),
        hops,
    )
    ranks = [example["upward_rank"][name] for name in graph.names[1:-1]]
    assert upward_ranks(planning)[1:-1] == pytest.approx(ranks, abs=1e-3)
    assert (
        place_by_heft(planning)
        == makespan_s(planning, planning.placement, new_desk(planning))
        == 80
    )
    processors = [example["heft_processor_start_finish"][name][0] for name in graph.names[1:-1]]
    assert (planning.placement[1:-1] + 1).tolist() == processors


class Exact(Policy):
    """Tries every placement that the busiest resource's own work does not rule out."""

    def choose(self, task, options):
        raise AssertionError

    def plan(self, task, options, graph):
        count, edges, desk = len(graph.subtasks) - 2, graph.edges, new_desk(graph)
        sending_s = graph.size_kb * graph.resources.s_per_unit[graph.hops[0, 1, 0]]
        up_s = np.bincount(edges.target, sending_s * (edges.source == 0))[1:-1]
        local_s, busy_s = graph.compute_s[1:-1, 0], np.zeros((2, 1))
        for nth in range(count):  # so bit n of a column's number sends subtask n + 1
            busy_s = np.hstack(busy_s + np.diag([local_s[nth], up_s[nth]])[..., None])
        bound_s, trial = busy_s.max(axis=0), graph.placement.copy()
        place_by_heft(graph)
        least_s = makespan_s(graph, graph.placement, desk)
        hopeful = np.flatnonzero(bound_s < least_s)
        for bits in hopeful[np.argsort(bound_s[hopeful])]:
            if bound_s[bits] >= least_s:
                break
            trial[1:-1] = bits >> np.arange(count) & 1
            if (time_s := makespan_s(graph, trial, desk)) < least_s:
                least_s, graph.placement[:] = time_s, trial


@needs_data
def test_the_planner_is_within_a_hundredth_of_the_optimum():
    import polars as pl

    known = pl.read_csv(DATA / "values.csv")
    plans = offramp.plan(
        [DATA / name for name in known["file"]], ["local", "planner", Exact()], **STOCK
    )
    local_s, planned_s, exact_s = np.array(
        [[one.makespan_s for one in p.schedules] for p in plans]
    ).T
    assert local_s == pytest.approx(known["all_local"])
    assert (planned_s >= exact_s - 1e-6).all()
    assert (planned_s <= 1.01 * exact_s).all()


class Foretelling(Policy):
    """Plans at random, and notes what the planner's model says of that."""

    def choose(self, task, options):
        raise AssertionError

    def plan(self, task, options, graph):
        free = np.flatnonzero(~graph.subtasks.pinned)
        graph.placement[free] = np.random.default_rng(len(graph.edges)).integers(2, size=len(free))
        print(makespan_s(graph, graph.placement, new_desk(graph)))


def random_graph(file, rng, count):
    nodes = [
        {"id": n, "work_gi": rng.uniform(0.1, 3), "pinned": bool(rng.random() < 0.1)}
        | {
            key: rng.uniform(1, 900) * (rng.random() < 0.6)
            for key in ("input_kb", "output_kb", "result_kb")
        }
        for n in range(count)
    ]
    pairs = np.argwhere(np.triu(rng.random((count, count)) < 3 / count, 1)).tolist()
    file.write_text(
        json.dumps({"nodes": nodes, "edges": [{"source": a, "target": b} for a, b in pairs]})
    )
    return file


def test_the_planners_model_of_an_idle_network_is_the_engine(tmp_path, capsys):
    rng = np.random.default_rng(0)
    files = [random_graph(tmp_path / f"{count}.json", rng, count) for count in range(2, 40, 2)]
    plans = offramp.plan(files, [Foretelling()], latency_s=0.013)
    foretold_s = [float(line) for line in capsys.readouterr().err.splitlines() if line[0].isdigit()]
    assert foretold_s == pytest.approx([one.best.makespan_s for one in plans])


def test_the_command_finds_the_cut_at_each_rate_and_draws_it(tmp_path):
    (graph := tmp_path / "chain.toml").write_text("""[subtasks]
        "$a$" = { work_gi = 0.2, input_kb = 5000, output_kb = 125 }
        b = { work_gi = 4, after = ["$a$"], output_kb = 0 }""")
    words = ["plan", str(graph), "--link-mbps", "50", "--out", str(tmp_path / "out")]
    result = json.loads(CliRunner().invoke(app_of(), [*words, "--json"]).stdout)
    makespans_s = {row["policy"]: row["makespan_s"] for row in result["results"]}
    assert makespans_s == pytest.approx(
        {"local": 0.21, "edge": 0.821, "heft": 0.05, "planner": 0.05}
    )
    assert [*dict.fromkeys(row["cut"] for row in result["cuts"])] == [
        "all on the vehicle",
        "after $a$",
    ]
    assert len(list((tmp_path / "out").iterdir())) == 4
    assert "already holds files" in str(CliRunner().invoke(app_of(), words).exception)
    assert "on the server: b" in CliRunner().invoke(app_of(), words[:2]).stdout


def test_under_load_the_planner_misses_under_half_of_what_its_rivals_do():
    planner, *rivals = (
        offramp.run("perception", policy, settings={"duration_s": 9})["missed_pct"]
        for policy in ("planner", "heft", "whole-task")
    )
    assert planner < min(rivals) / 2


def test_an_agent_decides_each_subtask_and_is_charged_once_for_the_task():
    settings = {"vehicles": 5, "duration_s": 3, "warmup_s": 0}
    env = gymnasium.make(ENV_ID, scenario="perception", settings=settings)
    env.reset(seed=0)
    steps, charged, done = 0, 0.0, False
    while not done:
        _, reward, ended, cut_short, _ = env.step(0)
        steps, charged, done = steps + 1, charged - reward, ended or cut_short
    # Alone, a vehicle is late with every task, each of which has seven subtasks to place.
    assert steps == pytest.approx(7 * charged)
    assert 35 <= charged <= 40
