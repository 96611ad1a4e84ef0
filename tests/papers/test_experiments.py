import numpy as np
import polars as pl
import pytest

import offramp
from offramp.papers import predictors
from offramp.papers.crossing_surface import local_linear


def test_an_experiment_writes_its_page_and_says_what_reproduces_it(tmp_path):
    page = offramp.reproduce("crowd-forecast", out=tmp_path)
    errors = pl.read_csv(tmp_path / "tables" / "rmse.csv").row(0, named=True)
    assert errors["payne"] < errors["lwr"] < errors["persistence"]
    assert f"{errors['payne']:.2f}" in page.finding
    assert "offramp reproduce crowd-forecast" in (tmp_path / "report.html").read_text("utf-8")


def test_figure_11_judges_both_readings_and_groups_the_rivals_by_their_verdict(monkeypatch):
    def trial(preset, name, seed, size):
        missed = {"fgcnn": 10 + 0.001 * (-1) ** seed, "svm": 15}.get(name, 10)
        return {"missed_pct": [missed] * 3, "curves": {"edge": [2, 1]}}

    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr(predictors, "trial", trial)
    assert offramp.reproduce("predictors").finding.endswith(
        "On ring-congested, read as points: against svm it is of an effect smaller than claimed;"
        " against mlp and dmnet it does not hold. On ring-congested, read as a share: against svm"
        " it holds; against mlp and dmnet it does not hold."
    )


def test_local_linear_regression_is_exact_on_a_plane_and_follows_a_bowl():
    rng = np.random.default_rng(0)
    points, at = rng.uniform(-1, 1, (400, 2)), rng.uniform(-0.7, 0.7, (20, 2))
    assert local_linear(points, points @ [2, -3] + 1, at, 0.3) == pytest.approx(at @ [2, -3] + 1)
    bowl = local_linear(points, (points**2).sum(axis=1), at, 0.1)
    assert bowl == pytest.approx((at**2).sum(axis=1), abs=0.04)
