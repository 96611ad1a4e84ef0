"""Running a plain Python policy: the engine stops at each decision and resumes with the answer."""

import copy
from collections import defaultdict
from collections.abc import Callable, Generator
from functools import partial
from operator import index
from typing import Any

import numpy as np

from offramp.compiled import specialise
from offramp.engine.engine import Engine
from offramp.engine.loop import step
from offramp.engine.state import NONE, Status
from offramp.errors import InputError
from offramp.models.observation import Option, Outcome, Route, Task
from offramp.policies.base import BasePolicy, Policy
from offramp.policies.compiled_methods import read_only
from offramp.policies.mistakes import bad_choice, raised
from offramp.scenario.schema import Scenario

Listener = Callable[[Outcome], None]
Decision = tuple[Task, list[Option]]

_DECIDE, _REFUSED = int(Status.DECIDE), int(Status.REFUSED)
_make = tuple.__new__  # a named tuple from a row, without the checks of its constructor


class News:
    """Tells listeners of each outcome once: `hear` at once, `overhear` as late as telemetry."""

    def __init__(self, engine: Engine, hear: Listener | None, overhear: Listener | None) -> None:
        self._engine, self._hear, self._overhear = engine, hear, overhear
        self._clock = {key: engine.world.clock[key] for key in ("outcomes", "heard", "overheard")}

    def tell(self, telemetry_s: float) -> None:
        """Pass on what has happened, given that the telemetry shows the time `telemetry_s`."""
        outcomes, clock = self._engine.world.outcomes, self._clock
        ended = clock["outcomes"].item()
        if self._hear:
            for row in range(clock["heard"].item(), ended):
                self._hear(_make(Outcome, outcomes.item(row)))
            clock["heard"][0] = ended
        if self._overhear:
            for row in range(clock["overheard"].item(), ended):
                outcome = _make(Outcome, outcomes.item(row))
                if outcome.heard_s > telemetry_s:
                    break
                self._overhear(outcome)
                clock["overheard"][0] = row + 1

    def attend(self, status: int) -> bool:
        """As `Engine.attend`, losing no outcome that is still to be told."""
        self.tell(np.inf if status == Status.ENDED else -np.inf)
        untold = self._clock["outcomes"].item() - self._clock["overheard"].item()
        return self._engine.attend(status, still_needed=untold if self._overhear else 0)


def decisions(
    engine: Engine, hear: Listener | None = None, overhear: Listener | None = None
) -> Generator[Decision, int, None]:
    """Yield each task with its options, and take the choice that is sent back.

    A choice that is not an available option raises IndexError.
    """
    advance = specialise(step, engine.world, False, NONE)
    news, listening = News(engine, hear, overhear), hear or overhear
    task_row, option_rows = engine.world.task.item, engine.world.options.tolist
    status = advance(engine.world, False, NONE)
    while True:
        if status == _DECIDE:
            task = _make(Task, task_row())
            if listening:
                news.tell(task.time_s - task.telemetry_age_s)
            choice = yield task, [_make(Option, row) for row in option_rows()]
            status = advance(engine.world, True, choice)
        elif status == _REFUSED:
            raise IndexError(f"option {choice} is not available")
        elif news.attend(status):
            status = advance(engine.world, False, NONE)
        else:
            return


def _by_vehicle(policy: Policy, scenario: Scenario) -> Callable[[int], Policy]:
    """With aged telemetry each vehicle gets a copy, so that none learns ahead of the news."""
    central = scenario.telemetry_age_s == 0 and scenario.observations != "client"
    if central or policy.sees_more:
        return lambda vehicle: policy

    def copy_of(original: Policy) -> Policy:
        # Generators stay shared, or every vehicle would make the same draws.
        kept = (v for v in vars(original).values() if isinstance(v, np.random.Generator | Scenario))
        shared = (original.weights, original.fleet, *kept)
        try:
            return copy.deepcopy(original, {id(thing): thing for thing in shared})
        except Exception as error:
            raise InputError(
                f"The policy {policy.name} cannot be copied for each vehicle: {error}."
                " Keep what vehicles share in self.weights."
            ) from error

    copies: dict[int, Policy] = defaultdict(partial(copy_of, copy_of(policy)))

    def own(vehicle: int) -> Policy:
        its = copies[vehicle]
        its.weights, its.fleet = _protected(policy.weights), _protected(policy.fleet)
        return its

    return own


def _protected(shared: Any) -> Any:
    """A vehicle that wrote to what all share would spread its news at once."""
    return read_only(shared) if isinstance(shared, np.ndarray) else shared


def _as_index(choice: Any) -> int:
    if isinstance(choice, bool | Route):  # whole numbers, but not meant as an index
        raise TypeError
    return index(choice)


def guarded(policy: BasePolicy, listener: Listener) -> Listener:
    def listen(outcome: Outcome) -> None:
        try:
            listener(outcome)
        except Exception as error:
            raise raised(policy, error, outcome) from error

    return listen


def drive_python(engine: Engine, policy: Policy) -> None:
    own = _by_vehicle(policy, engine.scenario)
    hear = guarded(policy, lambda outcome: own(outcome.vehicle).hear(outcome))
    run = decisions(
        engine,
        hear if policy.defines("hear") else None,
        guarded(policy, policy.overhear) if policy.overhears_in(engine.scenario) else None,
    )
    decision = next(run, None)
    while decision:
        task, options = decision
        try:
            choice = own(task.vehicle).choose(task, options)
        except Exception as error:
            raise raised(policy, error, task) from error
        try:
            decision = run.send(choice if type(choice) is int else _as_index(choice))
        except StopIteration:
            return
        except (TypeError, IndexError, OverflowError):
            raise bad_choice(policy, task, options, choice) from None
