"""QECO's quality of experience (QoE), and a rule that goes by it. Run this file to compare."""

import math
from pathlib import Path

import offramp
from offramp import Fate, Route

SLOT_S = 0.1
#: A device with more charge left cares more for delay, and less for energy.
CHARGES = (0.25, 0.5, 0.75)


def energy(task, local, busy_s):
    """On the scale of the authors' code, which is not the joules of `energy_j`."""
    slots = busy_s / SLOT_S
    if not local:
        return math.ceil(slots - 1e-6) * 1.4 * 2.3
    gigacycles_per_mbit = task.work_gi / (task.upload_kb * 0.008)
    mbit_per_slot, whole = 0.26 / gigacycles_per_mbit, math.floor(slots + 1e-6)
    return (whole + (slots - whole) / gigacycles_per_mbit) * mbit_per_slot**2


def quality(task, on_time, delay_s, spent):
    charge, slots = CHARGES[task.vehicle % 3], (delay_s if on_time else task.deadline_s) / SLOT_S
    return 40 * on_time - 2 * charge * slots - (1 - charge) * spent


def qoe(task):
    local = task.route == Route.LOCAL
    spent = energy(task, local, task.computation_s if local else task.transmission_s)
    return quality(task, task.fate == Fate.ON_TIME, task.delay_s, spent)


def cost(task):
    return -qoe(task)


class BestQoe(offramp.Policy):
    """The option whose estimated QoE is highest. Ties are drawn, so devices do not herd."""

    def choose(self, task, options):
        scores = []
        for option in options:
            local = option.route == Route.LOCAL
            busy_s = task.work_gi / 2.6 if local else task.upload_kb * 0.008 / 14
            on_time = option.delay_s <= task.deadline_s + 1e-9
            scores.append(quality(task, on_time, option.delay_s, energy(task, local, busy_s)))
        best = [index for index, score in enumerate(scores) if score == max(scores)]
        return best[int(task.draw * len(best))]


if __name__ == "__main__":
    scenario = Path(__file__).with_name("scenario.toml")
    study = offramp.compare(scenario, [BestQoe(), "random", "local"], seeds=20, rank_by="qoe")
    print(study.table())
