"""Playing a policy through an engine.

A compiled policy is called from inside the loop. For the other two forms the loop stops at each
decision, and resumes with the answer.
"""

import math
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from functools import partial
from typing import Any

import numpy as np
from numba.core.errors import NumbaError

from offramp.arrays import Bools, Floats, Ints, Records
from offramp.arrays.kernels import call, holding_kernel, lean_kernel, specialise
from offramp.arrays.named import named
from offramp.arrays.streams import Stream, generator
from offramp.engine.callbacks import ACTION, compile_method, policy_arrays
from offramp.engine.engine import Engine, Sink
from offramp.engine.graph_views import is_planning, planning_for
from offramp.engine.loop import batch_size, call_loop, loop_address, loop_for, observe_batch
from offramp.engine.replication import Replication
from offramp.engine.snapshot import take_snapshot
from offramp.engine.state import Placing, Status, World
from offramp.messages.errors import InputError
from offramp.models.actions import Action
from offramp.models.observation import OPTION, TASK, Option, Outcome, Task
from offramp.models.topology import NONE
from offramp.policies.actions import out_of_range, quantities, refusal, submit
from offramp.policies.base import BasePolicy, BatchedPolicy, CompiledPolicy, Policy, Swap
from offramp.policies.copies import by_vehicle, keep_memories
from offramp.policies.mistakes import bad_action, bad_choice, not_compiled, raised

Listener = Callable[[Outcome], None]
Decision = tuple[Task, list[Option]]

_DECIDE, _REFUSED = int(Status.DECIDE), int(Status.REFUSED)
_TASK, _OPTION, _OUTCOME = id(Task), id(Option), id(Outcome)
_COUNTERS = ("outcomes", "heard", "overheard", "next_request", "decided_requests")


def simulate(replication: Replication, policy: BasePolicy, *sinks: Sink) -> None:
    """One whole run. Its outcomes go to the sinks."""
    with closing(Engine(replication, *sinks)) as engine:
        play(engine, policy)


def play(engine: Engine, policy: BasePolicy, until_s: float = math.inf) -> None:
    """Let `policy` decide until a time, from which another may go on, or to the run's end."""
    # What a policy prints is no result, and would break the JSON on standard output.
    with redirect_stdout(sys.stderr):
        with _blaming(policy):
            policy.check(told := policy.told_of(engine.scenario))
            policy.start(told, generator(engine.replication.seed, Stream.TUNING))
        weights = policy.weights
        try:
            drive(engine, policy, until_s)
        finally:
            policy.weights = weights  # what one run tuned must not carry into the next


def drive(engine: Engine, policy: BasePolicy, until_s: float = math.inf) -> None:
    """As `play`, for a policy that has been started."""
    if (period_s := policy.tick_period_s) is not None:
        if not period_s > 0:
            raise InputError(f"The policy {policy.name} has tick_period_s {period_s}. Use over 0.")
        engine.call_at(0.0, partial(_tick, engine, policy, period_s, 0))
    engine.stop_at(until_s)
    hears = policy.defines("hear")
    overhears = policy.overhears_in(engine.scenario)
    reads = policy._reads if isinstance(policy, CompiledPolicy) else None
    placing = _placing(engine, policy)
    engine.change_policy(reads, heard=hears or overhears, placing=placing)
    if isinstance(policy, CompiledPolicy):
        _drive_compiled(engine, policy, hears=hears, overhears=overhears)
        return
    overhear = _guarded(policy, policy.overhear) if overhears else None
    if isinstance(policy, Policy):
        choose, plan, hear = by_vehicle(policy, engine.scenario)
        choose = partial(_plan_or, choose, plan, engine) if placing == Placing.PLANNED else choose
        run = decisions(engine, _guarded(policy, hear) if hears else None, overhear)
        _drive_python(engine, policy, choose, run)
    elif isinstance(policy, BatchedPolicy):
        listener = _guarded(policy, policy.hear) if hears else None
        _drive_batched(engine, policy, _Listeners(engine, listener, overhear))


def _placing(engine: Engine, policy: BasePolicy) -> Placing:
    if engine.scenario.graphs and hasattr(policy, "plan") and policy.defines("plan"):
        if isinstance(policy, BatchedPolicy):
            raise InputError(
                f"The policy {policy.name} is batched, so it cannot plan. Subclass Policy."
            )
        return Placing.PLANNED
    return Placing.WHOLE if policy.whole_tasks else Placing.SUBTASKS


def _plan_or(
    choose: Callable[..., Any], plan: Callable[..., Any], engine: Engine, task: Task, options: Any
) -> Any:
    if not is_planning(engine.world, task):
        return choose(task, options)
    graph = planning_for(engine.world, task)
    if plan(task, options, graph) is not None:
        raise TypeError("plan returns nothing. Fill graph.placement[:] instead")
    return int(graph.home)


def decisions(
    engine: Engine, hear: Listener | None = None, overhear: Listener | None = None
) -> Generator[Decision, int | Action, None]:
    """Yield each task with its options, and take the choice that is sent back.

    A choice that is not an available option, or is out of range, raises IndexError.
    """
    world, advance_at = engine.world, loop_address(engine.world)
    listeners, listening = _Listeners(engine, hear, overhear), hear or overhear
    run_on = specialise(_run_on, world, advance_at, False, NONE, _TASK, _OPTION)
    answering, choice = False, NONE
    while True:
        status, [task], options = run_on(world, advance_at, answering, choice, _TASK, _OPTION)
        if answering := status == _DECIDE:
            if listening:
                listeners.tell(task.time_s - task.telemetry_age_s)
            answer = yield task, options
            choice = answer if type(answer) is int else submit(world, answer)
        elif status == _REFUSED:
            raise IndexError(refusal(engine) or f"option {choice} is not available")
        elif listeners.attend(status):
            world = engine.world
        else:
            return


def _drive_compiled(
    engine: Engine, policy: CompiledPolicy, *, hears: bool, overhears: bool
) -> None:
    rules, world = engine.world.rules, engine.world
    plans = rules[0].placing == Placing.PLANNED
    methods = {"choose": True, "plan": plans, "hear": hears, "overhear": overhears}
    for name, wanted in methods.items():
        rules[f"{name}_at"], returns = _address(policy, name) if wanted else (0, None)
        rules["acts"] |= returns == ACTION
    memories = np.zeros((len(world.motion.movers), policy.memory_size))
    keep_memories(policy, memories)
    run_on, stale, going = loop_for(world), True, True
    while going:
        if stale:
            weights, fleet = _numbers(policy, "weights"), _numbers(policy, "fleet")
            arrays = policy_arrays(weights, fleet, memories, policy.scratch_size)
            engine.world, policy.fleet = engine.world._replace(policy=arrays), arrays.fleet
            stale = policy.tick_period_s is not None  # a tick may replace the weights
        try:
            status = run_on(engine.world, False, NONE)
        except Exception as error:
            raise raised(policy, error, world.task[0]) from error
        if status == _REFUSED:
            if cause := refusal(engine):
                raise bad_action(policy, world.task[0], cause)
            raise bad_choice(
                policy, world.task[0], world.options, world.clock[0].refused, engine.scenario
            )
        going = engine.attend(status, overheard=overhears)


def _drive_python(
    engine: Engine, policy: Policy, choose: Callable[..., Any], run: Generator[Decision, Any, None]
) -> None:
    decision = next(run, None)
    while decision:
        task, options = decision
        try:
            choice = choose(task, options)
        except Exception as error:
            raise raised(policy, error, task) from error
        try:
            decision = run.send(choice)
        except StopIteration:
            return
        except InputError:
            raise
        except (TypeError, ValueError, IndexError, OverflowError):
            if cause := refusal(engine):
                raise bad_action(policy, task, cause) from None
            if is_planning(engine.world, task):
                task, choice = engine.world.task[0], engine.world.clock[0].refused
            raise bad_choice(policy, task, options, choice, engine.scenario) from None


def _drive_batched(engine: Engine, policy: BatchedPolicy, listeners: "_Listeners") -> None:
    """Each window's tasks are decided at its start, and sent on time."""
    if not 0 <= policy.window_s < np.inf:
        raise InputError(f"The policy {policy.name} has window_s {policy.window_s}. Use 0 or more.")
    window_s = policy.window_s * (policy.window_s > (engine.scenario.slot_s or 0))
    engine.world.rules.batched, engine.world.rules.batch_window_s = True, window_s
    run_on = loop_for(engine.world)
    while True:
        status = run_on(engine.world, False, NONE)
        if status == _DECIDE:
            _decide_batch(engine, policy, listeners)
        elif not listeners.attend(status):
            return


def _decide_batch(engine: Engine, policy: BatchedPolicy, listeners: "_Listeners") -> None:
    world, size = engine.world, call(batch_size, engine.world)
    tasks, options = np.zeros(size, TASK), np.zeros((size, len(world.options)), OPTION)
    has_option = np.empty(size, bool)
    listeners.tell(call(observe_batch, world, tasks, options, has_option))

    first = listeners.clock["next_request"][0]
    listeners.clock["decided_requests"][0], rows = first + size, slice(first, first + size)
    if np.count_nonzero(has_option) < size:
        tasks, options = tasks[has_option], options[has_option]
        rows = first + np.flatnonzero(has_option)
    if len(tasks):
        choices, values = _choose_many(engine, policy, tasks, options)
        world.arrivals["option"][rows] = choices
        if values is not None and engine.scenario.actions:
            world.actions[rows] = values
        if len(world.seen):
            world.seen["task"][rows] = tasks
            world.seen["option"][rows] = options[np.arange(len(tasks)), choices]


def _choose_many(
    engine: Engine, policy: BatchedPolicy, tasks: Records, options: Records
) -> tuple[Ints, Floats | None]:
    available = options["available"].copy()
    try:
        answer, values = (
            policy.choose_many(tasks.view(np.recarray), options.view(np.recarray)),
            None,
        )
        if isinstance(answer, Action):
            answer, values = answer.option, quantities(answer, len(tasks))
        choices = np.asarray(answer)
    except Exception as error:
        raise raised(policy, error, tasks[0]) from error
    if choices.shape != tasks.shape or choices.dtype.kind not in "iu":
        raise InputError(
            f"The policy {policy.name} was given {len(tasks)} tasks and returned {choices.dtype}"
            f" values of shape {choices.shape}. Return one whole number for each task."
        )
    if (row := _first_unavailable(available, choices.astype(np.int64, order="C"))) != NONE:
        raise bad_choice(policy, tasks[row], options[row], choices[row], engine.scenario)
    if values is not None and (fault := out_of_range(engine.scenario, values)):
        raise bad_action(policy, tasks[fault[0]], fault[1])
    return choices, values


@holding_kernel
def _run_on(
    world: World, advance_at: int, answering: bool, choice: int, task_id: int, option_id: int
) -> tuple[int, list[Task], list[Option]]:
    """`advance`, and what is then on show, in one call."""
    status = call_loop(advance_at, (world, answering, choice))
    return status, named(task_id, world.task), named(option_id, world.options)


@holding_kernel
def _ended(world: World, outcome_id: int, first: int, end: int) -> list[Outcome]:
    return named(outcome_id, world.outcomes[first:end])


@lean_kernel
def _first_unavailable(available: Bools, choices: Ints) -> int:
    for row in range(len(choices)):
        if not (0 <= choices[row] < available.shape[1] and available[row, choices[row]]):
            return row
    return NONE


def _tick(engine: Engine, policy: BasePolicy, period_s: float, number: int) -> None:
    snapshot = take_snapshot(engine)
    with _blaming(policy):
        swap = policy.tick(snapshot)
    if swap is not None:
        if not isinstance(swap, Swap):
            raise InputError(
                f"The policy {policy.name}'s tick returned a {type(swap).__name__}."
                " Return Swap(at_s, weights), or nothing."
            )
        go_live = partial(setattr, policy, "weights", swap.weights)
        engine.call_at(max(swap.at_s, snapshot.time_s), go_live)
    if (next_s := (number + 1) * period_s) < engine.scenario.duration_s:
        engine.call_at(next_s, partial(_tick, engine, policy, period_s, number + 1))


class _Listeners:
    """Tells Python of each outcome once: `hear` at once, `overhear` as late as the telemetry."""

    def __init__(self, engine: Engine, hear: Listener | None, overhear: Listener | None) -> None:
        self._engine, self._hear, self._overhear = engine, hear, overhear
        #: By field, a view of its one number, which Python reads far quicker than NumPy's.
        self.clock = {key: engine.world.clock[key].data for key in _COUNTERS}
        self._ended = (
            specialise(_ended, engine.world, _OUTCOME, 0, 0) if hear or overhear else _ended
        )

    def tell(self, telemetry_s: float) -> None:
        """Pass on what has happened, given that the telemetry shows the time `telemetry_s`."""
        ended, heard = self.clock["outcomes"][0], self.clock["heard"]
        if self._hear and heard[0] < ended:
            for outcome in self._ended(self._engine.world, _OUTCOME, heard[0], ended):
                self._hear(outcome)
            heard[0] = ended
        if self._overhear:
            overheard = self.clock["overheard"]
            for row in range(overheard[0], ended):
                [outcome] = self._ended(self._engine.world, _OUTCOME, row, row + 1)
                if outcome.heard_s > telemetry_s:
                    break
                self._overhear(outcome)
                overheard[0] = row + 1

    def attend(self, status: int) -> bool:
        """As `Engine.attend`, losing no outcome that is still to be told."""
        self.tell(np.inf if status == Status.ENDED else -np.inf)
        return self._engine.attend(status, overheard=self._overhear is not None)


def _address(policy: CompiledPolicy, name: str) -> tuple[int, Any]:
    """And the type that it returns."""
    try:
        address, returns, right = compile_method(getattr(type(policy), name), name)
    except NumbaError as error:
        raise not_compiled(policy, name, error) from error
    if not right:
        wanted = "an index as int(…) on every path, or an Action" if name == "choose" else "nothing"
        raise InputError(f"The policy {policy.name}'s {name} returns {returns}. Return {wanted}.")
    return address, returns


def _numbers(policy: CompiledPolicy, name: str) -> Any:
    values = getattr(policy, name)
    try:
        return np.asarray(() if values is None else values, float)
    except (TypeError, ValueError):
        raise InputError(
            f"The policy {policy.name} is compiled, so its {name} must be an array of numbers."
        ) from None


def _guarded(policy: BasePolicy, listener: Listener) -> Listener:
    def listen(outcome: Outcome) -> None:
        try:
            listener(outcome)
        except Exception as error:
            raise raised(policy, error, outcome) from error

    return listen


@contextmanager
def _blaming(policy: BasePolicy) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise raised(policy, error) from error
