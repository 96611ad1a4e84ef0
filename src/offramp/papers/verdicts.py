"""A paper's claim that one thing beats others, judged by paired differences over seeds."""

from collections.abc import Iterable
from typing import Any

from offramp.study.statistics import Estimate

HOLDS, FAILS, NOISE = "holds", "does not hold", "within noise"
#: Each verdict, to follow "that claim" in a sentence.
PREDICATES = {HOLDS: HOLDS, FAILS: FAILS, NOISE: f"is {NOISE}"}


def verdict(advantages: Iterable[Estimate]) -> str:
    """It holds if every advantage is surely above zero, and fails if any is surely below."""
    leads = list(advantages)
    if any(lead.high < 0 for lead in leads):
        return FAILS
    return HOLDS if all(lead.low > 0 for lead in leads) else NOISE


def judged(lead: Estimate, unit: str) -> dict[str, Any]:
    """The cells that end a claim's row."""
    interval = {"95% low": lead.low, "95% high": lead.high}
    return {f"Lead ({unit})": lead.mean, **interval, "Verdict": verdict([lead])}


def in_words(items: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last
