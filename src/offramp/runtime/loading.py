"""A model made ready to decide: from a task and its options to the chance of each."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from offramp.arrays import Bools
from offramp.errors import InputError
from offramp.models import cycles, foresight, predictor
from offramp.models.features import FEATURES_UNDER
from offramp.models.file import ModelFile, read_model
from offramp.models.layout import Application, Layout
from offramp.models.observation import Option, Task
from offramp.models.predictor import Predictor, quickest_likely
from offramp.runtime.broadcast import Broadcast
from offramp.runtime.observing import Observer, SeenOption, Unit

ModelLike: TypeAlias = str | PathLike[str] | ModelFile | Predictor
#: The caller's own values by name: a number, a text, or a mapping of those by option.
Features: TypeAlias = Mapping[str, Any]

CLIENT_KINDS = (foresight.KIND, *predictor.KINDS, predictor.BEST)
#: A broadcast is stale when it is this much older than any that the model was trained on.
GRACE_S = 1.0
_HEAD_LIMITS = np.array(
    [np.inf if head == "delay" else foresight.MOST_LOG for head in foresight.HEADS]
)


class BlindError(Exception):
    """The model lacks something that it needs for this decision."""


class Model(ABC):
    #: What a log records, so that a predictor can be trained on it.
    features: tuple[str, ...]

    def __init__(self, stored: ModelFile, layout: Layout | None, routes: Sequence[str]) -> None:
        self.stored, self.layout, self.routes = stored, layout, tuple(routes)
        self.options = layout.options if layout else self.routes
        self._observer = Observer(layout) if layout else None
        self.stale_after_s = GRACE_S + (layout.telemetry_age_s if layout else 0.0)
        # Under None is what a task is taken to be when its application is not named.
        deadline_s = stored.metadata.get("card", {}).get("deadline_s") or math.nan
        unnamed = Application(math.nan, math.nan, math.nan, deadline_s, 0.0, 0.0)
        named = layout.applications if layout else {}
        self.applications: dict[str | None, Application] = {
            None: next(iter(named.values())) if len(named) == 1 else unnamed
        }
        self.applications.update(named.items())

    def observe(
        self,
        task: Any,
        application: Application,
        units: Sequence[Unit] | None,
        broadcast: Broadcast,
        age_s: float,
        onboard_wait_s: float,
    ) -> list[Any]:
        """Without a layout, all that is known of an option is whether it needs a unit."""
        if self._observer:
            return self._observer.observe(
                task, application, units, broadcast, age_s, onboard_wait_s
            )
        options = [SeenOption() for _ in self.routes]
        for option, route in zip(options, self.routes, strict=True):
            option.available = units != [] or route not in ("edge", "cloud-rsu")
        return options

    @abstractmethod
    def probabilities(self, task: Any, options: Sequence[Any], given: Features) -> list[float]:
        """The chance of each option, of which at least one is available."""


class ForesightModel(Model):
    """NumPy takes microseconds a call, so it does the one large product and Python the rest."""

    def __init__(self, stored: ModelFile, layout: Layout) -> None:
        super().__init__(stored, layout, layout.routes)
        self.features = FEATURES_UNDER[layout.observations]
        self.network = foresight.Network.from_model(stored)
        self._weights = self.network.weights[layout.route_codes] * shown_inputs(layout.observations)
        require_finite(stored.tensors.values())

    def probabilities(self, task: Any, options: Sequence[Any], given: Features) -> list[float]:
        scales, sharpness, exp = self.network.scales, self.network.sharpness, math.exp
        tasks_per_s, seen = foresight.fleet_tasks_per_s(options), list[float]()
        for option in options:
            seen += foresight.inputs(task, option, scales, tasks_per_s, option.price_s)
        heads = np.matvec(self._weights, np.array(seen).reshape(len(options), -1))
        logs = np.minimum(heads, _HEAD_LIMITS)
        costs = [
            1
            - 1 / (1 + exp(miss))
            + exp(upload) * task.upload_kb / scales.upload_kb
            + exp(download) * task.download_kb / scales.download_kb
            + exp(work) * task.work_gi / scales.work_gi
            + delay
            + scales.misses_per_j * option.energy_j
            if option.available
            else math.inf
            for option, (miss, upload, download, work, delay) in zip(
                options, logs.tolist(), strict=True
            )
        ]
        least = min(costs)
        odds = [exp(sharpness * (least - cost)) for cost in costs]
        if not (total := sum(odds)) > 0:
            raise BlindError("the telemetry of an option in reach is unknown")
        return [each / total for each in odds]


class PredictiveModel(Model):
    def __init__(self, stored: ModelFile, layout: Layout | None) -> None:
        self.predictor = Predictor.from_file(stored)
        routes = self.predictor.routes
        super().__init__(stored, layout, layout.routes if layout else list(routes))
        if not set(self.routes) & set(routes):
            raise InputError(
                f"The model knows the routes {', '.join(routes)}, and its layout offers "
                f"{', '.join(self.options)}. Train it on those."
            )
        self.features = self.predictor.features
        self.misses_per_j = layout.misses_per_j if layout else 0.0
        require_finite(
            model.predict(model.tensors["input.median"][None]).success for model in routes.values()
        )

    def probabilities(self, task: Any, options: Sequence[Any], given: Features) -> list[float]:
        # An option that has no model ranks below every prediction, and above the masked ones.
        success = np.array([-1e300 if option.available else -np.inf for option in options])
        delay_s = np.full(len(options), np.nan)
        for route, model in self.predictor.routes.items():
            asked = [
                i for i, its in enumerate(self.routes) if its == route and options[i].available
            ]
            if asked:
                rows = [(task, options[i], self.options[i], given) for i in asked]
                values = np.array([feature_values(self.features, *row) for row in rows])
                self._require_known(values, model.tensors["input.flagged"])
                success[asked], delay_s[asked] = model.predict(values)
        if self.misses_per_j:
            energy_j = np.array([option.energy_j for option in options])
            choice = np.argmax(success - self.misses_per_j * energy_j)
        else:
            choice = quickest_likely(success[None], delay_s[None])[0]
        return [float(index == choice) for index in range(len(options))]

    def _require_known(self, values: Any, may_be_missing: Any) -> None:
        missing = np.isnan(values).any(axis=0)
        missing[may_be_missing] = False
        if missing.any():
            raise BlindError(
                f"the model has no value for {', '.join(np.array(self.features)[missing])}"
            )


def shown_inputs(observations: str) -> Bools:
    """Which of foresight's inputs it had in training. A client always keeps its own record."""
    own = np.char.startswith(foresight.INPUTS, "own_")
    return ~own | (observations != "broadcast")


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
        elif name in Option._fields:
            value = getattr(option, name)
        else:
            value = getattr(task, name) if name in Task._fields else None
        values.append(_finite(value))
    return values


def load_model(source: ModelLike, layout: Layout | None = None) -> Model:
    """`layout` serves a model that has none of its own, as one trained on a log."""
    stored = stored_model(source, (*CLIENT_KINDS, *cycles.KINDS))
    if stored.kind in cycles.KINDS:
        raise InputError(f"A {stored.kind} model assigns whole cycles. Load it as a Dispatcher.")
    with understanding(source):
        if table := stored.metadata.get("layout"):
            layout = Layout.from_json(table)
        if stored.kind != foresight.KIND:
            return PredictiveModel(stored, layout)
        return ForesightModel(stored, Layout.from_json(stored.metadata["layout"]))


def stored_model(source: ModelLike, kinds: Collection[str]) -> ModelFile:
    if isinstance(source, str | PathLike):
        return read_model(Path(source), kinds)
    stored = source.to_file() if isinstance(source, Predictor) else source
    if stored.kind not in kinds:
        raise InputError(f"This is a '{stored.kind}' model. Give one of: {', '.join(kinds)}.")
    return stored


@contextmanager
def understanding(source: ModelLike) -> Iterator[None]:
    """Refuse a file that is intact, but whose parts are not what its kind should have."""
    name = source if isinstance(source, str | PathLike) else "The model"
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{name} has parts that are missing or do not fit together "
            f"({type(error).__name__}: {error}). Train it again."
        ) from error


def require_finite(arrays: Any) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("its weights are not all finite")


def _finite(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
    return number if abs(number) < 1e30 else math.nan  # within single precision
