"""The large network under JAX, which runs a small batch about twice as fast as NumPy does."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np

from offramp.arrays import Floats, Ints
from offramp.models import networks
from offramp.models.file import Tensors
from offramp.models.predictor import RouteModel

_fgcnn = jax.jit(networks.fgcnn)


def accelerated(model: RouteModel) -> RouteModel:
    return replace(model, scorer=partial(_scores, jax.device_put(dict(model.tensors))))


def _scores(weights: networks.Weights, _: Tensors, bins: Ints) -> Floats:
    """Each number of rows compiles anew, so batches are padded to a power of two."""
    padded = np.zeros((1 << (len(bins) - 1).bit_length(), bins.shape[1]), np.int32)
    padded[: len(bins)] = bins
    return np.asarray(_fgcnn(weights, padded))[: len(bins)]
