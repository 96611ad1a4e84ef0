import numpy as np
import pytest
from safetensors.numpy import save_file

from offramp.messages.errors import InputError
from offramp.models import file
from offramp.models.file import ModelFile, read_model, write_model

MODEL = ModelFile(
    "dmnet",
    {"weights": np.arange(6.0).reshape(2, 3).T, "scale": np.float32(2), "none": np.zeros((0, 2))},
    {"features": ["größe_kb"], "range": [0, 1.5]},
)


@pytest.fixture
def path(tmp_path):
    write_model(MODEL, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_a_model_comes_back_as_it_was_written(path):
    model = read_model(path, kinds=["dmnet"])
    assert (model.kind, model.metadata) == (MODEL.kind, MODEL.metadata)
    assert model.tensors.keys() == MODEL.tensors.keys()
    for name, tensor in MODEL.tensors.items():
        np.testing.assert_array_equal(model.tensors[name], tensor, strict=True)


def test_a_model_is_not_overwritten_unasked(path):
    with pytest.raises(InputError, match="--force"):
        write_model(MODEL, path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: content[:-4], "cut short"),
        (lambda content: b"", "cut short"),
        (lambda content: b"route,delay_s\nedge,0.1\n", "not a model file"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b"1.5]", b"2.5]"), "checksum"),
    ],
)
def test_a_spoilt_file_is_refused(path, spoil, cause):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=cause):
        read_model(path)


def test_other_files_are_refused_for_what_they_are(path, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no such model file"):
        read_model(tmp_path / "missing")
    with pytest.raises(InputError, match="holds a 'dmnet' model"):
        read_model(path, kinds=["dqn"])
    save_file({"weights": np.ones(2)}, tmp_path / "foreign")
    with pytest.raises(InputError, match="not an offramp model"):
        read_model(tmp_path / "foreign")
    with monkeypatch.context() as future:
        future.setattr(file, "FORMAT_VERSION", 99)
        write_model(MODEL, tmp_path / "newer")
    with pytest.raises(InputError, match="format 99"):
        read_model(tmp_path / "newer")


def test_a_model_is_written_the_same_every_time(path):
    contents = set()
    for _ in range(8):
        write_model(read_model(path), path, force=True)
        contents.add(path.read_bytes())
    assert len(contents) == 1
