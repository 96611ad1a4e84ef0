"""What a study's scenarios and policies give reason to doubt, gathered before it runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from offramp.checks.mechanisms import mechanism_warnings
from offramp.engine.replication import Replication
from offramp.messages.progress import notify
from offramp.policies.catalogue import PolicyFactory
from offramp.scenario.fingerprints import named_files
from offramp.scenario.schema import Scenario
from offramp.study.points import describe_points

#: All that the warnings about a trace and a task table depend on.
_GROUND: Any = {
    "mobility": True,
    "rsus": True,
    "workload": True,
    "duration_s": True,
    "warmup_s": True,
    "edge": {"placement"},
}
_REORDERED = (
    "The edge's options are listed nearest first at some points, and by unit where all are offered."
    ' If a policy goes by their indices, set edge.order = "nearest".'
)


def gather_cautions(
    points: Sequence[Mapping[str, Any]],
    scenarios: Sequence[Scenario],
    factories: Sequence[PolicyFactory],
    built: Replication | None = None,
) -> list[str]:
    """Each is said once, with the points that it is for, unless it is for all.

    `built` is the replication of a lone scenario, if it is at hand.
    """
    found = defaultdict(list)
    checked: dict[str, list[str]] = {}
    for number, scenario in enumerate(scenarios):
        if named_files(scenario).keys() & {"mobility.file", "workload.file"}:
            if (ground := scenario.model_dump_json(include=_GROUND)) not in checked:
                from offramp.checks.scenario import input_warnings  # slow, and rings never need it

                checked[ground] = input_warnings(built or Replication(scenario, 0))
            for warning in checked[ground]:
                found[warning].append(number)
        for warning in mechanism_warnings(scenario):
            found[warning].append(number)
    unstated = [one for one in scenarios if one.edge.choices > 1 and not one.edge.order]
    if len({scenario.edge_order for scenario in unstated}) > 1:
        found[_REORDERED] = list(range(len(points)))
    for factory in factories:
        found |= {f"{factory.name}: {text}": at for text, at in factory.cautions.items()}
    cautions = [
        text if len(at) == len(points) else f"At {describe_points(points, at)}: {text}"
        for text, at in found.items()
    ]
    for caution in cautions:
        notify(f"Warning: {caution}")
    return cautions
