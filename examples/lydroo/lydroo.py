"""LyDROO's channel and measures, and a drift-plus-penalty rule. Run this file to compare."""

import math
from pathlib import Path

import numpy as np

import offramp
from offramp import Action, Fate

WIDTH_MHZ, MOST_W, MOST_MBPS, BUDGET_W = 2 / 1.1, 0.1, 3.0, 0.08
#: Computing r Mbit in a frame takes r / 10 GIPS, and this times r³ joules.
KAPPA = 0.01


def gain_db(path):
    return 10 * math.log10(3 * (3e8 / (4 * math.pi * 915e6 * path.distance_m)) ** 3)


def weighted_mbit(task):
    return (1.5 - task.vehicle % 2 / 2) * task.upload_kb * 0.008 * (task.fate == Fate.ON_TIME)


def cost(task):
    return -weighted_mbit(task)


def queue_mbit(task):
    return (task.upload_kb + task.backlog_kb) * 0.008


def plan(queue, snr_per_w, price, v):
    """Who uploads, each device's Mbit and its watts, to maximise worth × Mbit − price × watts."""
    worth, per_price = queue + v * (1.5 - np.arange(len(queue)) % 2 / 2), 1 / (price + 1e-12)
    computed = np.minimum(np.sqrt(worth * per_price / (3 * KAPPA)), queue.clip(max=MOST_MBPS))
    emptying_w = np.expm1(queue.clip(max=100) / WIDTH_MHZ * math.log(2)) / snr_per_w
    water_filling_w = worth * per_price * WIDTH_MHZ / math.log(2) - 1 / snr_per_w
    sending_w = np.minimum(water_filling_w, emptying_w).clip(1e-6, MOST_W)
    sent = np.minimum(WIDTH_MHZ * np.log2(1 + snr_per_w * sending_w), queue)
    computing_w = KAPPA * computed**3
    gains = worth * (sent - computed) - price * (sending_w - computing_w)
    uploads = (np.arange(len(queue)) == gains.argmax()) & (gains > 0)
    return uploads, np.where(uploads, sent, computed), np.where(uploads, sending_w, computing_w)


class OneUploader(offramp.BatchedPolicy):
    """In each frame, the device that gains most by it has the whole band. The others compute."""

    sees_more = "every device's queue and channel"

    def __init__(self, v=20):
        self.v = v

    def start(self, scenario, rng):
        self.debts_j = np.zeros(scenario.vehicles)  # the virtual queues of the power budget

    def choose_many(self, tasks, options):
        queue = tasks.upload_kb * 0.008
        snr_per_w = (2 ** (options.wlan_up_mbps[:, 1] / WIDTH_MHZ) - 1) / MOST_W
        uploads, mbit, watts = plan(queue, snr_per_w + 1e-9, 1e4 * self.debts_j, self.v)
        self.debts_j = (self.debts_j + watts - BUDGET_W).clip(0)
        return Action(
            uploads.astype(int),
            backlog_share=mbit / queue,
            cpu_gips=(mbit / 10).clip(1e-6, 0.3),
            power_w=watts.clip(1e-6, MOST_W),
        )


if __name__ == "__main__":
    arrivals = {"applications.data.upload_kb.exponential": [250, 312.5, 375]}
    study = offramp.compare(
        Path(__file__).with_name("scenario.toml"), [OneUploader()], vary=arrivals
    )
    for point, row in zip(study.points, study.results, strict=True):
        print(point, {key: round(row[key], 3) for key in ("rate_mbps", "queue_mbit", "energy_j")})
