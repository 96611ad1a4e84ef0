"""What a study's scenarios and policies give reason to doubt, gathered before it runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from offramp.fingerprints import named_files
from offramp.mobility.traffic import build_traffic
from offramp.policies.catalogue import Recipe
from offramp.progress import notify
from offramp.scenario.schema import Scenario
from offramp.study.points import describe_points
from offramp.workload.build import build_workload

#: All that the warnings about a trace and a task table depend on.
_GROUND: Any = {
    "mobility": True,
    "rsus": True,
    "workload": True,
    "duration_s": True,
    "warmup_s": True,
    "edge": {"placement"},
}


def gather_cautions(
    points: Sequence[Mapping[str, Any]], scenarios: Sequence[Scenario], recipes: Sequence[Recipe]
) -> list[str]:
    """Each is said once, with the points that it is for, unless it is for all."""
    found = defaultdict(list)
    checked: dict[str, list[str]] = {}
    for number, scenario in enumerate(scenarios):
        if named_files(scenario):
            if (ground := scenario.model_dump_json(include=_GROUND)) not in checked:
                checked[ground] = _about_files(scenario)
            for warning in checked[ground]:
                found[warning].append(number)
    for recipe in recipes:
        found |= {f"{recipe.name}: {text}": at for text, at in recipe.cautions.items()}
    cautions = [
        text if len(at) == len(points) else f"At {describe_points(points, at)}: {text}"
        for text, at in found.items()
    ]
    for caution in cautions:
        notify(f"Warning: {caution}")
    return cautions


def _about_files(scenario: Scenario) -> list[str]:
    """The warnings of `check`, less its guesses at overload, which a run measures."""
    from offramp.study.check import check  # slow to import, and rings never need it
    from offramp.study.loads import demand_warnings, measure_demand

    workload = build_workload(scenario, build_traffic(scenario, 0), 0)
    guesses = demand_warnings(scenario, measure_demand(scenario, workload))
    return [warning for warning in check(scenario).warnings if warning not in guesses]
