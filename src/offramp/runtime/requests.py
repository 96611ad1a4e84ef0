"""What a caller says of a task, checked without ever raising."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter, index
from typing import Any

from offramp.messages.errors import suggest
from offramp.models.estimator import LONGEST_STAY_S
from offramp.models.layout import Application
from offramp.runtime.counters import Counters
from offramp.runtime.decision import Chances
from offramp.runtime.model import Features, Model
from offramp.runtime.observer import Signal, Unit

_SIZES = ("upload_kb", "download_kb", "work_gi", "deadline_s")
_LARGEST = 1e12
#: Probabilities that people write add up to 1 within this much.
_ROUNDING = 0.02
_sizes_of, _distance_of = attrgetter(*_SIZES), attrgetter("distance_m")


def is_amount(value: Any) -> bool:
    try:
        return bool(0 <= value < _LARGEST) and float(value) >= 0  # an array of one is no number
    except (TypeError, ValueError, ArithmeticError):
        return False


def fill_task(
    task: Any, model: Model, name: str | None, *sizes: float | None
) -> tuple[Application, str | None]:
    """Give `task` its sizes, NaN for any that is bad. Return its application and any fault."""
    kind, fault = model.applications[None], None
    if name is not None and model.layout:
        kind = model.applications.get(str(name), kind)
        if str(name) not in model.applications:
            hint = suggest(str(name), model.layout.applications)
            fault = f"there is no application {name!r}. {hint}"
    task.application = model.numbers.get(name if name is None else str(name), math.nan)
    task.upload_kb, task.download_kb, task.work_gi, task.deadline_s = _sizes_of(kind)
    for field, size in zip(_SIZES, sizes, strict=True):
        if size is None:
            continue
        if not is_amount(size) or (field == "deadline_s" and size == 0):
            size, fault = math.nan, f"{field} is {size!r}"
        setattr(task, field, float(size))
    total = task.upload_kb + task.download_kb + task.work_gi + task.deadline_s
    if model.layout and math.isnan(total):
        fault = fault or f"name the application, or give all of {', '.join(_SIZES)}"
    return kind, fault


def usable_units(units: Iterable[Unit], counters: Counters) -> list[Unit]:
    """The units, nearest first. One that makes no sense is taken to be out of reach."""
    usable = []
    try:
        for unit in units:
            number, distance_m, left_s, signal = unit if isinstance(unit, Unit) else Unit(*unit)
            if 0 <= index(number) < _LARGEST and is_amount(distance_m) and left_s >= 0:
                left_s = min(float(left_s), LONGEST_STAY_S)
                signal = signal and usable_signal(signal, counters)
                usable.append(Unit(index(number), float(distance_m), left_s, signal))
            else:
                counters.trouble("bad_requests", f"{unit} was left out")
    except (TypeError, ValueError, ArithmeticError) as error:
        counters.trouble("bad_requests", f"units must be a list of Unit ({error})")
    return sorted(usable, key=_distance_of)


def usable_signal(signal: Signal, counters: Counters) -> Signal | None:
    with suppress(TypeError, ValueError, ArithmeticError):
        checked = Signal(*map(float, signal))
        if all(map(is_amount, (checked.up_mbps, checked.down_mbps, checked.backlog_s))):
            return checked
    counters.trouble("bad_requests", f"the signal {signal!r:.80} was left out")
    return None


def copied(features: Features) -> Features:
    """The log reads them later, by when the caller may have reused its dicts."""
    pairs = features.items() if isinstance(features, Mapping) else ()
    return {name: dict(value) if isinstance(value, Mapping) else value for name, value in pairs}


def mask(model: Model, options: list[Any], without: Collection[str], counters: Counters) -> None:
    try:
        listed = [without] if isinstance(without, str) else list(without)
    except TypeError:
        listed = [str(without)]
    for unwanted in map(str, listed):
        if unwanted not in model.options + model.routes:
            counters.trouble("bad_requests", f"there is no option '{unwanted}' to go without")
        for option, *names in zip(options, model.options, model.routes, strict=True):
            option.available &= unwanted not in names


def stated_chances(
    names: Sequence[str], taken: str, stated: Chances, counters: Counters
) -> list[float]:
    """Each option's chance under the program's own rule. NaN where it is unknown."""
    rest = 0.0 if isinstance(stated, Mapping) else math.nan
    by_name = stated if isinstance(stated, Mapping) else {taken: stated}
    if all(map(is_amount, by_name.values())) and by_name.get(taken) and set(by_name) <= set(names):
        total = float(sum(by_name.values()))
        if abs(total - 1) < _ROUNDING:
            return [float(by_name.get(name, 0.0)) for name in names]
        if total < 1 and math.isnan(rest):
            return [total if name == taken else rest for name in names]
    detail = f"{stated!r:.200} are no probabilities of a choice that took '{taken}'"
    counters.trouble("bad_reports", detail)
    return [math.nan] * len(names)
