"""Joins the encoder and the trained part into the one file that ships, and checks it."""

import json

from scenepipe.data.source import Source
from scenepipe.errors import ScenepipeError
from scenepipe.files import Row
from scenepipe.inference.classifier import Classifier
from scenepipe.model.card import BLANK_CHECKSUM, Card, sealed
from scenepipe.model.graphs import chained

CHECK_PICTURES = 32
TOLERANCE = 1e-4
ACCELERATOR_TOLERANCE = 0.03  # Features made in half precision, against the fp32 that ships.


def assemble(encoder: bytes, trained: bytes, card: Card) -> bytes:
    metadata = {"card": json.dumps(card), "checksum": BLANK_CHECKSUM}
    return sealed(chained(encoder, trained, metadata))


def check_agreement(model: bytes, evaluated: list[Row], source: Source) -> str:
    """Run the file on real pictures, as a user would, against what evaluate recorded."""
    classifier = Classifier(model)
    rows = sorted(evaluated, key=lambda row: row["sha256"])[:CHECK_PICTURES]
    on_cpu = classifier.card["features_device"] in (None, "cpu")
    tolerance, worst = TOLERANCE if on_cpu else ACCELERATOR_TOLERANCE, 0.0
    predictions = classifier.predict(source.read_listed(row) for row in rows)
    for row, got in zip(rows, predictions, strict=True):
        # Both must be near the recorded confidence, so only a near tie may change the class.
        values = got.confidence, got.probabilities[row["predicted"]]
        difference = max(abs(value - float(row["confidence"])) for value in values)
        if not difference <= tolerance:
            raise ScenepipeError(
                f"The exported model disagrees with evaluate on {row['file_path']}: "
                f"{got.predicted} at {got.confidence:.4f} against {row['predicted']} at "
                f"{row['confidence']} (tolerance {tolerance:g}). If the features came from another "
                "machine, run `dvc repro --force featurize`, then `dvc repro`."
            )
        worst = max(worst, difference)
    return f"agrees with evaluate on {len(rows)} pictures within {worst:.0e} (limit {tolerance:g})"
