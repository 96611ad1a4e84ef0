"""The measure that a study ranks its policies by, and which way is better."""

import re
from collections.abc import Sequence

from offramp.engine.replication import Replication
from offramp.messages.errors import InputError, suggest
from offramp.scenario.schema import Scenario
from offramp.study.summary import measures_of

_LOWER_IS_BETTER = re.compile(r"cost|optimum_ratio|(missed|late|dropped|modelled)_.*|.*_[sj]")
_WAYS = {"lower": False, "min": False, "higher": True, "max": True}


def ranking(rank_by: str | None, scenarios: Sequence[Scenario]) -> tuple[str, bool]:
    """The key in `KEY`, `KEY:lower` or `KEY:higher`, and whether higher is better."""
    if rank_by is None:
        return "cost" if any(one.objective for one in scenarios) else "missed_pct", False
    key, _, way = (part.strip() for part in str(rank_by).partition(":"))
    if key not in (measures := measures_of(Replication(scenarios[0], 0))):
        raise InputError(f"There is no measure '{key}' to rank by. {suggest(key, measures)}")
    way = way.lower() or _usual_way(key, scenarios[0]) or ""
    if way not in _WAYS:
        raise InputError(f"Say which way of {key} is better: rank by {key}:lower or {key}:higher.")
    return key, _WAYS[way]


def _usual_way(key: str, scenario: Scenario) -> str | None:
    if metric := scenario.metrics.get(key):
        return metric.better
    return "higher" if key == "fairness" else "lower" if _LOWER_IS_BETTER.fullmatch(key) else None
