"""From a model's costs to one option. An exported client traces these functions as they are."""

import math
from collections.abc import Sequence
from typing import Any

from offramp.models import scalars
from offramp.models.costs import MASKED, UNJUDGED, ranked
from offramp.runtime.model import Model


def model_chances(
    model: Model, options: Sequence[Any], costs: Sequence[float], outputs: Sequence[Any]
) -> list[float]:
    """`outputs` matter only under `min_success`, where each starts with the log odds of success."""
    if model.least_log_odds > -math.inf and options[model.fallback].available:
        costs = [
            cost if index == model.fallback or outputs[index][0] >= model.least_log_odds else MASKED
            for index, cost in enumerate(costs)
        ]
    if model.sharpness == math.inf:
        return _cheapest(costs)
    least, sharpness = min(costs), model.sharpness
    odds = [math.exp(sharpness * (least - cost)) for cost in costs]
    total = sum(odds)
    return [each / total for each in odds]


def safe_chances(model: Model, task: Any, options: Sequence[Any]) -> list[float]:
    """The fallback if it is available, and otherwise the option with the best own record."""
    deadline_s, risks = task.deadline_s if task.deadline_s > 0 else 1.0, []
    for index, option in enumerate(options):
        delay_s = max(option.own_delay_s, option.idle_delay_s)  # the first, if the second is NaN
        risk = UNJUDGED if model.declines[index] else option.own_missed_share + delay_s / deadline_s
        risks += [ranked(scalars, -1.0 if index == model.fallback else risk, option.available)]
    return _cheapest(risks)


def with_exploration(model: Model, options: Sequence[Any], chances: list[float]) -> list[float]:
    """Declining is left out, since its outcome is known."""
    tried = [option.available and not model.declines[n] for n, option in enumerate(options)]
    count, share = sum(tried), model.settings.explore
    if not count:
        return chances
    return [(1 - share) * chance + share / count * tried[n] for n, chance in enumerate(chances)]


def drawn(chances: Sequence[float], draw: float) -> int:
    """The option in whose part of [0, 1) the draw falls, as in the engine. −1 if none has one."""
    chosen = -1
    for index, chance in enumerate(chances):
        if chance > 0 and (draw >= 0 or chosen < 0):
            chosen, draw = index, draw - chance
    return chosen


def _cheapest(costs: Sequence[float]) -> list[float]:
    least, chosen = math.inf, -1
    for index, cost in enumerate(costs):
        if cost < least:
            least, chosen = cost, index
    return [float(index == chosen) for index in range(len(costs))]
