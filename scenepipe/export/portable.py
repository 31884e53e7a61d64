"""Rewrites a model's file for other runtimes: one image a call, in fp32, with no subgraphs."""

import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, helper

from scenepipe.core.errors import ScenepipeError
from scenepipe.export.opencv import suit_opencv
from scenepipe.inference.card import BLANK_CHECKSUM, sealed
from scenepipe.inference.session import Session, onnxruntime
from scenepipe.models.onnx.quantise import dequantise, drawn_images

PRODUCER = "scenepipe portable"
MAX_WEIGHTS = 500_000_000  # One ONNX file holds 2 GB.
TOLERANCE = 1e-3


def is_portable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return PRODUCER.encode() in file.read(32)  # The producer's name is a file's second field.


def make_portable(shipped: bytes) -> bytes:
    model = onnx.load_from_string(shipped)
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
