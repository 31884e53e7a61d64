"""Joins the encoder and the trained part into one ONNX file, and checks it."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.files import read_json, write_bytes
from scenepipe.core.records import SplitName
from scenepipe.data.dataset import Dataset, open_split
from scenepipe.images.params import project_source
from scenepipe.images.source import Source
from scenepipe.inference.card import BLANK_CHECKSUM, Card, sealed
from scenepipe.inference.classifier import Classifier
from scenepipe.inference.session import Session
from scenepipe.models.onnx.graphs import chained

CHECK_IMAGES = 32
TOLERANCE = 1e-4
ACCELERATOR_TOLERANCE = 0.03  # Features made in half precision, against the exported fp32.


def export(root: Path) -> None:
    card = Card.from_json(read_json(root / paths.CARD))
    trained = (root / paths.TRAINED).read_bytes()
    model = assemble((root / paths.ENCODER).read_bytes(), trained, card)
    validation = open_split(root, SplitName.VALIDATION)
    verdict = check_agreement(model, trained, validation, project_source(root))
    write_bytes(root / paths.MODEL, model)
    print(f"{paths.MODEL.as_posix()} ({len(model) / 1e6:.1f} MB) {verdict}.")


def assemble(encoder: bytes, trained: bytes, card: Card) -> bytes:
    metadata = {"card": json.dumps(asdict(card)), "checksum": BLANK_CHECKSUM}
    return sealed(chained(encoder, trained, metadata))


def check_agreement(model: bytes, trained: bytes, data: Dataset, source: Source) -> str:
    """Run the file on real images, as a user would, against the way that evaluate scores."""
    classifier, images = Classifier(model), data.images[:CHECK_IMAGES]
    on_cpu = classifier.description.features_device in (None, "cpu")
    tolerance = TOLERANCE if on_cpu else ACCELERATOR_TOLERANCE
    predictions = classifier.predict(map(source.read_listed, images))
    exported = np.array([list(each.probabilities.values()) for each in predictions])
    differences = np.abs(exported - Session(trained)(data.first(len(images)))).max(axis=1)
    worst = differences.max()
    if not worst <= tolerance:
        raise ScenepipeError(
            "The exported model disagrees with the scored one on "
            f"{images[differences.argmax()].file_path}: a probability differs by {worst:.4f} "
            f"(tolerance {tolerance:g}). If the features came from another machine, run "
            "`dvc repro --force featurize`, then `dvc repro`."
        )
    return (
        f"agrees with the scored model on {len(images)} images within {worst:.0e} "
        f"(limit {tolerance:g})"
    )
