"""One vehicle's policy: ask where a task should go, and report how it went."""

import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from os import PathLike
from typing import Any, Self

from offramp.messages.errors import InputError, suggest
from offramp.models.file import ModelFile
from offramp.runtime.broadcast import SILENCE, Broadcast, read_broadcast
from offramp.runtime.choices import drawn, safe_chances, with_exploration
from offramp.runtime.counters import Counters
from offramp.runtime.decision import Decision
from offramp.runtime.ledger import Ledger
from offramp.runtime.loader import ModelLike, load_model
from offramp.runtime.log import Log
from offramp.runtime.model import BlindError, Features, Model
from offramp.runtime.observer import SeenTask, Signal, Unit
from offramp.runtime.refit import refit, require_predictor
from offramp.runtime.requests import copied, fill_task, is_amount, mask, usable_signal, usable_units
from offramp.runtime.tuning import BackgroundTuning, Tuner

_LONG_AGO_S = -1e300


class Client:
    """Safe to share among threads and coroutines. `choose`, `report` and `hear` never raise.

    `layout` is a simulator-trained model that lends its layout to one trained on a log.
    `fallback` is the option to take when the model cannot decide; by default, the one with the
    best own record. `explore` is the share of tasks sent at random.
    """

    def __init__(
        self,
        model: ModelLike,
        *,
        layout: ModelLike | None = None,
        fallback: str | None = None,
        explore: float = 0.0,
        log: Log | str | PathLike[str] | None = None,
        stale_after_s: float | None = None,
        give_up_after_s: float = 10.0,
        tune_every_s: float | None = None,
        tuner: Tuner = refit,
        clock: Callable[[], float] = time.monotonic,
        draw: Callable[[], float] = random.random,
    ) -> None:
        if not 0 <= explore <= 1:
            raise InputError(f"explore is {explore}. Give a share from 0 to 1.")
        _require_positive(
            stale_after_s=stale_after_s, give_up_after_s=give_up_after_s, tune_every_s=tune_every_s
        )
        self._fallback, self._explore, self._stale_after_s = fallback, explore, stale_after_s
        self._clock, self._draw = clock, draw
        self._last_read_s, self._stepped_back_s = -math.inf, 0.0
        self._counters = Counters()
        self._ledger = Ledger(give_up_after_s, self._counters)
        # These two are only ever replaced whole, so deciding reads them without the lock.
        self._model = self._load(model, None if layout is None else load_model(layout))
        self._heard = (SILENCE, -math.inf)  # a broadcast, and when it was taken
        self._replacing = threading.RLock()
        if tune_every_s and tuner is refit:
            require_predictor(self.model)

        self._log = log if log is None or isinstance(log, Log) else Log(log)
        self._owns_log = self._log is not log
        if self._log:
            self._log.start(self._model)
            self._ledger.listeners.append(self._log.add)
        self._tuning = None
        if tune_every_s:
            self._tuning = BackgroundTuning(self, tuner, tune_every_s, self._counters)
            self._ledger.listeners.append(self._tuning.add)

    @property
    def options(self) -> tuple[str, ...]:
        return self._model.options

    @property
    def model(self) -> ModelFile:
        """The model in force, which tuning may have changed."""
        return self._model.stored

    @property
    def counters(self) -> Counter[str]:
        of_log = self._log.counters if self._log else Counter()
        return self._ledger.tally() + self._counters.snapshot() + of_log

    def choose(
        self,
        application: str | None = None,
        *,
        upload_kb: float | None = None,
        download_kb: float | None = None,
        work_gi: float | None = None,
        deadline_s: float | None = None,
        units: Sequence[Unit] | None = None,
        cell: Signal | None = None,
        without: Collection[str] | None = None,
        features: Features | None = None,
    ) -> Decision:
        """Decide a task, which counts as in flight until it is reported.

        Sizes left out are the `application`'s, which need not be named if the model has only
        one. `units` are those in reach; left out, every option is. `cell` is what the
        cellular modem measures. `without` names options or routes not to take. `features` are any
        others that the model was trained on.
        """
        task, trouble = SeenTask(), None
        task.time_s = now_s = self._now_s()
        model, (broadcast, taken_s), counters = self._model, self._heard, self._counters
        kind, fault = fill_task(
            task, model, application, upload_kb, download_kb, work_gi, deadline_s
        )
        if fault:
            trouble = counters.trouble("bad_requests", fault)
        if units is not None:
            units = usable_units(units, counters)
        if cell is not None and (cell := usable_signal(cell, counters)):
            task.cell_up_mbps, task.cell_down_mbps, task.cell_sinr_db, task.cell_backlog_s = cell
        age_s = now_s - taken_s
        if stale := age_s > (self._stale_after_s or model.stale_after_s):
            broadcast, age_s = SILENCE, math.nan
        wait_s = max(self._ledger.onboard_free_at_s - now_s, 0.0)
        options = model.observe(task, kind, units, broadcast, age_s, wait_s)
        if without is not None:
            mask(model, options, without, counters)
        self._ledger.show(now_s, model.options, options)

        given = copied(features) if features is not None else {}
        blindness = "stale_telemetry" if stale and taken_s > -math.inf else "missing_telemetry"
        chances, trouble = self._chances(model, task, options, given, trouble, blindness)
        index = drawn(chances, self._draw())
        name = model.options[index] if index >= 0 else None
        decision = Decision(name, trouble, task, options, index, chances, given, model, self.report)
        if name is not None:
            onboard = model.layout.topology.own_processors.get(name) if model.layout else None
            self._ledger.send(decision, name, onboard)
        return decision

    def report(
        self, decision: Decision, *, failed: bool = False, delay_s: float | None = None
    ) -> None:
        """The result has come back, or never will. The delay is measured unless it is given."""
        if not isinstance(decision, Decision):
            self._counters.trouble("bad_reports", f"a {type(decision).__name__} is no decision")
            return
        if delay_s is not None and not is_amount(delay_s):
            if not failed:
                self._counters.trouble("bad_reports", f"delay_s is {delay_s!r}, so it was measured")
            delay_s = None
        awaited = self._ledger.settle(decision, self._now_s(), failed, delay_s and float(delay_s))
        if not awaited and decision.option is not None:
            detail = "a decision was reported twice, after it was given up, or to another client"
            self._counters.trouble("ignored_reports", detail)

    def hear(self, broadcast: Broadcast | Mapping[str, Any] | str | bytes) -> bool:
        """Take telemetry. False if it is malformed, and the last good one stays in force."""
        try:
            checked = read_broadcast(broadcast, self.options)
        except InputError as error:
            self._counters.trouble("bad_telemetry", error)
            return False
        with self._replacing:
            taken_s = self._now_s() - checked.age_s
            if taken_s >= self._heard[1] - 1e-9:  # they may overtake each other on the way
                self._heard = (checked, taken_s)
        return True

    def swap(self, model: ModelLike, *, replacing: ModelFile | None = None) -> bool:
        """Put a new model in force, or raise `InputError` and keep the old one.

        It is loaded in the calling thread while others go on deciding. If `replacing` is given
        and is no longer the model in force, nothing changes and the answer is False.
        """
        loaded = self._load(model, self._model)
        with self._replacing:
            if current := replacing is None or replacing is self._model.stored:
                self._model = loaded
                self._counters.add("swaps")
        return current

    def close(self) -> None:
        """Stop tuning, and write out the log if this client opened it."""
        if self._tuning:
            self._tuning.stop()
        if self._log and self._owns_log:
            self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _now_s(self) -> float:
        """The clock's time, with its steps back taken out."""
        with self._replacing:  # or one thread overtaking another would look like a step
            read_s = self._clock()
            if (step_s := self._last_read_s - read_s) > 0:
                self._stepped_back_s += step_s
                # The step hides how long it is since the last reading, and so the broadcast's age.
                self._heard = (SILENCE, min(self._heard[1], _LONG_AGO_S))
                self._counters.trouble("clock_steps", f"the clock went back by {step_s:g} s")
            self._last_read_s = read_s
            return read_s + self._stepped_back_s

    def _load(self, source: ModelLike, lender: Model | None) -> Model:
        model = load_model(source, lender.layout if lender else None)
        if self._fallback is not None and self._fallback not in model.options:
            hint = suggest(self._fallback, model.options)
            raise InputError(f"The fallback '{self._fallback}' is not an option. {hint}")
        return model

    def _chances(
        self,
        model: Model,
        task: Any,
        options: list[Any],
        given: Features,
        trouble: str | None,
        blindness: str,
    ) -> tuple[list[float], str | None]:
        if not [option for option in options if option.available]:
            self._counters.add("no_option")
            return [0.0] * len(options), "no_option"
        try:
            if not trouble:
                chances = model.probabilities(task, options, given)
        except BlindError as error:
            trouble = self._counters.trouble(blindness, error)
        except Exception as error:
            trouble = self._counters.trouble("model_errors", repr(error))
        if trouble:
            self._counters.add("safe_choices")
            preferred = model.options.index(self._fallback) if self._fallback else None
            chances = safe_chances(task, options, preferred)
        if self._explore:
            chances = with_exploration(chances, options, self._explore)
        return chances, trouble


def _require_positive(**times_s: float | None) -> None:
    for name, time_s in times_s.items():
        if time_s is not None and not time_s > 0:
            raise InputError(f"{name} is {time_s}. Give a time above 0.")
