"""The arithmetic of every route model, written once for NumPy's arrays and JAX's alike.

Each function gives (rows, 2): a score for success and one for delay. The names of the weights say
which parts a network has.
"""

from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from typing import Any, TypeAlias

import numpy as np

#: An array of NumPy's when predicting, or of JAX's when training.
Array: TypeAlias = Any
Weights: TypeAlias = Mapping[str, Array]

POOL_HEIGHT = 2


def dense(weights: Weights, inputs: Array) -> Array:
    """ReLU layers under two linear heads (eqs. 9 to 11), or under one beside a linear delay."""
    xp = inputs.__array_namespace__()
    *hidden, heads = parts(weights, "layer")
    signal = inputs
    for layer in hidden:
        signal = xp.maximum(_affine(weights, layer, signal), 0)
    scores = _affine(weights, heads, signal)
    if "linear.weight" in weights:
        return xp.concatenate([scores, _affine(weights, "linear", inputs)], axis=1)
    return scores


def support_vectors(weights: Weights, inputs: Array) -> Array:
    """Two support vector machines over shared landmarks, each with its own Gaussian kernel."""
    landmarks = weights["landmarks"]
    squared = (inputs**2).sum(axis=1)[:, None] - 2 * inputs @ landmarks.T + (landmarks**2).sum(1)
    machines = zip(weights["gamma"], weights["coefficient"], strict=True)
    scores = [np.exp(-gamma * squared) @ coefficient for gamma, coefficient in machines]
    return np.stack(scores, axis=1) + weights["intercept"]


def fgcnn(weights: Weights, bins: Array) -> Array:
    """Raw and generated features together into the two-headed network (eqs. 7 to 11).

    The first hidden layer is kept as one block of weights for each group of features. Summing the
    blocks' products equals one product with the groups joined, and a removed group has no block.
    """
    xp = bins.__array_namespace__()
    maps = embed(weights, bins)
    first = weights["merge.bias"]
    if "merge.raw" in weights:
        first = first + _flatten(maps) @ weights["merge.raw"]
    for depth, layer in enumerate(parts(weights, "convolution")):
        # tanh rises, so it may follow the pooling, where there are half as many numbers.
        maps = xp.tanh(pool(convolve(maps, weights[f"{layer}.weight"], weights[f"{layer}.bias"])))
        generated = _flatten(maps)
        if f"recombination{depth}.weight" in weights:
            generated = xp.tanh(_affine(weights, f"recombination{depth}", generated))
        first = first + generated @ weights[f"merge.generated{depth}"]
    return dense(weights, xp.maximum(first, 0))


def embed(weights: Weights, bins: Array) -> Array:
    """(rows, features) to one map of (rows, width, height, 1), padded to its height with zeros."""
    xp = bins.__array_namespace__()
    features = bins.shape[1]
    vectors = weights["embedding"][np.arange(features), bins]
    height = padded_height(features, len(list(parts(weights, "convolution"))))
    padded = xp.pad(vectors, ((0, 0), (0, height - features), (0, 0)))
    return xp.swapaxes(padded, 1, 2)[..., None]


def padded_height(features: int, convolution_layers: int) -> int:
    """The next multiple of four, or of as much as all the pooling needs: 14 becomes 16."""
    step: int = POOL_HEIGHT ** max(2, convolution_layers)
    return -(-features // step) * step


def convolve(maps: Array, kernel: Array, bias: Array) -> Array:
    """Slide a (kernel height, maps in, maps out) kernel down (rows, width, height, maps in).

    The height is kept. The kernel is unrolled into a banded matrix, because one matrix product is
    much quicker on a CPU than a convolution this narrow, and so is its gradient.
    """
    xp = maps.__array_namespace__()
    rows, width, height, maps_in = maps.shape
    taps, _, maps_out = kernel.shape
    tap = np.arange(height)[:, None] - np.arange(height) + (taps - 1) // 2
    reaches = (tap >= 0) & (tap < taps)
    band = kernel[tap.clip(0, taps - 1)] * reaches[:, :, None, None]
    matrix = xp.swapaxes(band, 1, 2).reshape(height * maps_in, height * maps_out)
    product = maps.reshape(rows * width, height * maps_in) @ matrix + xp.tile(bias, height)
    return product.reshape(rows, width, height, maps_out)


def pool(maps: Array) -> Array:
    """The larger of each two neighbours down the height (eq. 5)."""
    rows, width, height, count = maps.shape
    pairs = maps.reshape(rows, width, height // POOL_HEIGHT, POOL_HEIGHT, count)
    return maps.__array_namespace__().maximum(pairs[:, :, :, 0], pairs[:, :, :, 1])


def parts(weights: Weights, stem: str) -> Iterator[str]:
    """`stem0`, `stem1` and so on, for as many as the network has."""
    names = (f"{stem}{index}" for index in count())
    return takewhile(lambda name: f"{name}.weight" in weights, names)


def _affine(weights: Weights, name: str, inputs: Array) -> Array:
    return inputs @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def _flatten(maps: Array) -> Array:
    return maps.reshape(len(maps), -1)
