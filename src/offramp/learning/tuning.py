"""A few steps of Adam on a small dense network, quick enough to run between decisions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from offramp.arrays import Floats
from offramp.models.networks import Array, Weights, dense

Loss = Callable[[Array, Array], Array]

BATCH_ROWS = 64
LEARNING_RATE = 0.001


def squared_error(outputs: Array, targets: Array) -> Array:
    return ((outputs - targets) ** 2).mean()


def cross_entropy(outputs: Array, shares: Array) -> Array:
    return optax.softmax_cross_entropy(outputs, shares).mean()


def tune(
    weights: Weights,
    inputs: Floats,
    targets: Floats,
    steps: int,
    rng: np.random.Generator,
    loss: Loss = squared_error,
) -> dict[str, Floats]:
    """New weights after `steps` random batches of the rows. `weights` are left as they are."""
    rows = rng.integers(len(inputs), size=(steps, BATCH_ROWS))
    batches = [np.asarray(table, np.float32).take(rows, axis=0) for table in (inputs, targets)]
    return jax.device_get(_descend(loss, dict(weights), *batches))


@partial(jax.jit, static_argnums=0)
def _descend(loss: Loss, weights: Weights, inputs: Array, targets: Array) -> Weights:
    # The rate falls to zero. At a steady rate the last steps' jitter moves dozens of tasks.
    optimiser = optax.adam(optax.linear_schedule(LEARNING_RATE, 0, len(inputs)))

    def step(state: Any, batch: tuple[Array, Array]) -> tuple[Any, None]:
        weights, moments = state
        slope = jax.grad(lambda at: loss(dense(at, batch[0]), batch[1]))(weights)
        updates, moments = optimiser.update(slope, moments)
        return (optax.apply_updates(weights, updates), moments), None

    return jax.lax.scan(step, (weights, optimiser.init(weights)), (inputs, targets))[0][0]
