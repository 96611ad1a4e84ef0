"""Running a plain Python policy: the engine stops at each decision and resumes with the answer."""

from collections.abc import Callable, Generator
from operator import index
from typing import Any

import numpy as np

from offramp.compiled import specialise
from offramp.engine.engine import Engine
from offramp.engine.loop import step
from offramp.engine.state import NONE, Status
from offramp.models.observation import Option, Outcome, Route, Task
from offramp.policies.base import BasePolicy, Policy
from offramp.policies.copies import Copies
from offramp.policies.mistakes import bad_choice, raised
from offramp.scenario.schema import Scenario

Listener = Callable[[Outcome], None]
Chooser = Callable[[Task, list[Option]], int]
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


def _by_vehicle(policy: Policy, scenario: Scenario) -> tuple[Chooser, Listener]:
    """`choose` and `hear`: the central policy's, or with aged telemetry the vehicle's copy's."""
    central = scenario.telemetry_age_s == 0 and scenario.observations != "client"
    if central or policy.sees_more:
        return policy.choose, policy.hear
    call = Copies(policy).call
    return (
        lambda task, options: call(task.vehicle, "choose", task, options),
        lambda outcome: call(outcome.vehicle, "hear", outcome),
    )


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
    choose, hear = _by_vehicle(policy, engine.scenario)
    run = decisions(
        engine,
        guarded(policy, hear) if policy.defines("hear") else None,
        guarded(policy, policy.overhear) if policy.overhears_in(engine.scenario) else None,
    )
    decision = next(run, None)
    while decision:
        task, options = decision
        try:
            choice = choose(task, options)
        except Exception as error:
            raise raised(policy, error, task) from error
        try:
            decision = run.send(choice if type(choice) is int else _as_index(choice))
        except StopIteration:
            return
        except (TypeError, IndexError, OverflowError):
            raise bad_choice(policy, task, options, choice) from None
