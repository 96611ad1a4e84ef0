"""Running a compiled policy inside the loop."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import typeof, types
from numba.core.errors import NumbaError

from offramp.arrays import Floats
from offramp.compiled import kernel, lean_kernel, specialise
from offramp.engine.engine import Engine
from offramp.engine.loop import advance
from offramp.engine.state import NONE, Status, World, world_type
from offramp.errors import InputError
from offramp.policies.base import CompiledPolicy
from offramp.policies.mistakes import bad_choice, raised


class Mind(NamedTuple):
    """What a compiled method has for `self`."""

    weights: Floats
    fleet: Floats
    memory: Floats
    scratch: Floats


def drive_compiled(engine: Engine, policy: CompiledPolicy) -> None:
    world = engine.world
    world.rules.blind = not policy.needs_telemetry
    fleet = np.zeros(0) if policy.fleet is None else np.ascontiguousarray(policy.fleet, float)
    policy.fleet = fleet
    memories = np.zeros((len(world.motion.movers), policy.memory_size))
    scratch = np.zeros(policy.scratch_size, np.float32)

    def minds() -> tuple[Mind, Mind]:
        """A vehicle's, which cannot write what is shared, and the one that overhears."""
        weights = () if policy.weights is None else policy.weights
        shared = _read_only(np.ascontiguousarray(weights, np.float32))
        own = Mind(shared, _read_only(fleet), np.zeros(0), scratch)
        return own, own._replace(fleet=fleet)

    own, common = map(typeof, minds())
    outcome = typeof(world.outcomes).dtype
    signatures = {
        "choose": types.int64(own, typeof(world.task).dtype, typeof(world.options)),
        "hear": types.void(own, outcome),
        "overhear": types.void(common, outcome),
    }
    methods = [_compile_method(policy, name, signature) for name, signature in signatures.items()]
    listens = policy.defines("hear"), policy.defines("overhear")
    run = specialise(
        _run,
        world_type(world),
        *map(typeof, (*minds(), memories, *listens)),
        *map(types.FunctionType, signatures.values()),
    )

    going = True
    while going:
        try:
            status, choice = run(engine.world, *minds(), memories, *listens, *methods)
        except Exception as error:
            raise raised(policy, error, world.task[0]) from error
        if status == Status.REFUSED:
            raise bad_choice(policy, world.task[0], world.options, choice)
        untold = world.clock[0].outcomes - world.clock[0].overheard if listens[1] else 0
        going = engine.attend(status, still_needed=untold)


@lean_kernel
def _run(
    world: World,
    own: Mind,
    common: Mind,
    memories: Floats,
    hears: bool,
    overhears: bool,
    choose: Callable[..., int],
    hear: Callable[..., None],
    overhear: Callable[..., None],
) -> tuple[int, int]:
    """Decide tasks until the engine needs Python. Returns its status and the last choice."""
    clock, task, outcomes = world.clock[0], world.task[0], world.outcomes
    answering, choice = False, NONE
    while True:
        status = advance(world, answering, choice)
        while hears and clock.heard < clock.outcomes:
            outcome = outcomes[clock.heard]
            hear(Mind(own.weights, own.fleet, memories[outcome.vehicle], own.scratch), outcome)
            clock.heard += 1
        if status != Status.DECIDE:
            return status, choice
        telemetry_s = task.time_s - task.telemetry_age_s
        while overhears and clock.overheard < clock.outcomes:
            if outcomes[clock.overheard].heard_s > telemetry_s:
                break
            overhear(common, outcomes[clock.overheard])
            clock.overheard += 1
        mind = Mind(own.weights, own.fleet, memories[task.vehicle], own.scratch)
        answering, choice = True, choose(mind, task, world.options)


def _compile_method(policy: CompiledPolicy, name: str, signature: Any) -> Callable[..., Any]:
    method = _kernel_of(getattr(type(policy), name))
    if numba.config.DISABLE_JIT:
        return method
    try:
        method.compile(signature)
    except NumbaError as error:
        lines = [line for line in str(error).splitlines()[1:] if line.strip()]
        place = next((line for line in lines if line.startswith("File ")), "")
        raise InputError(
            f"The policy {policy.name} cannot be compiled. {place} {''.join(lines[:1])[:160]}\n"
            f"In {name}, use numbers, loops and NumPy, and on self only weights, fleet, memory and"
            " scratch. Subclass Policy instead to use any Python."
        ) from error
    # Numba looks this up on every entry to the loop, which takes a millisecond each time.
    compiled = method.overloads[signature.args]
    method.get_compile_result = lambda signature: compiled
    return method


@cache
def _kernel_of(method: Callable[..., Any]) -> Any:
    return kernel(method)


def _read_only(array: Floats) -> Floats:
    view = array.view()
    view.flags.writeable = False
    return view
