"""The columns of a client's log, and one decision's cells in them."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from offramp.models.history import SEEN
from offramp.models.observation import Option, Task
from offramp.runtime.decision import Decision
from offramp.runtime.model import Model, feature_values

_OUTCOME = ("time_s", "route", "option", "success", "delay_s", "deadline_s")
_CAUSES = ("model", "proposed", "trouble", "outside_training")
# Each route's model has it from the sizes, and without it the log's model needs no layout.
_UNLOGGED = ("idle_delay_s",)
_NO_MEASURES = ("application", "time_s", "route")


class Rows:
    """Training reads the chosen option's features. Evaluation also needs every other option's."""

    def __init__(self, model: Model, extra: Sequence[str]) -> None:
        names = [name for name in model.features if name not in _UNLOGGED] + [*extra]
        self._features = [n for n in dict.fromkeys(names) if n not in (*_OUTCOME, *_CAUSES)]
        self._options = model.options

        def known(names: Sequence[str]) -> list[str]:
            return [name for name in names if model.computes(name) and name not in _NO_MEASURES]

        self._of_task = known(Task._fields)
        of_option = known(Option._fields) + (["price_s"] if model.layout else [])
        self._fields_of, self._of_option = attrgetter(*of_option), of_option
        self._callers = [n for n in self._features if n not in (*self._of_task, *of_option)]
        seen = [f"{o}.{name}" for o in self._options for name in (*of_option, *self._callers)]
        self._format = ",".join(["%.7g"] * (len(self._of_task) + len(seen)))
        self.header = [
            *_OUTCOME,
            *self._features,
            "probability",
            *(f"probability_{option}" for option in self._options),
            *_CAUSES,
            *(SEEN + name for name in ("observations", "application", *self._of_task, *seen)),
        ]

    def cells(self, ended_s: float, decision: Decision) -> list[Any]:
        chances, task, layout = decision.probabilities, decision.task, decision._model.layout
        numbers = [decision.delay_s, task.deadline_s, *decision.features(self._features)]
        numbers += [chances.get(name or "", 0.0) for name in (decision.option, *self._options)]
        named = layout and task.application >= 0
        return [
            f"{ended_s:.6f}",
            decision.route,
            decision.option,
            int(bool(decision.success)),
            *("" if math.isnan(number) else repr(number) for number in numbers),
            decision.model.name,
            decision.proposed,
            decision.trouble,
            " ".join(decision.outside_training),
            layout and layout.observations,
            list(layout.applications)[task.application] if layout and named else "",
            *self._seen(decision),
        ]

    def _seen(self, decision: Decision) -> list[str]:
        task, given = decision.task, decision._given
        options = dict(zip(decision._model.options, decision.options, strict=True))
        seen = feature_values(self._of_task, task, None, decision.option or "", given)
        overridden = not given.keys().isdisjoint(self._of_option)
        for name in self._options:
            if (option := options.get(name)) is None:  # a later model lacks it
                seen += [math.nan] * (len(self._of_option) + len(self._callers))
                continue
            if overridden:
                seen += feature_values(self._of_option, task, option, name, given)
            else:
                seen += self._fields_of(option)
            seen += feature_values(self._callers, task, option, name, given)
        return (self._format % tuple(seen)).replace("nan", "").replace("inf", "").split(",")
