"""`train`: models from the simulator, or from logs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from offramp.arrays.streams import check_evaluation_seed
from offramp.files.outputs import claim
from offramp.formats.logs.reader import LogOptions
from offramp.learning.estimators import Estimators
from offramp.learning.fitting import Specification
from offramp.learning.from_logs import train_on_logs
from offramp.learning.settings import Ppo, changed
from offramp.messages.errors import InputError, suggest
from offramp.models.file import ModelFile, write_model
from offramp.models.predictor import BEST, KINDS, Predictor
from offramp.policies.catalogue import LEARNED, trained_model
from offramp.policies.foresight import training as foresight
from offramp.policies.foresight.general import NAME as GENERAL
from offramp.policies.ppo.training import train_ppo
from offramp.policies.predictors.episodes import Schedule
from offramp.policies.predictors.training import train_in_rounds
from offramp.scenario.loader import PRESETS, ScenarioLike
from offramp.scenario.schema import Scenario
from offramp.study.points import training_scenarios

Tables: TypeAlias = str | Path | Sequence[str | Path]


def train(
    source: ScenarioLike | Tables,
    model: str | Estimators = "dmnet",
    *,
    params: Mapping[str, Any] | None = None,
    seed: int = 0,
    distil: bool = False,
    test: Tables = (),
    options: LogOptions | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    settings: Mapping[str, Any] | None = None,
    schedule: Schedule | None = None,
    out: Path | str | None = None,
    force: bool = False,
) -> Predictor | ModelFile:
    """Train on tables of past offloads, or in the simulator on a scenario.

    `test` and `options` are for tables; `vary`, `settings` and `schedule` for a scenario. The
    result is a `Predictor`, or for a policy of another family the content of its model file.
    With `distil`, it is a small `dmnet` that has learnt to predict as `model` does.
    """
    if isinstance(model, str) and model not in (*LEARNED, GENERAL, BEST):
        raise InputError(f"There is no model '{model}'. {suggest(model, [*LEARNED, GENERAL])}")
    predicts = isinstance(model, Estimators) or model in (*KINDS, BEST)
    scenario = _scenario_in(source)
    trained: Predictor | ModelFile
    with claim(
        out,
        force=force,
        inputs=[scenario] if scenario is not None else [*_paths(source), *_paths(test)],
    ):
        if scenario is None:
            if vary or settings or schedule or not predicts:
                misfit = (
                    "--set, --vary, --rounds and --episodes need" if predicts else f"{model} needs"
                )
                raise InputError(
                    f"{misfit} a scenario, and this is a table. Give a scenario instead."
                )
            paths, spec = _paths(source), Specification(model, params or {}, seed, distil)
            trained = train_on_logs(paths, spec, options or LogOptions(), _paths(test))
        elif test or options not in (None, LogOptions()):
            raise InputError(
                "--test, --deadline-s, --features, --group and the column options are for tables, "
                "and this is a scenario. `offramp collect` makes a table from it."
            )
        elif predicts:
            spec = Specification(model, params or {}, seed, distil)
            scenarios = training_scenarios(scenario, vary, settings)
            trained = train_in_rounds(scenarios, spec, schedule or Schedule())
        elif model == "ppo" and (params or seed or schedule or distil):
            if schedule or distil:
                raise InputError("ppo takes no --rounds, --episodes or --distil. Drop them.")
            chosen = changed(Ppo, "ppo", params or {})
            trained = train_ppo(training_scenarios(scenario, vary, settings), chosen, seed)
        elif params or schedule or distil or (seed and model != "foresight"):
            seeds = "" if model == "foresight" else ", --seed"
            raise InputError(
                f"{model} takes no --param, --rounds, --episodes{seeds} or --distil. Drop them."
            )
        elif seed or model == GENERAL:
            scenarios = training_scenarios(scenario, vary, settings)
            check_evaluation_seed(seed)
            budget_tasks = 0 if model == GENERAL else foresight.BUDGET_TASKS
            trained = foresight.train("foresight", scenarios, budget_tasks, seed)
        else:
            trained = trained_model(str(model), training_scenarios(scenario, vary, settings))
        if out is not None:
            stored = trained.to_file() if isinstance(trained, Predictor) else trained
            write_model(stored, Path(out), force=force)
    return trained


def _scenario_in(source: ScenarioLike | Tables) -> ScenarioLike | None:
    if isinstance(source, Scenario | Mapping):
        return source
    paths = _paths(source)
    if not paths:
        raise InputError("There is nothing to train on. Give a scenario, or one or more tables.")
    scenarios = [path for path in paths if str(path) in PRESETS or path.suffix.lower() == ".toml"]
    if scenarios and len(paths) > 1:
        raise InputError(f"{scenarios[0]} is a scenario, so give it alone. --vary spans its loads.")
    if not scenarios and not paths[0].suffix and not paths[0].exists():
        raise InputError(
            f"{paths[0]} is neither a file nor a preset. {suggest(paths[0].name, PRESETS)}"
        )
    return scenarios[0] if scenarios else None


def _paths(tables: Any) -> list[Path]:
    return [Path(table) for table in ([tables] if isinstance(tables, str | Path) else tables)]
