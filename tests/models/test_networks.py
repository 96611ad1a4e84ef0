"""The networks against the paper's equations, written out with plain loops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from offramp.learning.initial import fgcnn_weights
from offramp.learning.preparation import fit_scaling
from offramp.learning.settings import Fgcnn
from offramp.messages.errors import InputError
from offramp.models import networks

SMALL = {"embedding": 3, "maps": 2, "kernel_height": 3, "hidden_width": 8, "hidden_layers": 2}


def fgcnn(features=14, **sizes):
    random = np.random.default_rng(0)
    preparation = fit_scaling(random.normal(size=(50, features)))
    preparation["input.edges"] = np.tile([-1.0, 0, 1], (features, 1))
    return fgcnn_weights(preparation, Fgcnn(**sizes), random)


def by_the_paper(weights, bins, settings):
    """One row's two scores. Maps are (height, width, count), as the paper draws them."""
    raw = np.zeros((8, settings.embedding, 1))
    for feature, index in enumerate(bins):
        raw[feature, :, 0] = weights["embedding"][feature, index]
    groups, maps = {"raw": raw.swapaxes(0, 1).ravel()} if settings.raw_features else {}, raw
    for depth in range(settings.convolution_layers if settings.recombination_layers else 0):
        kernel, bias = (weights[f"convolution{depth}.{part}"] for part in ("weight", "bias"))
        above = (len(kernel) - 1) // 2
        padded = np.pad(maps, ((above, len(kernel) - 1 - above), (0, 0), (0, 0)))
        convolved = np.zeros((*maps.shape[:2], settings.maps))
        for x, y, i in np.ndindex(convolved.shape):
            window = padded[x : x + len(kernel), y]
            convolved[x, y, i] = np.tanh((window * kernel[:, :, i]).sum() + bias[i])
        maps = np.array([convolved[x : x + 2].max(0) for x in range(0, len(maps), 2)])  # 5, 6
        new = maps.swapaxes(0, 1).ravel()
        if settings.recombine:
            name = f"recombination{depth}"
            new = np.tanh(new @ weights[f"{name}.weight"] + weights[f"{name}.bias"])
        groups[f"generated{depth}"] = new
    signal = np.concatenate(list(groups.values()))  # 7, 8
    layers = [(np.vstack([weights[f"merge.{group}"] for group in groups]), weights["merge.bias"])]
    for index in range(settings.hidden_layers):
        layers.append((weights[f"layer{index}.weight"], weights[f"layer{index}.bias"]))
    for weight, bias in layers[:-1]:
        signal = np.maximum(signal @ weight + bias, 0)  # 9
    return signal @ layers[-1][0] + layers[-1][1]  # 10 before its sigmoid, and 11


@pytest.mark.parametrize(
    "sizes",
    [
        {},
        {"kernel_height": 8},
        {"kernel_height": 14, "hidden_layers": 1},
        {"convolution_layers": 3, "recombination_layers": 2},
        {"recombination_layers": 0},
        {"recombine": False},
        {"raw_features": False},
    ],
)
def test_fgcnn_follows_the_equations(sizes):
    random = np.random.default_rng(1)
    shapes = fgcnn(7, **SMALL | sizes)
    weights = {name: random.normal(0, 0.5, tensor.shape) for name, tensor in shapes.items()}
    bins = random.integers(0, 5, (4, 7))
    expected = [by_the_paper(weights, row, Fgcnn(**SMALL | sizes)) for row in bins]
    np.testing.assert_allclose(networks.fgcnn(weights, bins), expected, atol=1e-9)


def test_training_and_inference_do_the_same_arithmetic():
    weights, bins = fgcnn(**SMALL), np.random.default_rng(2).integers(0, 5, (6, 14))
    trained = jax.jit(networks.fgcnn)(weights, jnp.asarray(bins))
    np.testing.assert_allclose(trained, networks.fgcnn(weights, bins), atol=1e-5)


def test_the_default_sizes_are_the_papers():
    weights = fgcnn()
    embedded = networks.embed(weights, np.ones((1, 14), int))
    pooled = networks.convolve_and_pool(embedded, weights["convolution0.weight"], np.zeros(6))
    assert embedded.shape == (1, 40, 16, 1)
    assert not embedded[:, :, 14:].any()
    assert weights["convolution0.weight"].shape == (8, 1, 6)
    assert pooled.shape == (1, 40, 8, 6)
    assert weights["recombination0.weight"].shape == (8 * 40 * 6, 8 * 40)
    assert sum(tensor.size for tensor in weights.values()) == pytest.approx(2.3e6, rel=0.01)


def test_hidden_widths_follow_equation_14():
    assert Fgcnn().widths == [1024, 512, 256, 128]
    assert Fgcnn(hidden_layers=6).widths == [1024, 512, 256, 128, 128, 128]


def test_convolution_and_pooling_by_hand():
    column = np.array([1.0, 5, 2, 4]).reshape(1, 1, 4, 1)
    difference = np.array([1.0, -1]).reshape(2, 1, 1)
    even, odd = (column.ravel() @ band for band in networks.bands(difference, 4))
    assert (even.tolist(), odd.tolist()) == ([-4, -2], [3, 4])
    pooled = networks.convolve_and_pool(column, difference, np.array([-3.5]))
    assert pooled.ravel() == pytest.approx(np.tanh([-0.5, 0.5]))


def test_a_network_too_large_to_train_is_refused_before_it_is_made():
    with pytest.raises(InputError, match="limit is 50,000,000"):
        fgcnn(400)
