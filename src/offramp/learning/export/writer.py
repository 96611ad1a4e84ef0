"""`export`: a model file in, and an ONNX file or a C header out."""

import json
from contextlib import ExitStack
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from offramp.files.outputs import atomic_write, claim
from offramp.messages.errors import InputError
from offramp.models import cycles
from offramp.runtime.client import GIVE_UP_AFTER_S
from offramp.runtime.dispatcher import load_assigner
from offramp.runtime.loader import CLIENT_KINDS, ModelLike, lent_layout, load_model, stored_model
from offramp.runtime.model import Model
from offramp.runtime.settings import Settings, require_positive

#: A file's content, and what there is to say of it.
Written = tuple[bytes, dict[str, Any]]


def export(
    model: ModelLike,
    out: str | PathLike[str],
    *,
    layout: ModelLike | None = None,
    client: bool = False,
    vectors: str | PathLike[str] | None = None,
    fallback: str | None = None,
    min_success: float | None = None,
    explore: float = 0.0,
    stale_after_s: float | None = None,
    give_up_after_s: float = GIVE_UP_AFTER_S,
    force: bool = False,
) -> dict[str, Any]:
    """Write the model's decision to `out`, and describe its inputs and outputs.

    A `.h` file holds the whole client, and so does an `.onnx` file with `client`. `vectors` is a
    file for its test vectors. `layout` and the other settings are those of `runtime.Client`.
    """
    out, settings = Path(out), Settings(fallback, min_success, explore, stale_after_s)
    require_positive(give_up_after_s=give_up_after_s)
    if (suffix := out.suffix.lower()) not in (".onnx", ".h"):
        raise InputError(f"{out}: the file to write must end in .onnx or .h.")
    client |= suffix == ".h"
    if not client and (vectors or settings != Settings() or give_up_after_s != GIVE_UP_AFTER_S):
        raise InputError(
            "Test vectors and a client's settings are for the whole client. Add --client, or "
            "write a .h file."
        )
    paths = [out, *([Path(vectors)] if vectors else [])]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"{out} cannot hold the test vectors too. Give them another name.")
    with ExitStack() as held:
        for path in paths:
            held.enter_context(claim(path, force=force, inputs=[model, layout]))
        kind = stored_model(model, (*CLIENT_KINDS, *cycles.KINDS)).kind
        if not find_spec("onnx"):
            raise InputError("Exporting needs onnx. Install it with: pip install 'offramp[onnx]'")
        if kind in cycles.KINDS and client:
            raise InputError(
                f"A {kind} model assigns whole cycles and keeps no state, so it has no client. "
                "Write an .onnx file, without --client."
            )
        if kind in cycles.KINDS:
            content, described = _assigner(model, kind)
        else:
            loaded = load_model(model, lent_layout(layout), settings)
            content, described = (
                _client(loaded, give_up_after_s, suffix) if client else _decision(loaded)
            )
        held.enter_context(atomic_write(out, force=force)).write_bytes(content)
        if vectors:
            from offramp.learning.export.vectors import vectors_text

            text = vectors_text(loaded, give_up_after_s)
            held.enter_context(atomic_write(paths[1], force=force)).write_text(text)
    return {"out": out, "kind": kind, "bytes": len(content), **described}


def _assigner(source: ModelLike, kind: str) -> Written:
    from offramp.learning.export.decisions import trace_assigner
    from offramp.learning.export.graph import onnx_graph

    assigner = load_assigner(source)
    return _onnx(onnx_graph(trace_assigner(assigner)), kind, {"options": list(assigner.units)})


def _decision(model: Model) -> Written:
    from offramp.learning.export.decisions import trace_decision
    from offramp.learning.export.graph import onnx_graph

    lists = {"options": list(model.options)}
    if model.layout and model.objective.applications:
        lists["applications"] = list(model.layout.applications)
    return _onnx(onnx_graph(trace_decision(model)), model.stored.kind, lists)


def _client(model: Model, give_up_after_s: float, suffix: str) -> Written:
    from offramp.learning.export.calls import one_graph, trace_calls
    from offramp.learning.export.header import c_header
    from offramp.learning.export.interface import TROUBLES, applications
    from offramp.learning.export.records import numbers

    calls = trace_calls(model, give_up_after_s)
    facts = {
        "options": list(model.options),
        "model": model.stored.name,
        "applications": applications(model),
        "troubles": list(TROUBLES),
        "calls": {
            name: {
                "given": [field for field, _ in numbers(call.signature.given)],
                "answer": [field for field, _ in numbers(call.signature.answer)],
            }
            for name, call in calls.items()
        },
    }
    if suffix == ".h":
        return c_header(model, calls).encode(), facts
    return _onnx(one_graph(calls), model.stored.kind, facts)


def _onnx(graph: Any, kind: str, facts: dict[str, Any]) -> Written:
    from offramp.learning.export.graph import onnx_model

    doc = f"offramp's {kind} policy. Its options, in order: {', '.join(facts['options'])}."
    texts = {
        key: fact if isinstance(fact, str) else json.dumps(fact) for key, fact in facts.items()
    }
    content = onnx_model(graph, doc, {"kind": kind, **texts}).SerializeToString()
    ports = {"inputs": graph.input, "outputs": graph.output}
    return content, facts | {side: [*map(_described, ones)] for side, ones in ports.items()}


def _described(port: Any) -> dict[str, Any]:
    from onnx.helper import tensor_dtype_to_np_dtype

    tensor = port.type.tensor_type
    return {
        "name": port.name,
        "type": tensor_dtype_to_np_dtype(tensor.elem_type).name,
        "shape": [size.dim_param or size.dim_value for size in tensor.shape.dim],
        "meaning": port.doc_string,
    }
