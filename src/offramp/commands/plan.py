"""`plan`: where to run each part of one task, on an idle vehicle, link and server."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from offramp.arrays import Records, records
from offramp.engine.engine import Engine
from offramp.engine.replication import Replication
from offramp.engine.state import SPAN
from offramp.files.outputs import atomic_folder, claim
from offramp.graphs.graph import Graph
from offramp.messages.errors import InputError
from offramp.models.observation import Fate
from offramp.policies.catalogue import PolicyLike, factory_for, needs_training
from offramp.policies.driver import play
from offramp.policies.rollouts import ListedTasks
from offramp.scenario.graphs import TaskGraph
from offramp.scenario.loader import validate_scenario
from offramp.scenario.schema import Scenario
from offramp.workload.requests import REQUEST

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POLICIES = ("local", "edge", "heft", "planner")
#: The best cut is sought at these multiples of the link's rate.
RATE_FACTORS = 2.0 ** np.arange(-4, 6)
_FIGURES = ("*-gantt.png", "*-gantt.pdf", "*-cuts.png", "*-cuts.pdf")
#: Stands for no deadline and no limit on a wait.
_FOREVER_S = 1e7


class Setup(NamedTuple):
    vehicle_gips: float
    server_gips: float
    link_mbps: float
    latency_s: float


@dataclass(frozen=True)
class Schedule:
    """How one policy ran one graph."""

    graph: Graph
    policy: str
    makespan_s: float
    energy_j: float
    on_server: np.ndarray  # by subtask
    spans: Records

    def as_dict(self) -> dict[str, Any]:
        places = zip(self.graph.names[1:-1], self.on_server[1:-1], strict=True)
        upload_kb, download_kb = self.graph.crossing_kb(~self.on_server)
        return {
            "policy": self.policy,
            "makespan_s": self.makespan_s,
            "energy_j": self.energy_j,
            "upload_kb": upload_kb,
            "download_kb": download_kb,
            "placement": {name: "server" if away else "vehicle" for name, away in places},
        }

    @property
    def cut(self) -> str:
        """The placement in a few words."""
        names, edges, away = self.graph.names, self.graph.edges, self.on_server
        if not away.any():
            return "all on the vehicle"
        if (away | self.graph.subtasks.pinned).all():
            return "all on the server"
        kept = ~(away | self.graph.subtasks.pinned)
        sent = np.unique(edges.source[~away[edges.source] & away[edges.target] & (edges.kb > 0)])
        before_cut = away[edges.source] | np.isin(edges.source, sent)
        if 0 < len(sent) <= 2 and sent[0] and not (before_cut & kept[edges.target]).any():
            return "after " + " and ".join(names[nth] for nth in sent)
        if away.sum() <= 2:
            return " and ".join(names[nth] for nth in np.flatnonzero(away)) + " on the server"
        return f"{away.sum()} of {len(away) - 2} subtasks on the server"


@dataclass(frozen=True)
class Plan:
    """One graph's schedules, a policy each."""

    name: str
    keys: Mapping[str, Any]
    setup: Setup
    schedules: list[Schedule]

    @property
    def best(self) -> Schedule:
        return min(reversed(self.schedules), key=lambda schedule: schedule.makespan_s)

    @cached_property
    def by_rate(self) -> dict[float, list[Schedule]]:
        """By the link's rate: all on the vehicle, all on the server, and the planner's."""
        return {
            mbps: _schedules(
                self.keys, self.setup._replace(link_mbps=mbps), ("local", "edge", "planner")
            )
            for mbps in (self.setup.link_mbps * RATE_FACTORS).clip(1e-3, 1e8).tolist()
        }

    def gantt_chart(self) -> "Figure":
        from offramp.report.plan_figures import draw_gantt

        best = self.best
        return draw_gantt(
            f"{Path(self.name).name}, by {best.policy}", best.graph, best.on_server, best.spans
        )

    def cut_chart(self) -> "Figure":
        from offramp.report.plan_figures import draw_cuts

        makespans_s = [[one.makespan_s for one in row] for row in self.by_rate.values()]
        cuts = [row[-1].cut for row in self.by_rate.values()]
        return draw_cuts(Path(self.name).name, list(self.by_rate), makespans_s, cuts)


def plan(
    graphs: Path | str | Sequence[Path | str],
    policies: Sequence[PolicyLike] = POLICIES,
    *,
    vehicle_gips: float = 20.0,
    server_gips: float = 200.0,
    link_mbps: float = 50.0,
    latency_s: float = 0.0,
    pinned: Sequence[str] = (),
    input_kb: float | None = None,
    dims: Mapping[str, int] | None = None,
    out: Path | str | None = None,
    force: bool = False,
) -> list[Plan]:
    """Run each graph once under each policy. `out` is a folder for each graph's two charts."""
    paths = [Path(one) for one in ([graphs] if isinstance(graphs, str | Path) else graphs)]
    policies = [policies] if isinstance(policies, str) else policies
    setup = Setup(vehicle_gips, server_gips, link_mbps, latency_s)
    for key, value in setup._asdict().items():
        if not (0 if key == "latency_s" else 1e-3) <= value <= 1e7:
            raise InputError(f"{key} is {value:g}. Give a number from 0.001 to 10,000,000.")
    for policy in filter(needs_training, policies):
        raise InputError(f"{policy} learns from many tasks. Give a model file, or use compare.")
    stems = [path.stem for path in paths]
    if out is not None and len(set(stems)) < len(stems):
        raise InputError("Two graphs have one name, so their charts would too. Plan them apart.")
    shared = {"pinned": list(pinned), "input_kb": input_kb, "dims": dict(dims or {})}
    with claim(out, force=force, inputs=paths, holds=_FIGURES):
        every = [{"file": path, **shared} for path in paths]
        for keys in every:  # so that a fault in the last file does not wait for the others
            _scenario(keys, setup)
        plans = [Plan(str(k["file"]), k, setup, _schedules(k, setup, policies)) for k in every]
        if out is not None:
            _write_charts(dict(zip(stems, plans, strict=True)), Path(out), force=force)
    return plans


def _write_charts(plans: Mapping[str, Plan], out: Path, *, force: bool) -> None:
    with atomic_folder(out, force=force) as drafts:
        for stem, one in plans.items():
            for kind, figure in {"gantt": one.gantt_chart(), "cuts": one.cut_chart()}.items():
                figure.savefig(drafts / f"{stem}-{kind}.png", dpi=150)
                figure.savefig(drafts / f"{stem}-{kind}.pdf")


def _scenario(keys: Mapping[str, Any], setup: Setup) -> Scenario:
    TaskGraph.model_construct(**keys).load()  # its faults then name no scenario
    link = {"bandwidth_mbps": setup.link_mbps, "propagation_s": setup.latency_s}
    task = {"share_pct": 100, "interval_s": _FOREVER_S, "deadline_s": _FOREVER_S, "graph": keys}
    table = {
        "name": "plan",
        "vehicles": 1,
        "duration_s": 1,
        "options": ["local", "edge"],
        "mobility": {"kind": "static", "positions_m": [[0, 0]]},
        "applications": {"task": task},
        "onboard": {"core_gips": setup.vehicle_gips, "max_backlog_s": _FOREVER_S},
        "edge": {"servers": 1, "cores": 1, "core_gips": setup.server_gips, "discipline": "fifo"},
        "links": {"max_backlog_s": _FOREVER_S, "wlan": link},
        "rsus": {"range_m": 1, "sites": [{"id": "server", "x_m": 0, "y_m": 0}]},
    }
    return validate_scenario(table, str(keys["file"]))


def _schedules(
    keys: Mapping[str, Any], setup: Setup, policies: Sequence[PolicyLike]
) -> list[Schedule]:
    scenario = _scenario(keys, setup)
    graph = scenario.graphs["task"]
    sizes = {key: getattr(graph, key) for key in ("upload_kb", "download_kb", "work_gi")}
    task = records(1, REQUEST, deadline_s=_FOREVER_S, **sizes)
    replication = Replication(scenario, 0, workload=ListedTasks(task))
    return [_run(replication, graph, policy) for policy in policies]


def _run(replication: Replication, graph: Graph, policy: PolicyLike) -> Schedule:
    ended: list[Records] = []
    spans = records(len(graph.subtasks) + len(graph.edges), SPAN)
    with (
        closing(Engine(replication, lambda rows: ended.extend(rows.copy()))) as engine,
        factory_for(policy, [replication.scenario]).fresh(0) as chosen,
    ):
        engine.world = engine.world._replace(graphs=engine.world.graphs._replace(spans=spans))
        play(engine, chosen)
    spans, (outcome,) = spans[: engine.world.clock[0].spans], ended
    if outcome.fate > Fate.LATE:
        raise InputError(
            f"Under {chosen.name} a subtask would wait over {_FOREVER_S:g} s. Check the units."
        )
    on_server = np.zeros(len(graph.subtasks), bool)
    on_server[spans.subtask] = spans.option != engine.world.rules[0].home
    return Schedule(
        graph, chosen.name, float(outcome.delay_s), float(outcome.energy_j), on_server, spans
    )
