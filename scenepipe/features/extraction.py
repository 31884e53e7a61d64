"""Extracts features with one or more frozen backbones, each in the precision that suits it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.records import File, ImageRecord, TaskName, class_list
from scenepipe.features.encoder import Encoder, Engine
from scenepipe.features.job import Job
from scenepipe.features.linear_probe import Encoded, LinearProbe
from scenepipe.images.intensity import training_decoding
from scenepipe.images.preprocessing import Preprocessing
from scenepipe.models.device import TRIAL_IMAGES, Hardware, encoding_dtype
from scenepipe.models.intermediate_features import FEATURE_SETS
from scenepipe.models.onnx.graphs import batched
from scenepipe.models.onnx.int8_check import CHECK_IMAGES, int8_costs_accuracy, relative_error
from scenepipe.models.onnx.tracing import session_for
from scenepipe.models.params import ModelParams
from scenepipe.models.ridge import affordable, probe_sample
from scenepipe.models.task import task_for
from scenepipe.models.weights import find_weights

MAX_GRAPH_BYTES = 2_050_000_000
BYTES = {"int8": 1, "fp32": 4}
ERROR_IMAGES = 16
HARMLESS_ERROR = 0.35  # No loss of accuracy was measured up to here, so no probe is needed.


@dataclass(frozen=True)
class Ensemble:
    """One or more frozen backbones, each on its own engine, whose features lie side by side."""

    members: list[tuple[Encoder, Engine]]
    features: str

    def __post_init__(self) -> None:
        weights = (e.outline.parameters * BYTES[engine.precision] for e, engine in self.members)
        _check_size(sum(weights))

    @property
    def widths(self) -> list[int]:
        return [width for e, _ in self.members for width in e.outline.widths[self.features]]

    @property
    def last_layers(self) -> list[int]:
        counts = [len(encoder.outline.widths[self.features]) for encoder, _ in self.members]
        return list(accumulate(counts[:-1], initial=0))

    @property
    def precisions(self) -> list[str]:
        return [engine.precision for _, engine in self.members]

    @property
    def device(self) -> str:
        used = (engine.accelerator.device for _, engine in self.members if engine.accelerator)
        return next(used, "cpu")

    def records(self, files: Sequence[File], augmentation: str | None = None) -> Iterable[bytes]:
        parts = [
            encoder.records(files, self.features, engine, augmentation)
            for encoder, engine in self.members
        ]
        return map(b"".join, zip(*parts, strict=True))

    def encode(
        self, label: str, images: Sequence[ImageRecord], augmentation: str | None = None
    ) -> Encoded:
        job, prepare = self.members[0][0].job, partial(self.records, augmentation=augmentation)
        records = job.stream(label, images, prepare, leave=False)
        features = np.frombuffer(b"".join(records), np.float32).reshape(len(images), -1)
        return Encoded(images, features, self.widths, self.last_layers)

    def graph(self) -> bytes:
        """The ONNX graph from `pixels` to the `inputs` of the trained part."""
        items = [encoder.graph(self.features, engine) for encoder, engine in self.members]
        _check_size(sum(map(len, items)))
        graph = batched(items, "pixels", ["inputs"])
        if self.device != "cpu":  # Nothing has shown yet that ONNX Runtime can run it.
            session_for(graph)
        return graph


def _check_size(size: int) -> None:
    if size > MAX_GRAPH_BYTES:
        raise ScenepipeError(
            f"The backbones would take {size / 1e9:.1f} GB, and one ONNX file holds 2 GB with its "
            "head. Take a model out of model.name, or choose smaller ones."
        )


def choose_engine(
    encoder: Encoder, features: str, asked: str, sample: Sequence[ImageRecord], task: TaskName
) -> Engine:
    """An accelerator if it computes what the CPU does, and int8 unless that costs accuracy."""
    job, accelerator = encoder.job, None
    if job.device != "cpu":
        wanted = Hardware(job.device, encoding_dtype(job.device, asked), job.world)
        accelerator = encoder.checked_accelerator(wanted, sample[:TRIAL_IMAGES])
    if asked == "auto":
        asked = "int8" if _int8_will_do(encoder, features, accelerator, sample, task) else "fp32"
    return Engine(asked, accelerator)


def _int8_will_do(
    encoder: Encoder,
    features: str,
    accelerator: Hardware | None,
    sample: Sequence[ImageRecord],
    task_name: TaskName,
) -> bool:
    def in_both(images: Sequence[ImageRecord]) -> list[Encoded]:
        engines = (Engine(precision, accelerator) for precision in ("fp32", "int8"))
        ensembles = (Ensemble([(encoder, engine)], features) for engine in engines)
        return [ensemble.encode("Checking int8", images) for ensemble in ensembles]

    exact, rounded = (encoded.last_layer().features for encoded in in_both(sample[:ERROR_IMAGES]))
    if relative_error(rounded, exact) <= HARMLESS_ERROR:
        return True
    images = sample[:CHECK_IMAGES]
    if not any(image.labels for image in images):  # Nothing can show that int8 is safe.
        return False
    task = task_for(task_name, images)
    fp32, int8 = (LinearProbe(encoded, task).out_of_fold for encoded in in_both(images))
    if int8_costs_accuracy(fp32.probabilities, int8.probabilities, images, task):
        encoder.job.world.say(
            f"{encoder.weights.name} runs in fp32: a linear probe scored {fp32.score:.1%} with "
            f"that and {int8.score:.1%} with int8."
        )
        return False
    return True


class Extractor:
    """The project's pretrained backbones, at whichever image size and features are asked for."""

    def __init__(
        self,
        model: ModelParams,
        task: TaskName,
        train: Sequence[ImageRecord],
        validation_size: int,
        job: Job,
    ) -> None:
        self._model, self._task, self._job = model, task, job
        self._rows, self._classes = len(train) + validation_size, len(class_list(train))
        self._decoding = training_decoding(train, job.bands)
        self._encoders: dict[int, list[Encoder]] = {}
        self._engines: list[Engine] = []
        self.weights = find_weights(model.names, model.weights) if model.pretrained else []
        self.sample = [train[index] for index in probe_sample(train)]

    def preprocessing(self, size: int) -> Preprocessing:
        interpolation = "bicubic" if self._model.pretrained else "bilinear"
        return Preprocessing(size, self._model.resize, interpolation, self._decoding)

    def widest_features(self, size: int) -> str:
        """The widest set of features for which a ridge fit to this data fits in memory."""
        encoders, on_disk = self._encoders_at(size), self._model.is_frozen
        widths = {n: sum(sum(e.outline.widths[n]) for e in encoders) for n in FEATURE_SETS}
        for name, width in reversed(widths.items()):
            if width > widths["last"] and affordable(self._rows, width, self._classes, on_disk):
                return name
        return "last"

    def ensemble(self, size: int, features: str) -> Ensemble:
        encoders, asked = self._encoders_at(size), self._model.precision
        if not self._engines:  # What int8 does to a backbone hardly depends on size or features.
            self._engines = [
                choose_engine(encoder, features, asked, self.sample, self._task)
                for encoder in encoders
            ]
        return Ensemble(list(zip(encoders, self._engines, strict=True)), features)

    def encode(
        self,
        size: int,
        features: str,
        images: Sequence[ImageRecord],
        augmentation: str | None = None,
    ) -> Encoded:
        label = f"Linear probe at {size} px"
        return self.ensemble(size, features).encode(label, images, augmentation)

    def _encoders_at(self, size: int) -> list[Encoder]:
        if size not in self._encoders:
            preprocess, mirror = self.preprocessing(size), self._model.mirror
            self._encoders[size] = [Encoder(w, preprocess, mirror, self._job) for w in self.weights]
        return self._encoders[size]
