"""What training leaves behind: the weights, the trained part as a graph, and the card."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version

import numpy as np
import onnx
import torch
from safetensors.torch import save
from torch import Tensor, nn

from scenepipe.core.parallel import parallel_map, progress
from scenepipe.core.records import ImageRecord, TaskName
from scenepipe.data.dataset import Dataset, InputsDescription, batches_of
from scenepipe.inference.card import FORMAT_VERSION, Card, digest_of
from scenepipe.inference.session import OUTPUTS, Outcome, Session
from scenepipe.models.onnx.graphs import batched
from scenepipe.models.onnx.quantise import halved, quantise
from scenepipe.models.onnx.tracing import trace
from scenepipe.models.ood import Familiarity, even_sample, fit_familiarity
from scenepipe.models.summary import count_parameters
from scenepipe.models.task import Task
from scenepipe.training.resume import storable
from scenepipe.training.setting import Fitted

LIBRARIES = ("torch", "timm", "onnx", "onnxruntime", "numpy", "pillow")
INT8_IMAGES, MAX_INT8_HARM = 128, 0.005
# Training images that show what is familiar. Each costs a whole network one more pass.
FAMILIAR_FEATURES, FAMILIAR_IMAGES = 2048, 640
ROWS_AT_ONCE, IMAGES_AT_ONCE = 256, 8


@dataclass(frozen=True)
class Shipment:
    graph: bytes  # From stored inputs to the outputs of the model's file.
    card: Card
    validation_answers: bytes  # From fits that had not learnt from those images.


class _Answering(nn.Module):
    """From stored inputs to the probabilities, the decision and the embedding."""

    def __init__(self, fitted: Fitted, task: Task, description: InputsDescription) -> None:
        super().__init__()
        self.fitted, self.task = fitted, task
        layers = list(fitted.network.children())
        self.columns: Tensor | slice
        if description.frozen:
            cut, self.columns = 0, torch.from_numpy(description.last_columns)
        else:  # Middle blocks follow a backbone's last layer. The simple CNN gives only that.
            cut, self.columns = -1, slice(getattr(layers[0], "last_width", None))
        self.body, self.head = nn.Sequential(*layers[:cut]), nn.Sequential(*layers[cut:])

    def embeddings(self, inputs: Tensor) -> Tensor:
        return self.body(inputs)[:, self.columns]

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        features = self.body(inputs)
        return *self.fitted.answers(self.task, self.head(features)), features[:, self.columns]


def stored_weights(fitted: Fitted) -> bytes:
    return save(storable(fitted.network.state_dict()), {"format_version": str(FORMAT_VERSION)})


@torch.no_grad()
def ship(fitted: Fitted, task: Task, train: Dataset, validation: Dataset) -> Shipment:
    fitted.network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    network = _Answering(fitted, task, train.description).eval()
    exact = trace(network, torch.from_numpy(validation.first(1)))
    item, precision = _in_precision(exact, fitted, task, validation)

    device = "cpu" if train.frozen else fitted.hardware.device
    embed = _torch_embedder(network, device) if item is exact else _graph_embedder(item)
    count = FAMILIAR_FEATURES if train.frozen else FAMILIAR_IMAGES
    sample = train.subset(even_sample(train.images, count))
    training, held_out = _embeddings(embed, sample), _embeddings(embed, validation)
    familiarity = fit_familiarity(training, sample.images, held_out, train.description)

    if train.frozen and "fp32" not in precision:  # Beside a small backbone, the head's size counts.
        item = halved(item)
    description = replace(train.description, precision=precision)
    answers = fitted.answers(task, torch.from_numpy(fitted.validation_logits))
    unfamiliar = familiarity(held_out)[1].flatten()
    return Shipment(
        _whole_graph(item, trace(familiarity, held_out)),
        _card(fitted, task, description, familiarity, train.images + validation.images),
        save(dict(zip(Outcome._fields, (*answers, unfamiliar), strict=True))),
    )


def _torch_embedder(network: _Answering, device: str) -> Callable[[np.ndarray], Tensor]:
    network.to(device)
    return lambda inputs: network.embeddings(torch.from_numpy(inputs).to(device)).cpu()


def _graph_embedder(item: bytes) -> Callable[[np.ndarray], Tensor]:
    """int8 adds to every distance, so the threshold must come from the graph that ships."""
    session = Session(item)
    return lambda batch: torch.from_numpy(
        np.stack([outputs[-1] for outputs in parallel_map(session.run, batch)])
    )


def _embeddings(embed: Callable[[np.ndarray], Tensor], data: Dataset) -> Tensor:
    batches = batches_of(np.arange(len(data)), ROWS_AT_ONCE if data.frozen else IMAGES_AT_ONCE)
    parts = []
    with progress("Measuring what is familiar", len(data), leave=False, delay=1) as bar:
        for inputs in data.stream(batches):
            parts.append(embed(inputs).contiguous())  # A view would keep the wide rows too.
            bar.update(len(inputs))
    return torch.cat(parts)


def _whole_graph(answering: bytes, familiarity: bytes) -> bytes:
    """From two item graphs, of which the second reads the embedding that the first gives."""
    *answers, distance, flag, embedding = OUTPUTS
    model = onnx.load_from_string(batched([answering], "inputs", [*answers, embedding]))
    further = onnx.load_from_string(batched([familiarity], embedding, [distance, flag])).graph
    model.graph.node.extend(further.node)
    model.graph.output.extend(further.output)
    model.graph.output.sort(key=lambda output: OUTPUTS.index(output.name))
    return model.SerializeToString()


def _in_precision(
    exact: bytes, fitted: Fitted, task: Task, data: Dataset
) -> tuple[bytes, list[str]]:
    """The item graph that ships, and the precision of the model's backbones."""
    asked = data.description.precision
    if data.frozen:
        return exact, asked
    if asked == ["fp32"] or (asked == ["auto"] and fitted.hardware.device != "cpu"):
        return exact, ["fp32"]
    small = quantise(exact)
    if asked == ["auto"] and _costs_accuracy(Session(small), Session(exact), data, task):
        return exact, ["fp32"]
    return small, ["int8"]


def _costs_accuracy(small: Session, exact: Session, data: Dataset, task: Task) -> bool:
    """By the mean probability of the right answer, which follows accuracy with much less noise."""
    pixels = data.first(INT8_IMAGES)
    targets = task.targets(data.images[: len(pixels)])

    def merit(session: Session) -> float:
        answers = np.stack(list(parallel_map(session, pixels)))
        if task.name == TaskName.SINGLE:
            return float(answers[targets].mean())
        # Every yes and no must be right: labels that grow likelier everywhere are no gain.
        return float(np.where(targets, answers, 1 - answers).prod(axis=1).mean())

    return merit(exact) - merit(small) > MAX_INT8_HARM


def _card(
    fitted: Fitted,
    task: Task,
    description: InputsDescription,
    familiarity: Familiarity,
    images: list[ImageRecord],
) -> Card:
    hardware = fitted.hardware
    machine = {"device": hardware.device, "dtype": str(hardware.dtype).removeprefix("torch.")}
    return Card(
        **description.described(),
        classes=list(task.classes),
        class_sizes=task.targets(images).sum(axis=0).tolist(),
        parameters=description.frozen_parameters + count_parameters(fitted.network),
        trainable_parameters=count_parameters(fitted.network, trainable_only=True),
        temperature=fitted.calibration.temperature,
        thresholds=fitted.thresholds,
        unfamiliarity_threshold=familiarity.threshold,
        trained_on=digest_of(images),
        best_epoch=fitted.best_epoch,
        train=asdict(fitted.recipe) | machine,
        libraries={name: version(name) for name in LIBRARIES},
    )
