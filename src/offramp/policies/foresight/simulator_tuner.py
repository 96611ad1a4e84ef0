"""Tuning a deployed foresight: make the scenario as slow as the road proved, and search there.

Its weights were searched for the fleet's sake and are no calibrated predictions, so fitting them
to one client's outcomes makes it worse. Only the simulator can say what a change does to everyone.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from offramp.arrays.streams import FIRST_TRAINING_SEED
from offramp.engine.wiring import layout_of
from offramp.messages.errors import InputError
from offramp.models.file import ModelFile
from offramp.models.foresight import KIND, Network
from offramp.models.layout import Layout
from offramp.models.routes import link_key
from offramp.models.topology import Amount, Topology, When
from offramp.policies.foresight.search import batches_for, effort, improve, score
from offramp.policies.foresight.tuning import TOLERANCE, TRIALS
from offramp.policies.objectives import function_of
from offramp.policies.rollouts import cut_episodes
from offramp.runtime.decision import Decision
from offramp.scenario.loader import ScenarioLike, load_scenario

#: A route is judged by its quickest results, which met no queue, once it has this many in all.
FEWEST_RESULTS, QUICKEST = 40, 0.1
_SURE_UPLOAD = (Amount.INPUT, When.ALWAYS)


class SimulatorTuner:
    """A `tuner` for a runtime `Client`, given the scenario that its foresight was trained on.

    It does nothing until a route's delay has moved. A tuning then simulates `budget_tasks`.
    """

    def __init__(self, scenario: ScenarioLike, budget_tasks: int = 6_000_000) -> None:
        self._scenario, self._budget_tasks = load_scenario(scenario), budget_tasks
        self._rng = np.random.default_rng(FIRST_TRAINING_SEED)

    def __call__(self, model: ModelFile, decisions: Sequence[Decision]) -> ModelFile | None:
        if model.kind != KIND:
            raise InputError(f"This tunes foresight. For {model.kind}, leave the tuner out.")
        layout = Layout.from_json(model.metadata["layout"])
        if list(layout.routes) != self._scenario.option_routes:
            raise InputError(f"The model was not trained on the options of {self._scenario.name}.")
        if layout.observations != self._scenario.observations:
            raise InputError(
                f'The model needs a scenario with observations "{layout.observations}".'
            )
        fit, function = layout.objective.fit, function_of(self._scenario)
        if (fit and fit.function) != function or not (
            fit or layout.objective == self._scenario.weights
        ):
            raise InputError(
                f"The model was not trained for the objective of {self._scenario.name}."
            )
        own = [one for one in decisions if one.model is model]
        if not (found_s := _propagation_s(layout.topology, own)):
            return None
        believed_s = {
            one.link: one.propagation_s for one in layout.topology.resources.values() if one.link
        }
        settings = {
            f"{link_key(name)}.propagation_s": s for name, s in (believed_s | found_s).items()
        }
        world = load_scenario(self._scenario, settings)

        seed = FIRST_TRAINING_SEED + int(self._rng.integers(2**31))
        samples, trials = (cut_episodes(world, seed + turn, TRIALS) for turn in range(2))
        old, batches = (
            Network.from_model(model),
            batches_for(self._budget_tasks, effort(samples[0])),
        )
        new, _ = improve(old, cycle(samples).__next__, batches, [world], self._rng)
        best = (old, new)[score([old, new], trials).mean(axis=1).argmin()]
        tuned = replace(layout_of(world), objective=layout.objective)
        return best.to_model({**model.metadata, "layout": tuned.to_json()})


def _propagation_s(topology: Topology, decisions: Sequence[Decision]) -> dict[str, float]:
    """By link, where a route's delay has moved beyond doubt. Its last link up takes the blame."""
    ways_up = {
        route: [topology.resources[s.resource] for s in plan if (s.amount, s.when) == _SURE_UPLOAD]
        for route, plan in topology.plans.items()
    }
    found_s: dict[str, float] = {}
    # Shorter routes come first, since a longer one may cross their links too.
    for route, links in sorted(ways_up.items(), key=lambda pair: len(pair[1])):
        finished = [one for one in decisions if one.route == route and one.delay_s >= 0]
        if links and len(finished) >= FEWEST_RESULTS:
            idle_s = np.array([one.options[one.index].idle_delay_s for one in finished])
            beyond_s = np.nanquantile([one.delay_s for one in finished] - idle_s, QUICKEST)
            if abs(beyond_s) > TOLERANCE * np.nanmedian(idle_s):
                *before, last = links
                explained_s = sum(
                    found_s[n.link] - n.propagation_s for n in before if n.link in found_s
                )
                found_s[last.link] = max(
                    last.propagation_s + float(beyond_s) / 2 - explained_s, 0.0
                )
    return found_s
