"""One task's decision and, once it is reported, its outcome."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Protocol, Self

from offramp.models.file import ModelFile
from offramp.runtime.model import Features, Model, feature_values

#: The chance of the option that was taken, or of each option by its name.
Chances = float | Mapping[str, float]


class Owner(Protocol):
    """The client that made a decision."""

    def report(self, decision: "Decision", *, failed: bool = False) -> None: ...

    def _took(self, decision: "Decision", option: str, probabilities: Chances) -> None: ...


@dataclass(eq=False, slots=True)
class Decision:
    """Report it to its client, or use it in a `with` block, which fails if its body raises."""

    #: Where to send the task, or None if no option is available.
    option: str | None
    #: Why the model did not decide, as the name of a counter. None if it did.
    trouble: str | None
    #: What was seen, under the names of a `Task` and of an `Option` each. NaN where unknown.
    task: Any
    options: Sequence[Any]
    #: The place of the chosen one among `options`, or −1.
    index: int
    #: The model's own choice. It differs from `option` only in shadow mode, after `took`.
    proposed: str | None
    #: The inputs that lay far outside those that the model was trained on.
    outside_training: Sequence[str]
    _chances: Sequence[float]
    _outputs: Sequence[Any]  # of the network, by option; empty if it did not decide
    _given: Features
    _model: Model
    _owner: Owner
    #: Whether it was on time. None until it is reported.
    success: bool | None = None
    #: NaN until it is reported, and if it failed.
    delay_s: float = math.nan

    @property
    def route(self) -> str | None:
        return self.option and self._model.routes[self.index]

    @property
    def unit(self) -> int | None:
        """The number of the unit that the task goes through, if it goes through one."""
        through_unit = self.option and self._model.through_unit[self.index]
        return self.options[self.index].unit if through_unit else None

    @property
    def model(self) -> ModelFile:
        """The model that was in force."""
        return self._model.stored

    @property
    def probabilities(self) -> dict[str, float]:
        """The chance that each option had, exploration included."""
        return dict(zip(self._model.options, self._chances, strict=True))

    @property
    def predicted_success(self) -> dict[str, float]:
        """Each option's chance of being on time. NaN where the model has no prediction."""
        return self._predicted(0)

    @property
    def predicted_delay_s(self) -> dict[str, float]:
        """Each option's delay if the task finishes. NaN where the model has no prediction."""
        return self._predicted(1)

    def took(self, option: str, probabilities: Chances = 1.0) -> None:
        """In shadow mode, say where the task was really sent. Call it as you send.

        If your choice had chance in it, give the probability of every option by its name.
        """
        self._owner._took(self, option, probabilities)

    def features(self, names: Sequence[str]) -> list[float]:
        """These features' values for the option that was taken."""
        chosen = self.options[self.index]
        return feature_values(names, self.task, chosen, self.option or "", self._given)

    def _predicted(self, which: int) -> dict[str, float]:
        model, predicted = self._model, dict.fromkeys(self._model.options, math.nan)
        for name, option, output in zip(model.options, self.options, self._outputs, strict=False):
            if option.available:
                predicted[name] = model.prediction(option, output)[which]
        return predicted

    def __repr__(self) -> str:
        return f"Decision(option={self.option!r}, trouble={self.trouble!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self.success is None:
            self._owner.report(self, failed=error is not None)
