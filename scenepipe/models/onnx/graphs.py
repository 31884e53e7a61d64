"""Assembles ONNX graphs. An item graph takes one image; a batch graph takes any number."""

from collections.abc import Sequence

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

OPSET, IR_VERSION = 20, 9


def shape_of(value: ValueInfoProto) -> list[int]:
    return [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]


def _batch_of(name: str, item: ValueInfoProto) -> ValueInfoProto:
    kind = item.type.tensor_type.elem_type
    return helper.make_tensor_value_info(name, kind, ["batch", *shape_of(item)])


def _model(
    nodes: Sequence[NodeProto], given: ValueInfoProto, results: Sequence[ValueInfoProto]
) -> ModelProto:
    return helper.make_model(
        helper.make_graph(nodes, "scenepipe", [given], results),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="scenepipe",
    )


def batched(items: Sequence[bytes], given: str, results: Sequence[str]) -> bytes:
    """Run item graphs on each image of a batch in turn, and join their outputs side by side.

    Dynamic int8 takes its scale from a whole tensor. Under Scan that is one image, so a result
    cannot depend on the images beside it.
    """
    bodies: list[GraphProto] = [
        onnx.compose.add_prefix_graph(onnx.load_from_string(item).graph, "item/", inplace=True)
        for item in items
    ]
    parts = [[f"{result}_{index}" for result in results] for index in range(len(bodies))]
    nodes = [
        helper.make_node("Scan", [given], names, body=body, num_scan_inputs=1)
        for body, names in zip(bodies, parts, strict=True)
    ]
    outputs = []
    for position, result in enumerate(results):
        nodes.append(helper.make_node("Concat", [p[position] for p in parts], [result], axis=1))
        kind = bodies[0].output[position].type.tensor_type.elem_type
        width = sum(shape_of(body.output[position])[0] for body in bodies)
        outputs.append(helper.make_tensor_value_info(result, kind, ["batch", width]))
    return _model(nodes, _batch_of(given, bodies[0].input[0]), outputs).SerializeToString()


def passthrough(image_size: int, given: str, result: str) -> bytes:
    """The encoder of a model in which nothing is frozen."""
    item = helper.make_tensor_value_info("", TensorProto.UINT8, [image_size, image_size, 3])
    nodes = [helper.make_node("Identity", [given], [result])]
    return _model(nodes, _batch_of(given, item), [_batch_of(result, item)]).SerializeToString()


def chained(first: bytes, second: bytes, metadata: dict[str, str]) -> bytes:
    """Feed one batch graph's output to the input of the same name in the next."""
    front, back = (onnx.load_from_string(model).graph for model in (first, second))
    model = _model([*front.node, *back.node], front.input[0], back.output)
    helper.set_model_props(model, metadata)
    return model.SerializeToString()
