"""Tuning a copy of the model on recent outcomes, beside the decisions and never in their way."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from offramp.models.file import ModelFile
from offramp.runtime.counters import Counters
from offramp.runtime.decision import Decision

#: From the model in force and the latest ended decisions, oldest first, to a better model or None.
Tuner: TypeAlias = Callable[[ModelFile, Sequence[Decision]], ModelFile | None]

MOST_REMEMBERED = 3000


class Tunable(Protocol):
    @property
    def model(self) -> ModelFile: ...

    def swap(self, model: ModelFile, *, replacing: ModelFile | None = None) -> bool: ...


class BackgroundTuning:
    def __init__(self, client: Tunable, tuner: Tuner, period_s: float, counters: Counters) -> None:
        self._client, self._tuner, self._counters = client, tuner, counters
        self._recent = deque[Decision](maxlen=MOST_REMEMBERED)
        self._news, self._stopping = False, threading.Event()
        self._period_s = min(period_s, threading.TIMEOUT_MAX)
        self._start()

    def add(self, decision: Decision) -> None:
        self._recent.append(decision)
        self._news = True
        if not (self._thread.is_alive() or self._stopping.is_set()):  # a fork leaves threads behind
            self._start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _start(self) -> None:
        thread = threading.Thread(target=self._run, name="offramp tuning", daemon=True)
        thread.start()
        self._thread = thread

    def _run(self) -> None:
        while not self._stopping.wait(self._period_s):
            if self._news:
                self._news = False
                self._tune()

    def _tune(self) -> None:
        model = self._client.model
        try:
            tuned = self._tuner(model, list(self._recent.copy()))
            # A model that the caller swapped in meanwhile stays.
            taken = tuned is not None and self._client.swap(tuned, replacing=model)
        except Exception as error:
            self._counters.trouble("tunings_failed", f"{error!r}. The model in force stays")
        else:
            self._counters.add("tunings_taken" if taken else "tunings_declined")
