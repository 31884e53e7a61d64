"""Stores a head's layers in half precision. Beside a small backbone they are half of the file."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def halved(graph: bytes) -> bytes:
    """Only the file shrinks: ONNX Runtime turns the weights back into fp32 as it loads them.

    Ridge's weights are no layer's, and stay: their sizes span more than half precision holds.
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
