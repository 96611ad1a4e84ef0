"""An agent's action: an option's index, or a dict of that and the quantities on offer."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from offramp.arrays import Floats, Ints
from offramp.messages.errors import InputError, suggest
from offramp.models.actions import QUANTITIES, Action
from offramp.policies.actions import out_of_range, quantities
from offramp.scenario.schema import Scenario

#: A network that clips to a range in single precision may pass its ends by this share.
_ROUNDING = 1e-6
_KEYS = ("option", *QUANTITIES)


class ActionSpace(spaces.Dict):
    """Like a `Discrete` of the options, it holds a bare index and samples by a bare mask."""

    def contains(self, x: Any) -> bool:
        return super().contains(x) or self["option"].contains(x)

    def sample(self, mask: Any = None, probability: Any = None) -> dict[str, Any]:
        if isinstance(mask, np.ndarray):
            mask = dict.fromkeys(self.keys()) | {"option": mask}
        return super().sample(mask, probability)


def action_space(scenario: Scenario) -> spaces.Space[Any]:
    options = spaces.Discrete(len(scenario.option_routes))
    offered = scenario.offered_ranges.items()
    boxes = [(name, spaces.Box(low, high, (), np.float64)) for name, (low, high) in offered]
    return ActionSpace([("option", options), *boxes]) if boxes else options


def read_actions(
    given: Any, count: int, scenario: Scenario, blame: Callable[[int], str]
) -> tuple[Ints, Floats | None]:
    """The options and any (count, QUANTITIES), all in range. `blame` says whose a row is."""
    values = None
    if isinstance(given, Mapping | Action):
        given, values = _split(given, count, scenario, blame)
    options, last = np.asarray(given), len(scenario.option_routes) - 1
    if options.size != count or options.dtype.kind not in "iu":
        each = f" for each of the {count} copies" if count > 1 else ""
        raise InputError(
            f"{blame(0)}, gave {given!r:.40} for the option. Give one whole number{each}."
        )
    options = options.reshape(count)
    if (outside := options.astype(np.uint64) > last).any():
        row = int(outside.argmax())
        raise InputError(
            f"{blame(row)}, chose option {options[row]}, and its range is 0 to {last}."
        )
    return options, values


def _split(
    given: Mapping[str, Any] | Action, count: int, scenario: Scenario, blame: Callable[[int], str]
) -> tuple[Any, Floats]:
    if isinstance(given, Mapping):
        for key in given.keys() - _KEYS:
            raise InputError(f"{blame(0)}, gave an action with '{key}'. {suggest(key, _KEYS)}")
        given = Action(**{"option": None, **given})
    try:
        flat = (None if one is None else np.ravel(one) for one in given.quantities)
        values = quantities(Action(given.option, *flat), count)
    except (TypeError, ValueError):
        raise InputError(
            f"{blame(0)}, gave {given!r:.120}. Give each quantity one number for each task."
        ) from None
    lowest, highest = scenario.action_ranges
    nearest = values.clip(lowest, highest)
    values = np.where(abs(nearest - values) <= _ROUNDING * highest, nearest, values)
    if fault := out_of_range(scenario, values):
        raise InputError(f"{blame(fault[0])}, {fault[1]}")
    return given.option, values
