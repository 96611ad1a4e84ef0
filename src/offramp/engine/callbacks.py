"""A compiled policy's methods, and how the loop calls them. It is compiled once, for all."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import from_dtype, types
from numpy.typing import ArrayLike

from offramp.arrays import Floats, Index, read_only, records
from offramp.arrays.addresses import caller, compile_at
from offramp.arrays.kernels import inline
from offramp.engine.actions import as_tuple, keep_action
from offramp.engine.extensions import extension
from offramp.engine.graph_views import Planning, planning_for
from offramp.engine.state import LOAD, PolicyArrays, World
from offramp.graphs.graph import EDGE, SUBTASK
from offramp.models.actions import QUANTITIES, Action
from offramp.models.observation import OPTION, OUTCOME, TASK
from offramp.models.topology import NONE


class PolicyState(NamedTuple):
    """What a compiled method has for `self`."""

    weights: Floats
    fleet: Floats
    memory: Floats
    scratch: Floats


def policy_arrays(
    weights: ArrayLike = (), fleet: ArrayLike = (), memories: ArrayLike = ((),), scratch: int = 0
) -> PolicyArrays:
    shared = np.ascontiguousarray(fleet, np.float64).ravel()
    return PolicyArrays(
        read_only(np.ascontiguousarray(weights, np.float32).ravel()),
        shared,
        read_only(shared),
        np.asarray(memories, np.float64),
        np.zeros(scratch, np.float32),
    )


@inline
def ask_policy(world: World) -> int:
    """Its choice for the task on show."""
    rules, task = world.rules[0], world.task[0]
    _tell_others_outcomes(world)
    arguments = _on_vehicle(world.policy, task.vehicle), task, world.options
    if not rules.acts:
        return _ask(rules.choose_at, arguments)
    action = _ask_action(rules.choose_at, arguments)
    keep_action(world, action[1:])
    return action[0]


@extension(NONE, of="graphs")
def ask_for_plan(world: World) -> int:
    """Have it place the graph on show. Returns the option on which that starts."""
    rules, task = world.rules[0], world.task[0]
    _tell_others_outcomes(world)
    own = _on_vehicle(world.policy, task.vehicle)
    _tell(rules.plan_at, (own, task, world.options, planning_for(world, task)))
    return rules.home


@inline
def _tell_others_outcomes(world: World) -> None:
    """All that the telemetry of the task on show covers."""
    rules, clock, task, kept = world.rules[0], world.clock[0], world.task[0], world.policy
    while rules.overhear_at and clock.overheard < clock.outcomes:
        outcome = world.outcomes[clock.overheard]
        if outcome.heard_s > task.time_s - task.telemetry_age_s:
            break
        nobodys = kept.memories[0][:0]
        _tell(
            rules.overhear_at,
            (PolicyState(kept.weights, kept.fleet, nobodys, kept.scratch), outcome),
        )
        clock.overheard += 1


@inline
def tell_own_outcomes(world: World) -> None:
    rules, clock = world.rules[0], world.clock[0]
    while rules.hear_at and clock.heard < clock.outcomes:
        outcome = world.outcomes[clock.heard]
        _tell(rules.hear_at, (_on_vehicle(world.policy, outcome.vehicle), outcome))
        clock.heard += 1


@inline
def _on_vehicle(kept: PolicyArrays, vehicle: int) -> PolicyState:
    return PolicyState(
        kept.weights, kept.fleet_to_read, kept.memories[Index(vehicle)], kept.scratch
    )


_OWN = _on_vehicle(policy_arrays(), 0)
_PLANNING = Planning(
    placement=np.zeros(0, int),
    home=0,
    subtasks=records(0, SUBTASK),
    edges=records(0, EDGE),
    size_kb=np.zeros(0),
    compute_s=np.zeros((0, 0)),
    resources=records(0, LOAD),
    processors=np.zeros(0, int),
    hops=np.zeros((0, 0, 0), int),
)
# A call by address checks nothing: these must be exactly the types that the loop passes.
_ARGUMENTS = {
    "choose": (numba.typeof(_OWN), from_dtype(TASK), from_dtype(OPTION)[::1]),
    "hear": (numba.typeof(_OWN), from_dtype(OUTCOME)),
    "overhear": (numba.typeof(_OWN._replace(fleet=np.zeros(0))), from_dtype(OUTCOME)),
}
_ARGUMENTS["plan"] = (*_ARGUMENTS["choose"], numba.typeof(_PLANNING))
#: What an `Action` is compiled as.
ACTION = types.Tuple([types.int64, *[types.float64] * len(QUANTITIES)])
_RETURNS = dict.fromkeys(_ARGUMENTS, (types.none,)) | {"choose": (types.int64, ACTION)}
_ask, _ask_action, _tell = caller(types.int64), caller(ACTION), caller(types.none)


def compile_method(method: Callable[..., Any], name: str) -> tuple[int, Any, bool]:
    """Its address, the type that it returns, and whether that is right. Raises NumbaError."""
    if numba.config.DISABLE_JIT and name == "choose":  # nothing tells what it will return
        return compile_at(partial(_as_action, method), ())[0], ACTION, True
    address, returns = compile_at(method, _ARGUMENTS[name])
    return address, returns, returns is None or returns in _RETURNS[name]


def _as_action(choose: Callable[..., Any], *arguments: Any) -> tuple[Any, ...]:
    choice = choose(*arguments)
    action = choice if isinstance(choice, Action) else Action(choice)
    return as_tuple(action.option, *action.quantities)
