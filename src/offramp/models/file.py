"""A model as one safetensors file: arrays as tensors, everything else as JSON. Nothing is run."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from offramp.files.inputs import reading
from offramp.files.outputs import atomic_write
from offramp.messages.errors import InputError
from offramp.models.migration import migrated

FORMAT_VERSION = 2

Tensors = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class ModelFile:
    """What every stored model consists of. Its `kind` says who can make sense of the rest."""

    kind: str
    tensors: Tensors
    metadata: Mapping[str, Any]

    @cached_property
    def name(self) -> str:
        """Its kind and the start of its checksum, which no copying or renaming changes."""
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in self.tensors.items()}
        return f"{self.kind}-{_checksum(self.kind, json.dumps(self.metadata), tensors)[:10]}"

    def to_bytes(self) -> bytes:
        """The file's content, which is the same every time."""
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in self.tensors.items()}
        metadata = json.dumps(self.metadata, allow_nan=False)
        header = {
            "offramp_format": str(FORMAT_VERSION),
            "kind": self.kind,
            "metadata": metadata,
            "sha256": _checksum(self.kind, metadata, tensors),
        }
        content = save(tensors, header)
        # safetensors writes these four in a random order. Its header is JSON, after its length.
        end = 8 + int.from_bytes(content[:8], "little")
        ordered = json.loads(content[8:end]) | {"__metadata__": header}
        text = json.dumps(ordered, separators=(",", ":"), ensure_ascii=False).encode()
        return content[:8] + text.ljust(end - 8) + content[end:]


def write_model(model: ModelFile, path: Path, *, force: bool = False) -> None:
    """Write `model` whole or not at all."""
    with atomic_write(path, force=force) as draft:
        draft.write_bytes(model.to_bytes())


def read_model(path: Path, kinds: Collection[str] | None = None) -> ModelFile:
    """Read a model, which must be intact and, if `kinds` are given, of one of them."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such model file. `offramp train` makes one.")
    try:
        with safe_open(reading(path), framework="numpy") as stored:
            header = stored.metadata() or {}
            _check_format(path, header.get("offramp_format"))
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
        raise InputError(
            f"{path} is cut short, damaged or not a model file ({error}). "
            "Copy it again, or make one with `offramp train`."
        ) from error
    kind, metadata = header.get("kind", ""), header.get("metadata", "")
    if header.get("sha256") != _checksum(kind, metadata, tensors):
        raise InputError(
            f"{path} is damaged: its content does not match its checksum. "
            "Copy it again, or train the model again."
        )
    if kinds is not None and kind not in kinds:
        raise InputError(f"{path} holds a '{kind}' model. Give one of: {', '.join(kinds)}.")
    if header["offramp_format"] != "1":
        return ModelFile(kind, tensors, json.loads(metadata))
    try:
        return ModelFile(kind, tensors, migrated(kind, json.loads(metadata)))
    except (LookupError, TypeError) as error:
        raise InputError(f"{path} lacks a part of its layout ({error}). Train it again.") from error


def _check_format(path: Path, version: str | None) -> None:
    if version is None:
        raise InputError(
            f"{path} is a safetensors file, but not an offramp model. `offramp train` makes one."
        )
    if version not in ("1", str(FORMAT_VERSION)):
        raise InputError(
            f"{path} has model format {version}, and this offramp reads up to {FORMAT_VERSION}. "
            "Upgrade offramp, or train the model again."
        )


def _checksum(kind: str, metadata: str, tensors: Tensors) -> str:
    """safetensors checks sizes only, so a flipped bit would otherwise be a silent wrong answer."""
    digest = hashlib.sha256(f"{kind}\n{metadata}".encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"\n{name} {tensor.dtype.str} {tensor.shape}".encode())
        digest.update(tensor.data)
    return digest.hexdigest()
