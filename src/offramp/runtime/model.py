"""A model made ready to decide: from a task and its options to the cost of each."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from offramp.messages.errors import InputError, suggest
from offramp.models.file import ModelFile
from offramp.models.layout import Application, Layout
from offramp.models.objective import Objective, Weights
from offramp.models.observation import Option, Task
from offramp.runtime.observer import Observer, SeenOption, Signal
from offramp.runtime.settings import Settings

#: The caller's own values by name: a number, a text, or a mapping of those by option.
Features: TypeAlias = Mapping[str, Any]
#: Each option's cost, what the network gave for each, and the inputs that lie outside training.
Judgement: TypeAlias = tuple[list[float], Sequence[Any], list[str]]

#: A broadcast is stale when it is this much older than any that the model was trained on.
GRACE_S = 1.0
LARGEST_FEATURE = 1e30  # well within single precision
#: Without a layout, these routes of a log are taken to need a unit.
_BY_UNIT = ("edge", "cloud-rsu")
_OF_OPTION, _OF_TASK = frozenset(Option._fields), frozenset(Task._fields)
_UNSEEN = ("id", "vehicle", "draw", "x_m", "y_m", "speed_mps", "battery_j")
_WITHOUT_LAYOUT = {"upload_kb", "download_kb", "work_gi", "deadline_s", "available"}
_WITHOUT_LAYOUT |= {f"cell_{name}" for name in Signal._fields}


class BlindError(Exception):
    """The model lacks something that it needs for this decision."""


class Model(ABC):
    #: What a log records, so that a predictor can be trained on it.
    features: tuple[str, ...]
    #: Options are drawn with odds exp(−sharpness × cost). Infinite, the cheapest is taken.
    sharpness = math.inf
    #: An option whose log odds of success are lower gives way to the fallback.
    least_log_odds = -math.inf

    def __init__(
        self,
        stored: ModelFile,
        layout: Layout | None,
        settings: Settings,
        offered: Mapping[str, str],
    ) -> None:
        """Without a layout, `offered` is the route of each option."""
        self.stored, self.layout = stored, layout
        self.options = layout.options if layout else tuple(offered)
        self.routes = routes = layout.routes if layout else tuple(offered.values())
        self.observe = Observer(layout).observe if layout else self.observe_routes
        oldest_s = layout.telemetry_age_s if layout else 0.0
        self.settings, self.stale_after_s = settings, settings.stale_after_s or oldest_s + GRACE_S
        if (fallback := settings.fallback) is not None and fallback not in self.options:
            hint = suggest(fallback, self.options if layout else {*self.options, "local"})
            raise InputError(f"The fallback '{fallback}' is not an option. {hint}")
        self.fallback = -1 if fallback is None else self.options.index(fallback)
        # These are by option. Only one that computes on board has a processor.
        self.through_unit = [bool(layout and layout.topology.uses_unit(one)) for one in routes]
        self.declines = [route == "decline" for route in routes]
        processors = layout.topology.own_processors if layout else {}
        self.processors = [processors.get(route) for route in routes]
        # Under None is what a task is taken to be when its application is not named.
        deadline_s = stored.metadata.get("card", {}).get("deadline_s") or math.nan
        unnamed = Application(math.nan, math.nan, math.nan, deadline_s, 0.0, 0.0)
        named = layout.applications if layout else {}
        self.applications: dict[str | None, Application] = {
            None: next(iter(named.values())) if len(named) == 1 else unnamed
        }
        self.applications.update(named.items())
        self.numbers: dict[str | None, int] = {name: n for n, name in enumerate(named)}
        if len(named) == 1:
            self.numbers[None] = 0
        self.objective = (layout.objective if layout else Objective()).in_misses()
        self._weights = dict(enumerate(self.objective.of(named)))

    def computes(self, name: str) -> bool:
        """Whether a client works this feature out itself. Any other is the caller's to give."""
        if self.layout:
            return name in _OF_OPTION or (name in _OF_TASK and name not in _UNSEEN)
        return name in _WITHOUT_LAYOUT or (name in _OF_OPTION and name.startswith("own_"))

    def weights_of(self, task: Any) -> Weights:
        return self._weights.get(task.application, self.objective.usual)

    def observe_routes(self, task: Any, kind: Any, units: Any, *_: Any) -> list[Any]:
        """Without a layout, all that is known of an option is whether it needs a unit."""
        options, in_reach = [SeenOption() for _ in self.routes], units is None or any(units)
        for option, route in zip(options, self.routes, strict=True):
            option.available = in_reach or route not in _BY_UNIT
        return options

    @abstractmethod
    def judge(self, task: Any, options: Sequence[Any], given: Features) -> Judgement:
        """At least one option is available. Raises `BlindError`."""

    @abstractmethod
    def prediction(self, option: Any, output: Any) -> tuple[float, float]:
        """An option's chance of success and its delay, from what the network gave for it."""


def feature_values(
    names: Sequence[str], task: Any, option: Any, option_name: str, given: Features
) -> list[float]:
    """One option's value of each feature, the caller's own first. NaN unless it is finite."""
    values = []
    for name in names:
        column, is_category, category = (name, "", "") if name in given else name.partition("=")
        if column in given:
            value = given[column]
            value = value.get(option_name) if isinstance(value, Mapping) else value
            if is_category and value is not None:
                value = str(value).lower() == category
        elif name in _OF_OPTION:
            value = getattr(option, name)
        else:
            value = getattr(task, name) if name in _OF_TASK else None
        values.append(_finite(value))
    return values


def require_finite(arrays: Any) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("its weights are not all finite")


def _finite(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
    return number if abs(number) < LARGEST_FEATURE else math.nan
