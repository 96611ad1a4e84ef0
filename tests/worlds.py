"""Small scenarios, and ways to see every outcome of a run."""

import numpy as np
import polars as pl

from offramp import Policy
from offramp.arrays import records
from offramp.engine.replication import Replication
from offramp.engine.state import ROOM
from offramp.formats.drives import DriveOptions, read_drives
from offramp.formats.recordings import write_recording
from offramp.policies.driver import simulate
from offramp.policies.rules import Random
from offramp.radio.calibration import fit_recording
from offramp.scenario.loader import load_scenario, validate_scenario
from offramp.workload.requests import BLOCK_S, QUANTITIES, REQUEST

#: Round numbers for working by hand. A request of 100 kB takes 0.1 s on the radio.
PLAIN = {
    "name": "plain",
    "vehicles": 1,
    "duration_s": 20,
    "options": ["edge", "cloud-rsu", "cloud-cell", "local"],
    "mobility": {"kind": "ring", "segment_m": 1000, "speeds_kmh": [36]},
    "applications": {
        "only": {
            "share_pct": 100,
            "interval_s": 1,
            "upload_kb": 100,
            "download_kb": 50,
            "work_gi": 1,
            "deadline_s": 2,
        }
    },
    "edge": {"servers": 1, "cores": 1, "core_gips": 1},
    "cloud": {"servers": 1, "cores": 1, "core_gips": 10},
    "onboard": {"core_gips": 0.8},
    "links": {
        "wlan": {"bandwidth_mbps": 8},
        "backhaul": {"bandwidth_mbps": 80, "propagation_s": 0.01},
        "wan": {"bandwidth_mbps": 16, "propagation_s": 0.1},
        "cell": {"bandwidth_mbps": 4, "propagation_s": 0.2},
    },
    "rsus": {"range_m": 500},
}


def plain(**settings):
    """The plain world. Write a dotted key with two underscores, and `app` for the application."""
    dotted = {
        key.replace("__", ".").replace("app.", "applications.only."): value
        for key, value in settings.items()
    }
    return load_scenario(validate_scenario(PLAIN, "plain"), dotted)


def on_trace(folder, paths, sites, **settings):
    """The plain world on a trace. `paths` maps ids to {second: x or (x, y)}; `sites` are x, too."""
    lines = ["<fcd-export>"]
    for second in range(1 + max(max(path) for path in paths.values())):
        lines.append(f'<timestep time="{second}">')
        for name, path in paths.items():
            if second in path:
                x, y = path[second] if isinstance(path[second], tuple) else (path[second], 0)
                lines.append(f'<vehicle id="{name}" x="{x}" y="{y}"/>')
        lines.append("</timestep>")
    (folder / "trace.xml").write_text("\n".join([*lines, "</fcd-export>"]))
    defaults = {
        "vehicles": None,
        "mobility": {"kind": "trace", "file": folder / "trace.xml"},
        "rsus__sites": [{"id": f"u{n}", "x_m": x, "y_m": 0} for n, x in enumerate(sites)],
        "rsus__range_m": 100,
        "duration_s": max(max(path) for path in paths.values()),
    }
    return plain(**defaults | settings)


def small_ring(**settings):
    """A tenth of ring-congested for 40 s, about as congested."""
    tenth = {
        "vehicles": 180,
        "duration_s": 40,
        "warmup_s": 20,
        "mobility.speeds_kmh": [60, 40, 20, 60],
        "cloud.servers": 2,
        "links.wan.bandwidth_mbps": 5,
        "links.cell.bandwidth_mbps": 2,
    }
    return load_scenario(
        "ring-congested", tenth | {key.replace("__", "."): v for key, v in settings.items()}
    )


def measured(folder, name="link", **columns):
    """The channel that a drive log with these columns gives."""
    log, file = folder / f"{name}.csv", folder / f"{name}.parquet"
    pl.DataFrame(columns).write_csv(log)
    write_recording(fit_recording(read_drives([log], DriveOptions()), name), file)
    return {"kind": "measured", "file": file}


class Listening(Random):
    """Chooses as `random` does. Since it hears outcomes, no task ends early."""

    def hear(self, outcome):
        pass


class Script:
    """A workload of tasks at given times, each nominal unless told otherwise."""

    def __init__(self, scenario, times_s, **columns):
        kind = next(iter(scenario.applications.values()))
        nominal = {key: getattr(kind, key) for key in QUANTITIES}
        self.requests = records(len(times_s), REQUEST, time_s=times_s, **nominal | columns)

    def block(self, number):
        return self.requests[self.requests.time_s // BLOCK_S == number]


def outcomes_of(scenario, policy, seed=0, *, at=None, room=ROOM, layout=None, **columns):
    """Every outcome of a run, in order of creation. `at` scripts the tasks' times."""
    batches, workload = [], None if at is None else Script(scenario, at, **columns)
    replication = Replication(scenario, seed, workload=workload, layout=layout, room=room)
    simulate(replication, policy, lambda batch: batches.append(batch.copy()))
    every = np.concatenate(batches)
    # Only a central orchestrator's ids count up across the fleet.
    keys = (
        [every["id"]] if scenario.centralised else [every[k] for k in ("id", "vehicle", "time_s")]
    )
    return every[np.lexsort(keys)].view(np.recarray)


class Watcher(Policy):
    """Always takes one option, and keeps what it is shown and told."""

    sees_more = "everything, for the test"

    def __init__(self, option=0):
        self.option, self.seen, self.told = option, [], []

    def choose(self, task, options):
        self.seen.append((task, options))
        self.told.append(("choose", task.id))
        return self.option

    def hear(self, outcome):
        self.told.append(("hear", outcome.id))

    def overhear(self, outcome):
        self.told.append(("overhear", outcome.id))


def shown(scenario, at, option=0, **columns):
    watcher = Watcher(option)
    outcomes_of(scenario, watcher, at=at, **columns)
    return watcher.seen


def assert_same(one, other):
    for name in one.dtype.names:
        np.testing.assert_array_equal(one[name], other[name], err_msg=name)
