"""Runtime clients driving the engine, and the engine's and ONNX Runtime's answers to the same."""

from collections import defaultdict
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import onnxruntime

from offramp.compiled import kernel
from offramp.engine import state
from offramp.engine.engine import Engine
from offramp.engine.links import wlan
from offramp.engine.telemetry import recency, sent_in_last_second
from offramp.models.foresight import KIND, Network
from offramp.models.observation import OPTION, ROUTE_NAMES, TASK, Fate
from offramp.models.predictor import Predictor
from offramp.policies.foresight.frozen import flatten, weigh_options
from offramp.policies.predictive import predictive_policy
from offramp.policies.python_driver import decisions
from offramp.runtime import Client, Unit


def replay(scenario, model, count, *, seed=0, prices_s=None, keep=lambda decision: decision):
    """One client a vehicle decides `count` tasks, told only what a vehicle would be told.

    Returns what the engine showed, as records, and what `keep` takes of each decision.
    """
    now = SimpleNamespace(time_s=0.0, draw=0.0)
    controls = {"clock": lambda: now.time_s, "draw": lambda: now.draw, "give_up_after_s": 1e6}
    clients = defaultdict(lambda: Client(model, **controls))
    made, under_way = [], {}

    def hear(outcome):
        if sent := under_way.pop(outcome.id, None):
            now.time_s = outcome.heard_s
            clients[outcome.vehicle].report(sent, failed=outcome.fate >= Fate.NETWORK)

    with closing(Engine(scenario, seed, lambda rows: None)) as engine:
        run = decisions(engine, hear)
        task, options = next(run)
        tasks, shown = np.zeros(count, TASK), np.zeros((count, len(options)), OPTION)
        for row in range(count):
            now.time_s, now.draw, client = task.time_s, task.draw, clients[task.vehicle]
            units = {
                Unit(option.unit, option.distance_m, option.coverage_left_s)
                for option in options
                if option.distance_m >= 0
            }
            if scenario.observations != "client":
                assert client.hear(broadcast(engine.world, task, units, prices_s))
            sizes = {key: getattr(task, key) for key in ("upload_kb", "download_kb", "work_gi")}
            name = list(scenario.applications)[task.application]
            under_way[task.id] = decision = client.choose(name, **sizes, units=list(units))
            tasks[row], shown[row] = tuple(task), list(map(tuple, options))
            made.append(keep(decision))
            task, options = run.send(decision.index)
    return tasks, shown, made


def broadcast(world, task, units, prices_s):
    """The frame of telemetry that the engine showed this task, as a message."""
    times_s = np.asarray(world.frames)["time_s"][1:]
    taken_s = task.time_s - task.telemetry_age_s
    frame = 1 + np.abs(times_s - taken_s).argmin() if len(times_s) else state.LIVE
    rules, told = _row(world.rules, 0), _row(world.frames, frame)
    to_share = 1 / (state.RECENT_S * recency(told, max(told.time_s, told.window_began_s)))

    def lane(index):
        link = _row(world.links, frame, index)
        wait_s = max(link.free_at_s - told.time_s, 0)
        accepting = wait_s <= rules.max_backlog_s
        if rules.windowed:
            wait_s = link.formula_wait_s + link.formula_service_s
            accepting = wait_s < np.inf
        return {
            "wait_s": wait_s if accepting else 0,
            "share": link.booked_s * to_share,
            "slowdown": link.slowdown,
            "accepting": link.up and accepting,
        }

    def link(index):
        return {"uplink": lane(index), "downlink": lane(index + state.DOWN)}

    def servers(index):
        pool = _row(world.pools, frame, index)
        return {
            "utilisation_pct": max(pool.held_pct, 0) / pool.servers,
            "tasks_per_server": pool.tasks / pool.servers,
            "mean_work_gi": pool.work_gi / max(pool.tasks, 1),
            "work_share": pool.booked_gi * to_share / (pool.servers * pool.cores * pool.core_gips),
            "accepting": pool.up,
        }

    return {
        "age_s": task.telemetry_age_s,
        "vehicles": told.vehicles,
        "recent_tasks": {
            name: sent_in_last_second(told, _row(world.routes, frame, route))
            for route, name in enumerate(ROUTE_NAMES)
        },
        "backhaul": link(state.BACKHAUL),
        "wan": link(state.WAN),
        "cell": link(state.CELL),
        "edge": servers(state.ALL_EDGE),
        "cloud": servers(state.CLOUD),
        "units": {
            number: {
                "wlan": link(wlan(number)),
                "servers": servers(state.FIRST_UNIT_POOL + number),
                "price_s": 0 if prices_s is None else prices_s[number],
            }
            for number, _, _ in units
        },
    }


def by_runtime(made):
    return np.array([list(decision.probabilities.values()) for decision in made])


def by_engine(scenario, model, tasks, options, prices_s=()):
    """(tasks, options): the chances that the engine's own form of the policy gives."""
    if model.kind == KIND:
        odds = np.zeros(options.shape, np.float32)
        _weigh_each(flatten(Network.from_model(model), prices_s), tasks, options, odds)
        return odds / odds.sum(axis=1, keepdims=True)
    policy = predictive_policy(Predictor.from_file(model), window_s=0)
    policy.start(scenario, None)
    choices = policy.choose_many(tasks, options)
    return np.eye(options.shape[1])[choices]


def by_onnx(path, tasks, options, **others):
    session = open_onnx(path)
    columns = {name: tasks[name] for name in TASK.names} | {n: options[n] for n in OPTION.names}
    feed = feed_for(session, columns | {"price_s": np.zeros(options.shape)} | others)
    names = [output.name for output in session.get_outputs()]
    pieces = [
        session.run(names, {name: values[at : at + 1000] for name, values in feed.items()})
        for at in range(0, len(tasks), 1000)
    ]
    return dict(zip(names, map(np.concatenate, zip(*pieces, strict=True)), strict=True))


def open_onnx(path):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, settings)


def feed_for(session, columns):
    return {
        port.name: np.ascontiguousarray(columns[port.name], bool if "bool" in port.type else "f4")
        for port in session.get_inputs()
    }


def _row(table, *index):
    return SimpleNamespace(**dict(zip(table.dtype.names, table.item(*index), strict=True)))


@kernel
def _weigh_each(flat, tasks, options, odds):
    for row in range(len(tasks)):
        weigh_options(flat, tasks[row], options[row], odds[row])
