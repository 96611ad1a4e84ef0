"""`export`: a model file in, an ONNX file out."""

import json
from importlib.metadata import version
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from offramp.files.outputs import atomic_write, claim
from offramp.messages.errors import InputError
from offramp.models import cycles
from offramp.runtime.dispatcher import load_assigner
from offramp.runtime.foresight import ForesightModel
from offramp.runtime.loader import CLIENT_KINDS, ModelLike, load_model, stored_model
from offramp.runtime.predictive import PredictiveModel


def export(
    model: ModelLike,
    out: str | PathLike[str],
    *,
    layout: ModelLike | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write the model's whole decision to `out`, and describe its inputs and outputs.

    `layout` is a simulator-trained model that lends its options to one trained on a log.
    """
    out = Path(out)
    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out}: the file to write must end in .onnx.")
    with claim(out, force=force, inputs=[model, layout]), atomic_write(out, force=force) as draft:
        kind = stored_model(model, (*CLIENT_KINDS, *cycles.KINDS)).kind
        if not find_spec("onnx"):
            raise InputError("Exporting needs onnx. Install it with: pip install 'offramp[onnx]'")

        graph, options = _graph(model, kind, layout)
        doc = f"offramp's {kind} policy. Its options, in order: {', '.join(options)}."
        built = graph.model(doc, {"kind": kind, "options": json.dumps(options)}, version("offramp"))
        size = draft.write_bytes(built.SerializeToString())
    ports = {"inputs": built.graph.input, "outputs": built.graph.output}
    described = {side: list(map(_described, declared)) for side, declared in ports.items()}
    return {"out": out, "kind": kind, "bytes": size, "options": list(options), **described}


def _graph(source: ModelLike, kind: str, lender: ModelLike | None) -> tuple[Any, tuple[str, ...]]:
    from offramp.learning.export.assigner import add_assigner
    from offramp.learning.export.foresight import add_foresight
    from offramp.learning.export.graph import Graph
    from offramp.learning.export.ports import Ports
    from offramp.learning.export.predictive import add_predictor

    graph = Graph()
    if kind in cycles.KINDS:
        assigner = load_assigner(source)
        add_assigner(Ports(graph, len(assigner.units)), assigner)
        return graph, assigner.units
    model = load_model(source, None if lender is None else load_model(lender).layout)
    ports = Ports(graph, len(model.options))
    if isinstance(model, PredictiveModel):
        add_predictor(ports, model.predictor, model.routes, model.misses_per_j)
    elif isinstance(model, ForesightModel):
        add_foresight(ports, model.network, model.layout)
    return graph, model.options


def _described(port: Any) -> dict[str, Any]:
    from onnx.helper import tensor_dtype_to_np_dtype

    tensor = port.type.tensor_type
    return {
        "name": port.name,
        "type": tensor_dtype_to_np_dtype(tensor.elem_type).name,
        "shape": [size.dim_param or size.dim_value for size in tensor.shape.dim],
        "meaning": port.doc_string,
    }
