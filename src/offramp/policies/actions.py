"""Handing the engine a policy's continuous actions."""

from operator import index
from typing import Any

import numpy as np

from offramp.arrays import Floats
from offramp.engine.engine import Engine
from offramp.engine.state import World
from offramp.models.actions import QUANTITIES, UNSET, Action
from offramp.models.observation import Route
from offramp.scenario.schema import Scenario


def submit(world: World, choice: Any) -> int:
    """The option's index, with any quantities left for the engine. Raises TypeError."""
    if isinstance(choice, Action):
        world.clock["action"][0] = [
            UNSET if one is None else float(one) for one in choice.quantities
        ]
        world.clock["acted"][0], choice = True, choice.option
    if isinstance(choice, bool | Route):  # whole numbers, but not meant as an index
        raise TypeError
    return index(choice)


def quantities(action: Action, tasks: int) -> Floats:
    """(tasks, QUANTITIES), from a batched policy. Raises TypeError or ValueError."""
    columns = (np.asarray(UNSET if one is None else one, float) for one in action.quantities)
    return np.column_stack([np.broadcast_to(column, tasks) for column in columns])


def refusal(engine: Engine) -> str | None:
    """Why the loop has refused an action's quantities, if it has."""
    clock = engine.world.clock
    fault = out_of_range(engine.scenario, clock["action"]) if clock["acted"][0] else None
    return fault[1] if fault else None


def out_of_range(scenario: Scenario, values: Floats) -> tuple[int, str] | None:
    """The first row of (tasks, QUANTITIES) that the scenario does not allow, and why."""
    lowest, highest = scenario.action_limits
    faults = np.argwhere((values != UNSET) & ~((lowest <= values) & (values <= highest)))
    if not len(faults):
        return None
    row, column = faults[0]
    name, chose = QUANTITIES[column], f"chose {QUANTITIES[column]} = {values[row, column]:.15g}"
    if np.isnan(lowest[column]):
        return row, f"{chose}, which {scenario.name} does not offer. Add actions.{name} to it."
    return row, f"{chose}, and its range is {lowest[column]:g} to {highest[column]:g}."
