from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.tree import DecisionTreeClassifier

from offramp.learning.card import calibration
from offramp.learning.estimators import Estimators
from offramp.learning.fitting import Specification, fit_predictor
from offramp.learning.preparation import fit_bins, fit_scaling
from offramp.learning.split import hold_out
from offramp.learning.svm import linear_machine
from offramp.messages.errors import InputError
from offramp.models.history import History
from offramp.models.inputs import binned, scaled
from offramp.models.predictor import Predictor, quickest_likely

QUICK = {
    "dmnet": {},
    "mlp": {"max_checks": 10},
    "svm": {"landmarks": 40},
    "fgcnn": {"embedding": 8, "hidden_width": 32, "hidden_layers": 2, "learning_rate": 0.01}
    | {"batch_rows": 64, "max_checks": 10, "bins": 16, "binning": "quantile"},
}
LINEAR = Estimators(LogisticRegression(), LinearRegression())


def planted(rows=3000, routes=("all",)):
    """Success when two features have the same sign: neither says anything alone."""
    random = np.random.default_rng(0)
    values = random.uniform(-1, 1, (rows, 4)).astype(np.float32)
    success = values[:, 0] * values[:, 2] > 0
    delay_s = np.where(success, 0.2 * np.exp(values[:, 1]), np.nan)
    route = random.choice(routes, rows)
    return History(tuple("abcd"), values, route, success, delay_s, np.zeros(rows, int))


@pytest.mark.parametrize("kind", QUICK)
def test_each_model_learns_a_planted_interaction_and_survives_its_file(kind, tmp_path):
    history = planted()
    predictor = fit_predictor(history, Specification(kind, QUICK[kind]))
    card = predictor.card["routes"]["all"]
    assert card["auc"] > 0.97
    assert card["calibration_error"] < 0.08
    assert card["delay_mae_s"] < 0.025  # the delays' own mean deviation is 0.11
    predictor.save(tmp_path / "model")
    loaded = Predictor.load(tmp_path / "model")
    assert loaded.card == predictor.card
    before, after = (one.routes["all"].predict(history.values) for one in (predictor, loaded))
    np.testing.assert_array_equal(before, after)


def test_a_linear_model_cannot_learn_the_interaction():
    assert fit_predictor(planted(), Specification(LINEAR)).card["routes"]["all"]["auc"] < 0.6


def test_own_estimators_are_trained_but_never_stored(tmp_path):
    trees = Estimators(DecisionTreeClassifier(random_state=0), LinearRegression())
    predictor = fit_predictor(planted(), Specification(trees))
    assert predictor.card["routes"]["all"]["auc"] > 0.9
    with pytest.raises(InputError, match="only arrays"):
        predictor.save(tmp_path / "model")


def test_a_gap_can_itself_predict_failure():
    history = planted()
    history.values[~history.success, 3] = np.nan
    assert fit_predictor(history, Specification(LINEAR)).card["routes"]["all"]["auc"] > 0.99


def test_routes_with_one_outcome_or_few_rows_get_sound_models():
    history = planted(routes=["edge", "cloud-rsu"])
    history.route[:20] = "local"
    history.success[history.route == "edge"] = True
    history.success[history.route == "cloud-rsu"] = False
    history.delay_s[history.route == "cloud-rsu"] = np.nan
    predictor = fit_predictor(history, Specification())
    edge, cloud, local = (
        predictor.routes[route].predict(history.values) for route in ("edge", "cloud-rsu", "local")
    )
    assert 0.99 < edge.success.min() == edge.success.max() < 1
    assert np.abs(edge.delay_s - 0.2 * np.exp(history.values[:, 1])).mean() < 0.02
    assert cloud.success.max() < 0.01
    assert np.isnan(cloud.delay_s).all()
    np.testing.assert_allclose(local.success, (history.success[:20].sum() + 1) / 22, rtol=1e-5)
    assert predictor.card["routes"]["edge"]["auc"] is None
    notes = " ".join(predictor.card["notes"])
    for fact in "edge has no failures", "local has too little", "never tried cloud-cell":
        assert fact in notes


def test_a_route_tried_only_at_the_end_is_still_trained_and_scored():
    history = planted(routes=["edge"])
    history.route[2400:] = "late"
    card = fit_predictor(history, Specification(LINEAR)).card["routes"]["late"]
    assert (card["training_rows"], card["rows"]) == (360, 150)


def test_a_log_made_by_a_rule_is_noticed_and_a_random_one_is_not():
    history = planted(routes=["near", "far"])
    assert fit_predictor(history, Specification(LINEAR)).card["notes"] == []
    ruled = replace(history, route=np.where(history.values[:, 3] > 0.2, "far", "near"))
    notes = fit_predictor(ruled, Specification(LINEAR)).card["notes"]
    assert len(notes) == 2
    assert all("chosen by a rule, mostly on d" in note for note in notes)


def test_held_out_rows_shape_nothing():
    history, spoilt = planted(), planted()
    spoilt.values[2250:] = 1e6
    spoilt.success[2250:] = False
    first, second = (
        fit_predictor(rows, Specification()).to_file().tensors for rows in (history, spoilt)
    )
    for name in first:
        np.testing.assert_array_equal(first[name], second[name])


def test_rows_are_held_out_by_time_or_by_whole_runs():
    history = replace(planted(80), run=np.arange(80) % 10, delay_s=np.arange(80.0))
    assert hold_out(history, 0.25, whole_runs=False)[1].delay_s.tolist() == list(range(60, 80))
    kept, held = hold_out(history, 0.2, whole_runs=True)
    assert len(set(held.run)) == 2
    assert not set(held.run) & set(kept.run)


def test_scaling_keeps_ordinary_delays_apart_beside_a_cap():
    delays = np.r_[np.linspace(0.15, 0.2, 90), np.full(10, 8.0)][:, None]
    inputs = scaled(fit_scaling(delays), np.array([[0.15], [0.2], [8], [1e9]])).ravel()
    assert inputs[1] - inputs[0] > 0.3  # plain standardising gives 0.02
    assert inputs[3] == inputs[2] < 4


def test_entropy_bins_cut_where_the_outcome_changes():
    values = np.r_[np.arange(100.0), np.nan][:, None] * 1e-9
    success = values[:, 0] > 29.5e-9
    history = History(("x",), values, np.full(101, "all"), success, np.ones(101), np.zeros(101))
    bins = binned(fit_bins(history, 2, "entropy"), values).ravel()
    assert bins.tolist() == [1] * 30 + [2] * 70 + [0]


def test_calibration_by_hand():
    curve = calibration(np.array([0.02, 0.04, 0.9, 1.0]), np.array([False, True, True, True]))
    assert curve == [
        {"rows": 2, "predicted": pytest.approx(0.03), "observed": 0.5},
        {"rows": 2, "predicted": pytest.approx(0.95), "observed": 1.0},
    ]


def test_algorithm_1_takes_the_quickest_likely_route_or_else_the_likeliest():
    success = np.array([[0.9, 0.6, 0.4], [0.1, 0.4, 0.2], [0.7, 0.9, 0.2]])
    delay_s = np.array([[0.5, 0.3, 0.1], [0.1, 0.9, 0.2], [np.nan, np.nan, np.nan]])
    assert quickest_likely(success, delay_s).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("model", "params", "cause"),
    [
        ("fgcn", {}, "Did you mean 'fgcnn'"),
        ("fgcnn", {"kernel_hight": 4}, "Did you mean 'kernel_height'"),
        ("fgcnn", {"hidden_layers": "0"}, "hidden_layers=0"),
        ("fgcnn", {"raw_features": "false", "recombination_layers": 0}, "no input"),
        ("best", {"landmarks": 10}, "belong to one model"),
    ],
)
def test_bad_factories_are_refused(model, params, cause):
    with pytest.raises(InputError, match=cause):
        Specification(model, params)


def test_too_short_a_history_is_refused():
    with pytest.raises(InputError, match="at least 50"):
        fit_predictor(planted(49), Specification())
    assert "too little" in str(fit_predictor(planted(60), Specification()).card["notes"])


@pytest.mark.parametrize("teacher", ["fgcnn", LINEAR], ids=["fgcnn", "linear"])
def test_a_student_learns_its_teachers_predictions_whether_or_not_they_are_right(teacher):
    history, spec = planted(), Specification(teacher, QUICK["fgcnn"] if teacher == "fgcnn" else {})
    taught = fit_predictor(history, spec)
    student = fit_predictor(history, replace(spec, distil=True))
    theirs, its = (one.routes["all"].predict(history.values[-500:]) for one in (taught, student))
    assert np.abs(its.success - theirs.success).mean() < 0.05
    assert np.abs(its.delay_s / theirs.delay_s - 1).mean() < 0.05
    assert (student.kind, student.card["teacher"]["model"]) == ("dmnet", taught.kind)
    assert student.card["routes"]["all"]["teacher"]["auc"] == taught.card["routes"]["all"]["auc"]


def test_training_stops_when_its_validation_curve_has_stopped_falling():
    spec = Specification("dmnet", {"steps_per_check": 50, "patience": 2})
    curve = fit_predictor(planted(600), spec).card["routes"]["all"]["validation_curve"]
    assert 3 < len(curve) < 100
    assert min(curve[-2:]) > 0.998 * min(curve[:-2])


def test_the_linear_machines_agree_with_liblinear():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(500, 6))
    target = inputs @ random.normal(size=6) + random.normal(size=500)
    exact = {"C": 3, "dual": False, "tol": 1e-10, "fit_intercept": False}

    bounds = np.where(target > 0, 1, -np.inf), np.where(target > 0, np.inf, -1)
    classifier = LinearSVC(**exact).fit(inputs, target > 0)
    assert linear_machine(inputs, *bounds, 3) == pytest.approx(classifier.coef_[0], abs=1e-3)

    regressor = LinearSVR(epsilon=0.5, loss="squared_epsilon_insensitive", **exact)
    weights = linear_machine(inputs, target - 0.5, target + 0.5, 3)
    assert weights == pytest.approx(regressor.fit(inputs, target).coef_, abs=1e-3)
