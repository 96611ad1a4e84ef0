"""The arithmetic of every route model, written once for NumPy, for JAX and for tracing into ONNX.

Each function gives (rows, 2): a score for success and one for delay. The names of the weights say
which parts a network has. A traced array does not know its number of rows, so that is always −1.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from typing import Any, TypeAlias

import numpy as np

#: An array of NumPy's when predicting, of JAX's when training, or a traced one when exporting.
Array: TypeAlias = Any
Weights: TypeAlias = Mapping[str, Array]

POOL_HEIGHT = 2


def namespace(array: Array) -> Any:
    """The module whose functions take this array."""
    return np if isinstance(array, np.ndarray) else array.__array_namespace__()


def dense(weights: Weights, inputs: Array) -> Array:
    """ReLU layers under two linear heads (eqs. 9 to 11), or under one beside a linear delay."""
    xp = namespace(inputs)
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
    # In double precision, because the coefficients are large and cancel.
    xp, inputs, landmarks = namespace(inputs), inputs.astype(np.float64), weights["landmarks"]
    own = (inputs * inputs).sum(axis=1, keepdims=True)
    squared = own - inputs @ (2 * landmarks.T) + (landmarks**2).sum(axis=1)
    machines = zip(weights["gamma"], weights["coefficient"], strict=True)
    scores = [xp.exp(squared * -gamma) @ coefficient[:, None] for gamma, coefficient in machines]
    return xp.concatenate(scores, axis=1) + weights["intercept"]


def fgcnn(weights: Weights, bins: Array) -> Array:
    """Raw and generated features together into the two-headed network (eqs. 7 to 11).

    The first hidden layer is kept as one block of weights for each group of features. Summing the
    blocks' products equals one product with the groups joined, and a removed group has no block.
    """
    xp = namespace(bins)
    maps = embed(weights, bins)
    first = weights["merge.bias"]
    if "merge.raw" in weights:
        first = first + _flatten(maps) @ weights["merge.raw"]
    for depth, layer in enumerate(parts(weights, "convolution")):
        maps = convolve_and_pool(maps, weights[f"{layer}.weight"], weights[f"{layer}.bias"])
        generated = _flatten(maps)
        if f"recombination{depth}.weight" in weights:
            generated = xp.tanh(_affine(weights, f"recombination{depth}", generated))
        first = first + generated @ weights[f"merge.generated{depth}"]
    return dense(weights, xp.maximum(first, 0))


def embed(weights: Weights, bins: Array) -> Array:
    """(rows, features) to one map of (_, width, height, 1), padded to its height with zeros."""
    xp = namespace(bins)
    features, rows_each, width = weights["embedding"].shape
    table = weights["embedding"].reshape(-1, width)
    vectors = xp.take(table, bins + np.arange(features) * rows_each, axis=0)
    height = padded_height(features, len(list(parts(weights, "convolution"))))
    padded = xp.pad(vectors, ((0, 0), (0, height - features), (0, 0)))
    return padded.transpose(0, 2, 1)[:, :, :, None]


def padded_height(features: int, convolution_layers: int) -> int:
    """The next multiple of four, or of as much as all the pooling needs: 14 becomes 16."""
    step: int = POOL_HEIGHT ** max(2, convolution_layers)
    return -(-features // step) * step


def convolve_and_pool(maps: Array, kernel: Array, bias: Array) -> Array:
    """Slide a (kernel height, maps in, maps out) kernel down (_, width, height, maps in), under
    tanh, and keep the larger of each two neighbours down the height (eq. 5).

    The bias and tanh keep the order, so they follow the pooling, on half as many numbers.
    """
    xp = namespace(maps)
    _, width, height, maps_in = maps.shape
    lines, pooled_height = maps.reshape(-1, height * maps_in), height // POOL_HEIGHT
    even, odd = (lines @ band for band in bands(kernel, height))
    pooled = xp.tanh(xp.maximum(even, odd) + namespace(bias).tile(bias, pooled_height))
    return pooled.reshape(-1, width, pooled_height, len(bias))


def bands(kernel: Array, height: int) -> Iterator[Array]:
    """A convolution that keeps the height, as matrices that give the even and the odd heights.

    On a CPU, matrix products are much quicker than a convolution this narrow, and pooling two
    whole arrays is much quicker than pooling alternate rows of one. So are their gradients.
    """
    taps, maps_in, _ = kernel.shape
    for first in range(POOL_HEIGHT):
        tap = np.arange(height)[:, None] - np.arange(first, height, POOL_HEIGHT) + (taps - 1) // 2
        reaches = (tap >= 0) & (tap < taps)
        band = kernel[tap.clip(0, taps - 1)] * reaches[:, :, None, None]
        yield band.swapaxes(1, 2).reshape(height * maps_in, -1)


def parts(weights: Weights, stem: str) -> Iterator[str]:
    """`stem0`, `stem1` and so on, for as many as the network has."""
    names = (f"{stem}{index}" for index in count())
    return takewhile(lambda name: f"{name}.weight" in weights, names)


def _affine(weights: Weights, name: str, inputs: Array) -> Array:
    return inputs @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def _flatten(maps: Array) -> Array:
    return maps.reshape(-1, math.prod(maps.shape[1:]))
