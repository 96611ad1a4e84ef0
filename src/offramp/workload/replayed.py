"""Tasks replayed from a user's table."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Bools, Floats, Ints, Records, records
from offramp.arrays.streams import FIRST_TRAINING_SEED, Stream, generator
from offramp.files.inputs import kept_until_changed
from offramp.formats.tables.times import DAY_S
from offramp.formats.tasks import TaskTable, read_tasks
from offramp.messages.errors import InputError, suggest
from offramp.mobility.motion import about_during, locate_many
from offramp.mobility.traffic import Traffic
from offramp.scenario.replayed import ReplayedTasks
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import ReplayedTrace
from offramp.workload.load import Load
from offramp.workload.requests import (
    BLOCK_S,
    QUANTITIES,
    REQUEST,
    SIZES,
    check_rate,
    draw_quantities,
    nominal,
)

_ANYONE = -1
#: In training, a task's sizes differ from its row's by up to this share.
_SIZE_SPREAD = 0.05


@lru_cache(maxsize=1)
def _reader(columns: tuple[str, ...], time_format: str | None) -> Callable[[Path], TaskTable]:
    return kept_until_changed(partial(read_tasks, columns=columns, time_format=time_format))


def task_table(scenario: Scenario, rule: ReplayedTasks) -> TaskTable:
    if not rule.file.is_file():
        raise InputError(f"{scenario.name}: there is no table {rule.file}. Correct workload.file.")
    return _reader(tuple(rule.columns), rule.time_format)(rule.file)


class ReplayedWorkload:
    """At load 1, each row once. Less load leaves rows out at random, and more repeats them.

    The rows are what policies are scored on, so a training seed gets other tasks like them.
    """

    def __init__(
        self, scenario: Scenario, rule: ReplayedTasks, traffic: Traffic, seed: int
    ) -> None:
        self._scenario, self._path, self._traffic, self._seed = scenario, rule.file, traffic, seed
        table, self._load = task_table(scenario, rule), Load(scenario)
        time_s, application = self._times(table.rows, rule), self._applications(table.rows)
        quantities = {key: self._filled(table.rows[key], application) for key in QUANTITIES}
        vehicle = self._senders(table.rows, time_s)
        tasks = records(
            len(time_s),
            REQUEST,
            time_s=time_s,
            vehicle=vehicle.clip(0),
            application=application,
            **quantities,
        )
        blank = {key: table.rows[key].is_null().to_numpy() for key in QUANTITIES}
        draw_quantities(scenario, tasks, generator(seed, Stream.FLEET), blank)
        order = np.argsort(time_s, kind="stable")
        self.tasks: Records = tasks[order]
        self._for_anyone = vehicle[order] == _ANYONE
        self.unused_columns = table.unused
        self._time_s = self.tasks.time_s.copy()

    def block(self, number: int) -> Records:
        rng = generator(self._seed, Stream.WORKLOAD, number)
        end_s = min((number + 1) * BLOCK_S, self._scenario.duration_s)
        first, last = np.searchsorted(self._time_s, [number * BLOCK_S, end_s])
        rows, for_anyone = self.tasks[first:last], self._for_anyone[first:last]
        if self._seed >= FIRST_TRAINING_SEED and len(rows):
            rows, for_anyone = self._resampled(rows, for_anyone, number * BLOCK_S, end_s, rng)
        copies = (self._load.at(rows.time_s) + rng.random(len(rows))).astype(int)
        check_rate(self._scenario, copies.sum() / BLOCK_S, "Lower load.")
        origin = np.repeat(np.arange(len(rows)), copies)
        tasks = rows[origin]
        waiting = np.flatnonzero(for_anyone[origin])
        self._draw_senders(tasks, waiting, number * BLOCK_S, rng)
        # A repeat falls anywhere in its row's second, which keeps the table's bursts and lulls.
        repeat = np.diff(origin, prepend=-1) == 0
        tasks.time_s[repeat] = np.floor(tasks.time_s[repeat]) + rng.random(repeat.sum())
        return tasks[np.argsort(tasks.time_s, kind="stable")]

    def _resampled(
        self,
        rows: Records,
        for_anyone: Bools,
        begin_s: float,
        end_s: float,
        rng: np.random.Generator,
    ) -> tuple[Records, Bools]:
        """New tasks for a block, each like a random one of its rows, and which need a sender."""
        time_s = begin_s + _bootstrapped_s(rows.time_s - begin_s, end_s - begin_s, rng)
        time_s = time_s[self._on_road(time_s) > 0]
        like = rng.integers(len(rows), size=len(time_s))
        tasks = rows[like]
        tasks.time_s = time_s
        for key in SIZES:
            tasks[key] *= rng.uniform(1 - _SIZE_SPREAD, 1 + _SIZE_SPREAD, len(tasks))
        present = locate_many(self._traffic.vehicles, tasks.vehicle, tasks.time_s)[1]
        return tasks, for_anyone[like] | ~present

    def _on_road(self, time_s: Floats) -> Ints:
        census = self._traffic.census
        return census.vehicles[np.searchsorted(census.time_s, time_s, "right") - 1]

    def _refuse(self, bad: Bools, cause: str) -> InputError:
        others = f" {bad.sum() - 1:,} more rows are like it." if bad.sum() > 1 else ""
        return InputError(f"{self._path}, data row {bad.argmax() + 1}: {cause}{others}")

    def _times(self, rows: pl.DataFrame, rule: ReplayedTasks) -> Floats:
        trace = self._traffic.trace
        start_s = trace.start_s if trace and rule.clock == "trace" else 0.0
        written_s = rows["time_s"].to_numpy()
        if trace and 0 < start_s < DAY_S:  # times of day start again where the trace runs on
            written_s = written_s + DAY_S * (written_s <= min(trace.end_s - DAY_S, start_s - 1))
        if (early := written_s < start_s).any():
            fix = 'If its times count from 0, shift them, or set workload.clock = "scenario".'
            raise self._refuse(
                early,
                f"the time {written_s[early][0]:.15g} is before the run starts, at {start_s:.15g}. "
                + (fix if start_s else "Remove the row."),
            )
        if (written_s - start_s >= self._scenario.duration_s).all():
            raise InputError(
                f"{self._path}: the first task, at {written_s.min():.15g}, comes after the run "
                f"ends at {start_s + self._scenario.duration_s:.15g}. Put both on one clock."
            )
        return written_s - start_s

    def _applications(self, rows: pl.DataFrame) -> Ints:
        """The one that a row names, or else the one whose nominal work is nearest its own."""
        kinds = self._scenario.applications
        named = self._look_up(rows["application"], list(kinds), "application")
        if len(kinds) == 1:
            return np.zeros(len(named), int)
        vague = rows.select(pl.any_horizontal(pl.col(QUANTITIES).is_null())).to_series().to_numpy()
        if (vague := vague & (named == _ANYONE)).any():
            missing = [key for key in QUANTITIES if rows[key][int(vague.argmax())] is None]
            raise self._refuse(
                vague,
                f"it has no {', '.join(missing)}. Add that, or an application to take it from.",
            )
        nominal_gi = nominal(self._scenario, "work_gi")
        by_work = np.argsort(nominal_gi, kind="stable")
        borders_gi = (nominal_gi[by_work][1:] + nominal_gi[by_work][:-1]) / 2
        nearest = by_work[np.searchsorted(borders_gi, rows["work_gi"].to_numpy())]
        return np.where(named == _ANYONE, nearest, named)

    def _filled(self, cells: pl.Series, application: Ints) -> Floats:
        usual = nominal(self._scenario, cells.name)[application]
        return np.where(cells.is_null(), usual, cells.to_numpy())

    def _senders(self, rows: pl.DataFrame, time_s: Floats) -> Ints:
        motion, trace = self._traffic.vehicles, self._traffic.trace
        during, on_road = time_s < self._scenario.duration_s, self._on_road(time_s)
        if (orphan := rows["vehicle"].is_null().to_numpy() & during & (on_road == 0)).any():
            raise self._refuse(orphan, "no vehicle is on the road at its time. Remove the row.")
        if not (trace and isinstance(self._scenario.mobility, ReplayedTrace)):
            return self._look_up(
                rows["vehicle"], list(map(str, range(len(motion.movers)))), "vehicle"
            )
        vehicle = self._look_up(rows["vehicle"], list(trace.vehicles.ids), "vehicle")
        # A task may fall just before a vehicle's first sample or just after its last.
        period_s = trace.vehicles.periods_s(trace.period_s)[vehicle.clip(0)]
        shifts_s = (0.0, -period_s, period_s)
        there = [locate_many(motion, vehicle.clip(0), time_s + shift_s)[1] for shift_s in shifts_s]
        absent = ~np.any(there, axis=0) & (vehicle != _ANYONE) & during
        if absent.any():
            row = int(absent.argmax())
            raise self._refuse(
                absent,
                f"vehicle '{rows['vehicle'][row]}' is not on the road at "
                f"{rows['time_s'][row]:.15g}. Check workload.clock, or remove the row.",
            )
        return vehicle

    def _look_up(self, cells: pl.Series, known: list[str], what: str) -> Ints:
        places = cells.replace_strict(known, range(len(known)), default=_ANYONE).to_numpy()
        if (unknown := (places == _ANYONE) & cells.is_not_null().to_numpy()).any():
            name = cells[int(unknown.argmax())]
            hint = suggest(name, known) if len(known) <= 20 else f"Theirs are like '{known[0]}'."
            raise self._refuse(unknown, f"the scenario has no {what} called '{name}'. {hint}")
        return places

    def _draw_senders(
        self, tasks: Records, waiting: Ints, begin_s: float, rng: np.random.Generator
    ) -> None:
        """Give each of the `waiting` tasks to a random one of those on the road at its time."""
        motion = self._traffic.vehicles
        fleet = np.flatnonzero(about_during(motion, begin_s, begin_s + BLOCK_S))
        while len(waiting):
            tasks.vehicle[waiting] = rng.choice(fleet, len(waiting))
            waiting = waiting[
                ~locate_many(motion, tasks.vehicle[waiting], tasks.time_s[waiting])[1]
            ]


def _bootstrapped_s(time_s: Floats, length_s: float, rng: np.random.Generator) -> Floats:
    """A circular block bootstrap of sorted times in [0, length_s), which keeps their bursts.

    Each second takes the arrivals of a second that starts at random.
    """
    twice_s, seconds = np.r_[time_s, time_s + length_s], []
    for second in np.arange(length_s):
        start_s = rng.uniform(0, length_s)
        first, last = np.searchsorted(twice_s, [start_s, start_s + min(1, length_s - second)])
        seconds.append(twice_s[first:last] - start_s + second)
    return np.concatenate(seconds)
