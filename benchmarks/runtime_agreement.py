"""Whether the engine, the runtime and ONNX Runtime decide 100,000 tasks alike. It times nothing.

    python benchmarks/runtime_agreement.py SCENARIO MODEL...

Runtime clients drive the engine, told only a broadcast, their units and their own outcomes. The
engine's form of the policy and the exported file then decide the observations that it recorded.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import offramp
from offramp.arrays import Floats, Ints, Records
from offramp.cli.common import print_table
from offramp.models import cycles
from offramp.models.file import ModelFile, read_model
from offramp.policies import tuned
from offramp.policies.choices import sample
from offramp.runtime import Dispatcher

sys.path.append(str(Path(__file__).parents[1] / "tests" / "runtime"))
from replaying import by_engine, by_onnx, feed_for, open_onnx, replay

TASKS = 100_000
#: What one side made of the tasks: the chances (tasks, options), and the choices.
Side = tuple[Floats | Sequence[Sequence[float]], Ints | Sequence[int]]


def one_by_one(scenario: offramp.Scenario, model: ModelFile, exported: Path) -> list[Side]:
    """The chances and the choices of the engine, the runtime and ONNX Runtime."""
    tasks, options, made = replay(
        scenario, model, TASKS, keep=lambda one: (list(one.probabilities.values()), one.index)
    )
    chances = by_engine(scenario, model, tasks, options)
    rows = zip(options.view(np.recarray), chances, tasks["draw"], strict=True)
    answers = by_onnx(exported, tasks, options)
    if "predicted_success" in answers:
        for at in np.flatnonzero(answers["choice"] != chances.argmax(axis=1))[:10]:
            # Shown so that a tie can be told from a fault.
            print(f"Task {at}, engine's choice {chances[at].argmax()}:", file=sys.stderr)
            print({name: values[at].tolist() for name, values in answers.items()}, file=sys.stderr)
    return [
        (chances, [sample(*row) for row in rows]),
        tuple(zip(*made, strict=True)),
        (answers["probabilities"], answers["choice"]),
    ]


def by_cycles(scenario: offramp.Scenario, model: ModelFile, exported: Path) -> list[Side]:
    """As above. The engine draws by another method, so a draw is compared on its chances."""
    session, dispatcher, answers = open_onnx(exported), Dispatcher(model), []

    class Watched(tuned.KINDS[model.kind]):
        def assign(self, tasks: Records, distance_m: Floats) -> Ints:
            units = super().assign(tasks, distance_m)
            chances = np.eye(distance_m.shape[1])[units]
            if model.kind == cycles.SAMPLING_KIND:
                odds = np.exp(-self.costs(tasks, distance_m).astype(float))
                chances = odds / odds.sum(axis=1, keepdims=True)
            cycle = {
                "distance_m": distance_m,
                **{key: tasks[key] for key in ("upload_kb", "work_gi")},
            }
            feed = feed_for(session, cycle | {"draw": tasks["draw"]})
            answers.append([chances, dispatcher.probabilities(**cycle), session.run(None, feed)[1]])
            return units

    offramp.run(scenario, Watched(model.tensors))
    sides = (np.concatenate(side)[-TASKS:] for side in zip(*answers, strict=True))
    return [(chances, chances.argmax(axis=1)) for chances in sides]


def row(scenario: offramp.Scenario, path: Path) -> list[str]:
    model = read_model(path)
    with tempfile.TemporaryDirectory() as folder:
        exported = offramp.export(model, Path(folder, "model.onnx"))["out"]
        decide = by_cycles if model.kind in cycles.KINDS else one_by_one
        (chances, choices), *others = decide(scenario, model, exported)
    cells = [path.stem, f"{len(choices):,}"]
    for their_chances, their_choices in others:
        cells.append(str(np.not_equal(choices, their_choices).sum()))
        cells.append(f"{np.abs(chances - np.array(their_chances)).max():.1e}")
    return cells


if __name__ == "__main__":
    world = offramp.load_scenario(sys.argv[1])
    gaps = ["other choices", "largest gap in chance"]
    headings = [
        "Model",
        "Tasks",
        *(f"{side}: {gap}" for side in ("Runtime", "ONNX") for gap in gaps),
    ]
    print_table(headings, [row(world, Path(text)) for text in sys.argv[2:]])
