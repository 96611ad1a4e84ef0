import numpy as np
import pytest

from offramp.learning.accelerated import accelerated
from offramp.learning.initial import fgcnn_weights
from offramp.learning.preparation import fit_scaling
from offramp.learning.quantised import affine, quantised
from offramp.learning.settings import Fgcnn
from offramp.models.predictor import RouteModel


@pytest.mark.parametrize(
    "variant",
    [
        {"embedding": 40, "hidden_width": 1024},
        {"convolution_layers": 3, "recombination_layers": 2, "kernel_height": 3},
        {"recombination_layers": 0, "hidden_layers": 1},
        {"raw_features": False},
        {"recombine": False},
    ],
    ids=str,
)
def test_the_quick_form_of_fgcnn_agrees_with_the_plain_one(variant):
    random = np.random.default_rng(0)
    values = random.normal(size=(37, 14)).astype(np.float32)
    values[::5, 3] = np.nan
    edges = np.sort(random.normal(size=(14, 7))).astype(np.float32)
    tensors = {**fit_scaling(values), "input.edges": edges}
    settings = Fgcnn(**{"embedding": 5, "hidden_width": 50} | variant)
    for name, weight in fgcnn_weights(tensors, settings, random).items():
        tensors[name] = weight + random.normal(0, 0.02, weight.shape).astype(np.float32)
    plain = RouteModel("fgcnn", tensors)
    expected, found = plain.scores(values), accelerated(plain).scores(values)
    assert np.abs(found - expected).mean() < 0.05 * expected.std(axis=0).min()
    np.testing.assert_allclose(accelerated(plain).scores(values[:1]), found[:1], atol=1e-4)


def test_the_quick_form_of_svm_agrees_with_the_plain_one():
    random = np.random.default_rng(0)
    values = random.normal(size=(37, 5)).astype(np.float32)
    values[::5, 3] = np.nan
    shapes = {"landmarks": (9, 6), "gamma": 2, "coefficient": (2, 9), "intercept": 2}
    tensors = {name: random.random(shape) for name, shape in shapes.items()}
    plain = RouteModel("svm", {**fit_scaling(values[:20]), **tensors})
    values[1, 0] = np.nan  # where training had no gap
    np.testing.assert_allclose(accelerated(plain).scores(values), plain.scores(values), rtol=1e-5)


@pytest.mark.parametrize("width", [1, 33, 400_000])
def test_a_quantised_layer_does_not_overflow_where_its_sums_are_largest(width):
    weight = np.outer(np.ones(width), [1e6, -1e-6, 0]).astype(np.float32)
    inputs = np.outer([3, -1e9, 0], np.ones(width)).astype(np.float32)
    layer = quantised(weight, np.zeros(3))
    np.testing.assert_allclose(affine(inputs, layer), inputs @ weight, rtol=0.02)
