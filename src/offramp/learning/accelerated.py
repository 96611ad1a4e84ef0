"""`networks.fgcnn`, rearranged for the few rows of one decision window.

So small a batch spends its time on reading weights. Here the raw features' block is a table with a
row for each bin, and the other large matrices are quantised.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from offramp.arrays import Floats, Ints
from offramp.arrays.kernels import inline, kernel
from offramp.learning.quantised import QuantisedLayer
from offramp.models import networks
from offramp.models.file import Tensors
from offramp.models.predictor import RouteModel

_ACCELERATED: WeakKeyDictionary[RouteModel, RouteModel] = WeakKeyDictionary()


def accelerated(model: RouteModel) -> RouteModel:
    """The same model but for rounding. `fgcnn`'s is kept, since every episode asks for it."""
    if model.kind != "fgcnn":
        return model
    if model not in _ACCELERATED:
        _ACCELERATED[model] = replace(model, scorer=_Network(model.tensors))
    return _ACCELERATED[model]


class _Generator:
    """One convolution with its pooling, its recombination and its block of the first layer."""

    def __init__(self, tensors: Tensors, depth: int, height: int) -> None:
        weight, bias = (tensors[f"convolution{depth}.{part}"] for part in ("weight", "bias"))
        size = height * weight.shape[1]
        impulses = np.eye(size, dtype=np.float32).reshape(size, 1, height, -1)
        responses = networks.convolve(impulses, weight, 0 * bias)
        #: A matrix for each place in the pooling window, from all the maps to all the pooled.
        self.bands = np.stack(
            [
                responses[:, 0, place :: networks.POOL_HEIGHT].reshape(size, -1)
                for place in range(networks.POOL_HEIGHT)
            ]
        )
        self.bias = np.tile(bias, height // networks.POOL_HEIGHT)
        name = f"recombination{depth}"
        self.recombine = _layer(tensors, name) if f"{name}.weight" in tensors else None
        self.merge = QuantisedLayer(tensors[f"merge.generated{depth}"])


class _Network:
    def __init__(self, tensors: Tensors) -> None:
        self.embedding, self.bias = np.array(tensors["embedding"]), np.array(tensors["merge.bias"])
        features, _, width = self.embedding.shape
        depths = range(len(list(networks.parts(tensors, "convolution"))))
        self.height = networks.padded_height(features, len(depths))
        self.generators = [
            _Generator(tensors, depth, self.height // networks.POOL_HEIGHT**depth)
            for depth in depths
        ]
        #: (features, bins, units), with no features if the raw ones were removed.
        self.table = np.empty((0, 0, 0), np.float32)
        if "merge.raw" in tensors:
            by_feature = tensors["merge.raw"].reshape(width, self.height, -1).swapaxes(0, 1)
            self.table = self.embedding @ by_feature[:features]
        self.layers = [_layer(tensors, name) for name in networks.parts(tensors, "layer")]

    def __call__(self, _: Tensors, bins: Ints) -> Floats:
        maps, signal = _look_up(bins, self.embedding, self.height, self.table, self.bias)
        for generator in self.generators:
            maps = np.tanh((maps @ generator.bands).max(axis=0) + generator.bias)
            generated = maps.reshape(len(bins), -1)
            if generator.recombine:
                generated = np.tanh(generator.recombine(generated))
            signal += generator.merge(generated)
        for layer in self.layers:
            signal = layer(np.maximum(signal, 0))
        return signal


def _layer(tensors: Tensors, name: str) -> QuantisedLayer:
    return QuantisedLayer(tensors[f"{name}.weight"], tensors[f"{name}.bias"])


@kernel
def _look_up(
    bins: Ints, embedding: Floats, height: int, table: Floats, bias: Floats
) -> tuple[Floats, Floats]:
    """The embedded maps as (rows × width, height), and the raw features' part of layer one."""
    width = embedding.shape[2]
    maps = np.zeros((len(bins) * width, height), np.float32)
    sums = np.zeros((len(bins), len(bias)), np.float32)
    for row in range(len(bins)):
        _add(sums[row], bias)
        for feature in range(len(table)):
            _add(sums[row], table[feature, bins[row, feature]])
        for feature in range(len(embedding)):
            for place in range(width):
                maps[row * width + place, feature] = embedding[feature, bins[row, feature], place]
    return maps, sums


@inline
def _add(sums: Floats, terms: Floats) -> None:
    for index in range(len(sums)):
        sums[index] += terms[index]
