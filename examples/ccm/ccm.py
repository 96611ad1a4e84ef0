"""CCM_MADRL_MEC's devices and cost, and a rule for its master. Run this file to compare."""

from pathlib import Path

import numpy as np

import offramp
from offramp import Action, Fate

#: Each device's gain, and the most power and speed that it has.
GAIN_DB, MOST_DBM, MOST_GIPS = (
    np.random.default_rng(0).uniform((5, 1, 0.4), (14, 24, 1.5), (1000, 3)).T.copy()
)
MOST_W = 10 ** (MOST_DBM / 10 - 3)
STORAGE_KB = 409.6


def gain_db(path):
    return GAIN_DB[path.vehicle]


def cost(task):
    """Half each for energy and for latency, which stops at 1 s and counts twice when late."""
    delay_s = min(task.delay_s, 1.0) if task.fate <= Fate.LATE else 1.0
    return 0.5 * task.energy_j + 0.5 * (delay_s + max(delay_s - task.deadline_s, 0.0))


def admit(vehicle, upload_kb, work_gi, channels):
    """The tasks that save most time by offloading, while channels and storage last."""
    mbps = 4 * np.log2(1 + MOST_W[vehicle] * 10 ** (GAIN_DB[vehicle] / 10))
    saved_s = work_gi / MOST_GIPS[vehicle] - work_gi / 4 - upload_kb * 0.008 / mbps
    first = np.argsort(-saved_s)[:channels]
    admitted = np.zeros(len(vehicle), int)
    admitted[first] = (saved_s[first] > 0) & (upload_kb[first].cumsum() <= STORAGE_KB)
    return admitted


class Master(offramp.BatchedPolicy):
    """Admits up to `channels` tasks in each step. Every device works at its own limit."""

    sees_more = "every device's task"

    def __init__(self, channels=10):
        self.channels = channels

    def choose_many(self, tasks, options):
        admitted = admit(tasks.vehicle, tasks.upload_kb, tasks.work_gi, self.channels)
        return Action(admitted, power_w=MOST_W[tasks.vehicle], cpu_gips=MOST_GIPS[tasks.vehicle])


if __name__ == "__main__":
    policies = [Master(channels) for channels in (0, 4, 10)]
    print(offramp.compare(Path(__file__).with_name("scenario.toml"), policies, seeds=20).table())
