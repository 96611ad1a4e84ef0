import jax
import numpy as np
import optax
import pytest

from offramp.learning.initial import layered_weights
from offramp.learning.tuning import LEARNING_RATE, tune
from offramp.models.networks import dense


@pytest.mark.parametrize(
    ("widths", "heads", "classify"),
    [([12, 64, 64], 5, False), ([7, 64, 64], 3, True), ([70, 20, 45], 34, False)],
)
def test_the_compiled_steps_are_those_of_optax(widths, heads, classify):
    rng = np.random.default_rng(0)
    weights = layered_weights(widths, heads, rng)
    inputs = rng.normal(size=(30, widths[0])).repeat(rng.integers(1, 4, 30), axis=0).astype("f4")
    targets = rng.dirichlet(np.ones(heads), len(inputs)).astype("f4")
    batches = rng.integers(len(inputs), size=(20, 50))
    tuned = tune(weights, inputs, targets, batches, classify=classify)

    loss = optax.softmax_cross_entropy if classify else optax.squared_error
    slope = jax.jit(jax.grad(lambda at, rows, truth: loss(dense(at, rows), truth).mean()))
    adam = optax.adam(optax.linear_schedule(LEARNING_RATE, 0, len(batches)))
    moments = adam.init(weights)
    for rows in batches:
        updates, moments = adam.update(slope(weights, inputs[rows], targets[rows]), moments)
        weights = optax.apply_updates(weights, updates)
    for key, table in weights.items():
        assert tuned[key] == pytest.approx(np.asarray(table), abs=1e-5)
