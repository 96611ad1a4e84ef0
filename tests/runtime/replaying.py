"""Runtime clients driving the engine, and the engine's and ONNX Runtime's answers to the same."""

from collections import defaultdict
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import onnxruntime

from offramp.arrays.kernels import kernel
from offramp.engine.engine import Engine
from offramp.engine.replication import Replication
from offramp.engine.snapshot import broadcast_of
from offramp.engine.wiring import layout_of
from offramp.models.foresight import KIND, Network
from offramp.models.observation import OPTION, TASK, Fate
from offramp.models.predictor import Predictor
from offramp.policies.driver import decisions
from offramp.policies.foresight.frozen import flatten, weigh_options
from offramp.policies.predictors.policy import predictive_policy
from offramp.runtime import Client, Signal, Unit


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

    with closing(Engine(Replication(scenario, seed))) as engine:
        run = decisions(engine, hear)
        task, options = next(run)
        tasks, shown = np.zeros(count, TASK), np.zeros((count, len(options)), OPTION)
        for row in range(count):
            now.time_s, now.draw, client = task.time_s, task.draw, clients[task.vehicle]
            units = {
                Unit(option.unit, option.distance_m, option.coverage_left_s, signal(option, "wlan"))
                for option in options
                if option.distance_m >= 0
            }
            if scenario.observations != "client":
                message = broadcast_of(
                    engine, [unit.number for unit in units], serving_cell(engine)
                )
                for number, told in message["units"].items():
                    told["price_s"] = 0 if prices_s is None else prices_s[number]
                assert client.hear(message)
            sizes = {key: getattr(task, key) for key in ("upload_kb", "download_kb", "work_gi")}
            name = list(scenario.applications)[task.application]
            under_way[task.id] = decision = client.choose(
                name, **sizes, units=list(units), cell=signal(task, "cell")
            )
            tasks[row], shown[row] = tuple(task), list(map(tuple, options))
            made.append(keep(decision))
            task, options = run.send(decision.index)
    return tasks, shown, made


def signal(seen, link):
    return Signal(*(getattr(seen, f"{link}_{name}") for name in Signal._fields))


def serving_cell(engine):
    return int(engine.world.arrivals[engine.world.clock[0].next_request].cell)


def by_runtime(made):
    return np.array([list(decision.probabilities.values()) for decision in made])


def by_engine(scenario, model, tasks, options, prices_s=()):
    """(tasks, options): the chances that the engine's own form of the policy gives."""
    if model.kind == KIND:
        odds = np.zeros(options.shape, np.float32)
        _weigh_each(
            flatten(Network.from_model(model), scenario, layout_of(scenario), prices_s),
            tasks,
            options,
            odds,
        )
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


@kernel
def _weigh_each(flat, tasks, options, odds):
    for row in range(len(tasks)):
        weigh_options(flat, tasks[row], options[row], odds[row])
