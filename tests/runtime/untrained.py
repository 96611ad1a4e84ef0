"""Models with random weights. Every input sways them, which no trained model promises."""

import numpy as np

from offramp.engine.wiring import layout_of
from offramp.learning.initial import dense_weights, fgcnn_weights, layered_weights
from offramp.learning.preparation import fit_bins, fit_scaling
from offramp.learning.settings import Dmnet, Fgcnn, Mlp
from offramp.models.features import FEATURES_UNDER, observed_many
from offramp.models.file import ModelFile
from offramp.models.foresight import HEADS, INPUTS, Network, Scales
from offramp.models.history import History
from offramp.models.observation import OPTION, TASK, route_names
from offramp.models.predictor import Predictor, RouteModel

SMALL_FGCNN = {"embedding": 3, "maps": 2, "bins": 8, "hidden_width": 16, "hidden_layers": 2}


def foresight(scenario, seed=0, weights=None, sharpness=2.0, **others):
    routes = route_names(scenario.options)
    if weights is None:
        weights = np.random.default_rng(seed).normal(
            0, 0.15, (len(routes), len(HEADS), len(INPUTS))
        )
        weights[:, HEADS.index("delay"), INPUTS.index("one")] -= 2.5  # or declining would win
    scales = Scales(50, 30, 4, 1, 50)
    network = Network(weights, sharpness, scales, routes, **others)
    return network.to_model({"layout": layout_of(scenario).to_json()})


def always(scenario, route, *needed):
    """A foresight that is all but sure to take the route with this code, while it is available."""
    weights = np.zeros((len(route_names(scenario.options)), len(HEADS), len(INPUTS)))
    weights[:, HEADS.index("delay"), [INPUTS.index(name) for name in needed]] = 0.01
    weights[route, HEADS.index("delay"), INPUTS.index("one")] = -99
    return foresight(scenario, weights=weights, sharpness=100)


def predictor(kind, scenario, tasks, options, routes=None, **settings):
    """Scaled for these observations."""
    random, features = np.random.default_rng(1), FEATURES_UNDER[scenario.observations]
    values = observed_many(tasks, options, features)[options["available"]]
    models = {
        route: route_model(kind, features, values, random, **settings)
        for route in routes or scenario.options
    }
    return Predictor(kind, features, models, layout=layout_of(scenario).to_json()).to_file()


def seen(scenario):
    """Tasks and options, for `predictor`, whose values run from hundredths to hundreds."""
    random = np.random.default_rng(2)
    tasks, options = np.zeros(200, TASK), np.zeros((200, len(scenario.option_routes)), OPTION)
    for table in (tasks, options):
        for name in table.dtype.names:
            table[name] = 10 ** random.uniform(-2, 2.5, table.shape)
    return tasks, options


def route_model(kind, features, values, random, **settings):
    tensors = dict(fit_scaling(values))
    inputs = len(features) + len(tensors["input.flagged"])
    if kind == "fgcnn":
        blank = np.zeros(len(values), bool)
        history = History(features, values, blank, blank, blank.astype(float), blank)
        sizes = Fgcnn(**SMALL_FGCNN | settings)
        tensors |= fit_bins(history, sizes.bins, "quantile")
        tensors |= fgcnn_weights(tensors, sizes, random)
    elif kind == "svm":
        shapes = {"landmarks": (9, inputs), "coefficient": (2, 9), "intercept": 2}
        tensors |= {name: random.standard_normal(shape, "f4") for name, shape in shapes.items()}
        tensors["gamma"] = np.array([0.03, 0.05], "f4")
    else:
        tensors |= dense_weights(inputs, Mlp() if kind == "mlp" else Dmnet(), random)
    for name in [name for name in tensors if name.endswith("bias")]:
        tensors[name] = random.normal(0, 0.1, tensors[name].shape).astype("f4")
    # Both outputs are spread about 0, so that each branch of the choice is taken.
    scores = RouteModel(kind, tensors).scores(values)
    tensors["output.scale"] = (1 / scores.std(axis=0)).astype("f4")
    tensors["output.shift"] = (-scores.mean(axis=0) * tensors["output.scale"]).astype("f4")
    return RouteModel(kind, tensors)


def assigner(kind, nominal, units):
    weights = layered_weights([2 + 2 * len(units), 16], len(units), np.random.default_rng(2))
    weights["layer1.weight"] *= 20
    known = {name: np.asarray(value).tolist() for name, value in nominal._asdict().items()}
    return ModelFile(kind, weights, {"nominal": known, "units": units})


def by_signal():
    """As if from a log of one route, trained from −10 to 10 dB. Its chance is even at 0 dB."""
    tensors = dict(fit_scaling(np.linspace(-10, 10, 101, dtype="f4")[:, None])) | {
        "layer0.weight": np.array([[3, -1]], "f4"),
        "layer0.bias": np.array([0, -3], "f4"),
        "output.scale": np.ones(2, "f4"),
        "output.shift": np.zeros(2, "f4"),
    }
    return Predictor("mlp", ("sinr_db",), {"all": RouteModel("mlp", tensors)}, {"deadline_s": 0.1})
