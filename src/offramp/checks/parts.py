"""A scenario's graphs and helpers in plain words, and what looks wrong in them."""

from offramp.graphs.graph import Graph
from offramp.models.topology import Amount, Topology
from offramp.scenario.schema import Scenario


def describe_parts(scenario: Scenario) -> dict[str, str]:
    """By topic."""
    topics = {}
    if graphs := scenario.graphs:
        topics["Graphs"] = " ".join(
            f"{name} has {len(graph.names) - 2:,} subtasks, {graph.subtasks.pinned.sum() - 2:,} of"
            f" them pinned. The others hold {graph.work_gi:.4g} billion instructions, read"
            f" {graph.upload_kb:,.0f} kB from the vehicle and return {graph.download_kb:,.0f} kB."
            for name, graph in graphs.items()
        )
    if "v2v" in scenario.options:
        keys, link = scenario.helpers, scenario.links.sidelink
        rate = f"{'up to ' * bool(link.channel)}{link.bandwidth_mbps:g} Mbit/s"
        topics["Helpers"] = (
            f"{keys.share_pct:g}% of the vehicles and {keys.parked_count:,} parked ones lend"
            f" {keys.core_gips or scenario.onboard.core_gips:g} GIPS each. A task chooses among the"
            f" nearest {keys.choices} within {keys.range_m:g} m, at {rate}."
        ) + " Buildings do not block that radio." * bool(scenario.buildings)
    return topics


def helper_warnings(scenario: Scenario) -> list[str]:
    if "v2v" not in scenario.options and (scenario.v2v or scenario.links.v2v):
        return ["No task can go to a helper. Add v2v to options."]
    return []


def least_makespan_s(scenario: Scenario, topology: Topology, graph: Graph) -> float:
    """Its longest path, with each subtask on the quickest core that it may use, and no transfer."""
    pools = (step.resource for step in topology.steps if step.amount == Amount.WORK)
    quickest_gips, done_s = max(map(topology.fastest, pools)), [0.0] * len(graph.names)
    subtasks = graph.subtasks[["work_gi", "pinned"]].tolist()
    for source, target in graph.edges[["source", "target"]].tolist():
        work_gi, pinned = subtasks[target]
        gips = scenario.onboard.core_gips if pinned else quickest_gips
        done_s[target] = max(done_s[target], done_s[source] + work_gi / gips)
    return done_s[-1]
