"""The one path from a history to a predictor and its card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from offramp.learning.accelerated import accelerated
from offramp.learning.blind_spots import blind_spots
from offramp.learning.card import MEASURES, assess
from offramp.learning.estimators import Estimators
from offramp.learning.initial import dense_weights, fgcnn_weights
from offramp.learning.preparation import Examples, examples, fit_bins, fit_outputs, fit_scaling
from offramp.learning.settings import Fgcnn, ModelSettings, Settings, Svm, settings_for
from offramp.learning.split import can_hold_out_runs, hold_out
from offramp.learning.svm import fit_svm
from offramp.messages.errors import InputError, suggest
from offramp.models import networks
from offramp.models.file import Tensors
from offramp.models.history import History
from offramp.models.predictor import BEST, CONSTANT, KINDS, OWN, Predictor, RouteModel

TEST_SHARE = 0.25
VALIDATION_SHARE = 0.2
#: A route with fewer training rows gets a constant model, and a history with fewer gets none.
FEWEST_ROWS = 50
#: A teacher's predictions have no noise to overfit, so its student is wider than `dmnet`.
STUDENT = {"hidden_width": 64, "weight_decay": 0.01}


@dataclass(frozen=True)
class Specification:
    """What to train: a kind's name, `best`, or the user's own estimators."""

    model: str | Estimators = "dmnet"
    params: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    #: Keep only a small network that has learnt to predict as the model does.
    distil: bool = False

    def __post_init__(self) -> None:
        if self.kind not in (*KINDS, BEST) and not isinstance(self.model, Estimators):
            raise InputError(
                f"There is no model '{self.model}'. {suggest(self.kind, (*KINDS, BEST))}"
            )
        if self.params and self.kind not in KINDS:
            raise InputError(f"Settings belong to one model. Name one of: {', '.join(KINDS)}.")
        if self.seed < 0:
            raise InputError(f"The seed is {self.seed}. Give one from 0 upwards.")
        self.candidates()

    @property
    def kind(self) -> str:
        return OWN if isinstance(self.model, Estimators) else str(self.model)

    def candidates(self) -> dict[str, ModelSettings | Estimators]:
        if isinstance(self.model, Estimators):
            return {OWN: self.model}
        kinds = KINDS if self.model == BEST else [self.model]
        return {kind: settings_for(kind, self.params) for kind in kinds}


def fit_predictor(
    history: History,
    spec: Specification,
    test: History | None = None,
    *,
    by_run: bool = False,
    teacher: Predictor | None = None,
) -> Predictor:
    """Train a model for each route, and assess it on `test`, or else on rows held out.

    Whole runs are held out if `by_run` is set or there are many, and otherwise the end of each.
    To distil, the model that `spec` names is trained first, unless it is given as `teacher`.
    """
    if spec.distil:
        teacher = teacher or fit_predictor(
            history, replace(spec, distil=False), test, by_run=by_run
        )
        spec = Specification("dmnet", STUDENT, spec.seed)
    whole_runs = by_run or can_hold_out_runs(history)
    split = "whole runs" if whole_runs else "the end of each run"
    parts = _split(history, test, whole_runs=whole_runs)
    if len(history) < FEWEST_ROWS or not len(parts[0]):
        raise InputError(
            f"The history has {len(history)} rows, and {len(parts[0])} are left to train on after "
            f"holding out {split}. Give one of at least {FEWEST_ROWS} rows."
        )
    models, cards = {}, {}
    for route in history.routes:
        training, validation, held_out = (part.of(route) for part in parts)
        if len(training) < TEST_SHARE * (history.route == route).sum():
            # It was tried mostly in what is held out, so its own rows are split instead.
            own_test = None if test is None else held_out
            training, validation, held_out = _split(history.of(route), own_test, whole_runs=False)
        its_teacher = teacher.routes.get(route) if teacher else None
        models[route], contest = _fit_route(route, training, validation, spec, its_teacher)
        cards[route] = _route_card(models[route], training, held_out) | contest
        if its_teacher:
            figures = assess(accelerated(its_teacher), held_out)
            cards[route]["teacher"] = {name: figures[name] for name in MEASURES}
    card = {
        "routes": cards,
        "held_out": "the test table" if test is not None else split,
        "validated_on": split,
        "notes": blind_spots(history, models),
        "settings": {
            kind: settings.model_dump()
            for kind, settings in spec.candidates().items()
            if isinstance(settings, Settings)
        },
        "seed": spec.seed,
        "offramp": version("offramp"),
    }
    if teacher:
        card["teacher"] = {"model": teacher.kind, "settings": teacher.card["settings"]}
    return Predictor(spec.kind, history.features, models, card)


def _split(
    history: History, test: History | None, *, whole_runs: bool
) -> tuple[History, History, History]:
    """Rows to train on, to validate on and to score on."""
    if test is None:
        history, test = hold_out(history, TEST_SHARE, whole_runs=whole_runs)
    return *hold_out(history, VALIDATION_SHARE, whole_runs=whole_runs), test


class Prepared(NamedTuple):
    """One route's rows as a kind of model takes them, and the tensors that made them so."""

    tensors: Tensors
    training: Examples
    validation: Examples


class Fit(NamedTuple):
    model: RouteModel
    #: The validation loss at each check, for a network.
    curve: Sequence[float] = ()


def prepare(
    kind: str,
    settings: ModelSettings,
    training: History,
    validation: History,
    teacher: RouteModel | None = None,
) -> Prepared:
    """Given a teacher, the targets are its predictions in place of what happened."""
    tensors = {**fit_scaling(training.values), **fit_outputs(training)}
    if isinstance(settings, Fgcnn):
        tensors |= fit_bins(training, settings.bins, settings.binning)
    if teacher:
        tensors |= {name: teacher.tensors[name] for name in ("output.scale", "output.shift")}
    if not len(validation):
        training, validation = hold_out(training, VALIDATION_SHARE, whole_runs=False)
    encode = RouteModel(kind, tensors).inputs

    def encoded(part: History) -> Examples:
        outcomes = accelerated(teacher).predict(part.values) if teacher else part
        return examples(encode(part.values), outcomes.success, outcomes.delay_s, tensors)

    return Prepared(tensors, encoded(training), encoded(validation or training))


def fit_prepared(
    kind: str, settings: ModelSettings, prepared: Prepared, seed: int, doing: str
) -> Fit:
    random, (tensors, rows, checks) = np.random.default_rng(seed), prepared
    if isinstance(settings, Svm):
        weights = fit_svm(rows, checks, tensors, settings, random, doing)
        return Fit(RouteModel(kind, {**tensors, **weights}))

    from offramp.learning.descent import Objective, descend  # JAX takes a second to load

    if isinstance(settings, Fgcnn):
        start = fgcnn_weights(tensors, settings, random)
    else:
        start = dense_weights(rows.inputs.shape[1], settings, random)
    network = networks.fgcnn if isinstance(settings, Fgcnn) else networks.dense
    objective = Objective(tensors["output.scale"][0], tensors["output.shift"][0])
    weights, curve = descend(network, start, objective, rows, checks, settings, random, doing)
    return Fit(RouteModel(kind, {**tensors, **weights}), curve)


def _fit_model(
    kind: str,
    settings: ModelSettings | Estimators,
    training: History,
    validation: History,
    seed: int,
    doing: str,
    teacher: RouteModel | None,
) -> Fit:
    """One model for the rows of one route."""
    if teacher and teacher.kind == CONSTANT:
        return Fit(teacher)
    outputs = teacher.tensors if teacher else fit_outputs(training)
    if len(training) < FEWEST_ROWS or not outputs["output.scale"].any():
        return Fit(_constant({**fit_scaling(training.values), **fit_outputs(training)}))
    if isinstance(settings, Estimators):
        return Fit(settings.fit(training, {**fit_scaling(training.values), **outputs}))
    prepared = prepare(kind, settings, training, validation, teacher)
    return fit_prepared(kind, settings, prepared, seed, doing)


def _fit_route(
    route: str,
    training: History,
    validation: History,
    spec: Specification,
    teacher: RouteModel | None,
) -> tuple[RouteModel, dict[str, Any]]:
    """The candidate with the best validation figures, and every candidate's figures."""
    fits = {
        kind: _fit_model(
            kind, settings, training, validation, spec.seed, f"Training {kind}: {route}", teacher
        )
        for kind, settings in spec.candidates().items()
    }
    figures = {kind: assess(accelerated(fit.model), validation) for kind, fit in fits.items()}
    contest = {kind: {name: card[name] for name in MEASURES} for kind, card in figures.items()}
    winner = min(
        contest, key=lambda kind: (-(contest[kind]["auc"] or 0), contest[kind]["delay_mae_s"] or 0)
    )
    return fits[winner].model, {"validation": contest, "validation_curve": list(fits[winner].curve)}


def _constant(preparation: Tensors) -> RouteModel:
    inputs = len(preparation["input.low"]) + len(preparation["input.flagged"])
    shapes = {"layer0.weight": (inputs, 2), "layer0.bias": (2,), "output.scale": (2,)}
    zeros = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    return RouteModel(CONSTANT, {**preparation, **zeros})


def _route_card(model: RouteModel, training: History, held_out: History) -> dict[str, Any]:
    ends = zip(
        model.tensors["input.low"].tolist(), model.tensors["input.high"].tolist(), strict=True
    )
    return {
        "model": model.kind,
        "training_rows": len(training),
        **assess(accelerated(model), held_out),
        "trained_range": dict(zip(training.features, map(list, ends), strict=True)),
    }
