"""Tuning a deployed foresight: make the scenario as slow as the road proved, and search there.

Its weights were searched for the fleet's sake and are no calibrated predictions, so fitting them
to one client's outcomes makes it worse. Only the simulator can say what a change does to everyone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from offramp.engine.layout import layout_of
from offramp.errors import InputError
from offramp.models.file import ModelFile
from offramp.models.foresight import KIND, Network
from offramp.models.layout import Layout
from offramp.policies.foresight.episodes import cut_episodes
from offramp.policies.foresight.improving import generations_for, improve, score
from offramp.policies.foresight.tuning import STEP, TOLERANCE, TRIALS
from offramp.runtime.decision import Decision
from offramp.scenario.loading import ScenarioLike, load_scenario
from offramp.streams import FIRST_TRAINING_SEED

#: A route is judged by its quickest results, which met no queue, once it has this many in all.
FEWEST_RESULTS, QUICKEST = 40, 0.1
#: The link that takes the blame for each route's extra delay.
_OWN_LINK = {"edge": "wlan", "cloud-rsu": "wan", "cloud-cell": "cell"}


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
        if list(layout.routes) != layout_of(self._scenario)["routes"]:
            raise InputError(f"The model was not trained on the options of {self._scenario.name}.")
        if layout.observations != self._scenario.observations:
            raise InputError(
                f'The model needs a scenario with observations "{layout.observations}".'
            )
        extra_s = _extra_delays_s([one for one in decisions if one.model is model])
        believed_s = {name: link.propagation_s for name, link in layout.links.items()}
        if (found_s := _propagation_s(believed_s, extra_s)) == believed_s:
            return None
        settings = {f"links.{name}.propagation_s": time_s for name, time_s in found_s.items()}
        world = load_scenario(self._scenario, settings)

        seed = FIRST_TRAINING_SEED + int(self._rng.integers(2**31))
        lessons, trials = (cut_episodes(world, seed + turn, TRIALS) for turn in range(2))
        generations = generations_for(self._budget_tasks, len(lessons[0].requests), fewest=1)
        old, steps = Network.from_model(model), range(generations)
        new, _ = improve(old, lambda n: [lessons[n % TRIALS]], steps, [world], STEP, self._rng)
        best = (old, new)[score([old, new], trials).mean(axis=1).argmin()]
        metadata = {**model.metadata, "layout": layout_of(world)}
        return replace(model, tensors=best.tensors(), metadata=metadata)


def _extra_delays_s(decisions: Sequence[Decision]) -> dict[str, float]:
    """By route, how much longer than its idle delay a task takes, where that is beyond doubt."""
    extra_s = {}
    for route in _OWN_LINK:
        finished = [one for one in decisions if one.route == route and one.delay_s >= 0]
        if len(finished) >= FEWEST_RESULTS:
            idle_s = np.array([one.options[one.index].idle_delay_s for one in finished])
            beyond_s = np.nanquantile([one.delay_s for one in finished] - idle_s, QUICKEST)
            if abs(beyond_s) > TOLERANCE * np.nanmedian(idle_s):
                extra_s[route] = float(beyond_s)
    return extra_s


def _propagation_s(
    believed_s: Mapping[str, float], extra_s: Mapping[str, float]
) -> dict[str, float]:
    found_s = dict(believed_s)
    for route, link in _OWN_LINK.items():
        if route in extra_s:
            # The way to the cloud through a unit crosses the radio too, which is already settled.
            explained_s = found_s["wlan"] - believed_s["wlan"] if route == "cloud-rsu" else 0.0
            found_s[link] = max(believed_s[link] + extra_s[route] / 2 - explained_s, 0.0)
    return found_s
