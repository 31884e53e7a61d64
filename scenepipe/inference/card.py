"""The stored formats: the card (model.json), and how model.onnx carries it."""

import hashlib
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.records import File, TaskName
from scenepipe.images.intensity import Decoding
from scenepipe.images.preprocessing import Preprocessing, Resize

FORMAT_VERSION = 3
# The checksum is the last entry of the metadata, so its digits are the file's last bytes.
BLANK_CHECKSUM = "0" * 8
Kind = Literal["head", "fine_tune", "simple_cnn", "custom"]


@dataclass(frozen=True, kw_only=True)
class Description:
    """What featurize decided: the kind of model, and how an image becomes its input."""

    kind: Kind
    task: TaskName
    model: list[str]
    frozen: bool
    image_size: int
    resize: Resize
    interpolation: str
    levels: list[float] | None  # The intensity range of images of high bit depth.
    bands: list[int] | None
    image_size_reason: str
    features: str
    features_reason: str
    mirror: bool
    precision: list[str]
    weights_revision: list[str]
    features_device: str | None

    @property
    def preprocessing(self) -> Preprocessing:
        decoding = Decoding(
            tuple(self.levels) if self.levels else None, tuple(self.bands) if self.bands else None
        )
        return Preprocessing(self.image_size, self.resize, self.interpolation, decoding)

    def described(self) -> dict[str, Any]:
        """The fields of this base class, from which a card starts."""
        return {each.name: getattr(self, each.name) for each in fields(Description)}


@dataclass(frozen=True, kw_only=True)
class Card(Description):
    format_version: int = FORMAT_VERSION
    classes: list[str]
    class_sizes: list[int] | None = None  # Images learnt from. Releases before 0.3.0 have none.
    parameters: int
    trainable_parameters: int
    temperature: float
    # The probability from which each class is named: multi-label, or an operating point.
    thresholds: list[float] | None = None
    unfamiliarity_threshold: float | None = None  # Of OOD detection. Format 1 has none.
    trained_on: str = ""  # `digest_of` its training and validation images. Format 1 has none.
    advice: str  # When `scenepipe tune` is likely to pay, a sentence that says so.
    best_epoch: int
    train: dict[str, Any]  # The training settings, for people to read.
    # Releases before 0.3.0 have none of these three.
    hooks: list[str] = field(default_factory=list)  # Those of custom.py that were used.
    warnings: list[str] = field(default_factory=list)  # What training had too little data for.
    layers: list[str] = field(default_factory=list)  # The lines of the table of layers.
    libraries: dict[str, str]

    @property
    def preprocessing(self) -> Preprocessing:
        described = super().preprocessing
        if self.format_version == FORMAT_VERSION:
            return described
        decoding = replace(described.decoding, old_format=self.format_version)
        return replace(described, decoding=decoding)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """From a card of any released format."""
        if stored["format_version"] == 1:
            stored = _from_version_1(stored)
        return cls(**stored)


def digest_of(files: Iterable[File]) -> str:
    """Tells one collection of images from another, whatever their names and order."""
    return hashlib.sha256("".join(sorted({file.sha256 for file in files})).encode()).hexdigest()


def _from_version_1(stored: Mapping[str, Any]) -> dict[str, Any]:
    decoding = {"levels": None, "bands": None}
    features = {"features": "last", "features_reason": "", "advice": ""}
    return {**stored, "kind": stored["train"]["kind"], "task": "single", **decoding, **features}


def _checksum(model: bytes) -> bytes:
    return b"%08x" % zlib.crc32(memoryview(model)[: -len(BLANK_CHECKSUM)])


def sealed(model: bytes) -> bytes:
    assert model.endswith(BLANK_CHECKSUM.encode())
    return model[: -len(BLANK_CHECKSUM)] + _checksum(model)


def check_model(model: bytes, name: str) -> None:
    """Refuse a file before ONNX Runtime parses it: damaged weights would load, and be wrong."""
    version = re.search(rb'"format_version":\s*(\d{1,9})', model)
    if version and int(version[1]) > FORMAT_VERSION:
        raise ScenepipeError(
            f"{name} has format version {int(version[1])}, which is newer than this scenepipe "
            f"reads ({FORMAT_VERSION}). Upgrade scenepipe."
        )
    if not version or not model.endswith(_checksum(model)):
        raise ScenepipeError(
            f"{name} is damaged, or is not a scenepipe model. Use an unchanged copy of the "
            "data/04_model/model.onnx that `dvc repro` writes."
        )
