"""All the options' dense networks as one, since a NumPy call costs more than its arithmetic."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from offramp.models.inputs import SCALING, standardised
from offramp.models.networks import parts
from offramp.models.observation import Option, Task
from offramp.models.predictor import RouteModel
from offramp.runtime.model import LARGEST_FEATURE

UNPREDICTED = (math.nan, math.nan)
_ZERO = np.zeros((), np.float32)  # which NumPy need not convert


class Stack:
    """Each array has the options first. It serves where every value is known."""

    def __init__(self, features: Sequence[str], models: Sequence[RouteModel | None]) -> None:
        self._places = [place for place, model in enumerate(models) if model]
        known = [model for model in models if model]
        # The task's features go first, so that they are read once.
        order = sorted(range(len(features)), key=lambda n: features[n] in Option._fields)
        names = [features[n] for n in order]
        self._features, self._as_given = features, np.argsort(order)
        self._of_task = _reader([name for name in names if name not in Option._fields])
        self._of_option = _reader([name for name in names if name in Option._fields])

        def stacked(name: str) -> Any:
            return np.stack([np.atleast_2d(model.tensors[name]) for model in known])

        self._scaling = tuple(stacked(f"input.{name}")[:, :, order].copy() for name in SCALING)
        familiar = np.array([model.familiar for model in known])[:, :, None, order]
        self._low, self._high = familiar[:, 0].copy(), familiar[:, 1].copy()
        layers = [
            (stacked(f"{layer}.weight"), stacked(f"{layer}.bias"))
            for layer in parts(known[0].tensors, "layer")
        ]
        layers[0] = layers[0][0][:, order].copy(), layers[0][1]  # no flags, as none is missing
        *self._hidden, (weight, bias) = layers
        scale = stacked("output.scale")
        self._heads = weight * scale, bias * scale + stacked("output.shift")

    def outputs(self, task: Any, options: Sequence[Any]) -> tuple[list[Any], list[str]] | None:
        """Each option's log odds and log delay, and the features outside training; or None."""
        of_task, row = self._of_task(task), list[float]()
        for place in self._places:
            row += of_task
            row += self._of_option(options[place])
        values = np.array(row).reshape(self._low.shape)
        unavailable = [n for n, place in enumerate(self._places) if not options[place].available]
        if unavailable:
            values[unavailable] = self._low[unavailable]
        familiar, outside = (values >= self._low) & (values <= self._high), []
        if np.count_nonzero(familiar) < len(row):
            if not abs(values).max() < LARGEST_FEATURE:
                return None
            strange = np.nonzero(~familiar[:, 0, self._as_given])[1].tolist()
            outside = [self._features[nth] for nth in dict.fromkeys(strange)]
        signal = standardised(np, values.astype(np.float32), self._scaling)
        for weight, bias in self._hidden:
            signal = np.maximum(signal @ weight + bias, _ZERO)
        found = (signal @ self._heads[0] + self._heads[1]).tolist()
        outputs: list[Any] = [UNPREDICTED] * len(options)
        for place, (output,) in zip(self._places, found, strict=True):
            if options[place].available:
                outputs[place] = output
        return outputs, outside


def stack_of(features: Sequence[str], models: Sequence[RouteModel | None]) -> Stack | None:
    """None unless they are like networks, over what the client works out itself."""
    known = [model for model in models if model]
    shapes = {tuple((name, one.shape) for name, one in sorted(m.tensors.items())) for m in known}
    alike = len(shapes) == 1 and all(m.kind == "dmnet" and not m.scorer for m in known)
    seen = set(features) <= {*Task._fields, *Option._fields}
    return Stack(features, models) if alike and seen else None


def _reader(names: Sequence[str]) -> Any:
    """`attrgetter` gives a tuple only for two names or more."""
    return attrgetter(*names) if names[1:] else lambda row: [getattr(row, name) for name in names]
