"""What training leaves behind: the trained part as a graph, and the card."""

from dataclasses import asdict
from importlib.metadata import version

import numpy as np
import torch
from torch import Tensor, nn

from scenepipe.model.card import FORMAT_VERSION, Card
from scenepipe.model.graphs import batched
from scenepipe.model.quantise import CHECK_PICTURES, quantise, relative_error
from scenepipe.model.runtime import Session
from scenepipe.model.summary import Layer
from scenepipe.model.tracing import trace
from scenepipe.training.loop import Progress, Trainer

LIBRARIES = ("torch", "timm", "onnx", "onnxruntime", "numpy", "pillow")
MAX_PROBABILITY_ERROR = 0.05  # No head is trained after this graph, so its limit is tight.


class _Calibrated(nn.Module):
    def __init__(self, network: nn.Module, temperature: float) -> None:
        super().__init__()
        self.network, self.temperature = network, temperature

    def forward(self, inputs: Tensor) -> Tensor:
        return (self.network(inputs) / self.temperature).softmax(1)


def trained_graph(trainer: Trainer, temperature: float) -> tuple[bytes, list[str]]:
    """The graph from stored inputs to probabilities, and the precision of the model's backbones."""
    examples = trainer.validation.take(np.arange(min(2 * CHECK_PICTURES, len(trainer.validation))))
    network = trainer.network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    item = trace(_Calibrated(network, temperature), torch.from_numpy(examples))
    exact, asked = (
        batched([item], "inputs", "probabilities"),
        trainer.train.description["precision"],
    )
    if trainer.train.frozen:
        return exact, asked
    if asked == ["fp32"] or (asked == ["auto"] and trainer.device != "cpu"):
        return exact, ["fp32"]
    small = batched([quantise(item)], "inputs", "probabilities")
    if asked == ["auto"]:
        error = relative_error(Session(small)(examples), Session(exact)(examples))
        if error > MAX_PROBABILITY_ERROR:
            return exact, ["fp32"]
    return small, ["int8"]


def make_card(trainer: Trainer, done: Progress, layers: list[Layer], precision: list[str]) -> Card:
    inputs = {key: value for key, value in trainer.train.description.items() if key != "layers"}
    trainable = [parameter for parameter in trainer.network.parameters() if parameter.requires_grad]
    return {
        "format_version": FORMAT_VERSION,
        "classes": trainer.classes,
        **inputs,
        "precision": precision,
        "parameters": sum(layer[3] for layer in layers),
        "trainable_parameters": sum(parameter.numel() for parameter in trainable),
        "temperature": done.temperature,
        "best_epoch": done.best_epoch,
        "train": asdict(trainer.recipe)
        | {"device": trainer.device, "dtype": str(trainer.dtype).removeprefix("torch.")},
        "libraries": {name: version(name) for name in LIBRARIES},
    }
