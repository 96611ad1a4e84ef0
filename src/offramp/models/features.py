"""The features that the engine can give a predictor, and how they are read off an observation."""

import numpy as np

from offramp.arrays import Floats, Record, Records
from offramp.models.observation import Option

#: The first paper's twelve, with the deadline and the serving unit's own utilisation.
FEATURES = (
    "work_gi",
    "upload_kb",
    "download_kb",
    "deadline_s",
    "wlan_up_s",
    "wlan_down_s",
    "wan_up_s",
    "wan_down_s",
    "cell_up_s",
    "cell_down_s",
    "edge_utilisation_pct",
    "unit_utilisation_pct",
    "recent_tasks",
    "vehicles",
)
#: What a client knows of an option without any telemetry.
CLIENT = ("idle_delay_s", "own_delay_s", "own_missed_share", "own_in_flight", "own_recent_sends")
#: What a predictor is trained on, by the scenario's `observations`.
FEATURES_UNDER = {"broadcast": FEATURES, "client": FEATURES[:4] + CLIENT, "both": FEATURES + CLIENT}
#: All of those, and what else a model trained on a user's log may ask for.
OBSERVABLE = (*FEATURES, *CLIENT, "speed_mps", "distance_m", "coverage_left_s", "telemetry_age_s")


def observed(task: Record, option: Record) -> tuple[float, ...]:
    """One option's values of `OBSERVABLE`. Kernels cannot look a field up by its name."""
    return (
        task.work_gi,
        task.upload_kb,
        task.download_kb,
        task.deadline_s,
        option.wlan_up_s,
        option.wlan_down_s,
        task.wan_up_s,
        task.wan_down_s,
        task.cell_up_s,
        task.cell_down_s,
        task.edge_utilisation_pct,
        option.unit_utilisation_pct,
        option.recent_tasks,
        task.vehicles,
        option.idle_delay_s,
        option.own_delay_s,
        option.own_missed_share,
        option.own_in_flight,
        option.own_recent_sends,
        task.speed_mps,
        option.distance_m,
        option.coverage_left_s,
        task.telemetry_age_s,
    )


def observed_many(tasks: Records, options: Records, features: tuple[str, ...]) -> Floats:
    """(tasks, options, features) from `tasks` (n,) and `options` (n, options)."""
    tasks, options = np.asarray(tasks), np.asarray(options)
    values = np.empty((*options.shape, len(features)), np.float32)
    for index, name in enumerate(features):
        values[:, :, index] = options[name] if name in Option._fields else tasks[name][:, None]
    return values
