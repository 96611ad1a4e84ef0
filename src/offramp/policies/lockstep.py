"""Many runs side by side, each on its own clock. One compiled call takes a decision in them all.

The environments and `ppo`'s training are built on this. A run stops for Python only where the
event loop does, which is about once for each block of requests.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp.arrays import Bools, Floats, Ints, Record, Records, record_type
from offramp.arrays.kernels import call, inline, lean_kernel, specialise
from offramp.arrays.references import address_of, found_at, referenced
from offramp.engine.actions import keep_action
from offramp.engine.callbacks import policy_arrays
from offramp.engine.engine import Engine
from offramp.engine.loop import batch_size, call_loop, loop_address, observe_batch
from offramp.engine.replication import Replication
from offramp.engine.scoring import outcome_cost, scorer_of
from offramp.engine.state import Status, World
from offramp.models.actions import QUANTITIES, UNSET
from offramp.models.agent_view import View
from offramp.models.observation import OPTION, OUTCOME, TASK, Route
from offramp.models.topology import NONE
from offramp.policies.agent_inputs import read_fields
from offramp.policies.ledger import Ledger, enlarged, enter, new_ledger, withdraw
from offramp.scenario.schema import Scenario

#: Jobs that a run starts with space for. Many small runs stay in the processor's cache.
ROOM = 1024
#: After a time limit, tasks follow one of this many latest actions.
_RECENT = 100
_DECIDE, _ENDLESS = int(Status.DECIDE), sys.maxsize
#: What `_step` is given in place of one copy's number. It is called once for each variant.
_FIRST, _LATER = -1, -2

#: The cost of each of some OUTCOME rows.
Scorer = Callable[[Records], Floats]

COPY = record_type(
    run_at=int,
    advance_at=int,
    status=int,  # at which its loop last stopped
    steps=int,
    limit=int,
    awaited=int,  # steps whose tasks have not ended
    room=int,  # for those, in its ledger
    scorer=int,  # its place in `Lockstep._scorers`, or NONE if the kernel weighs its outcomes
    acts=bool,  # its scenario offers continuous actions
)
#: An outcome, and a step of its copy that decided it. The last step is 0 steps ago. The `steps`
#: that decided the parts of one task share its reward equally.
CREDIT = record_type(copy=int, steps_ago=int, reward=float, steps=int, outcome=OUTCOME)


@referenced
class _Run(NamedTuple):
    world: World
    weights: Floats  # the objective's, or none if a scorer takes their place
    ledger: Ledger
    recent: Floats  # (_RECENT, 1 + QUANTITIES): its latest actions, in a ring


@referenced
class _Batch(NamedTuple):
    copies: Records
    going: Bools
    actions: Ints
    quantities: Floats  # (copies, QUANTITIES)
    taken: Ints  # each one's option, after masking
    shown: Bools  # this and `scales` are the view's
    scales: Floats
    # Of the tasks on show.
    values: Floats  # (copies, the view's fields), before their logarithm
    masks: Ints  # (copies, options)
    vehicles: Ints
    times_s: Floats
    # Of the last step.
    rewards: Floats
    credits: Records
    credited: Ints  # one number: how many of those the last step filled


class Lockstep:
    """`start` a run in each copy, and `step` them. Each call overwrites the arrays of `batch`."""

    def __init__(self, count: int, view: View) -> None:
        self.view, self.engines = view, dict[int, Engine]()
        self.batch = _Batch(
            copies=np.zeros(count, COPY),
            going=np.zeros(count, bool),
            actions=np.zeros(count, np.int64),
            quantities=np.full((count, len(QUANTITIES)), UNSET),
            taken=np.zeros(count, np.int64),
            shown=view.shown,
            scales=view.scales,
            values=np.zeros((count, len(view.names)), np.float32),
            masks=np.zeros((count, view.options), np.int8),
            vehicles=np.zeros(count, np.int64),
            times_s=np.zeros(count),
            rewards=np.zeros(count),
            credits=np.zeros(0, CREDIT),
            credited=np.zeros(1, np.int64),
        )
        self._runs: dict[int, _Run] = {}
        self._scorers: dict[str, Scorer] = {}
        #: Scenarios differ in the type of their world, and each type has its own compiled code.
        self._variants: dict[int, tuple[Any, _Run]] = {}

    def start(self, number: int, replication: Replication, limit: int | None = None) -> bool:
        """Begin a run in one copy, and say whether it has a task to decide.

        After `limit` steps, it goes on by itself until the tasks of those steps have ended.
        """
        self.stop(number)
        engine = self.engines[number] = Engine(replication)
        copy, scenario = self.batch.copies[number], replication.scenario
        copy["steps"], copy["awaited"], copy["limit"] = 0, 0, limit or _ENDLESS
        copy["acts"], copy["scorer"] = scenario.actions is not None, NONE
        self.batch.going[number] = True
        if (weights := getattr(scorer := self.scorer_for(scenario), "weights", None)) is None:
            self._scorers.setdefault(key := repr(scenario.objective), scorer)
            weights, copy["scorer"] = np.zeros(0), list(self._scorers).index(key)
        recent = np.zeros((_RECENT, 1 + len(QUANTITIES)))
        self._open(number, _Run(engine.world, weights, new_ledger(ROOM), recent))
        self._resume(number)
        self._attend(number)
        return bool(self.batch.going[number])

    def scorer_for(self, scenario: Scenario) -> Scorer:
        return scorer_of(scenario)

    def step(self) -> bool:
        """Send the task on show in each copy that is going, and run on to its next.

        It goes by `batch.actions`, and by `batch.quantities`, which the caller has found in range.
        False, with nothing done, if an action is no option.
        """
        batch, stopped = self.batch, 0
        for place, (advance_at, (kernel, like)) in enumerate(self._variants.items()):
            stopped += kernel(like, advance_at, batch, _LATER if place else _FIRST)
        if stopped < 0:
            return False
        if stopped:
            copies = batch.copies
            stuck = (copies["status"] != _DECIDE) | (copies["awaited"] == copies["room"])
            for number in np.flatnonzero(batch.going & stuck).tolist():
                self._attend(number)
        if self._scorers and self.batch.credited[0]:
            self._score()
        return True

    def observations(self) -> Floats:
        """A fresh (copies, fields). A copy that has ended still shows its last task."""
        return np.log(self.batch.values)

    def look_ahead(self, number: int) -> tuple[Records, Records, Floats]:
        """The tasks that a copy will show at this instant, their options and their observations.

        Among graphs that is just the one on show, since its placement may make another ready.
        """
        engine, size = self.engines[number], int(self.batch.going[number])
        world, graphs = (
            engine.world,
            any(one.graph for one in engine.scenario.applications.values()),
        )
        if graphs or not size:
            tasks, options = np.array(world.task[:size]), np.array(world.options[None][:size])
            return tasks, options, np.log(self.batch.values[number : number + size])
        size = self.call(batch_size, number)
        tasks, options = np.zeros(size, TASK), np.zeros((size, len(world.options)), OPTION)
        values, shown = np.zeros((size, len(self.view.names)), np.float32), np.zeros(size, bool)
        self.call(observe_batch, number, tasks, options, shown)
        _read_each(tasks, options, self.batch, values)
        return tasks[shown], options[shown], np.log(values[shown])

    def call(self, kernel: Any, number: int, *others: Any) -> Any:
        """A kernel of a copy's world, without Numba's slow check of its type."""
        return call(kernel, self.engines[number].world, *others)

    def credits(self) -> Records:
        """CREDIT rows for the tasks that ended during the last step."""
        return self.batch.credits[: self.batch.credited[0]]

    def stop(self, number: int) -> None:
        self.batch.going[number] = False
        if engine := self.engines.pop(number, None):
            engine.close()

    def close(self) -> None:
        for number in list(self.engines):
            self.stop(number)

    def __getstate__(self) -> dict[str, Any]:
        runs = {number: self._runs[number] for number in self.engines}
        return vars(self) | {"_runs": runs, "_variants": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy's arrays are at other addresses, and have lost their read-only flags."""
        vars(self).update(state, _runs={})
        for number, run in state["_runs"].items():
            engine = self.engines[number]
            engine.world = engine.world._replace(policy=policy_arrays())
            self._open(number, run._replace(world=engine.world))

    def _open(self, number: int, run: _Run) -> None:
        advance_at = loop_address(run.world)
        if advance_at not in self._variants:
            self._variants[advance_at] = specialise(_step, run, 0, self.batch, NONE), run
        self._runs[number], self.batch.copies[number]["advance_at"] = run, advance_at
        self._update(number)

    def _update(self, number: int) -> None:
        """Make room in a full ledger, and follow the engine, which replaces its world's arrays."""
        run, batch, copy = self._runs[number], self.batch, self.batch.copies[number]
        if copy["awaited"] == len(run.ledger.entries):
            run = run._replace(ledger=enlarged(run.ledger))
        run = self._runs[number] = run._replace(world=self.engines[number].world)
        copy["run_at"], copy["room"] = address_of(run), len(run.ledger.entries)
        if (needed := batch.copies["room"].sum()) > len(batch.credits):
            credits = np.zeros(2 * needed, CREDIT)  # most of which is never touched
            credits[: batch.credited[0]] = self.credits()
            self.batch = batch._replace(credits=credits)

    def _attend(self, number: int) -> None:
        copy, going = self.batch.copies[number], self.batch.going
        if copy["awaited"] == copy["room"]:
            self._update(number)
        while going[number] and copy["status"] != _DECIDE:
            going[number] = self.engines[number].attend(int(copy["status"]))
            if going[number]:
                self._update(number)
                self._resume(number)

    def _resume(self, number: int) -> None:
        advance_at = int(self.batch.copies["advance_at"][number])
        kernel, like = self._variants[advance_at]
        kernel(like, advance_at, self.batch, number)

    def _score(self) -> None:
        """Work out the rewards that the kernel cannot."""
        credits, rewards = self.credits(), self.batch.rewards
        owners = self.batch.copies["scorer"][credits["copy"]]
        for place, scorer in enumerate(self._scorers.values()):
            rows = owners == place
            try:
                costs = scorer(credits["outcome"][rows])
            except BaseException:
                self.close()  # these rewards are lost, so no episode can go on
                raise
            credits["reward"][rows] = -costs / credits["steps"][rows]
        rewards[:] = np.bincount(credits["copy"], credits["reward"], len(rewards))


@inline
def taken_option(options: Sequence[Record], action: int) -> int:
    """The action, or in place of a masked one the cellular link or else the first available."""
    if options[action].available:
        return action
    taken = NONE
    for index in range(len(options)):
        if options[index].available and (taken == NONE or options[index].route == Route.CLOUD_CELL):
            taken = index
    return taken


@lean_kernel
def _read_each(tasks: Records, options: Records, batch: _Batch, values: Floats) -> None:
    for row in range(len(tasks)):
        read_fields(tasks[row], options[row], batch.shown, batch.scales, values[row])


@lean_kernel
def _step(like: _Run, advance_at: int, batch: _Batch, only: int) -> int:
    """Step the copies whose loop is at that address, or resume `only` one.

    Returns how many have stopped for Python, or NONE if an action is no option.
    """
    answering, stopped = only < 0, 0
    for action in batch.actions:
        if answering and not 0 <= action < batch.masks.shape[1]:
            return NONE
    if only == _FIRST:
        batch.credited[0] = 0
        batch.rewards[:] = 0.0
    for number in range(len(batch.copies)) if answering else range(only, only + 1):
        copy = batch.copies[number]
        if batch.going[number] and copy.advance_at == advance_at:
            # After an interruption, a copy may still be waiting for Python.
            if not answering or _is_ready(copy):
                _run_on(found_at(copy.run_at, like), batch, number, answering)
            stopped += not _is_ready(copy)
    return stopped


@inline
def _is_ready(copy: Record) -> bool:
    return copy.status == Status.DECIDE and copy.awaited < copy.room


@inline
def _run_on(run: _Run, batch: _Batch, number: int, answering: bool) -> None:
    world, copy, task = run.world, batch.copies[number], run.world.task[0]
    choice: Any = np.int64(NONE)  # a call by address needs exactly this type
    if answering:
        choice = batch.taken[number] = taken_option(world.options, batch.actions[number])
        if copy.acts:
            keep_action(world, batch.quantities[number])
        if copy.limit < _ENDLESS:
            action = run.recent[copy.steps % _RECENT]
            action[0] = choice
            for index in range(len(QUANTITIES)):
                action[1 + index] = batch.quantities[number, index]
        enter(run.ledger, task.id, copy.steps)
        copy.steps += 1
        copy.awaited += 1
    while True:
        copy.status = call_loop(copy.advance_at, (world, answering, choice))
        _credit(run, batch, number)
        if copy.status != Status.DECIDE:
            return
        if copy.steps <= copy.limit:
            _show(world, batch, number)
        if copy.steps < copy.limit:
            return
        if not copy.awaited:
            batch.going[number] = False
            return
        # Past the limit, later tasks keep up the load that the agent was making.
        copy.limit, answering = 0, True
        action = run.recent[int(task.draw * min(copy.steps, _RECENT))]
        choice = taken_option(world.options, int(action[0]))
        keep_action(world, action[1:])


@inline
def _show(world: World, batch: _Batch, number: int) -> None:
    task = world.task[0]
    batch.vehicles[number], batch.times_s[number] = task.vehicle, task.time_s
    read_fields(task, world.options, batch.shown, batch.scales, batch.values[number])
    for index in range(len(world.options)):
        batch.masks[number, index] = world.options[index].available


@inline
def _credit(run: _Run, batch: _Batch, number: int) -> None:
    copy, clock = batch.copies[number], run.world.clock[0]
    for row in range(clock.outcomes):
        outcome, first = run.world.outcomes[row], batch.credited[0]
        step = withdraw(run.ledger, outcome.id)
        while step != NONE:
            credit = batch.credits[batch.credited[0]]
            credit.copy, credit.steps_ago, credit.outcome = number, copy.steps - 1 - step, outcome
            batch.credited[0] += 1
            step = withdraw(run.ledger, outcome.id)
        steps = batch.credited[0] - first
        cost = outcome_cost(run.weights, outcome) if len(run.weights) else 0.0
        for place in range(first, first + steps):
            batch.credits[place].reward, batch.credits[place].steps = -cost / steps, steps
            batch.rewards[number] -= cost / steps
        copy.awaited -= steps
    clock.outcomes = 0
