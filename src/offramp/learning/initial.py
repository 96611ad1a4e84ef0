"""The weights that each network starts from, which also fix its shape."""

from itertools import pairwise

import numpy as np

from offramp.arrays import Floats
from offramp.learning.settings import Dmnet, Fgcnn, Mlp
from offramp.messages.errors import InputError
from offramp.models.file import Tensors
from offramp.models.inputs import scaled
from offramp.models.networks import POOL_HEIGHT, padded_height

#: Training takes about 40 bytes a weight. Recombination grows with the square of the features.
MOST_WEIGHTS = 50_000_000
_RELU_GAIN = 2.0
_HEAD_GAIN = 0.01  # an untrained network predicts about the route's averages

#: For each weight, its shape and the variance of its first values.
Plan = dict[str, tuple[tuple[int, ...], float]]


def dense_weights(inputs: int, settings: Dmnet, random: np.random.Generator) -> dict[str, Floats]:
    widths = [inputs, *settings.widths]
    if isinstance(settings, Mlp):
        return _draw(_layers(widths, 1) | _layer("linear", inputs, 1, _HEAD_GAIN), random)
    return layered_weights(widths, 2, random)


def layered_weights(
    widths: list[int], outputs: int, random: np.random.Generator
) -> dict[str, Floats]:
    """For `networks.dense`: `widths` are the number of inputs, then of each hidden layer."""
    return _draw(_layers(widths, outputs), random)


def fgcnn_weights(
    preparation: Tensors, settings: Fgcnn, random: np.random.Generator
) -> dict[str, Floats]:
    layers = settings.convolution_layers if settings.recombination_layers else 0
    height = padded_height(len(preparation["input.edges"]), layers)
    groups = {"raw": height * settings.embedding} if settings.raw_features else {}
    plan: Plan = {}
    for depth in range(layers):
        kernel = (settings.kernel_height, settings.maps if depth else 1, settings.maps)
        reach = min(settings.kernel_height, height) * kernel[1]
        plan[f"convolution{depth}.weight"] = (kernel, 1 / reach)
        plan[f"convolution{depth}.bias"] = ((settings.maps,), 0)
        height //= POOL_HEIGHT
        pooled = generated = height * settings.embedding * settings.maps
        if settings.recombine:
            generated = height * settings.embedding * settings.recombination_layers
            plan |= _layer(f"recombination{depth}", pooled, generated, 1)
        groups[f"generated{depth}"] = generated
    first = settings.widths[0]
    for group, size in groups.items():
        plan[f"merge.{group}"] = ((size, first), _RELU_GAIN / sum(groups.values()))
    plan["merge.bias"] = ((first,), 0)
    weights = _draw(plan | _layers(settings.widths, 2), random)
    return weights | {"embedding": _embedding(preparation, settings.embedding, random)}


def _embedding(preparation: Tensors, width: int, random: np.random.Generator) -> Floats:
    """(features, 1 + bins, width): slow random waves along each feature's scaled value.

    Neighbouring bins thus start alike. Independent draws would throw away their order, which the
    network would need many more rows to learn again. The bin for missing values starts at zero.
    """
    bounds = np.vstack([preparation["input.low"], preparation["input.edges"].T])
    bounds = np.vstack([bounds, preparation["input.high"]])
    features = bounds.shape[1]
    ends = scaled(preparation, bounds)[:, :features].T
    middles = (ends[:, :-1] + ends[:, 1:]) / 2
    frequency = random.normal(0, 0.5, (features, 1, width))
    phase = random.uniform(0, 2 * np.pi, (features, 1, width))
    waves = np.sin(middles[:, :, None] * frequency + phase) - np.sin(phase)
    return np.pad(waves, ((0, 0), (1, 0), (0, 0))).astype(np.float32)


def _layers(widths: list[int], heads: int) -> Plan:
    plan = _layer(f"layer{len(widths) - 1}", widths[-1], heads, _HEAD_GAIN)
    for index, (inputs, outputs) in enumerate(pairwise(widths)):
        plan |= _layer(f"layer{index}", inputs, outputs, _RELU_GAIN)
    return plan


def _layer(name: str, inputs: int, outputs: int, gain: float) -> Plan:
    return {f"{name}.weight": ((inputs, outputs), gain / inputs), f"{name}.bias": ((outputs,), 0)}


def _draw(plan: Plan, random: np.random.Generator) -> dict[str, Floats]:
    size = sum(np.prod(shape) for shape, _ in plan.values())
    if size > MOST_WEIGHTS:
        raise InputError(
            f"This network would have {size:,} weights, and the limit is {MOST_WEIGHTS:,}. "
            "Name fewer features with --features, or make it smaller with --param."
        )
    return {
        name: random.standard_normal(shape, np.float32) * np.float32(variance**0.5)
        for name, (shape, variance) in plan.items()
    }
