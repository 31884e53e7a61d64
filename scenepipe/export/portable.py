"""Rewrites a model's file for other runtimes: one image a call, in fp32, with no subgraphs."""

import json
import math
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Self

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from scenepipe.core.errors import ScenepipeError
from scenepipe.inference.card import BLANK_CHECKSUM, sealed
from scenepipe.inference.prediction import Prediction
from scenepipe.inference.session import Session, onnxruntime
from scenepipe.models.onnx.graphs import shape_of
from scenepipe.models.onnx.quantise import dequantise, drawn_images

PRODUCER = "scenepipe portable"
SIGNATURE = b"\x12\x12" + PRODUCER.encode()  # As a file holds it: field 2, of 18 bytes.
MAX_WEIGHTS = 500_000_000  # One ONNX file holds 2 GB.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Differences:
    """How far two models' answers for the same images differ."""

    images: int
    other_answers: int
    other_flags: int  # Images that only one of the models calls unfamiliar.
    # Of each image's largest change in a probability.
    mean_change: float
    largest_change: float

    @classmethod
    def between(cls, first: Iterable[Prediction], second: Iterable[Prediction]) -> Self:
        pairs = list(zip(first, second, strict=True))
        changes = [
            max(abs(value - b.probabilities[name]) for name, value in a.probabilities.items())
            for a, b in pairs
        ]
        return cls(
            images=len(pairs),
            other_answers=sum(a.labels != b.labels for a, b in pairs),
            other_flags=sum(a.unfamiliar != b.unfamiliar for a, b in pairs),
            mean_change=mean(changes),
            largest_change=max(changes),
        )

    def __str__(self) -> str:
        return (
            f"the answer changes for {self.other_answers:,} and `unfamiliar` for "
            f"{self.other_flags:,}. Probabilities move by {self.mean_change:.4f} on average, and "
            f"by {self.largest_change:.4f} at most"
        )


def make_portable(exported: bytes) -> bytes:
    model = onnx.load_from_string(exported)
    card = json.loads(model.metadata_props[0].value)
    bodies = [_body(node) for node in model.graph.node if node.op_type == "Scan"]
    _check_size(bodies)
    for body in bodies:
        dequantise(body)
    reference = Session(model.SerializeToString(), optimise=False)

    _inline_scans(model.graph)
    model = onnx.shape_inference.infer_shapes(_folded(model))
    suit_opencv(model.graph)
    model.producer_name = PRODUCER
    card["precision"] = ["fp32"] * len(card["precision"])
    helper.set_model_props(model, {"card": json.dumps(card), "checksum": BLANK_CHECKSUM})
    portable = sealed(model.SerializeToString())
    _check_rewriting(Session(portable), reference, card["image_size"])
    return portable


def _body(scan: NodeProto) -> GraphProto:
    return helper.get_node_attr_value(scan, "body")


def _check_size(bodies: list[GraphProto]) -> None:
    weights = sum(math.prod(tensor.dims) for body in bodies for tensor in body.initializer)
    if weights > MAX_WEIGHTS:
        raise ScenepipeError(
            f"In fp32 this model would take {4 * weights / 1e9:.1f} GB, and one ONNX file holds "
            "2 GB. Train it with a smaller model.name."
        )


def _inline_scans(graph: GraphProto) -> None:
    """For a batch of one image, a loop over the batch is its body."""
    nodes: list[NodeProto] = []
    for position, node in enumerate(graph.node):
        if node.op_type == "Scan":
            body = onnx.compose.add_prefix_graph(_body(node), f"{position}/", inplace=True)
            graph.initializer.extend(body.initializer)
            nodes += _wired(body, node)
        elif node.op_type == "Concat" and len(node.input) == 1:
            nodes.append(helper.make_node("Identity", node.input, node.output))
        else:
            nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 1


def _wired(body: GraphProto, scan: NodeProto) -> Iterator[NodeProto]:
    """An item graph first adds a batch's axis and last drops it, so those steps fall away."""
    results = {value.name: name for value, name in zip(body.output, scan.output, strict=True)}
    for node in body.node:
        if body.input[0].name in node.input:
            yield helper.make_node("Identity", scan.input, node.output)
        elif node.output[0] in results:
            yield helper.make_node("Identity", node.input[:1], [results[node.output[0]]])
        else:
            yield node


def _folded(model: ModelProto) -> ModelProto:
    """With every shape and constant worked out. This level writes standard operators only."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 4
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder) / "folded.onnx")
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        graph = onnx.load(options.optimized_model_filepath).graph
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _check_rewriting(portable: Session, reference: Session, size: int) -> None:
    for pixels in drawn_images(size):
        difference = np.abs(portable(pixels[None]) - reference(pixels[None])).max()
        if not difference <= TOLERANCE:
            raise ScenepipeError(
                f"Rewriting this model changed a probability by {difference:.4f}, so no portable "
                "file was written. Run the original in ONNX Runtime, or choose another model.name."
            )


def suit_opencv(graph: GraphProto) -> None:
    """Rewrite what OpenCV's dnn refuses or gets wrong, in ways that change no result.

    The graph must have its shapes inferred, and its constants folded.
    """
    _mirror_by_gathering(graph)
    _copy_shared_constants(graph)
    _keep_gates_apart(graph)


def _mirror_by_gathering(graph: GraphProto) -> None:
    """OpenCV 4 cannot slice backwards, which is how torch writes a mirror image."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    shapes = {value.name: shape_of(value) for value in graph.value_info}
    for node in graph.node:
        if node.op_type != "Slice" or len(node.input) < 5:
            continue
        starts, ends, axes, steps = (numpy_helper.to_array(constants[n]) for n in node.input[1:])
        if steps.tolist() == [-1]:
            given, axis, name = node.input[0], axes.item(), f"{node.output[0]}/places"
            places = np.arange(shapes[given][axis])[starts.item() : ends.item() : -1]
            graph.initializer.append(numpy_helper.from_array(places, name))
            node.CopyFrom(helper.make_node("Gather", [given, name], node.output, axis=axis))


def _copy_shared_constants(graph: GraphProto) -> None:
    """OpenCV 4 makes a layer of a constant for each node that reads it, and their names clash."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    readers: Counter[str] = Counter()
    for node in graph.node:
        for position, name in enumerate(node.input):
            readers[name] += 1
            if name in constants and readers[name] > 1:
                graph.initializer.append(constants[name])
                graph.initializer[-1].name = node.input[position] = f"{name}/{readers[name]}"


def _keep_gates_apart(graph: GraphProto) -> None:
    """OpenCV 4 and 5 take any product with a HardSigmoid for a HardSwish, and give no error.

    The squeeze-and-excite gates of MobileNetV3 are such products.
    """
    for position, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "HardSigmoid":
            result, gate = node.output[0], f"{node.output[0]}/gate"
            node.output[0] = gate
            graph.node.insert(position + 1, helper.make_node("Identity", [gate], [result]))
