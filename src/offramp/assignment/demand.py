"""From where everyone is, or will be, to the tasks that they would send."""

import numpy as np

from offramp.arrays import Records
from offramp.assignment.delay import Cycle, DelayModel
from offramp.forecast.scene import Corridor, Scene
from offramp.scenario.crossing import CrossingRoad
from offramp.scenario.schema import Scenario
from offramp.workload.crowd import crowd_requests, pedestrians_near
from offramp.workload.requests import draw_applications

_PAVEMENT_M = 20.0  # how far a crossing's corridor reaches beyond each kerb
_GOLDEN = 0.6180339887  # its multiples fill [0, 1) as evenly as any


class DemandModel:
    """Knows the scenario's rule for tasks, but not each vehicle's draws, nor surges."""

    def __init__(self, scenario: Scenario, model: DelayModel, rng: np.random.Generator) -> None:
        self._scenario, self._model, self._rng = scenario, model, rng
        self._corridor, road = None, scenario.mobility
        if isinstance(road, CrossingRoad):
            x_m, y_m = road.length_m / 2, road.kerb_m + _PAVEMENT_M
            self._corridor = Corridor(x_m, -y_m, x_m, y_m, road.crossing_width_m)

    def scene(self, vehicles: Records, pedestrians: Records) -> Scene:
        """What a forecaster needs, from a snapshot's positions."""
        return Scene(vehicles, pedestrians, self._corridor, self._model.wrap_m)

    def cycle(self, scene: Scene) -> Cycle:
        """A likely cycle of tasks for the scene. It may hold none."""
        scenario, rule, rng = self._scenario, self._model.rule, self._rng
        vehicles = np.asarray(scene.vehicles)
        near = pedestrians_near(rule, vehicles, scene.pedestrians, scene.wrap_m)
        # Even steps, in order of crowding, make the total of tasks right to within about one.
        eagerness = np.empty(len(near))
        eagerness[np.argsort(near)] = (rng.random() + np.arange(len(near)) * _GOLDEN) % 1
        application = draw_applications(scenario, len(near), rng)
        senders, tasks = crowd_requests(
            scenario, rule, near, eagerness, application, scenario.load, rng
        )
        x_m, y_m = vehicles["x_m"][senders], vehicles["y_m"][senders]
        return self._model.cycle(x_m, y_m, tasks["upload_kb"], tasks["work_gi"])[0]
