"""Gradient descent with early stopping, for every two-headed network."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from offramp.arrays import Ints
from offramp.learning.preparation import Examples
from offramp.learning.settings import Descent
from offramp.messages.progress import track
from offramp.models.networks import Array, Weights

Network = Callable[[Weights, Array], Array]

#: A check counts as progress only if it lowers the validation loss by this share.
_WORTHWHILE = 0.001
#: Success decides when to stop, mostly: the delay's loss swings with a few long delays.
_DELAY_WEIGHT_IN_CHECKS = 0.25
_WARM_UP_STEPS = 20
#: The default numbers of validation rows are multiples of this, so none of that is padding.
_ROWS_AT_ONCE = 1280
#: With fewer weights than this, a step takes less time than handing it to a GPU does.
_FEWEST_FOR_A_GPU = 100_000


class Objective(NamedTuple):
    """Cross-entropy of success, plus squared error of delay over the tasks that finished."""

    log_odds_scale: float
    log_odds_shift: float

    def loss(self, scores: Array, rows: Examples, delay_weight: float = 1) -> Array:
        xp = scores.__array_namespace__()
        log_odds = scores[:, 0] * self.log_odds_scale + self.log_odds_shift
        cross_entropy = xp.mean(xp.logaddexp(0, log_odds) - rows.success * log_odds)
        finished = ~xp.isnan(rows.delay)
        errors = xp.where(finished, scores[:, 1] - xp.nan_to_num(rows.delay), 0)
        # Huber's loss: past one deviation it grows linearly, or one outage would decide the fit.
        squares = xp.where(xp.abs(errors) < 1, errors**2, 2 * xp.abs(errors) - 1)
        squared_error = xp.sum(squares) / xp.maximum(finished.sum(), 1)
        # Each is a share of what guessing the average would lose, so neither drowns the other.
        rate = 1 / (1 + xp.exp(-self.log_odds_shift))
        entropy = xp.logaddexp(0, self.log_odds_shift) - rate * self.log_odds_shift
        return cross_entropy / xp.maximum(entropy, 0.01) + delay_weight * squared_error


def descend(
    network: Network,
    weights: Weights,
    objective: Objective,
    training: Examples,
    validation: Examples,
    settings: Descent,
    random: np.random.Generator,
    doing: str,
) -> tuple[Weights, list[float]]:
    """The weights that did best on the validation rows, and the loss there at each check.

    What is checked, and kept, is a moving average of the weights, which is steadier than they are.
    """
    shape = (settings.steps_per_check, settings.batch_rows)
    checked = random.permutation(len(validation.success))[: settings.validation_rows]
    validation = _take(validation, checked)
    draws = _shuffled(len(training.success), shape[0] * shape[1], random)
    state = _start(settings, placed(weights))
    best, curve, least_loss, waited = weights, [], np.inf, 0
    for _ in track(range(settings.max_checks), doing):
        batches = _take(training, next(draws).reshape(shape))
        state, averaged = _train(network, settings, objective, state, batches)
        found = scores(network, averaged, validation.inputs)
        curve.append(loss := float(objective.loss(found, validation, _DELAY_WEIGHT_IN_CHECKS)))
        waited = 0 if loss < least_loss * (1 - _WORTHWHILE) else waited + 1
        if loss < least_loss:
            best, least_loss = averaged, loss
        if waited >= settings.patience:
            break
    return {name: np.array(tensor) for name, tensor in best.items()}, curve


def scores(network: Network, weights: Weights, inputs: Array) -> Array:
    """Each number of rows would compile anew, so they are padded to whole chunks."""
    padded = np.pad(inputs, ((0, -len(inputs) % _ROWS_AT_ONCE), (0, 0)))
    chunks = padded.reshape(-1, _ROWS_AT_ONCE, inputs.shape[1])
    found = [_forward(network, weights, chunk) for chunk in chunks]
    return np.concatenate(jax.device_get(found))[: len(inputs)]


def placed(weights: Weights) -> Weights:
    """On the device that suits their number."""
    large = sum(tensor.size for tensor in weights.values()) >= _FEWEST_FOR_A_GPU
    return jax.device_put(weights, jax.devices(None if large else "cpu")[0])


def _optimiser(settings: Descent) -> Any:
    """Adam moves every weight by about the same step, which suits only the matrices' small ones."""
    rate = optax.linear_schedule(0, settings.learning_rate, _WARM_UP_STEPS)
    return optax.chain(
        optax.adamw(rate, b2=0.99, weight_decay=settings.weight_decay),
        optax.masked(optax.scale(settings.boost), partial(jax.tree.map, lambda w: w.ndim != 2)),
    )


@partial(jax.jit, static_argnums=0)
def _forward(network: Network, weights: Weights, inputs: Array) -> Array:
    return network(weights, inputs)


@partial(jax.jit, static_argnums=0)
def _start(settings: Descent, weights: Weights) -> Any:
    return weights, weights, _optimiser(settings).init(weights)


@partial(jax.jit, static_argnums=(0, 1), donate_argnums=3)
def _train(
    network: Network, settings: Descent, objective: Objective, state: Any, batches: Examples
) -> Any:
    """One step for each batch. No shape depends on the history, so this compiles once."""
    optimiser = _optimiser(settings)
    recency = min(1, 3 / settings.steps_per_check)

    def step(state: Any, batch: Examples) -> tuple[Any, None]:
        weights, averaged, moments = state
        slope = jax.grad(lambda at: objective.loss(network(at, batch.inputs), batch))(weights)
        updates, moments = optimiser.update(slope, moments, weights)
        weights = optax.apply_updates(weights, updates)
        return (weights, optax.incremental_update(weights, averaged, recency), moments), None

    state = jax.lax.scan(step, state, batches)[0]
    return state, state[1]  # a copy, which outlives the state's use in the next call


def _take(rows: Examples, which: Ints) -> Examples:
    return Examples(*(column[which] for column in rows))


def _shuffled(rows: int, count: int, random: np.random.Generator) -> Iterator[Ints]:
    """`count` row numbers at a time, with every row once before any comes again."""
    waiting = np.empty(0, int)
    while True:
        epochs = -(-(count - len(waiting)) // rows)
        waiting = np.concatenate([waiting, *(random.permutation(rows) for _ in range(epochs))])
        yield waiting[:count]
        waiting = waiting[count:]
