"""The update of proximal policy optimisation (Schulman et al., 2017), with its actor and critic."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from offramp.arrays import Floats, Ints
from offramp.learning.settings import Ppo
from offramp.models.networks import Array, Weights

_CRITIC_WIDTH = 64
#: An input is divided by its deviation, or by this if that is less.
_LEAST_DEVIATION = 0.2
#: The deviation with which a quantity is first explored, as a share of its range.
_FIRST_SPREAD = 0.25
_MASKED_LOGIT, _LONGEST_GRADIENT = -1e9, 0.5


class Samples(NamedTuple):
    """Decisions, and what came of them."""

    observations: Array
    masks: Array
    worlds: Array  # the number of each one's scenario, which only the critic is told
    options: Array
    places: Array  # (samples, quantities) as drawn, before they were clipped to 0 and 1
    log_chances: Array  # of those, when they were drawn
    advantages: Array
    returns: Array


class _Fixed(NamedTuple):
    routes: Array  # each option's row of `route.bias`
    shifts: tuple[Array, Array]  # of a task's fields, and of an option's
    scales: tuple[Array, Array]


class Learner:
    """`fields` are samples of a task's and of an option's, and `places` start the quantities.

    `sizes` are the number of scenarios and the actor's width.
    """

    def __init__(
        self,
        settings: Ppo,
        fields: tuple[Floats, Floats],
        routes: Ints,
        places: Floats,
        sizes: tuple[int, int],
        rng: np.random.Generator,
    ) -> None:
        (worlds, width), (of_task, of_option) = sizes, (one.shape[1] for one in fields)

        def drawn(rows: int, columns: int, gain: float = 1) -> Floats:
            return gain * rng.normal(0, (2 / rows) ** 0.5, (rows, columns))

        first = drawn(of_task + of_option, width)
        weights = {
            "task.weight": first[:of_task],
            "option.weight": first[of_task:],
            "route.bias": rng.normal(0, 0.5, (routes.max() + 1, width)),
            "hidden.weight": drawn(width, width),
            "hidden.bias": np.zeros(width),
            "head.weight": drawn(width, 1 + len(places), 0.01),
            "head.bias": np.r_[0, places],
            "log_spreads": np.full(len(places), np.log(_FIRST_SPREAD)),
            "critic0.weight": drawn(of_task + len(routes) * of_option, _CRITIC_WIDTH),
            "critic0.bias": np.zeros((worlds, _CRITIC_WIDTH)),
            "critic1.weight": drawn(_CRITIC_WIDTH, width),
            "critic1.bias": np.zeros(width),
            "critic2.weight": drawn(width, 1, 0.1),
            "critic2.bias": np.zeros(worlds),
        }
        shifts = tuple(one.mean(axis=0) for one in fields)
        scales = tuple(1 / one.std(axis=0).clip(_LEAST_DEVIATION) for one in fields)
        fixed = _Fixed(routes, shifts, scales)
        self._weights, self._fixed = jax.device_put((weights, fixed), jax.devices("cpu")[0])
        self._settings, self._moments = settings, _optimiser().init(self._weights)

    def actor(self) -> dict[str, Floats]:
        """Its weights for observations as they come."""
        return jax.device_get(_actor(self._weights, self._fixed))

    def values(self, observations: Floats, worlds: Ints) -> Floats:
        return np.asarray(_values(self._weights, self._fixed, observations, worlds))

    def improve(self, batches: Samples, left: float) -> None:
        """A step for each batch. The learning rate and entropy bonus fall with what is `left`."""
        self._weights, self._moments = _improve(
            self._settings, self._weights, self._moments, self._fixed, batches, left
        )


def outputs(actor: Weights, routes: Ints, observations: Array) -> Array:
    """(samples, options, a logit and each quantity's place)."""
    of_task, count = len(actor["task.weight"]), len(observations)
    options = observations[:, of_task:].reshape(count * len(routes), -1) @ actor["option.weight"]
    task = observations[:, :of_task] @ actor["task.weight"]
    first = options.reshape(count, len(routes), -1) + task[:, None] + actor["route.bias"][routes]
    hidden = jax.nn.relu(first).reshape(options.shape) @ actor["hidden.weight"]
    heads = jax.nn.relu(hidden + actor["hidden.bias"]) @ actor["head.weight"] + actor["head.bias"]
    return heads.reshape(count, len(routes), -1)


@jax.jit
def _actor(weights: Weights, fixed: _Fixed) -> dict[str, Array]:
    """With the inputs' standardisation folded into the first layer."""
    actor = {name: tensor for name, tensor in weights.items() if not name.startswith("critic")}
    for name, shift, scale in zip(("task", "option"), fixed.shifts, fixed.scales, strict=True):
        actor[f"{name}.weight"] *= scale[:, None]
        actor["route.bias"] -= shift @ actor[f"{name}.weight"]
    return actor


@jax.jit
def _values(weights: Weights, fixed: _Fixed, observations: Array, worlds: Array) -> Array:
    shift, scale = (
        jnp.concatenate([task, jnp.tile(option, len(fixed.routes))])
        for task, option in (fixed.shifts, fixed.scales)
    )
    world = jax.nn.one_hot(worlds, len(weights["critic2.bias"]))
    first = weights["critic0.weight"] * scale[:, None]
    signal = jax.nn.relu(observations @ first + world @ (weights["critic0.bias"] - shift @ first))
    signal = jax.nn.relu(signal @ weights["critic1.weight"] + weights["critic1.bias"])
    return (signal @ weights["critic2.weight"])[:, 0] + world @ weights["critic2.bias"]


def _loss(weights: Weights, settings: Ppo, fixed: _Fixed, batch: Samples, left: Array) -> Array:
    heads = outputs(_actor(weights, fixed), fixed.routes, batch.observations)
    logs = jax.nn.log_softmax(jnp.where(batch.masks, heads[..., 0], _MASKED_LOGIT))
    taken = jax.nn.one_hot(batch.options, len(fixed.routes))
    means, log_spreads = (heads[..., 1:] * taken[..., None]).sum(axis=1), weights["log_spreads"]
    errors = (batch.places - means) * jnp.exp(-log_spreads)
    log_chances = (logs * taken).sum(axis=1) - (errors**2 / 2 + log_spreads).sum(axis=1)
    ratios = jnp.exp((log_chances - batch.log_chances).clip(max=10))
    clipped = ratios.clip(1 - settings.clip, 1 + settings.clip)
    gain = jnp.minimum(ratios * batch.advantages, clipped * batch.advantages).mean()
    entropy = -(jnp.exp(logs) * logs).sum(axis=1).mean()
    # Beyond its range a mean would have no gradient to bring it back.
    astray = ((means - means.clip(0, 1)) ** 2).sum(axis=1).mean()
    values = _values(weights, fixed, batch.observations, batch.worlds)
    error = ((values - batch.returns) ** 2).mean() / 2
    return error + 0.1 * astray - gain - settings.entropy * left * entropy


def _optimiser() -> Any:
    return optax.chain(optax.clip_by_global_norm(_LONGEST_GRADIENT), optax.scale_by_adam(b2=0.99))


@partial(jax.jit, static_argnums=0)
def _improve(
    settings: Ppo, weights: Weights, moments: Any, fixed: _Fixed, batches: Samples, left: Array
) -> Any:
    def step(state: Any, batch: Samples) -> tuple[Any, None]:
        weights, moments = state
        slope = jax.grad(_loss)(weights, settings, fixed, batch, left)
        updates, moments = _optimiser().update(slope, moments)
        updates = optax.tree.scale(-settings.learning_rate * left, updates)
        return (optax.apply_updates(weights, updates), moments), None

    return jax.lax.scan(step, (weights, moments), batches)[0]
