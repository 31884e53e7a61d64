"""Rewrites what OpenCV's dnn refuses or gets wrong, in ways that change no result."""

from collections import Counter

import numpy as np
from onnx import GraphProto, helper, numpy_helper

from scenepipe.models.onnx.graphs import shape_of


def suit_opencv(graph: GraphProto) -> None:
    """The graph must have its shapes inferred, and its constants folded."""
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
