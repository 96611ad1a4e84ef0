"""One vehicle's policy: ask where a task should go, and report how it went."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from os import PathLike
from typing import Any, Self

from offramp.messages.errors import InputError
from offramp.models.file import ModelFile
from offramp.models.layout import Layout
from offramp.runtime.broadcast import SILENCE, Broadcast, read_broadcast
from offramp.runtime.choices import drawn, model_chances, safe_chances, with_exploration
from offramp.runtime.counters import Counters
from offramp.runtime.decision import Chances, Decision
from offramp.runtime.ledger import Ledger
from offramp.runtime.loader import ModelLike, lent_layout, load_model
from offramp.runtime.log import Log
from offramp.runtime.model import BlindError, Features, Model
from offramp.runtime.observer import SeenTask, Signal, Unit
from offramp.runtime.receiver import Receiver
from offramp.runtime.refit import refit, require_predictor
from offramp.runtime.requests import (
    copied,
    fill_task,
    is_amount,
    mask,
    stated_chances,
    usable_signal,
    usable_units,
)
from offramp.runtime.settings import Settings, require_positive
from offramp.runtime.tuning import BackgroundTuning, Tuner

GIVE_UP_AFTER_S = 10.0


class Client:
    """Safe to share among threads and coroutines. `choose`, `report` and `hear` never raise.

    `layout` is a simulator-trained model that lends its layout to one trained on a log.
    `fallback` is the option to take when the model cannot decide; by default, the one with the
    best own record. A predictor also takes it when no other option's chance of success reaches
    `min_success`. `explore` is the share of tasks sent at random. In `shadow` mode a decision is
    only a proposal, and `Decision.took` says what the program did.
    """

    def __init__(
        self,
        model: ModelLike,
        *,
        layout: ModelLike | Layout | None = None,
        fallback: str | None = None,
        min_success: float | None = None,
        explore: float = 0.0,
        shadow: bool = False,
        log: Log | str | PathLike[str] | None = None,
        stale_after_s: float | None = None,
        give_up_after_s: float = GIVE_UP_AFTER_S,
        tune_every_s: float | None = None,
        tuner: Tuner = refit,
        clock: Callable[[], float] = time.monotonic,
        draw: Callable[[], float] = random.random,
    ) -> None:
        settings = Settings(fallback, min_success, explore, stale_after_s)
        require_positive(give_up_after_s=give_up_after_s, tune_every_s=tune_every_s)
        self._shadow, self._clock, self._draw = shadow, clock, draw
        self._counters = Counters()
        self._ledger = Ledger(give_up_after_s, self._counters)
        # The model is only ever replaced whole, so deciding reads it without the lock.
        self._model = load_model(model, lent_layout(layout), settings)
        self._previous: Model | None = None
        self._receiver, self._lock = Receiver(SILENCE, SILENCE), threading.RLock()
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
        return sum(self._ledger.tallies().values(), self._counters.snapshot() + of_log)

    @property
    def option_counters(self) -> dict[str, Counter[str]]:
        """By option, its tasks that were `sent`, `on_time` and `missed`, or are `in_flight`."""
        return {name: Counter[str]() for name in self.options} | self._ledger.tallies()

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
        task, trouble, model, counters = SeenTask(), None, self._model, self._counters
        with self._lock:
            task.time_s = now_s = self._now_s()
            broadcast, age_s, stale = self._receiver.in_force(now_s, model.stale_after_s)
        kind, fault = fill_task(
            task, model, application, upload_kb, download_kb, work_gi, deadline_s
        )
        if fault:
            trouble = counters.trouble("bad_requests", fault)
        if units is not None:
            units = usable_units(units, counters)
        if cell is not None and (cell := usable_signal(cell, counters)):
            task.cell_up_mbps, task.cell_down_mbps, task.cell_sinr_db, task.cell_backlog_s = cell
        wait_s = max(self._ledger.onboard_free_at_s - now_s, 0.0)
        options = model.observe(task, kind, units, broadcast, age_s, wait_s)
        if without is not None:
            mask(model, options, without, counters)
        self._ledger.show(now_s, model.options, options)

        given = copied(features) if features is not None else {}
        chances, outputs, outside, trouble = weigh(
            model, task, options, given, counters, trouble, stale
        )
        index = drawn(chances, self._draw())
        name = model.options[index] if index >= 0 else None
        decision = Decision(
            name, trouble, task, options, index, name, outside, chances, outputs, given, model, self
        )
        if name is not None and not self._shadow:
            self._ledger.send(decision)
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
        with self._lock:
            now_s = self._now_s()
        awaited = self._ledger.settle(decision, now_s, failed, delay_s and float(delay_s))
        if not awaited and decision.route not in (None, "decline"):
            detail = "a decision was reported twice, after it was given up, or to another client"
            if self._shadow and decision.success is None:
                detail = "in shadow mode, call decision.took(option) as you send the task"
            self._counters.trouble("ignored_reports", detail)

    def hear(self, broadcast: Broadcast | Mapping[str, Any] | str | bytes) -> bool:
        """Take telemetry. False if it is malformed, and the last good one stays in force."""
        try:
            checked, unknown = read_broadcast(broadcast, self._model.routes)
        except InputError as error:
            self._counters.trouble("bad_telemetry", error)
            return False
        if unknown:
            self._counters.trouble("unknown_telemetry", f"ignored {', '.join(unknown)}")
        with self._lock:
            self._receiver.take(checked, self._now_s() - checked.age_s)
        return True

    def swap(self, model: ModelLike, *, replacing: ModelFile | None = None) -> bool:
        """Put a new model in force, or raise `InputError` and keep the old one.

        It is loaded in the calling thread while others go on deciding. If `replacing` is given
        and is no longer the model in force, nothing changes and the answer is False.
        """
        loaded = load_model(model, self._model.layout, self._model.settings)
        with self._lock:
            if current := replacing is None or replacing is self._model.stored:
                if replacing is None or self._previous is None:  # a tuning is no new rollout
                    self._previous = self._model
                self._model = loaded
                self._counters.add("swaps")
        return current

    def roll_back(self) -> bool:
        """Undo the last `swap` and any tuning since, or else all tuning. False if there is none."""
        with self._lock:
            if self._previous is None:
                return False
            self._model, self._previous = self._previous, None
            self._counters.add("rollbacks")
        return True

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
        """Call it under the lock, or one thread overtaking another would look like a step."""
        read_s, receiver = self._clock(), self._receiver
        if (step_s := receiver.read_s - read_s) > 0:
            self._counters.trouble("clock_steps", f"the clock went back by {step_s:g} s")
        return receiver.now_s(read_s)

    def _took(self, decision: Decision, option: str, probabilities: Chances) -> None:
        names = decision._model.options
        with self._lock:
            if not self._shadow:
                fault = "took() is for a Client with shadow=True"
            elif decision.success is not None or self._ledger.awaits(decision):
                fault = "took() was called twice for one task"
            elif not (isinstance(option, str) and option in names):
                fault = f"{option!r} was taken, and the options are {', '.join(names)}"
            else:
                decision.option, decision.index = option, names.index(option)
                decision._chances = stated_chances(names, option, probabilities, self._counters)
                self._ledger.send(decision)
                return
        self._counters.trouble("bad_reports", fault)


def weigh(
    model: Model,
    task: Any,
    options: Sequence[Any],
    given: Features,
    counters: Counters,
    trouble: str | None = None,
    stale: bool = False,
) -> tuple[list[float], Sequence[Any], Sequence[str], str | None]:
    """Each option's chance, the network's outputs, the inputs outside training, and any trouble."""
    if not [option for option in options if option.available]:
        counters.add("no_option")
        return [0.0] * len(options), (), (), "no_option"
    try:
        if not trouble:
            costs, outputs, outside = model.judge(task, options, given)
            chances = model_chances(model, options, costs, outputs)
    except BlindError as error:
        trouble = counters.trouble("stale_telemetry" if stale else "missing_telemetry", error)
    except Exception as error:
        trouble = counters.trouble("model_errors", repr(error))
    if trouble:
        counters.add("safe_choices")
        chances, outputs, outside = safe_chances(model, task, options), (), []
    elif outside:
        counters.trouble("outside_training", f"the model never met such {', '.join(outside)}")
    if model.settings.explore:
        chances = with_exploration(model, options, chances)
    return chances, outputs, outside, trouble
