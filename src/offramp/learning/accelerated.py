"""`fgcnn` and `svm` as one kernel each, for the few rows of a decision window.

So small a batch spends its time on calls to NumPy, and on reading weights. Here `fgcnn`'s block for
raw features is a table with a row for each bin, and its other large matrices are quantised.
"""

import math
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from offramp.arrays import Floats, Ints
from offramp.arrays.kernels import inline_vectorised, kernel
from offramp.learning.quantised import Layer, affine, quantised
from offramp.models import networks
from offramp.models.file import Tensors
from offramp.models.inputs import SCALING, compress, standardised
from offramp.models.predictor import RouteModel

_ACCELERATED: WeakKeyDictionary[RouteModel, RouteModel] = WeakKeyDictionary()

inline_vectorised(compress)
inline_vectorised(standardised)


def accelerated(model: RouteModel) -> RouteModel:
    """The same model but for rounding. It is kept, since every episode asks for it."""
    compiled = {"fgcnn": _fgcnn, "svm": _svm}.get(model.kind)
    if not compiled:
        return model
    if model not in _ACCELERATED:
        scores = compiled(model.tensors)
        _ACCELERATED[model] = _Unprepared(model.kind, model.tensors, lambda _, rows: scores(rows))
    return _ACCELERATED[model]


class _Unprepared(RouteModel):
    def inputs(self, values: Floats) -> Floats:
        return np.array(values, order="C")


def _svm(tensors: Tensors) -> "partial[Floats]":
    scaling = np.array([tensors[f"input.{name}"] for name in SCALING])
    parts = (
        np.array(tensors[name]) for name in ("input.flagged", "gamma", "coefficient", "intercept")
    )
    return partial(_svm_scores, scaling, tensors["landmarks"].T.copy(), *parts)


@kernel
def _svm_scores(
    scaling: Floats,
    landmarks: Floats,
    flagged: Ints,
    gamma: Floats,
    coefficient: Floats,
    intercept: Floats,
    values: Floats,
) -> Floats:
    """`landmarks` has a row for each input."""
    low, high, median, spread, mean, deviation = scaling
    scores, inputs = np.empty((len(values), len(gamma))), np.empty(len(landmarks))
    for row, own in enumerate(values):
        for i, value in enumerate(own):
            its = low[i], high[i], median[i], spread[i], mean[i], deviation[i]
            inputs[i] = standardised(np, median[i] if math.isnan(value) else value, its)
        for flag, feature in enumerate(flagged):
            inputs[len(own) + flag] = math.isnan(own[feature])
        squared = np.zeros(landmarks.shape[1])
        for i, value in enumerate(inputs):
            for landmark in range(len(squared)):
                squared[landmark] += (value - landmarks[i, landmark]) ** 2
        for machine in range(len(gamma)):
            total = intercept[machine]
            for landmark, weight in enumerate(coefficient[machine]):
                total += weight * math.exp(-gamma[machine] * squared[landmark])
            scores[row, machine] = total
    return scores


def _fgcnn(tensors: Tensors) -> "partial[Floats]":
    embedding, bias = np.array(tensors["embedding"]), np.array(tensors["merge.bias"])
    features, _, width = embedding.shape
    depth = len(list(networks.parts(tensors, "convolution")))
    height = networks.padded_height(features, depth)
    table = np.empty((0, 0, len(bias)), np.float32)
    if "merge.raw" in tensors:
        table = (
            embedding @ tensors["merge.raw"].reshape(width, height, -1).swapaxes(0, 1)[:features]
        )

    def named(name: str) -> Layer:
        return quantised(tensors[f"{name}.weight"], tensors[f"{name}.bias"])

    recombines, layers = "recombination0.weight" in tensors, []
    for index in range(depth):
        layers += [named(f"recombination{index}")] if recombines else []
        layers += [quantised(tensors[f"merge.generated{index}"], 0 * bias)]
    layers += map(named, networks.parts(tensors, "layer"))
    # A kernel cannot take an empty tuple, so the first entry stands for the maps' height alone.
    bands = [np.empty((height, 0), np.float32), *(_band(tensors, i, height) for i in range(depth))]
    lookups = np.array(tensors["input.edges"]), embedding, table, bias
    return partial(_fgcnn_scores, lookups, tuple(bands), tuple(layers), recombines)


def _band(tensors: Tensors, index: int, height: int) -> Floats:
    """A convolution as a matrix: even heights left, odd ones right, and a last row of biases."""
    weight, bias = (tensors[f"convolution{index}.{part}"] for part in ("weight", "bias"))
    height //= networks.POOL_HEIGHT**index
    return np.vstack([np.hstack([*networks.bands(weight, height)]), np.tile(bias, height)])


@kernel
def _fgcnn_scores(
    lookups: tuple[Floats, Floats, Floats, Floats],
    bands: tuple[Floats, ...],
    layers: tuple[Layer, ...],
    recombines: bool,
    values: Floats,
) -> Floats:
    """`layers` are in the order of their use."""
    maps, signal = _look_up(lookups, len(bands[0]), values)
    used = 0
    for index in range(1, len(bands)):
        maps = _pooled(maps, bands[index])
        generated = maps.reshape(len(values), -1)
        if recombines:
            generated = affine(generated, layers[used])
            _squash(generated.reshape(-1))
            used += 1
        _add(signal.reshape(-1), affine(generated, layers[used]).reshape(-1))
        used += 1
    for index in range(used, len(layers)):
        _rectify(signal.reshape(-1))
        signal = affine(signal, layers[index])
    return signal


@kernel
def _look_up(
    lookups: tuple[Floats, Floats, Floats, Floats], height: int, values: Floats
) -> tuple[Floats, Floats]:
    """The embedded maps as (rows × width, height), and the raw features' part of layer one."""
    edges, embedding, table, bias = lookups
    width = embedding.shape[2]
    maps = np.zeros((len(values) * width, height), np.float32)
    sums = np.zeros((len(values), len(bias)), np.float32)
    for row in range(len(values)):
        _add(sums[row], bias)
        for feature in range(len(embedding)):
            value = values[row, feature]
            number = 0 if math.isnan(value) else 1 + np.searchsorted(edges[feature], value)
            if len(table):
                _add(sums[row], table[feature, number])
            for place in range(width):
                maps[row * width + place, feature] = embedding[feature, number, place]
    return maps, sums


@kernel
def _pooled(maps: Floats, band: Floats) -> Floats:
    both, bias, size = maps @ band[:-1], band[-1], band.shape[1] // 2
    pooled = np.empty((len(maps), size), np.float32)
    for line in range(len(maps)):
        even, odd = both[line], both[line, size:]
        for place in range(size):
            pooled[line, place] = max(even[place], odd[place]) + bias[place]
    _squash(pooled.reshape(-1))
    return pooled


@inline_vectorised
def _squash(values: Floats) -> None:
    """Lambert's continued fraction for tanh, which is within 0.0001 and can be vectorised."""

    for index in range(len(values)):
        x = min(max(values[index], np.float32(-4.97)), np.float32(4.97))
        square = x * x
        above = np.float32(135135) + square * (
            np.float32(17325) + square * (np.float32(378) + square)
        )
        below = np.float32(135135) + square * (
            np.float32(62370) + square * (np.float32(3150) + square * np.float32(28))
        )
        values[index] = x * above / below


@inline_vectorised
def _rectify(values: Floats) -> None:
    for index in range(len(values)):
        values[index] = max(values[index], np.float32(0))


@inline_vectorised
def _add(sums: Floats, terms: Floats) -> None:
    for index in range(len(sums)):
        sums[index] += terms[index]
