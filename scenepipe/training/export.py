"""The train stage's outputs: the weights, the trained part as an ONNX graph, and the card."""

from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import torch
from safetensors.torch import save
from torch import Tensor, nn

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, first_line
from scenepipe.core.files import write_bytes, write_json
from scenepipe.core.parallel import parallel_map
from scenepipe.data.dataset import Dataset, InputsDescription
from scenepipe.inference.card import FORMAT_VERSION, Card, digest_of
from scenepipe.inference.session import OUTPUTS, Outcome, Session
from scenepipe.models.layers import count_parameters, layer_table
from scenepipe.models.onnx.graphs import batched
from scenepipe.models.onnx.int8_check import CHECK_IMAGES, int8_costs_accuracy
from scenepipe.models.onnx.quantise import halved, quantise
from scenepipe.models.onnx.tracing import trace
from scenepipe.models.ood import fit_detector, stratified_sample
from scenepipe.training.checkpoint import cpu_copy
from scenepipe.training.trainer import Fitted

LIBRARIES = ("torch", "timm", "onnx", "onnxruntime", "numpy", "pillow")
# Training images for OOD detection. Unless the backbone is frozen, each costs one more pass.
OOD_ROWS, OOD_IMAGES = 2048, 640
ROWS_AT_ONCE, IMAGES_AT_ONCE = 256, 8
GOOD_ACCURACY = 0.98  # Above it, a validation set seldom shows that another model is better.
# What `scenepipe tune` gets through in a minute on two cores, at the least.
FINE_TUNED_IMAGES, ENSEMBLE_IMAGES, MIN_MINUTES = 200, 700, 10
TRACE_IMAGES, TRACE_TOLERANCE = 16, 1e-3


class _Exported(nn.Module):
    """From stored inputs to the probabilities, the decision and the embedding."""

    def __init__(self, fitted: Fitted, description: InputsDescription) -> None:
        super().__init__()
        self.rule, layers = fitted.rule, list(fitted.network.children())
        self.columns: Tensor | slice
        if description.frozen:
            cut, self.columns = 0, torch.from_numpy(description.last_columns)
        else:  # The last layer's features come first. The simple CNN gives no others.
            cut, self.columns = -1, slice(getattr(layers[0], "last_width", None))
        self.body, self.head = nn.Sequential(*layers[:cut]), nn.Sequential(*layers[cut:])

    def embeddings(self, inputs: Tensor) -> Tensor:
        return self.body(inputs)[:, self.columns]

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        features = self.body(inputs)
        return *self.rule(self.head(features)), features[:, self.columns]


@torch.no_grad()
def save_model(root: Path, fitted: Fitted, train: Dataset, validation: Dataset) -> Card:
    description, task, hardware = fitted.description, fitted.rule.task, fitted.hardware
    network = fitted.network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    if description.kind == "custom":  # Training may have led it into a branch that was not traced.
        check_custom_network(network, validation)
    example = torch.from_numpy(validation.first(1))
    exported = _Exported(fitted, description).eval()
    layers = description.layers + layer_table(network.eval(), example)
    exact = trace(exported, example)
    graph, precision = _in_precision(exact, fitted, validation)

    device = "cpu" if train.frozen else hardware.device
    # int8 adds to every distance, so the OOD threshold must then come from the exported graph.
    embedder = exported.to(device) if graph is exact else Session(graph)
    sample = train.subset(stratified_sample(train.images, OOD_ROWS if train.frozen else OOD_IMAGES))
    embeddings = _embeddings(embedder, validation, device)
    detector = fit_detector(_embeddings(embedder, sample, device), sample, embeddings, validation)

    if train.frozen and "fp32" not in precision:  # Beside a small backbone, the head's size counts.
        graph = halved(graph)
    machine = {"device": hardware.device, "dtype": str(hardware.dtype).removeprefix("torch.")}
    images = train.images + validation.images
    card = Card(
        **replace(description, precision=precision).described(),
        classes=list(task.classes),
        class_sizes=task.targets(images).sum(axis=0).tolist(),
        parameters=description.frozen_parameters + count_parameters(network),
        trainable_parameters=count_parameters(network, trainable_only=True),
        temperature=fitted.rule.calibration.temperature,
        thresholds=fitted.rule.thresholds,
        unfamiliarity_threshold=detector.threshold,
        trained_on=digest_of(images),
        advice=_tuning_advice(fitted, len(images)),
        best_epoch=fitted.best_epoch,
        train=asdict(fitted.recipe) | machine,
        hooks=fitted.hooks.names,
        warnings=fitted.rule.warnings,
        layers=layers.splitlines(),
        libraries={name: version(name) for name in LIBRARIES},
    )
    # The exported model may have learnt from validation, so it is scored by the fit that had not.
    answers = (
        *fitted.rule(torch.from_numpy(fitted.validation_logits)),
        detector(embeddings)[1][:, 0],
    )
    weights = save(cpu_copy(network.state_dict()), {"format_version": str(FORMAT_VERSION)})
    write_bytes(root / paths.WEIGHTS, weights)
    write_bytes(root / paths.TRAINED, _whole_graph(graph, trace(detector, embeddings)))
    write_bytes(root / paths.HELD_OUT, save(dict(zip(Outcome._fields, answers, strict=True))))
    write_json(root / paths.CARD, asdict(card))
    return card


@torch.no_grad()
def check_custom_network(network: nn.Module, data: Dataset) -> None:
    """Tracing records one image's path through the code, so the graph is tried on others."""
    pixels = data.first(TRACE_IMAGES)
    expected = network.eval()(torch.from_numpy(pixels)).numpy()
    try:
        # On a failure torch prints its whole graph, and has no switch for that.
        with patch.object(torch._C, "_jit_onnx_log", create=True):
            graph = trace(network, torch.from_numpy(pixels))
        logits = Session(batched([graph], "inputs", ["logits"]))(pixels)
        if data.description.precision == ["int8"]:
            Session(quantise(graph))(pixels[0])
    except Exception as error:  # The exporter's and ONNX Runtime's errors share no other class.
        cause = first_line(error.__context__ or error).partition(". Please")[0].rstrip(".")
        raise ScenepipeError(
            f"The network in {paths.CUSTOM} cannot be exported to ONNX: {cause}. Replace that "
            "operation or, if it depends on a size, try another model.image_size."
        ) from error
    if not np.allclose(logits, expected, TRACE_TOLERANCE, TRACE_TOLERANCE * np.abs(expected).max()):
        raise ScenepipeError(
            f"The network in {paths.CUSTOM} gives other logits once exported to ONNX. In eval "
            "mode it must not branch on a tensor's values, leave torch for NumPy, draw random "
            "numbers or mix the images of a batch."
        )


def _tuning_advice(fitted: Fitted, images: int) -> str:
    description = fitted.description
    accuracy = fitted.history[fitted.best_epoch - 1].validation_accuracy
    if not description.frozen or len(description.model) > 1 or accuracy >= GOOD_ACCURACY:
        return ""
    if description.features == "last":
        cause, rate = "an ensemble or a larger size often gains a point", ENSEMBLE_IMAGES
    else:
        cause, rate = "fine-tuning often gains several points on such images", FINE_TUNED_IMAGES
    minutes = max(MIN_MINUTES, round(images / rate))
    return f"Tuning is likely to pay: {cause}. Try `scenepipe tune --minutes {minutes}`."


def _embeddings(model: _Exported | Session, data: Dataset, device: str) -> Tensor:
    parts = []
    for inputs in data.batches(ROWS_AT_ONCE if data.frozen else IMAGES_AT_ONCE, "OOD detection"):
        if isinstance(model, Session):
            part = torch.from_numpy(np.stack([row[-1] for row in parallel_map(model.run, inputs)]))
        else:
            part = model.embeddings(torch.from_numpy(inputs).to(device)).cpu()
        parts.append(part.contiguous())  # A view would keep the wide rows too.
    return torch.cat(parts)


def _whole_graph(classifier: bytes, detector: bytes) -> bytes:
    """From two item graphs, of which the second reads the embedding that the first gives."""
    *answers, distance, flag, embedding = OUTPUTS
    model = onnx.load_from_string(batched([classifier], "inputs", [*answers, embedding]))
    further = onnx.load_from_string(batched([detector], embedding, [distance, flag])).graph
    model.graph.node.extend(further.node)
    model.graph.output.extend(further.output)
    model.graph.output.sort(key=lambda output: OUTPUTS.index(output.name))
    return model.SerializeToString()


def _in_precision(exact: bytes, fitted: Fitted, data: Dataset) -> tuple[bytes, list[str]]:
    """The item graph to export, and the precision of the model's backbones."""
    asked = data.description.precision
    if data.frozen:
        return exact, asked
    backbones = len(data.description.model)
    if asked == ["fp32"] or (asked == ["auto"] and fitted.recipe.kind == "custom"):
        return exact, ["fp32"] * backbones
    small = quantise(exact)
    if asked == ["auto"]:
        pixels = data.first(CHECK_IMAGES)
        fp32, int8 = (np.stack(list(parallel_map(Session(g), pixels))) for g in (exact, small))
        if int8_costs_accuracy(fp32, int8, data.images[: len(pixels)], fitted.rule.task):
            return exact, ["fp32"] * backbones
    return small, ["int8"] * backbones
