"""Uses every part of the runtime on a folder of models, and prints what came of it as JSON."""

import csv
import json
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from offramp import InputError
from offramp.models.file import read_model, write_model
from offramp.runtime import Client, Dispatcher, Unit
from offramp.runtime.refit import refit


def broadcast(rng):
    link = {way: {"wait_s": rng.random() / 5} for way in ("uplink", "downlink")}
    servers = {"utilisation_pct": 90 * rng.random(), "tasks_per_server": 3 * rng.random()}
    return {
        "vehicles": 9,
        "recent_tasks": {"edge": 40 * rng.random()},
        **dict.fromkeys(["backhaul", "wan", "cell"], link),
        **dict.fromkeys(["edge", "cloud"], servers),
        "units": {0: {"wlan": link, "servers": servers, "price_s": 0.1}},
        "weather": "fine",
    }


def drive(path, folder):
    rng, now, made = random.Random(0), SimpleNamespace(time_s=0.0), []
    log = folder / f"{path.name}.csv"
    with Client(path, explore=0.2, log=log, clock=lambda: now.time_s, draw=rng.random) as client:
        names = list((client.model.metadata["layout"] or {"applications": [None]})["applications"])
        for _ in range(200):
            now.time_s += 0.1
            client.hear(json.dumps(broadcast(rng)))
            sizes = {"upload_kb": rng.uniform(10, 200), "features": {"sinr_db": rng.uniform(-9, 9)}}
            made.append(client.choose(names[0], units=[Unit(0, 50)], **sizes))
            client.report(made[-1], delay_s=rng.uniform(0, 3))
        tuned = client.model.kind != "foresight" and refit(client.model, made)
        write_model(tuned or client.model, folder / path.name)
        assert client.swap(folder / path.name)
        assert client.roll_back()
    return {
        "choices": [decision.option for decision in made],
        "counters": client.counters,
        "tuned": bool(tuned),
        "logged": [row["model"] for row in csv.DictReader(log.read_text().splitlines())],
    }


def use(path, folder):
    try:
        if read_model(path).kind == "dqn":
            return {"choices": Dispatcher(path).assign([[9, 400, 80], [300, 5, 200]]).tolist()}
        return drive(path, folder)
    except InputError:
        return "refused"


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        paths = sorted(Path(sys.argv[1]).iterdir())
        print(json.dumps({path.name: use(path, Path(scratch)) for path in paths}))
