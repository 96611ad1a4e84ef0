"""Decisions from many runs side by side, each with the reward of its own task.

An outcome comes hundreds of steps after its decision. So the latest steps of a rollout wait for
the next one, by when their tasks have ended.
"""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from offramp.arrays import Bools, Floats, Ints, Records
from offramp.arrays.kernels import lean_kernel
from offramp.engine.replication import Replication
from offramp.engine.wiring import layout_of
from offramp.messages.errors import InputError
from offramp.policies.agent_inputs import view_for
from offramp.policies.lockstep import ROOM, Lockstep
from offramp.policies.ppo.network import (
    encode,
    output,
    range_table,
    scratch_size,
    set_quantity,
    weigh,
)
from offramp.policies.rollouts import Episode, cut_episodes
from offramp.scenario.schema import Scenario

#: A scenario is given up after this many runs in a row without a task.
_TRIES = 20
#: Short episodes are cut this many at a time from one seed.
_EPISODES_PER_SEED = 8


class Steps(NamedTuple):
    """Arrays of (steps, copies, ...)."""

    observations: Floats
    masks: Bools
    options: Ints
    places: Floats
    log_chances: Floats
    gaps_s: Floats  # to the next decision, or infinity at the end of a run
    rewards: Floats  # NaN until the task has ended


class _Actor(NamedTuple):
    flat: Floats
    ranges: Floats
    spreads: Floats
    scratch: Floats


class Experience:
    """Copy n keeps to scenario n, counted round and round. Seeds count up from `first_seed`.

    A share of the copies play short episodes. In a whole run, an untrained actor can leave queues
    so long that no choice matters, and then it learns nothing.
    """

    def __init__(
        self,
        scenarios: Sequence[Scenario],
        copies: int,
        steps: int,
        first_seed: int,
        short_share: float,
    ) -> None:
        self.view, self._scenarios = view_for(scenarios[0]), scenarios
        self._ranges = range_table(scenarios[0].offered_ranges)
        self._layouts, self._seeds = list(map(layout_of, scenarios)), count(first_seed)
        self._runs, self._filled = Lockstep(copies, self.view), 0
        self.worlds, shape = np.arange(copies) % len(scenarios), (steps, copies)
        self.steps = Steps(
            np.zeros((*shape, len(self.view.names)), "f"),
            np.zeros((*shape, self.view.options), bool),
            np.zeros(shape, np.int32),
            np.zeros((*shape, len(self._ranges) // 3), "f"),
            *np.zeros((3, *shape), "f"),
        )
        self.runs_ended = 0
        self._short = np.arange(copies) < short_share * copies
        self._episodes: list[list[Episode]] = [[] for _ in scenarios]
        self._scratch = np.zeros(self.view.options + scratch_size(self.view), "f")
        for number in range(copies):
            self._begin(number)

    def fill(self, flat: Floats, spreads: Floats, rng: np.random.Generator) -> None:
        """Play until every step is taken. Quantities are explored with these deviations."""
        runs, steps, rows = self._runs, self.steps, range(self._filled, len(self.steps.masks))
        draws = rng.random((len(rows), len(self.worlds)))
        rng.standard_normal(dtype=np.float32, out=steps.places[rows.start :])
        actor = _Actor(flat, self._ranges, spreads, self._scratch)
        for row, own in zip(rows, draws, strict=True):
            batch, steps.observations[row] = runs.batch, runs.observations()
            steps.masks[row], times_s = batch.masks, batch.times_s.copy()
            _act(actor, own, steps, row, batch.actions, batch.quantities)
            runs.step()
            if _note(steps, row, runs.credits(), batch.times_s - times_s, batch.going):
                for number in np.flatnonzero(~batch.going).tolist():
                    self.runs_ended += 1
                    self._begin(number)
        self._filled = rows.stop

    def forget(self, steps: int) -> None:
        """Drop the earliest."""
        self._filled -= steps
        for table in self.steps:
            table[: self._filled] = table[steps:]

    def close(self) -> None:
        self._runs.close()

    def _begin(self, number: int) -> None:
        world = self.worlds[number]
        for _ in range(_TRIES):
            if self._runs.start(number, self._next_run(world, short=self._short[number])):
                return
        name = self._scenarios[world].name
        raise InputError(f"{name} has too few tasks to train on. Raise the load.")

    def _next_run(self, world: int, *, short: bool) -> Replication:
        scenario, episodes = self._scenarios[world], self._episodes[world]
        if not short:
            return Replication(scenario, next(self._seeds), layout=self._layouts[world], room=ROOM)
        if not episodes:
            episodes += cut_episodes(scenario, next(self._seeds), _EPISODES_PER_SEED)
        return episodes.pop()


@lean_kernel
def estimate_advantages(
    rewards: Floats, values: Floats, discounts: Floats, decays: Floats, advantages: Floats
) -> None:
    """Generalised advantage estimation, by (steps, copies). The last step only lends its value."""
    advantages[-1] = 0
    for row in range(len(rewards) - 2, -1, -1):
        for copy in range(rewards.shape[1]):
            later = values[row + 1, copy] + decays[row, copy] * advantages[row + 1, copy]
            surprise = rewards[row, copy] + discounts[row, copy] * later - values[row, copy]
            advantages[row, copy] = surprise


@lean_kernel
def _act(
    actor: _Actor, draws: Floats, steps: Steps, row: int, actions: Ints, quantities: Floats
) -> None:
    """Draw each copy's action. `steps.places` comes with standard normal noise."""
    flat, ranges, spreads, scratch = actor
    odds, spare = scratch[: steps.masks.shape[2]], scratch[steps.masks.shape[2] :]
    for copy in range(len(actions)):
        encode(flat, steps.observations[row, copy], len(odds), spare)
        total = weigh(flat, spare, steps.masks[row, copy], odds)
        option, left = 0, draws[copy] * total
        for index in range(len(odds)):
            if odds[index] > 0 and left >= 0:
                option, left = index, left - odds[index]
        actions[copy] = steps.options[row, copy] = option
        log_chance, places = math.log(odds[option] / total), steps.places[row, copy]
        for nth in range(len(places)):
            log_chance -= places[nth] ** 2 / 2 + math.log(spreads[nth])
            places[nth] = output(flat, spare, option, 1 + nth) + spreads[nth] * places[nth]
            set_quantity(ranges, nth, places[nth], quantities[copy])
        steps.log_chances[row, copy] = log_chance


@lean_kernel
def _note(steps: Steps, row: int, credits: Records, gaps_s: Floats, going: Bools) -> bool:
    """File a step's rewards under their decisions, and say whether some run has ended."""
    ended = False
    for number in range(len(going)):
        gap_s = gaps_s[number] if going[number] else math.inf
        steps.gaps_s[row, number], steps.rewards[row, number] = gap_s, math.nan
        ended |= not going[number]
    for credit in credits:
        if credit.steps_ago <= row:
            steps.rewards[row - credit.steps_ago, credit["copy"]] = credit.reward
    return ended
