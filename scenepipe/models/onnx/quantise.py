"""Shrinks a graph: dynamic int8 for its matrix products, and smaller storage for other weights."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from scenepipe.inference.session import Floats, Session

# One scale serves all of a product's inputs, so a channel this many times the typical one leaves
# the others a level or two. DINOv2-S peaks at 81. DINOv2-B has one product at 717, and then 91.
MAX_PEAK = 200
# A convolution that reads fewer channels, such as the first or a depthwise one, has few weights
# and suffers most from rounding.
MIN_CHANNELS = 8


def quantise(graph: bytes) -> bytes:
    """Write the operators that ONNX Runtime fuses into its int8 kernel, with per-channel scales.

    ONNX Runtime's own `quantize_dynamic` writes the same pattern, in ten times the time, and can
    neither find the products that need more bits nor use the eighth bit safely.
    """
    model = onnx.load_from_string(graph)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    matrices = {
        node.output[0]: matrix
        for node in model.graph.node
        if (matrix := _constant_factor(node, constants)) is not None
    }
    products = [node for node in model.graph.node if node.output[0] in matrices]
    seen = _activations(model, sorted({node.input[0] for node in products}))
    nodes: list[NodeProto] = []
    for node in model.graph.node:
        if node.output[0] in matrices and not _has_outliers(seen[node.input[0]]):
            nodes += _int8_product(node, matrices[node.output[0]], constants)
        elif _is_wide_convolution(node, constants):
            nodes += _with_int8_weights(node, constants, 0)
        else:
            nodes.append(node)
    _rebuild(model.graph, "int8", nodes, constants)
    return model.SerializeToString()


def quantise_weights(graph: bytes) -> bytes:
    """As small a file, whose arithmetic stays in fp32, so that a GPU can give the same results."""
    model = onnx.load_from_string(graph)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes: list[NodeProto] = []
    for node in model.graph.node:
        if _constant_factor(node, constants) is not None:
            nodes += _with_int8_weights(node, constants, 0 if _is_transposed(node) else 1)
        elif _is_wide_convolution(node, constants):
            nodes += _with_int8_weights(node, constants, 0)
        else:
            nodes.append(node)
    _rebuild(model.graph, "int8", nodes, constants)
    return model.SerializeToString()


def rounded(weights: Floats, axis: int = 0) -> tuple[NDArray[np.int8], Floats]:
    """Whole numbers, and the step of each output channel, which lie along `axis`."""
    others = tuple(each for each in range(weights.ndim) if each != axis)
    steps = np.maximum(np.abs(weights).max(axis=others, keepdims=True), 1e-12) / np.float32(127)
    return np.rint(weights / steps).astype(np.int8), steps


def dequantise(graph: GraphProto) -> None:
    """Turn each int8 product back into an fp32 one, with the weights as they were rounded."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}
    readers = {name: node for node in graph.node for name in node.input}
    nodes = {node.output[0]: node for node in graph.node}
    for sums in (node for node in graph.node if node.op_type == "MatMulInteger"):
        values, floats = makers[sums.input[0]], readers[sums.output[0]]
        product = readers[floats.output[0]]
        scales, name = makers[product.input[1]], sums.input[1]
        weights, steps = (numpy_helper.to_array(constants[n]) for n in (name, scales.input[1]))
        constants[name] = numpy_helper.from_array(weights * steps, name)
        for node in (values, sums, floats, scales):
            del nodes[node.output[0]]
        nodes[product.output[0]] = helper.make_node("MatMul", [*values.input, name], product.output)
    _rebuild(graph, "fp32", list(nodes.values()), constants)


def halved(graph: bytes) -> bytes:
    """Store a head's layers in fp16. Beside a small backbone they are half of the file.

    ONNX Runtime turns them back into fp32 as it loads them. Ridge's weights are no layer's, and
    stay: their sizes span more than fp16 holds.
    """
    model = onnx.load_from_string(graph)
    layers = {node.input[1] for node in model.graph.node if node.op_type == "Gemm"}
    for tensor in model.graph.initializer:
        if tensor.name in layers:
            name, stored = tensor.name, f"{tensor.name}/half"
            half = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half, stored))
            cast = helper.make_node("Cast", [stored], [name], to=TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    return model.SerializeToString()


def _rebuild(
    graph: GraphProto, name: str, nodes: list[NodeProto], constants: dict[str, TensorProto]
) -> None:
    used = {value for node in nodes for value in node.input}
    kept = [tensor for value, tensor in constants.items() if value in used]
    graph.CopyFrom(helper.make_graph(nodes, name, graph.input, graph.output, kept))


def _constant_factor(node: NodeProto, constants: dict[str, TensorProto]) -> Floats | None:
    """The [inputs, outputs] weights, if the node is a plain product with a constant matrix."""
    weights = constants.get(node.input[1]) if node.op_type in ("MatMul", "Gemm") else None
    if weights is None or len(weights.dims) != 2:
        return None
    settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if (settings.get("alpha", 1), settings.get("beta", 1), settings.get("transA", 0)) != (1, 1, 0):
        return None
    matrix = numpy_helper.to_array(weights)
    return matrix.T if _is_transposed(node) else matrix


def _is_transposed(product: NodeProto) -> bool:
    return any(each.name == "transB" and each.i for each in product.attribute)


def _activations(model: ModelProto, names: list[str]) -> dict[str, Floats]:
    """[places, channels] of each named value, on drawn images: the weights cause outliers."""
    if not names:
        return {}
    outputs, given = model.graph.output, model.graph.input[0].type.tensor_type.shape
    own = len(outputs)
    outputs.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = Session(model.SerializeToString(), optimise=False)
    del outputs[own:]
    runs = [session.run(pixels)[own:] for pixels in drawn_images(given.dim[0].dim_value)]
    return {
        name: np.concatenate([run[position].reshape(-1, run[position].shape[-1]) for run in runs])
        for position, name in enumerate(names)
    }


def drawn_images(size: int) -> list[np.ndarray]:
    """Noise in blocks of several sizes, faint and strong. The graph so depends on no data."""
    random, images = np.random.default_rng(0), []
    for contrast in (25, 70):
        levels = np.zeros((size, size, 3))
        for cells in (1, 2, 5, 11, 23, size):
            cell = np.arange(size) * cells // size
            levels += random.normal(size=(cells, cells, 3))[cell][:, cell] / cells**0.5
        images.append(np.clip(128 + contrast * levels, 0, 255).astype(np.uint8))
    return images


def _has_outliers(seen: Floats) -> bool:
    sizes = np.sqrt(np.square(seen).mean(axis=0))
    active = sizes[sizes > 0]  # Most channels behind a ReLU may be off.
    return bool(len(active) and np.abs(seen).max() > MAX_PEAK * np.median(active))


def _weight_steps(matrix: Floats) -> Floats:
    """Without VNNI, x86 adds two rows' products in 16 bits, so each pair must fit a byte."""
    even = np.pad(matrix, [(0, len(matrix) % 2), (0, 0)])
    largest = np.maximum(np.abs(even[0::2] + even[1::2]).max(axis=0), np.abs(matrix).max(axis=0))
    return np.maximum(largest, 1e-12) / np.float32(127)


def _int8_product(
    node: NodeProto, matrix: Floats, constants: dict[str, TensorProto]
) -> list[NodeProto]:
    result, (given, _, *bias), nodes = node.output[0], node.input, []

    def constant(name: str, values: np.ndarray) -> str:
        constants[f"{result}/{name}"] = numpy_helper.from_array(values, f"{result}/{name}")
        return f"{result}/{name}"

    def step(kind: str, inputs: list[str], *outputs: str, **settings: int) -> list[str]:
        names = [f"{result}/{name}" for name in outputs]
        nodes.append(helper.make_node(kind, inputs, names, **settings))  # type: ignore[arg-type]
        return names

    steps = _weight_steps(matrix)
    weights = constant("weights", np.rint(matrix / steps).astype(np.int8))
    values, scale, zero = step("DynamicQuantizeLinear", [given], "values", "scale", "zero")
    sums = step("MatMulInteger", [values, weights, zero], "sums")
    floats = step("Cast", sums, "floats", to=TensorProto.FLOAT)
    scales = step("Mul", [scale, constant("steps", steps)], "scales")
    product = step("Mul", floats + scales, "product")
    if bias:
        step("Add", product + bias, "biased")
    nodes[-1].output[0] = result
    return nodes


def _is_wide_convolution(node: NodeProto, constants: dict[str, TensorProto]) -> bool:
    kernel = constants.get(node.input[1]) if node.op_type == "Conv" else None
    return kernel is not None and kernel.dims[1] >= MIN_CHANNELS


def _with_int8_weights(
    node: NodeProto, constants: dict[str, TensorProto], axis: int
) -> list[NodeProto]:
    """Only the file shrinks: ONNX Runtime turns these weights back into fp32 as it loads them."""
    numbers, sizes = rounded(numpy_helper.to_array(constants[node.input[1]]), axis)
    weights, steps, floats, restored = (
        f"{node.output[0]}/{name}" for name in ("weights", "steps", "floats", "kernel")
    )
    constants[weights] = numpy_helper.from_array(numbers, weights)
    constants[steps] = numpy_helper.from_array(sizes, steps)
    node.input[1] = restored
    return [
        helper.make_node("Cast", [weights], [floats], to=TensorProto.FLOAT),
        helper.make_node("Mul", [floats, steps], [restored]),
        node,
    ]
