"""`evaluate`: what a model would have missed, from the logs of another policy."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from offramp.arrays import Floats
from offramp.formats.logs.choices import Choices
from offramp.formats.logs.reader import LogOptions
from offramp.messages.errors import InputError
from offramp.messages.progress import track
from offramp.models.history import SEEN
from offramp.models.observation import Option, Task
from offramp.runtime.client import weigh
from offramp.runtime.counters import Counters
from offramp.runtime.loader import ModelLike, lent_layout, load_model
from offramp.runtime.model import Model
from offramp.runtime.observer import SeenOption, SeenTask
from offramp.runtime.predictive import PredictiveModel
from offramp.runtime.settings import Settings
from offramp.study.off_policy import Trial, doubly_robust

#: Moving this share of the tasks to other options is enough to change the congestion.
MUCH_MOVED = 0.1
# A log's columns of the names that are left out hold text, or something else.
_TASK_FIELDS = [
    name for name in Task._fields if name not in ("application", "time_s", "id", "vehicle")
]
_OPTION_FIELDS = [name for name in (*Option._fields, "price_s") if name != "route"]


def evaluate(
    model: ModelLike,
    logs: Path | str | Sequence[Path | str],
    *,
    layout: ModelLike | None = None,
    fallback: str | None = None,
    min_success: float | None = None,
    explore: float = 0.0,
    options: LogOptions | None = None,
) -> dict[str, Any]:
    """Estimate the misses of `model` on the logged tasks, or raise if the logs cannot tell.

    `layout` and the other settings are those that its `runtime.Client` would have.
    """
    paths = [Path(log) for log in ([logs] if isinstance(logs, str | Path) else logs)]
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Give at least one log, and each only once.")
    read = [Choices(path, options or LogOptions()) for path in paths]
    logged = list(dict.fromkeys(option for log in read for option in log.options))
    # A client that had a layout lends it to a model that has none.
    had_layout = any(read[0].words(SEEN + "observations"))
    offered = {name: re.sub(r"-\d+$", "", name) for name in logged} if had_layout else None
    settings = Settings(fallback, min_success, explore)
    loaded = load_model(model, lent_layout(layout), settings, offered)

    counters = _Quiet()
    trial = _trial(loaded, read, list(dict.fromkeys([*loaded.options, *logged])), counters)
    found, tasks, counts = doubly_robust(trial), len(trial.taken), counters.snapshot()
    shares = np.bincount(trial.taken, minlength=len(trial.options)), trial.proposed.sum(axis=0)
    before, after = (100 * share / tasks for share in shares)
    return {
        "model": loaded.stored.name,
        "missed_pct": 100 * found.missed.mean,
        "missed_ci": [100 * end for end in found.missed[1:]],
        "logged_missed_pct": 100 * float(trial.missed.mean()),
        "change_pct": 100 * found.change.mean,
        "change_ci": [100 * end for end in found.change[1:]],
        "tasks": tasks,
        "effective_tasks": found.effective_tasks,
        "untried_pct": 100 * found.untried,
        "safe_choices_pct": 100 * counts["safe_choices"] / tasks,
        "outside_training_pct": 100 * counts["outside_training"] / tasks,
        "options": {
            name: {"logged_pct": float(was), "model_pct": float(would_be)}
            for name, was, would_be in zip(trial.options, before, after, strict=True)
        },
        "warnings": [
            *_warnings(loaded, paths, abs(after - before).sum() / 200),
            *(f"{counts[name] / tasks:.1%} of tasks: {why}." for name, why in counters.why.items()),
        ],
    }


class _Quiet(Counters):
    """Keeps the first of each trouble, in place of logging it."""

    def __init__(self) -> None:
        super().__init__()
        self.why: dict[str, object] = {}

    def trouble(self, name: str, detail: object, count: int = 1) -> str:
        self.add(name, count)
        self.why.setdefault(name, detail)
        return name


def _trial(model: Model, logs: Sequence[Choices], names: list[str], counters: Counters) -> Trial:
    fields = list(dict.fromkeys([*_TASK_FIELDS, *_OPTION_FIELDS, *model.features]))
    parts = []
    for log in logs:
        seen = [{field: log.seen(field, name) for field in fields} for name in names]
        _require_observed(model, log, seen)
        proposed = np.zeros((len(log), len(names)))
        proposed[:, : len(model.options)] = list(_chances(model, log, seen, counters))
        context = np.full((len(log), len(names), len(fields)), np.nan, np.float32)
        for option, columns in enumerate(seen):
            for field, column in enumerate(columns.values()):
                context[:, option, field] = np.nan if column is None else column
        taken = (log.taken[:, None] == names).argmax(axis=1)
        logged = np.column_stack([log.chances(name) for name in names])
        parts.append((log.time_s, taken, ~log.success, logged, proposed, context))
    time_s, *joined = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(time_s, kind="stable")
    declines = np.array([name == "decline" for name in names])
    taken, missed, logged, proposed, context = (column[order] for column in joined)
    return Trial(names, taken, missed, logged, proposed, context, declines)


def _require_observed(model: Model, log: Choices, seen: list[dict[str, Floats | None]]) -> None:
    if not set(model.options) & set(log.options):
        raise InputError(
            f"{log.path} has the options {', '.join(log.options)}, and the model has "
            f"{', '.join(model.options)}. Give a log of the same options."
        )
    again = "Log again with this model in a Client, in shadow mode if it is not to decide."
    logged = {word for word in log.words(SEEN + "observations") if word}
    deaf = model.layout and model.layout.observations == "client"
    if model.layout and any((word == "client") != deaf for word in logged):
        raise InputError(
            f"{log.path} was logged {'with' if deaf else 'without'} telemetry, and the model "
            f"decides {'without' if deaf else 'with'} it. {again}"
        )
    for name, route, columns in zip(model.options, model.routes, seen, strict=False):
        needed: Sequence[str] = ["delay_s"]
        if isinstance(model, PredictiveModel):
            needed = model.features if route in model.predictor.routes else []
        if absent := [field for field in needed if columns[field] is None]:
            raise InputError(
                f"{log.path} does not say what {absent[0]} was for the option '{name}' in every "
                f"row, so the model's choices are unknown. {again}"
            )


def _chances(
    model: Model, log: Choices, seen: list[dict[str, Floats | None]], counters: Counters
) -> Iterator[list[float]]:
    """The model's, by the runtime's own code, for each row as its client saw it."""

    def rows(kind: type, columns: dict[str, Floats | None], names: Sequence[str]) -> Iterator[Any]:
        known = {name: column for name in names if (column := columns[name]) is not None}
        for values in np.column_stack([*known.values(), np.zeros(len(log))]):
            vars(record := kind()).update(zip(known, values.tolist(), strict=False))
            yield record

    callers = [name for name in model.features if not model.computes(name)]
    by_option = zip(
        *(rows(SeenOption, its, [*_OPTION_FIELDS, *callers]) for its in seen), strict=True
    )
    told = log.words(SEEN + "application"), log.words("trouble")
    each = zip(rows(SeenTask, seen[0], _TASK_FIELDS), by_option, *told, strict=True)
    for task, listed, application, trouble in track(each, "Deciding again", len(log)):
        options = dict(zip(model.options, listed, strict=False))
        for option, route in zip(listed, model.routes, strict=False):
            option.route, option.available = route, option.available != 0
        task.application = model.numbers.get(application, model.numbers.get(None, math.nan))
        if math.isnan(task.deadline_s):
            task.deadline_s = model.applications[None].deadline_s
        given = {name: {o: vars(one).get(name) for o, one in options.items()} for name in callers}
        fault = trouble if trouble == "bad_requests" else None
        yield weigh(model, task, list(options.values()), given, counters, fault)[0]


def _warnings(model: Model, paths: Sequence[Path], moved: float) -> Iterator[str]:
    if moved > MUCH_MOVED:
        yield (
            f"The model would send at least {moved:.0%} of the tasks elsewhere. The estimate takes "
            "the congestion as it was logged, so it holds only while few of the tasks on a link or "
            "server follow the model. Roll out in steps, and evaluate again at each."
        )
    trained_on = model.stored.metadata.get("card", {}).get("trained_on", ())
    for path in paths:
        if path.name in trained_on:
            yield f"The model was trained on {path.name}, which flatters it. Give a later log."
