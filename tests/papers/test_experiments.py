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


def test_figure_11_groups_the_rivals_by_their_verdict(monkeypatch):
    def missed_pct(preset, name, seed, size):
        behind = 5 * (name == "svm" and preset == "ring-congested")
        return [10 + behind + 0.1 * (-1) ** seed * (name == "fgcnn")] * len(size.fleets)

    monkeypatch.setattr(predictors, "missed_pct", missed_pct)
    assert offramp.reproduce("predictors").finding.endswith(
        "On ring, that claim is within noise. On ring-congested, that claim holds against svm,"
        " and is within noise against mlp and dmnet."
    )


def test_local_linear_regression_is_exact_on_a_plane_and_follows_a_bowl():
    rng = np.random.default_rng(0)
    points, at = rng.uniform(-1, 1, (400, 2)), rng.uniform(-0.7, 0.7, (20, 2))
    assert local_linear(points, points @ [2, -3] + 1, at, 0.3) == pytest.approx(at @ [2, -3] + 1)
    bowl = local_linear(points, (points**2).sum(axis=1), at, 0.1)
    assert bowl == pytest.approx((at**2).sum(axis=1), abs=0.04)
