"""`export`: a model file in, an ONNX file out."""

import json
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from offramp.files.outputs import atomic_write, claim
from offramp.messages.errors import InputError
from offramp.models import cycles, foresight
from offramp.runtime.dispatcher import load_assigner
from offramp.runtime.loader import CLIENT_KINDS, ModelLike, load_model, stored_model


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

        built, options = _traced(model, kind, layout)
        size = draft.write_bytes(built.SerializeToString())
    ports = {"inputs": built.graph.input, "outputs": built.graph.output}
    described = {side: list(map(_described, declared)) for side, declared in ports.items()}
    return {"out": out, "kind": kind, "bytes": size, "options": list(options), **described}


def _traced(source: ModelLike, kind: str, lender: ModelLike | None) -> tuple[Any, tuple[str, ...]]:
    from offramp.learning.export.decisions import trace_assigner, trace_foresight, trace_predictor
    from offramp.learning.export.graph import onnx_model

    lists: dict[str, Any] = {}
    if kind in cycles.KINDS:
        assigner = load_assigner(source)
        outputs, options = trace_assigner(assigner), assigner.units
    else:
        model: Any = load_model(source, None if lender is None else load_model(lender).layout)
        trace = trace_foresight if kind == foresight.KIND else trace_predictor
        outputs, options = trace(model), model.options
        if model.objective.applications:
            lists["applications"] = list(model.layout.applications)
    doc = f"offramp's {kind} policy. Its options, in order: {', '.join(options)}."
    texts = {key: json.dumps(names) for key, names in {"options": options, **lists}.items()}
    return onnx_model(outputs, doc, {"kind": kind, **texts}), options


def _described(port: Any) -> dict[str, Any]:
    from onnx.helper import tensor_dtype_to_np_dtype

    tensor = port.type.tensor_type
    return {
        "name": port.name,
        "type": tensor_dtype_to_np_dtype(tensor.elem_type).name,
        "shape": [size.dim_param or size.dim_value for size in tensor.shape.dim],
        "meaning": port.doc_string,
    }
