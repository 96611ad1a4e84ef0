"""A paper's claim that one thing beats others, judged by paired differences over seeds."""

from collections.abc import Iterable

from offramp.study.statistics import Estimate

HOLDS, FAILS, NOISE = "holds", "does not hold", "within noise"


def verdict(advantages: Iterable[Estimate]) -> str:
    """It holds if every advantage is surely above zero, and fails if any is surely below."""
    leads = list(advantages)
    if any(lead.high < 0 for lead in leads):
        return FAILS
    return HOLDS if all(lead.low > 0 for lead in leads) else NOISE
