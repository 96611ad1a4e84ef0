"""Which link or server each missed task is put down to.

An outcome says how a task ended and what its delay was made of, but not where. So the blame goes to
the link or server on its plan that was down, or else the busiest of that kind at the time.
"""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from offramp.arrays import Records
from offramp.models.observation import Fate, Outcome
from offramp.models.topology import Amount, Scope, Select, Step, Topology, When
from offramp.study.utilisation import BINS, Utilisation

#: A measured link, whose utilisation is unknown, ranks as one that is this busy.
_UNKNOWN_BUSY = 0.5


def bottlenecks(
    misses: Records, topology: Topology, utilisation: Utilisation, *, divided: bool
) -> tuple[list[dict[str, Any]], Counter[int]]:
    """The culprits by their share of `misses`, the worst first; and how many each row has.

    `how` is down, refused, queue or, for a route that is too slow with no wait at all, slow. If
    tasks are `divided`, some part of any may have been on the vehicle's own processor.
    """
    busy, down = utilisation.busy, utilisation.down
    own = [step for step in topology.steps if divided and step.select == Select.OWN]
    blamed: dict[tuple[str, str], list[tuple[int, float]]] = defaultdict(list)
    for task in map(Outcome._make, misses.tolist()):
        if task.fate == Fate.LATE and _unhindered_s(task) > task.deadline_s:
            blamed[topology.route_names[task.route], "slow"].append((-1, np.nan))
        elif steps := _suspects(task, topology, own):
            rows = [
                utilisation.medium(step.row + max(task.unit, 0) * step.stride) for step in steps
            ]
            first, last = (
                min(int(s / utilisation.bin_s), BINS - 1) for s in (task.time_s, task.heard_s)
            )
            out = [r for r in rows if task.fate != Fate.LATE and down[r, first : last + 1].any()]
            row = (out or rows)[
                int(np.nan_to_num(busy[out or rows, first], nan=_UNKNOWN_BUSY).argmax())
            ]
            how = "down" if out else "refused" if task.fate in _REFUSALS else "queue"
            blamed[utilisation.places[row].resource, how].append((row, busy[row, first]))

    culprits = []
    for (name, how), found in sorted(blamed.items(), key=lambda item: -len(item[1])):
        row, most = Counter(row for row, _ in found).most_common(1)[0]
        busy_pct = 100 * float(np.mean([share for _, share in found]))
        # Of one that there are many of on the road, the row is not that which the task met.
        kind = topology.resources[name] if how in ("queue", "refused") else None
        told = kind and kind.scope in (Scope.ONE, Scope.UNIT) and not kind.is_private
        culprits.append(
            {
                "name": name,
                "how": how,
                "share_pct": 100 * len(found) / len(misses),
                "busy_pct": busy_pct if told and not np.isnan(busy_pct) else None,
                "site": None if how == "slow" else utilisation.places[row].site,
                "site_share_pct": 100 * most / len(found),
            }
        )
    return culprits, Counter(row for found in blamed.values() for row, _ in found)


_REFUSALS = (Fate.NETWORK, Fate.CAPACITY)


def _unhindered_s(task: Outcome) -> float:
    return task.transmission_s + task.propagation_s + task.computation_s


def _suspects(task: Outcome, topology: Topology, own: list[Step]) -> list[Step]:
    """The steps that can have caused its fate. None can, if it lost coverage or was declined."""
    if task.option < 0 or task.fate not in (Fate.LATE, Fate.DEADLINE, *_REFUSALS):
        return []
    offer = topology.numbered_offers[task.option]
    plan = topology.steps[offer.first_step : offer.end_step]
    steps = [step for step in (*plan, *own) if step.when == When.ALWAYS or step.expected]
    at_server = task.fate == Fate.CAPACITY
    if task.fate == Fate.LATE:
        at_server = task.computation_wait_s > task.transmission_wait_s
    elif task.fate == Fate.DEADLINE:  # its time at a server that it never left is in no part
        on_links_s = task.transmission_s + task.transmission_wait_s + task.propagation_s
        at_server = 2 * on_links_s < task.heard_s - task.time_s
    return [step for step in steps if (step.amount == Amount.WORK) == at_server]
