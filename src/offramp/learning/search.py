"""Direct search on a noisy objective, by CMA-ES."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from offramp.arrays import Floats

#: The cost of each candidate in a generation. All of them should meet the same random numbers.
Objective = Callable[[int, Sequence[Floats]], Sequence[float]]

POPULATION = 24


def search(
    objective: Objective,
    size: int,
    step: float,
    generations: Iterable[int],
    rng: np.random.Generator,
) -> Floats:
    """A point of `size` numbers with a low cost, looked for from 0 with steps of about `step`."""
    import cma  # slow to import, and only training needs it

    options = {
        "popsize": POPULATION,
        "CMA_diagonal": True,  # a full covariance takes more generations to learn than there are
        "CMA_mirrors": 0,
        "randn": lambda *shape: rng.standard_normal(shape),
        "seed": np.nan,  # leaves NumPy's global generator alone
        "verbose": -9,
    }
    strategy = cma.CMAEvolutionStrategy(np.zeros(size), step, options)
    means = [np.zeros(size)]
    for generation in generations:
        candidates = strategy.ask()
        strategy.tell(candidates, list(objective(generation, candidates)))
        means.append(np.array(strategy.mean))
    # Noise makes the mean wander round the best point, so its last stretch is averaged.
    return np.mean(means[-max(len(means) // 6, 1) :], axis=0)
