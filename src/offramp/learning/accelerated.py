"""`networks.fgcnn` as one kernel, for the few rows of a decision window.

So small a batch spends its time on reading weights. Here the raw features' block is a table with a
row for each bin, and the other large matrices are quantised.
"""

import math
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.kernels import inline_vectorised, kernel
from offramp.learning.quantised import Layer, affine, quantised
from offramp.models import networks
from offramp.models.file import Tensors
from offramp.models.predictor import RouteModel

_ACCELERATED: WeakKeyDictionary[RouteModel, RouteModel] = WeakKeyDictionary()


def accelerated(model: RouteModel) -> RouteModel:
    """The same model but for rounding. `fgcnn`'s is kept, since every episode asks for it."""
    if model.kind != "fgcnn":
        return model
    if model not in _ACCELERATED:
        scores = _compiled(model.tensors)
        _ACCELERATED[model] = _Unbinned(model.kind, model.tensors, lambda _, rows: scores(rows))
    return _ACCELERATED[model]


class _Unbinned(RouteModel):
    def inputs(self, values: Floats) -> Floats:
        return np.array(values, order="C")


def _compiled(tensors: Tensors) -> "partial[Floats]":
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
    return partial(_scores, lookups, tuple(bands), tuple(layers), recombines)


def _band(tensors: Tensors, index: int, height: int) -> Floats:
    """A convolution as a matrix: even heights left, odd ones right, and a last row of biases."""
    weight, bias = (tensors[f"convolution{index}.{part}"] for part in ("weight", "bias"))
    height //= networks.POOL_HEIGHT**index
    return np.vstack([np.hstack([*networks.bands(weight, height)]), np.tile(bias, height)])


@kernel
def _scores(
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
