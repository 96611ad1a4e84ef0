import csv
import json
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, save

from offramp import InputError
from offramp.graphs.graph import MAX_SUBTASKS
from offramp.scenario.graphs import TaskGraph

DATA = Path(__file__).parents[3] / "shared" / "data" / "graphs"
NODES = [
    {"id": "größe", "work_gi": 1, "input_kb": 100, "output_kb": 20},
    {"id": "b", "work_gi": '"2"', "output_kb": 5, "colour": "red"},
    {"id": "c", "work_gi": 3, "pinned": True},
]
ARCS = [{"source": "größe", "target": "b"}, {"source": "b", "target": "c", "size_kb": 5}]
FORMS = {
    "g.toml": """[subtasks]
        c = { work_gi = 3, after = "b", pinned = true }
        b = { work_gi = 2, after = ["größe"], output_kb = 5 }
        "größe" = { work_gi = 1, input_kb = 100, output_kb = 20 }""",
    "g.DOT": """\ufeff// A comment\r
        digraph { node [work_gi=2]; b [output_kb="5", label="B"]; größe -> b -> c; größe -> b\r
        größe [work_gi=1 input_kb=100 output_kb=20]; c [work_gi=3, pinned=True] }""",
    "edges.json": json.dumps({"directed": True, "nodes": NODES, "edges": ARCS}),
    "links.json": "\ufeff" + json.dumps({"nodes": NODES, "links": ARCS}),
}


def load(file, text=None, **keys):
    if text is not None:
        file.write_text(text, encoding="utf-8")
    return TaskGraph.model_construct(file=file, **keys).load()


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_graph(tmp_path, name):
    graph = load(tmp_path / name, FORMS[name])
    assert graph.names[1:-1] == ("größe", "b", "c")
    assert graph.subtasks[["work_gi", "pinned"]].tolist()[1:-1] == [(1, 0), (2, 0), (3, 1)]
    assert graph.edges.kb.tolist() == [100, 20, 5, 0]


def test_daggen_gives_work_and_data_or_else_inputs_and_results(tmp_path):
    plain = 'digraph { 1 [size="2000000000"]; 2 [size="1000000000"]; 1 -> 2 [size="8000"] }'
    graph = load(tmp_path / "plain.gv", plain)
    assert (graph.work_gi, graph.edges.kb.tolist()) == (3, [0, 8, 0])
    offloading = "digraph { node [size=2000000, expect_size=5000]; 1 -> 2 [size=5000] }"
    graph = load(tmp_path / "offloading.gv", offloading)
    assert (graph.work_gi, graph.upload_kb, graph.download_kb) == (4, 4000, 10)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "digraph { node [work_gi=1, output_kb=1]; a -> b -> c -> b }",
            "cycle: (b → c → b|c → b → c)",
        ),
        ("digraph { a [work_gi=1, output_kb=1]; a -> bb }", "'bb' has no work_gi"),
        ("digraph { node [work_gi=1]; a -> b }", "'a', which 'b' waits for, has no output_kb"),
        ('digraph { a [work_gi="1,5"] }', "'a' has work_gi = 1,5"),
        ("digraph { a [work_gi=nan] }", "'a' has work_gi = nan"),
        ("digraph { a [work_gi=1, input_mb=2] }", "'a' has 'input_mb'.*'input_kb'"),
        ("graph { a -- b }", "no direction"),
        ("digraph { a -> ", "not valid DOT"),
        ("", "not valid DOT"),
        ("digraph {}", "no subtasks"),
        (
            f"digraph {{ {' '.join(f'n{n}' for n in range(MAX_SUBTASKS + 9))} }}",
            "limit .* at 'n5000'",
        ),
    ],
    ids=range(11),
)
def test_a_fault_is_named(tmp_path, text, words):
    with pytest.raises(InputError, match=f"bad.dot: .*{words}"):
        load(tmp_path / "bad.dot", text)


class Network:
    """Builds ONNX files whose weights have shapes and no values."""

    def __init__(self, shape=("batch", 3, 224, 224)):
        self.nodes, self.weights, self.last = [], [], "input"
        self.input = helper.make_tensor_value_info("input", TensorProto.FLOAT, shape)

    def add(self, kind, name, *more, weights=None, after=None, **attributes):
        if weights:
            self.weights.append(TensorProto(name=f"{name}.w", dims=weights, data_type=1))
            self.weights[-1].data_location = TensorProto.EXTERNAL
        inputs = [after or self.last, *more, *[f"{name}.w"] * bool(weights)]
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.last = name
        return name

    def conv(self, name, channels, side, stride=1, pad=None, after=None):
        shape = {"strides": [stride] * 2, "pads": [side // 2 if pad is None else pad] * 4}
        return self.add("Conv", name, weights=[*channels[::-1], side, side], after=after, **shape)

    def pool(self, name, pad=0):
        self.add("MaxPool", name, kernel_shape=[3, 3], strides=[2, 2], pads=[pad] * 4)

    def save(self, file):
        output = helper.make_tensor_value_info(self.last, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "net", [self.input], [output], self.weights)
        save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), file)
        return file


def alexnet():
    net, widths = Network(), [3, 64, 192, 384, 256, 256]
    for n, side in enumerate([11, 5, 3, 3, 3]):
        net.conv(f"conv{n + 1}", widths[n : n + 2], side, *([4, 2] if n == 0 else []))
        net.add("Relu", f"conv{n + 1}.relu")
        if n in (0, 1, 4):
            net.pool(f"pool{n + 1}")
    net.add("Flatten", "flatten")
    for n, shape in enumerate([(4096, 9216), (4096, 4096), (1000, 4096)]):
        net.add("Gemm", f"fc{n}", weights=shape, transB=1)
    return net


def resnet18():
    net, before = Network(), 64
    net.conv("conv1", (3, 64), 7, 2)
    net.pool("maxpool", 1)
    for n, width in enumerate(np.repeat([64, 128, 256, 512], 2).tolist()):
        skip, block = net.last, f"layer{n // 2 + 1}.{n % 2}"
        net.conv(f"{block}.conv1", (before, width), 3, width // before)
        net.add("Relu", f"{block}.conv1.relu")
        main = net.conv(f"{block}.conv2", (width, width), 3)
        if width != before:
            skip = net.conv(f"{block}.downsample", (before, width), 1, 2, after=skip)
        net.add("Add", f"{block}.add", skip, after=main)
        before = width
    net.add("GlobalAveragePool", "avgpool")
    net.add("Flatten", "flatten")
    net.add("Gemm", "fc", weights=(512, 1000))
    return net


@pytest.mark.parametrize(
    ("build", "multiply_adds", "cuts"),
    [
        (resnet18, 1_814_073_344, {802_816, 401_408, 200_704, 100_352}),
        (alexnet, 714_188_480, {186_624, 129_792, 36_864}),
    ],
)
def test_a_networks_work_and_cuts_are_the_published_ones(tmp_path, build, multiply_adds, cuts):
    graph = load(build().save(tmp_path / "net.onnx"))
    assert (round(graph.work_gi * 1e9), graph.upload_kb) == (multiply_adds, 602.112)
    numbers = np.arange(len(graph.names))
    assert cuts <= {round(1000 * graph.crossing_kb(numbers <= last)[0]) for last in numbers}
    if not DATA.is_dir():
        pytest.skip("the layer tables are not here")
    with (DATA / f"{build.__name__}_layers.csv").open() as file:
        layers = [row for row in csv.DictReader(file) if int(row["macs"])]
    heavy = graph.subtasks[graph.subtasks.work_gi > 0]
    ours = zip(heavy.work_gi * 1e9, graph.edges.kb[heavy.first_out] * 1000, strict=True)
    theirs = ((int(row["macs"]), int(row["output_bytes"])) for row in layers)
    assert sorted((round(work), round(size)) for work, size in ours) == sorted(theirs)


def test_a_shape_that_the_network_computes_is_followed(tmp_path):
    net = Network(("batch", "words", 8))
    net.add("Shape", "shape")
    net.add("Reshape", "same", "shape", after="input")
    net.add("MatMul", "product", weights=(8, 2))
    file = net.save(tmp_path / "net.onnx")
    with pytest.raises(InputError, match="'input' leaves its length 'words' open"):
        load(file)
    graph = load(file, dims={"words": 10}, input_kb=0.08, pinned=["same"])
    assert (graph.names[1:-1], graph.work_gi) == (("same", "product"), 160e-9)
    assert graph.edges.kb.tolist() == pytest.approx([0.08, 0.32, 0.08])


@pytest.mark.parametrize(
    ("kind", "words"),
    [("Warp", "'odd' has the operator Warp"), ("NonZero", "'odd', depends on the data")],
)
def test_a_layer_that_cannot_be_measured_is_named(tmp_path, kind, words):
    (net := Network()).add(kind, "odd")
    with pytest.raises(InputError, match=words):
        load(net.save(tmp_path / "net.onnx"))
